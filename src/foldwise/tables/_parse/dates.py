"""Dates and times of day in their usual spellings, and whether days or months come first."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

ORDERS = ("day-first", "month-first")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)?"
_TIME = rf"(?P<time>(?:T|,? ){_CLOCK} ?(?:Z|UTC|GMT|[-+]\d\d:?\d\d)?)?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_YEAR = r"(?:1[7-9]|2[01])\d\d"

_YEAR_FIRST = re.compile(rf"({_YEAR})[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)日?{_TIME}", re.I)
# A short year after dots needs padded days and months: 1.2.10 is a version.
_YEAR_LAST = re.compile(
    rf"(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)(\d\d?)[-/.] ?(\d\d?)[-/.] ?({_YEAR}|\d\d){_TIME}", re.I
)
_YEAR_MONTH = re.compile(rf"({_YEAR})[-/](\d\d)|(\d\d?)/({_YEAR})")
_IN_WORDS = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:{_DAY}\.?[- /]?{_MONTH}[- /,]*|{_MONTH} {_DAY},? )(?:{_YEAR}|\d\d)"
    rf"{_TIME}|{_MONTH}[- ]{_YEAR}",
    re.I,
)
_TIME_OF_DAY = re.compile(rf"{_CLOCK}|\d\d\.[0-5]\d\.00", re.I)
_THREE_PAIRS = re.compile(r"(\d\d)([-/.])(\d\d)\2(\d\d)")
_SPELLINGS = (_YEAR_FIRST, _YEAR_LAST, _YEAR_MONTH, _IN_WORDS, _TIME_OF_DAY)
# A time without a date is put on this day.
_NO_DAY = "1900-01-01"


def is_date(text: str) -> bool:
    """Tell whether the text is spelled like a date or a time of day."""
    return len(text) < 60 and any(spelling.fullmatch(text) for spelling in _SPELLINGS)


def parse_dates(texts: Iterable[str], order: str) -> pd.Series:
    """Return the times that the texts spell, with NaT for the rest. Offsets give UTC."""
    texts = list(texts)
    # 18.05.00 is a time only among others of its kind, and else a day in the year 2000.
    clocks = sum(bool(_TIME_OF_DAY.fullmatch(text)) for text in texts) > len(texts) / 2
    spelled = pd.Series([_unambiguous(text, order, clocks) for text in texts], dtype=object)
    times = pd.to_datetime(spelled, format="mixed", errors="coerce", utc=True)
    return times.dt.tz_localize(None).dt.as_unit("us")


def _unambiguous(text: str, order: str, clocks: bool) -> str | None:
    if (pairs := _THREE_PAIRS.fullmatch(text)) and order == "clock":
        return f"{_NO_DAY} {text.replace('.', ':')}"
    if pairs and order == "year-first":
        text = f"{_full_year(pairs[1])}-{pairs[3]}-{pairs[4]}"
    if clocks:
        clock = text if ":" in text else text.replace(".", ":")
        return f"{_NO_DAY} {clock}" if _TIME_OF_DAY.fullmatch(text) else None
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day = match[1], match[2], match[3]
    elif match := _YEAR_LAST.fullmatch(text):
        day, month = (match[1], match[2]) if order == "day-first" else (match[2], match[1])
        year = _full_year(match[3])
    elif match := _YEAR_MONTH.fullmatch(text):
        year, month, day = match[1] or match[4], match[2] or match[3], "1"
    else:
        return text if _IN_WORDS.fullmatch(text) else None
    time = match.groupdict().get("time") or ""
    return f"{year}-{month:0>2}-{day:0>2} {time.lstrip('Tt, ')}" if int(month) <= 12 else None


def _full_year(digits: str) -> str:
    return digits if len(digits) == 4 else ("19" if digits >= "69" else "20") + digits


def short_readings(texts: Sequence[str]) -> list[str]:
    """Return the readings of values such as 18.05.30, if the year is not clearly their last part.

    Besides the orders of a date there is ``"clock"``, a time of day.
    """
    found = [match for text in texts if (match := _THREE_PAIRS.fullmatch(text))]
    if len(found) <= len(texts) / 2 or all(_TIME_OF_DAY.fullmatch(m[0]) for m in found):
        return []
    first, second, third = ({int(match[part]) for match in found} for part in (1, 3, 4))
    days, months, is_dotted = set(range(1, 32)), set(range(1, 13)), found[0][2] == "."
    fits = {
        "day-first": first <= days and second <= months,
        "month-first": first <= months and second <= days,
        "year-first": second <= months and third <= days,
        "clock": is_dotted and max(first) < 24 and max(second | third) < 60,
    }
    if fits["day-first"] and fits["month-first"]:
        return []  # `needs_order` deals with these.
    # A table holds more different days than years.
    n_days = len(first) * fits["day-first"] + len(second) * fits["month-first"]
    if n_days > len(third):
        return []
    readings = [reading for reading, holds in fits.items() if holds]
    return readings if fits["year-first"] or fits["clock"] else []


def needs_order(texts: Iterable[str]) -> str | None:
    """Return a date whose meaning depends on the order of day and month, if there is one."""
    for text in texts:
        match = _YEAR_LAST.fullmatch(text)
        if match and int(match[1]) != int(match[2]) and not _TIME_OF_DAY.fullmatch(text):
            return text
    return None


def evident_orders(texts: Iterable[str]) -> dict[str, str]:
    """Return each order that some date allows alone, with that date."""
    shown: dict[str, str] = {}
    for text in texts:
        match = _YEAR_LAST.fullmatch(text)
        if match and 1 <= min(int(match[1]), int(match[2])) <= 12:
            for order, day in zip(ORDERS, (match[1], match[2]), strict=True):
                if 12 < int(day) <= 31:
                    shown.setdefault(order, text)
    return shown


def likely_order(texts: Sequence[str]) -> str | None:
    """Return the only order under which the dates are sorted, or are firsts of many months."""
    parsed = {order: parse_dates(texts, order).dropna() for order in ORDERS}
    for holds in (_is_sorted, _is_monthly):
        fitting = [order for order, times in parsed.items() if holds(times)]
        if len(fitting) == 1:
            return fitting[0]
    return None


def _is_sorted(times: pd.Series) -> bool:
    return len(times) > 6 and (times.is_monotonic_increasing or times.is_monotonic_decreasing)


def _is_monthly(times: pd.Series) -> bool:
    return bool((times.dt.day == 1).all() and times.dt.year.nunique() > 1)


def from_numbers(numbers: pd.Series, named_date: bool, epoch: str) -> pd.Series | None:
    """Read 20240131 as a date, and under a name that says so, day and second counts too."""
    low, high = np.fmin.reduce(numbers.to_numpy()), np.fmax.reduce(numbers.to_numpy())
    if 1900_01_01 <= low <= high <= 2100_12_31 and (named_date or numbers.nunique() >= 10):
        times = pd.to_datetime(numbers.map("{:.10g}".format), format="%Y%m%d", errors="coerce")
        return times.dt.as_unit("us") if times.count() == numbers.count() else None
    if named_date and 20_000 <= low <= high <= 60_000:
        days = pd.to_datetime(numbers, unit="D", origin=epoch)
        return days.dt.round("s").dt.as_unit("us")
    if named_date and 3e8 <= low <= high <= 4e9:
        return pd.to_datetime(numbers, unit="s").dt.as_unit("us")
    return None


def is_time_of_day(times: pd.Series) -> bool:
    """Tell whether a date column holds times without days."""
    return bool((times.dropna().dt.normalize() == pd.Timestamp(_NO_DAY)).all())
