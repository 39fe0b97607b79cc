"""Finds out whether a table's rows are in the order of time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from foldwise.tables._names import TIME_WORDS, words
from foldwise.tables._parse.dates import is_time_of_day

_FEWEST_MOMENTS = 8
_CALENDAR = ("year", "month", "day", "hour")
_STAMPS = frozenset({"date", "datetime", "timestamp"})


@dataclass(frozen=True)
class Timeline:
    """Each row's moment, the columns it comes from, and whether the whole file follows it."""

    moments: pd.Series
    columns: tuple[str, ...]
    is_sorted: bool = True


def find_timeline(frame: pd.DataFrame) -> Timeline | None:
    """Return the dates that the rows follow, as a whole or in long stretches."""
    found = []
    for columns, moments in _candidates(frame):
        if moments.nunique() < _FEWEST_MOMENTS or moments.count() < 0.9 * len(moments):
            continue
        ranks = moments.dropna().rank().to_numpy()
        steps = np.sign(np.diff(ranks))
        if abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) > 0.98:
            found.append(Timeline(moments, columns))
        elif moments.dtype.kind == "M" and abs(steps[steps != 0].mean()) > 0.8:
            found.append(Timeline(moments, columns, is_sorted=False))
    return max(found, key=lambda timeline: timeline.is_sorted, default=None)


def _candidates(frame: pd.DataFrame) -> list[tuple[tuple[str, ...], pd.Series]]:
    dated = [
        name for name in frame if frame[name].dtype.kind == "M" and not is_time_of_day(frame[name])
    ]
    candidates: list[tuple[tuple[str, ...], pd.Series]] = [((name,), frame[name]) for name in dated]
    numbers = [name for name in frame if frame[name].dtype.kind == "f"]
    by_word = {" ".join(words(name)): name for name in numbers}
    if "year" in by_word and "month" in by_word:
        parts = tuple(by_word[word] for word in _CALENDAR if word in by_word)
        moments = sum(frame[name] / 100**place for place, name in enumerate(parts))
        candidates.append((parts, moments))
    # A plain number is a time only if its name says so: "reaction time" is a measurement.
    return candidates + [
        ((name,), frame[name])
        for phrase, name in by_word.items()
        if phrase in TIME_WORDS or _STAMPS & set(phrase.split())
    ]
