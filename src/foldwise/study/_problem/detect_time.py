"""Finds out whether a table's rows are in the order of time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from foldwise.tables._names import DATE_WORDS, TIME_WORDS, words
from foldwise.tables._parse.dates import is_time_of_day

_MIN_DISTINCT_TIMES = 8
_CALENDAR = ("year", "month", "day", "hour")


@dataclass(frozen=True)
class TimeOrder:
    """Each row's time, the columns it comes from, and whether the whole file follows it."""

    times: pd.Series
    columns: tuple[str, ...]
    is_sorted: bool = True


def detect_time_order(frame: pd.DataFrame) -> TimeOrder | None:
    """Return the dates that the rows follow, as a whole or in long stretches."""
    found = []
    for columns, times in _time_columns(frame):
        if times.nunique() < _MIN_DISTINCT_TIMES or times.count() < 0.9 * len(times):
            continue
        ranks = times.dropna().rank().to_numpy()
        steps = np.sign(np.diff(ranks))
        if abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) > 0.98:
            found.append(TimeOrder(times, columns))
        elif times.dtype.kind == "M" and abs(steps[steps != 0].mean()) > 0.8:
            found.append(TimeOrder(times, columns, is_sorted=False))
    return max(found, key=lambda order: order.is_sorted, default=None)


def _time_columns(frame: pd.DataFrame) -> list[tuple[tuple[str, ...], pd.Series]]:
    dated = [
        name for name in frame if frame[name].dtype.kind == "M" and not is_time_of_day(frame[name])
    ]
    found: list[tuple[tuple[str, ...], pd.Series]] = [((name,), frame[name]) for name in dated]
    numbers = [name for name in frame if frame[name].dtype.kind == "f"]
    by_word = {" ".join(words(name)): name for name in numbers}
    if "year" in by_word and "month" in by_word:
        parts = tuple(by_word[word] for word in _CALENDAR if word in by_word)
        times = sum(frame[name] / 100**i for i, name in enumerate(parts))
        found.append((parts, times))
    # A plain number is a time only if its name says so: "reaction time" is a measurement.
    return found + [
        ((name,), frame[name])
        for phrase, name in by_word.items()
        if phrase in TIME_WORDS or DATE_WORDS & set(phrase.split())
    ]
