"""Parses all of a table's columns, using the others to resolve an ambiguous one."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from foldwise.tables._errors import InputError, option
from foldwise.tables._kinds import find_kind
from foldwise.tables._options import ReadOptions
from foldwise.tables._parse import columns as parse
from foldwise.tables._parse.columns import Column, DistinctValues
from foldwise.tables._parse.dates import likely_order, needs_order
from foldwise.tables._parse.numbers import may_be_thousands

_STORAGES = {"f": "number", "i": "number", "u": "number", "M": "date"}


class TableParser:
    """Turns cells into values, in a column's `learned` format where there is one.

    A decimal mark or date order comes from the column's own cells if they allow only one, else
    from the options, else from the other columns.
    """

    def __init__(
        self,
        cells: pd.DataFrame,
        separator: str,
        reading: ReadOptions,
        learned: Mapping[str, Column],
    ) -> None:
        self.notes: list[str] = []
        self._cells, self._reading, self._learned = cells, reading, learned
        # Where commas separate the fields, or cells have types, a point is the decimal mark.
        self._usual_decimal = "." if separator == "," else None
        self._distinct = {
            name: DistinctValues(as_text(cells[name]), reading.missing)
            for name in cells
            if not self._is_typed(name)
        }
        self._formats = {
            name: parse.evident_format(distinct, self._storage(distinct))
            for name, distinct in self._distinct.items()
        }
        self._decimal = _most_common(column.decimal for column in self._formats.values())
        self._order = _most_common(column.dates for column in self._formats.values())

    def column(self, name: str) -> tuple[pd.Series, Column]:
        """Return a column's values, and how they were read."""
        learned, column = self._learned.get(name), self._formats.get(name, Column(name))
        cells = self._distinct.get(name)
        if cells is None:
            values = _typed(self._cells[name])
        elif column.storage == "number":
            column = replace(column, decimal=column.decimal or self._choose_decimal(cells, learned))
            values = parse.read_numbers(cells, column.decimal, self.notes)
        elif column.storage == "date":
            column = replace(column, dates=column.dates or self._choose_date_order(cells, learned))
            values = parse.read_dates(cells, column.dates, self.notes)
        else:
            values = parse.read_labels(cells, self.notes)
        if values.dtype.kind == "f":
            as_date = None if learned is None else learned.storage == "date"
            values = parse.finish_numbers(values, self._reading, as_date)
        storage = _STORAGES.get(values.dtype.kind, "label")
        if learned is not None and learned.storage != storage:
            raise InputError(f"Column {name!r} should hold {learned.storage}s, not {storage}s.")
        return values, replace(
            column,
            kind=find_kind(values),
            storage=storage,
            missing=int(values.isna().sum()),
            distinct=int(values.nunique()),
        )

    def _is_typed(self, name: str) -> bool:
        """Tell whether the column's type already says what it holds."""
        cells, learned = self._cells[name], self._learned.get(name)
        if cells.dtype.kind not in _STORAGES or (learned and learned.storage == "label"):
            return False
        return cells.dtype.kind in "fM" or not (cells.abs() > 2**53).any()

    def _storage(self, cells: DistinctValues) -> str:
        if (learned := self._learned.get(cells.name)) is None:
            is_declared = isinstance(self._cells[cells.name].dtype, pd.CategoricalDtype)
            return "label" if is_declared else cells.find_storage()
        if learned.storage == "date" and cells.find_storage() == "number":
            return "number"  # A count of days, perhaps.
        return learned.storage

    def _choose_decimal(self, cells: DistinctValues, learned: Column | None) -> str | None:
        if self._reading.decimal:
            return self._reading.decimal
        mark = self._decimal or (learned.decimal if learned else None) or self._usual_decimal
        if may_be_thousands(cells.values, mark or "."):
            raise parse.ambiguous_mark(cells, mark or ".")
        return mark

    def _choose_date_order(self, cells: DistinctValues, learned: Column | None) -> str | None:
        order = self._reading.dates or self._order or (learned.dates if learned else None)
        if order is None and needs_order(cells.values) and (order := likely_order(cells.values)):
            self.notes.append(
                f"Column {cells.name!r}: read {order}, by its sequence; {option('dates')} "
                f"overrides."
            )
        return order


def as_text(cells: pd.Series) -> pd.Series:
    """Return a column as strings, with "" for missing values and 3 for 3.0."""
    texts = [
        str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
        for cell in cells.to_numpy(dtype=object)
    ]
    return pd.Series(texts, cells.index, object, cells.name).mask(cells.isna(), "")


def _typed(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind == "M":
        return pd.to_datetime(cells, utc=True).dt.tz_localize(None).dt.as_unit("us")
    return pd.Series(cells.to_numpy(dtype=float, na_value=np.nan), cells.index, name=cells.name)


def _most_common(shown: Iterable[str | None]) -> str | None:
    return next((value for value, _ in Counter(filter(None, shown)).most_common(1)), None)
