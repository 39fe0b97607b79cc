"""Finds out whether a table's rows are in the order of time, or are a panel over time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from foldwise._utils.typing import IntArray
from foldwise.tables._names import DATE_WORDS, TIME_WORDS, words
from foldwise.tables._parse.dates import is_time_of_day

_MIN_DISTINCT_TIMES = 8
# Enough for dates and years, and for a panel.
_MIN_DISTINCT_DATES = 4
_YEAR_WORDS = frozenset({"year", "yr"})
_CALENDAR = ("year", "month", "day", "hour")


@dataclass(frozen=True)
class TimeOrder:
    """Each row's time, the columns it comes from, and whether the whole file follows it.

    In a panel, `unit` is the column whose values recur at each time.
    """

    times: pd.Series
    columns: tuple[str, ...]
    is_sorted: bool = True
    unit: str | None = None


def detect_time_order(frame: pd.DataFrame) -> TimeOrder | None:
    """Return the dates that the rows follow, as a whole or in long stretches, or a panel's."""
    found = []
    for columns, times in _time_columns(frame):
        is_date = times.dtype.kind == "M" or columns[0].casefold() in _YEAR_WORDS
        needed = _MIN_DISTINCT_DATES if is_date else _MIN_DISTINCT_TIMES
        if times.nunique() < needed or times.count() < 0.9 * len(times):
            continue
        ranks = times.dropna().rank().to_numpy()
        steps = np.sign(np.diff(ranks))
        trend = abs(steps[steps != 0].mean())
        if trend == 1 or abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) > 0.98:
            found.append(TimeOrder(times, columns))
        elif times.dtype.kind == "M" and trend > 0.8:
            found.append(TimeOrder(times, columns, is_sorted=False))
    return max(found, key=lambda order: order.is_sorted, default=None) or _find_panel(frame)


def _find_panel(frame: pd.DataFrame) -> TimeOrder | None:
    """Find a time at whose values each unit, such as a farm, has equally many rows, or none.

    Cars and their model years fail this: a make's rows vary from year to year.
    """
    years = [
        ((name,), values)
        for name, values in frame.items()
        if _YEAR_WORDS & set(words(name)) and values.dtype.kind == "f" and values.min() > 1000
    ]
    for columns, times in [*_time_columns(frame), *years]:
        when, distinct = pd.factorize(times)
        if not _MIN_DISTINCT_DATES <= len(distinct) <= len(frame) / 2 or when.min() < 0:
            continue
        for name in frame.columns[:200].difference(columns, sort=False):
            if not TIME_WORDS & set(words(name)) and _fills_grid(frame[name], when):
                return TimeOrder(times, columns, is_sorted=False, unit=name)
    return None


def _fills_grid(units: pd.Series, when: IntArray) -> bool:
    who, distinct = pd.factorize(units, use_na_sentinel=False)
    n_times = when.max() + 1
    if len(when) < 0.3 * len(distinct) * n_times or units.dtype.kind == "M":
        return False
    _, sizes = np.unique(who * n_times + when, return_counts=True)
    is_even = np.bincount(sizes).max() >= 0.98 * len(sizes)
    return bool(is_even and len(sizes) >= 0.3 * len(distinct) * n_times and len(distinct) > 1)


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
