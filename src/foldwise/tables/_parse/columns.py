"""Turns a column's cells into values, and records the format that it found."""

import math
import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from foldwise._utils.text import counted, listed
from foldwise._utils.typing import BoolArray
from foldwise.tables._errors import InputError, option
from foldwise.tables._names import DATE_WORDS, MISSING, MISSING_NUMBER, label_key, tidy, words
from foldwise.tables._options import ReadOptions
from foldwise.tables._parse import dates
from foldwise.tables._parse.numbers import evident_decimal, is_number, parse_number

# Models hold values as 32-bit floats, and square them.
_MAX_MAGNITUDE = 1e30


@dataclass(frozen=True)
class Column:
    """How one column was read.

    Attributes
    ----------
    name : str
        Its name, tidied.
    kind : {"number", "category", "date", "text", "identifier", "constant"}
        What it is to a model.
    storage : {"number", "date", "label"}
        What its cells became.
    missing, distinct : int
        How many rows have no value, and how many different values the others have.
    decimal, dates : str
        Its decimal mark, and whether its dates put days or months first, where it shows.
    """

    name: str
    kind: str = ""
    storage: str = "label"
    missing: int = 0
    distinct: int = 0
    decimal: str | None = None
    dates: str | None = None


class DistinctValues:
    """A column of text as its distinct values, so that each is parsed once."""

    def __init__(self, cells: pd.Series, missing: tuple[str, ...]) -> None:
        self.name, self.index = str(cells.name), cells.index
        self.codes, raw = pd.factorize(cells.to_numpy(dtype=object))
        marks = {tidy(mark).casefold() for mark in missing}
        tidied = (tidy(text) for text in raw)
        self.texts = ["" if text.casefold() in marks else text for text in tidied]
        self.counts = np.bincount(self.codes, minlength=len(raw))
        self.is_present = np.array([text.casefold() not in MISSING_NUMBER for text in self.texts])
        self.values = [
            text for text, is_present in zip(self.texts, self.is_present, strict=True) if is_present
        ]

    def expand(self, values: object, dtype: object = None) -> pd.Series:
        """Return a value for each row, given one for each distinct text."""
        distinct = pd.Series(values, dtype=dtype)
        return distinct.take(self.codes).set_axis(self.index).rename(self.name)

    def find_storage(self) -> str:
        """Tell whether nearly all the cells are numbers or dates, or else labels."""
        counts = self.counts[self.is_present]
        allowed = max(0.05 * counts.sum(), counts.sum() >= 5)
        for storage, fits in (("number", is_number), ("date", dates.is_date)):
            invalid: list[int] = []
            total = 0
            for text, count in zip(self.values, counts, strict=True):
                if not fits(text):
                    invalid.append(count)
                    total += count
                    if total > allowed:
                        break
            # "3+" beside 0, 1 and 2 is one more label, not a typing error.
            is_scale = len(counts) <= 12 and max(invalid, default=0) >= 3
            if len(counts) and total <= allowed and not is_scale:
                return "label" if storage == "number" and self._are_codes() else storage
        return "label"

    def _are_codes(self) -> bool:
        """Tell whether digits are a code: padded with zeros, or more than a float holds."""
        if not all(map(str.isdecimal, self.values)):
            return False
        return any(len(text) > 15 or (len(text) > 3 and text[0] == "0") for text in self.values)

    def locate(self, text: str) -> str:
        """Name the first cell that has this text, and its line."""
        line = self.index[np.argmax(self.codes == self.texts.index(text))]
        return f"{listed([text])} on line {line}"


def ambiguous_mark(cells: DistinctValues, mark: str) -> InputError:
    """Return the error for a column in which this mark has two readings."""
    example = next(text for text in cells.values if mark in text)
    return InputError(
        f"Column {cells.name!r}: in {cells.locate(example)}, {mark!r} may mark decimals or "
        f"thousands. Give the decimal mark with {option('decimal', ',')} or "
        f"{option('decimal', '.')}"
    )


def read_numbers(cells: DistinctValues, decimal: str | None, notes: list[str]) -> pd.Series:
    """Parse numbers. `decimal` is the mark that the column or its file shows, if any."""
    if decimal is None and any("," in text for text in cells.values):
        raise ambiguous_mark(cells, ",")
    mark = decimal or "."
    other = "." if mark == "," else ","
    numbers = [parse_number(text, mark) for text in cells.texts]
    for i in np.flatnonzero(np.isnan(numbers) & cells.is_present):
        # A value that has one reading is read, even if its neighbours use the other mark.
        numbers[i] = parse_number(cells.texts[i], other)
    _note_invalid(cells, np.isnan(numbers), "number", notes)
    return cells.expand(numbers, float)


