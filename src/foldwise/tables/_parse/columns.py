"""Turns a column's cells into values, and records the format that it found."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd

from foldwise._utils.text import counted, listed
from foldwise._utils.typing import BoolArray
from foldwise.tables._errors import InputError, option
from foldwise.tables._names import DATE_WORDS, MISSING_NUMBER, tidy, words
from foldwise.tables._parse import dates, units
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
        Its decimal mark, and which part its dates put first, where it shows.
    unit : str
        What follows its numbers; ``"k/M/B"`` for suffixes that multiply them.
    keeps_case, keeps_na : bool
        Whether labels that differ in case alone stay apart, and whether ``NA`` is a label.
    """

    name: str
    kind: str = ""
    storage: str = "label"
    missing: int = 0
    distinct: int = 0
    decimal: str | None = None
    dates: str | None = None
    unit: str | None = None
    keeps_case: bool | None = None
    keeps_na: bool | None = None


class DistinctValues:
    """A column of text as its distinct values, so that each is parsed once."""

    def __init__(self, cells: pd.Series, missing: tuple[str, ...]) -> None:
        self.name, self.index = str(cells.name), cells.index
        self.codes, raw = pd.factorize(cells.array)
        marks = {tidy(mark).casefold() for mark in missing}
        tidied = map(tidy, raw.tolist())
        self.texts = ["" if text.casefold() in marks else text for text in tidied]
        self.counts = np.bincount(self.codes, minlength=len(raw))
        self.is_present = np.array([text.casefold() not in MISSING_NUMBER for text in self.texts])
        self.values = list(compress(self.texts, self.is_present))
        self.factors = np.ones(len(raw))

    def find_unit(self) -> str | None:
        """Return the unit, if the cells are numbers that have one."""
        return units.find_unit(self.values, self.counts[self.is_present].tolist())

    def strip_unit(self, unit: str) -> None:
        """Take the unit off the texts, and keep what it multiplies each number by."""
        stripped = [units.strip_unit(text, unit) for text in self.texts]
        self.texts = [text for text, _ in stripped]
        self.factors = np.array([factor for _, factor in stripped])
        self.values = list(compress(self.texts, self.is_present))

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
    return cells.expand(numbers * cells.factors, float)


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
        n_cells = int(cells.counts[invalid].sum())
        notes.append(
            f"Column {cells.name!r}: read {counted(n_cells, 'cell')} with no "
            f"{storage} as missing, first {cells.locate(cells.texts[invalid[0]])}."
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


def finish_numbers(
    numbers: pd.Series, missing: tuple[str, ...], as_date: bool | None, epoch: str
) -> pd.Series:
    """Blank missing-value codes and huge values; convert numbers that stand for dates."""
    codes = [parse_number(tidy(mark), evident_decimal([mark]) or ".") for mark in missing]
    values = numbers.to_numpy()
    if (blank := np.isin(values, codes) | (np.abs(values) > _MAX_MAGNITUDE)).any():
        numbers = numbers.mask(blank)
    if as_date is False:
        return numbers
    named = as_date or bool(DATE_WORDS & set(words(str(numbers.name))))
    times = dates.from_numbers(numbers, named, epoch)
    if times is None and as_date:
        if numbers.count():
            raise InputError(f"Column {numbers.name!r} should hold dates, but has numbers.")
        return pd.to_datetime(numbers).dt.as_unit("us")
    return numbers if times is None else times
