"""Parses all of a table's columns, using the others to resolve an ambiguous one."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from foldwise.tables._errors import InputError, option
from foldwise.tables._kinds import find_kind
from foldwise.tables._options import ReadOptions
from foldwise.tables._overrides import given_kinds, missing_marks
from foldwise.tables._parse import columns as parse
from foldwise.tables._parse import labels
from foldwise.tables._parse.columns import Column, DistinctValues
from foldwise.tables._parse.dates import ORDERS, likely_order, needs_order, short_readings
from foldwise.tables._parse.numbers import may_be_thousands
from foldwise.tables._parse.plain_numbers import read_plain_numbers

_STORAGES = {"f": "number", "i": "number", "u": "number", "M": "date"}


class TableParser:
    """Turns cells into values, in a column's `learned` format where there is one.

    A decimal mark or date order comes from the column's own cells if they allow only one, else
    from the options, else from the other columns.

    Attributes
    ----------
    given_kinds : dict of str
        The kinds that the user gave, by column.
    unmerged : dict of Series
        The labels as they were written, for each column in which spellings were merged.
    """

    def __init__(
        self,
        cells: pd.DataFrame,
        source: Mapping[str, Any],
        reading: ReadOptions,
        learned: Mapping[str, Column],
        version: int,
    ) -> None:
        self.notes: list[str] = []
        self.unmerged: dict[str, pd.Series] = {}
        self._reading, self._learned, self._version = reading, learned, version
        self.given_kinds = {} if learned else given_kinds(reading, list(cells))
        self._marks = missing_marks(reading, list(cells), strict=not learned)
        self._epoch = source.get("epoch", "1899-12-30")
        # Where commas separate the fields, or cells have types, a point is the decimal mark.
        self._usual_decimal = "." if source.get("separator", ",") == "," else None
        self._parsed: dict[str, pd.Series] = {}
        self._distinct: dict[str, DistinctValues] = {}
        self._formats: dict[str, Column] = {}
        for name, column in cells.items():
            self._examine(name, column)
        self._decimal = _most_common(column.decimal for column in self._formats.values())
        self._order = _most_common(
            column.dates for column in self._formats.values() if column.dates in ORDERS
        )
        self._n_with_na = sum("NA" in cells.texts for cells in self._distinct.values()) + sum(
            values.hasnans for values in self._parsed.values()
        )

    def column(self, name: str) -> tuple[pd.Series, Column]:
        """Return a column's values, and how they were read."""
        values, column = self._values(name)
        required = self._required_storage(name)
        if values.dtype.kind == "f":
            as_date = required == "date" if required or column.unit else None
            values = parse.finish_numbers(values, self._missing(name), as_date, self._epoch)
        storage = _STORAGES.get(values.dtype.kind, "label")
        if required not in (None, storage):
            raise InputError(f"Column {name!r} should hold {required}s, not {storage}s.")
        present = values.to_numpy()[~pd.isna(values.to_numpy())]
        distinct = len(pd.unique(present))
        return values, replace(
            column,
            kind=self.given_kinds.get(name) or find_kind(values, present, distinct),
            storage=storage,
            missing=len(values) - len(present),
            distinct=distinct,
        )

    def _missing(self, name: str) -> tuple[str, ...]:
        return self._marks[None] + self._marks.get(name, ())

    def _required_storage(self, name: str) -> str | None:
        if name in self._learned:
            return self._learned[name].storage
        kind = self.given_kinds.get(name)
        return kind if kind in (None, "number", "date") else "label"

    def _examine(self, name: str, cells: pd.Series) -> None:
        """Parse a column that needs no other, and otherwise find what its own cells show."""
        required = self._required_storage(name)
        if required != "label" and _is_typed(cells):
            self._parsed[name] = _typed(cells)
            return
        if required is None and isinstance(cells.dtype, pd.CategoricalDtype):
            required = "label"
        if required in (None, "number") and (plain := read_plain_numbers(cells)):
            self._parsed[name] = pd.Series(plain[0], cells.index, name=name)
            self._formats[name] = Column(name, storage="number", decimal=plain[1])
            return
        distinct = self._distinct[name] = DistinctValues(as_text(cells), self._missing(name))
        self._formats[name] = self._find_format(distinct, required)

    def _find_format(self, cells: DistinctValues, required: str | None) -> Column:
        learned = self._learned.get(cells.name)
        storage = required or cells.find_storage()
        if required == "date" and cells.find_storage() == "number":
            storage = "number"  # A count of days, perhaps.
        unit = learned.unit if learned else None
        if not learned and storage != "date" and required != "label":
            unit = cells.find_unit()
        if unit:
            cells.strip_unit(unit)
            return replace(parse.evident_format(cells, "number"), unit=unit)
        if storage == "date" and (order := self._short_date_order(cells, learned)):
            return Column(cells.name, storage="date", dates=order)
        return parse.evident_format(cells, storage)

    def _short_date_order(self, cells: DistinctValues, learned: Column | None) -> str | None:
        """Return how to read 18.05.30, where its last part may not be the year."""
        if learned:
            return learned.dates if learned.dates in ("year-first", "clock") else None
        readings = short_readings(cells.values)
        if len(readings) < 2:
            return next(iter(readings), None)
        if self._reading.dates in readings:
            return self._reading.dates
        ways = [option("dates", reading) for reading in readings if reading != "clock"]
        clock = " If it is a time of day, write it with colons." if "clock" in readings else ""
        raise InputError(
            f"Column {cells.name!r}: {cells.locate(cells.values[0])} can be read in several ways. "
            f"Say which with {' or '.join(ways)}.{clock}"
        )

    def _values(self, name: str) -> tuple[pd.Series, Column]:
        learned, column = self._learned.get(name), self._formats.get(name, Column(name))
        cells = self._distinct.get(name)
        if column.storage == "number":
            column = replace(column, decimal=column.decimal or self._choose_decimal(cells, learned))
        if cells is None:
            return self._parsed.pop(name), column
        if column.storage == "number":
            return parse.read_numbers(cells, column.decimal, self.notes), column
        if column.storage == "date":
            column = replace(column, dates=column.dates or self._choose_date_order(cells, learned))
            return parse.read_dates(cells, column.dates, self.notes), column
        return self._labels(cells, learned or column)

    def _labels(self, cells: DistinctValues, column: Column) -> tuple[pd.Series, Column]:
        keeps_na, keeps_case = column.keeps_na, column.keeps_case
        if keeps_na is None:
            is_only_column = self._version > 1 and self._n_with_na == ("NA" in cells.texts) == 1
            keeps_na = labels.na_is_label(cells, is_only_column)
        counts = labels.count_labels(cells, keeps_na)
        merged = labels.usual_spellings(counts)
        if keeps_case is None:
            keeps_case = labels.case_matters(counts, merged)
        if merged and not keeps_case:
            self.unmerged[cells.name] = labels.read_labels(cells, counts, {}, [])
        values = labels.read_labels(cells, counts, {} if keeps_case else merged, self.notes)
        return values, replace(column, keeps_na=keeps_na, keeps_case=keeps_case)

    def _choose_decimal(self, cells: DistinctValues | None, learned: Column | None) -> str | None:
        if self._reading.decimal:
            return self._reading.decimal
        mark = self._decimal or (learned.decimal if learned else None) or self._usual_decimal
        if cells and may_be_thousands(cells.values, mark or ".", strict=self._version > 1):
            raise parse.ambiguous_mark(cells, mark or ".")
        return mark

    def _choose_date_order(self, cells: DistinctValues, learned: Column | None) -> str | None:
        asked = self._reading.dates
        if asked == "year-first" and any(len(text) > 8 for text in cells.values):
            asked = None  # It is meant for another column, with short years.
        order = asked or self._order or (learned.dates if learned else None)
        if order is None and needs_order(cells.values) and (order := likely_order(cells.values)):
            self.notes.append(
                f"Column {cells.name!r}: read {order}, by its sequence; {option('dates')} "
                f"overrides."
            )
        return order


def as_text(cells: pd.Series) -> pd.Series:
    """Return a column as strings, with "" for missing values and 3 for 3.0."""
    if isinstance(cells.dtype, pd.StringDtype):
        return cells.fillna("")
    texts = [
        str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
        for cell in cells.to_numpy(dtype=object)
    ]
    return pd.Series(texts, cells.index, object, cells.name).mask(cells.isna(), "")


def _is_typed(cells: pd.Series) -> bool:
    """Tell whether the column's type already says what it holds."""
    kind = cells.dtype.kind
    return kind in "fM" or (kind in "iu" and not (cells.abs() > 2**53).any())


def _typed(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind == "M":
        return pd.to_datetime(cells, utc=True).dt.tz_localize(None).dt.as_unit("us")
    return pd.Series(cells.to_numpy(dtype=float, na_value=np.nan), cells.index, name=cells.name)


def _most_common(shown: Iterable[str | None]) -> str | None:
    return next((value for value, _ in Counter(filter(None, shown)).most_common(1)), None)