def read_dates(cells: DistinctValues, order: str | None, notes: list[str]) -> pd.Series:
    """Parse dates. `order` is the one that the column or its file shows, if any."""
    if order is None and (example := dates.needs_order(cells.values)):
        raise InputError(
            f"Column {cells.name!r}: {cells.locate(example)} may put the day or the month first. "
            f"Say which with {option('dates', 'day-first')} or {option('dates', 'month-first')}."
        )
    times = dates.parse_dates(cells.texts, order or "day-first")
    _note_invalid(cells, times.isna().to_numpy(), "date", notes)
    return cells.expand(times)


def _note_invalid(cells: DistinctValues, failed: BoolArray, storage: str, notes: list[str]) -> None:
    invalid = np.flatnonzero(failed & cells.is_present)
    if len(invalid) > max(len(cells.values) / 2, 1):
        raise InputError(
            f"Column {cells.name!r} should hold {storage}s, but has mostly values such as "
            f"{cells.locate(cells.texts[invalid[0]])}. Correct them, or name them with "
            f"{option('missing')}."
        )
    if len(invalid):
        notes.append(
            f"Column {cells.name!r}: read {counted(cells.counts[invalid].sum(), 'cell')} with no "
            f"{storage} as missing, first {cells.locate(cells.texts[invalid[0]])}."
        )


def read_labels(cells: DistinctValues, notes: list[str]) -> pd.Series:
    """Give each label its most common spelling."""
    # Among codes such as EU and AS, NA is one more.
    coded = {text for text in cells.values if re.fullmatch("[A-Z]{2}", text)}
    kept = {"NA"} if len(coded) == len(cells.values) > 2 else set()
    counts: Counter[str] = Counter()
    for text, count in zip(cells.texts, cells.counts, strict=True):
        if text.casefold() not in MISSING or text in kept:
            counts[text] += count
    usual: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        usual.setdefault(label_key(text), text)
    spelling = {text: usual[label_key(text)] for text in counts}
    if changed := [text for text in counts if spelling[text] != text]:
        if _case_matters(counts, changed):
            spelling = {text: text for text in counts}
        elif len(usual) < counts.total() / 2:
            notes.append(
                f"Column {cells.name!r}: merged {counted(len(changed), 'spelling')} into more "
                f"common ones, such as {listed(changed[:1])} into {listed([spelling[changed[0]]])}."
            )
    return cells.expand([spelling.get(text, math.nan) for text in cells.texts], object)


def _case_matters(counts: Counter[str], changed: list[str]) -> bool:
    """Tell letters and genotypes (a and A, Aa and AA) from an untidy m and M."""
    answers = {"m", "f", "y", "n", "t", "no", "ok"}
    return (
        all(len(text) <= 2 for text in counts)
        and sum(counts[text] for text in changed) > counts.total() / 5
        and not answers.issuperset(map(label_key, counts))
    )


def evident_format(cells: DistinctValues, storage: str) -> Column:
    """Return the column's format, with any decimal mark or date order that its cells imply."""
    column = Column(cells.name, storage=storage)
    if storage == "number":
        return replace(column, decimal=evident_decimal(cells.values))
    if storage == "date":
        orders = dates.evident_orders(cells.values)
        if len(orders) > 1:
            raise InputError(
                f"Column {cells.name!r} has both day-first and month-first dates: "
                f"{' and '.join(map(cells.locate, orders.values()))}. Write them all one way."
            )
        return replace(column, dates=next(iter(orders), None))
    return column


def finish_numbers(numbers: pd.Series, reading: ReadOptions, as_date: bool | None) -> pd.Series:
    """Blank missing-value codes and huge values; convert numbers that stand for dates."""
    codes = [parse_number(tidy(mark), evident_decimal([mark]) or ".") for mark in reading.missing]
    numbers = numbers.mask(numbers.isin(codes) | (numbers.abs() > _MAX_MAGNITUDE))
    if as_date is False:
        return numbers
    named = as_date or bool(DATE_WORDS & set(words(str(numbers.name))))
    times = dates.from_numbers(numbers, named)
    if times is None and as_date:
        if numbers.count():
            raise InputError(f"Column {numbers.name!r} should hold dates, but has numbers.")
        return pd.to_datetime(numbers).dt.as_unit("us")
    return numbers if times is None else times
