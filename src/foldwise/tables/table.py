"""Reads a file or a data frame into a typed table."""

import zipfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foldwise.tables import columns as parse
from foldwise.tables.cells import read_text, read_workbook
from foldwise.tables.columns import Column, Spellings
from foldwise.tables.dates import likely_order, needs_order
from foldwise.tables.kinds import find_kind
from foldwise.tables.layout import Layout, find_layout
from foldwise.tables.options import MAX_BYTES, InputError, Reading, check_shape
from foldwise.tables.spelling import unique_names

Source = str | PathLike[str] | pd.DataFrame
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    b"\x1f\x8b": "a gzip archive",
    b"%PDF-": "a PDF document",
    b"\x89PNG": "an image",
    b"SQLite format": "a database",
}


@dataclass
class Table:
    """A table's values, and an account of how they were read.

    Attributes
    ----------
    frame : pandas.DataFrame
        Floats, datetimes and strings, with NaN for missing values. For a text file or a
        workbook the index holds each row's line.
    columns : dict of str to Column
        Each column's kind and rule.
    source : dict
        The format, encoding, separator or sheet, and whether there was a header.
    notes : list of str
        Whatever was skipped, merged or read as missing.
    """

    frame: pd.DataFrame
    columns: dict[str, Column]
    source: dict[str, Any]
    notes: list[str]

    def describe(self) -> dict[str, Any]:
        """Return the account as plain data."""
        described = [asdict(column) for column in self.columns.values()]
        return {"rows": len(self.frame), "columns": described, **self.source, "notes": self.notes}


def read_table(source: Source, reading: Reading | None = None) -> Table:
    """Read a CSV, TSV, xlsx or Parquet file, or tidy a data frame by the same rules.

    Parameters
    ----------
    source : str, path or pandas.DataFrame
        The table. A data frame is left as it is.
    reading : Reading, optional
        Settles what the file leaves open.

    Returns
    -------
    Table

    Raises
    ------
    InputError
        If the table is unreadable, ambiguous or past the limits of size.

    Examples
    --------
    >>> import pandas as pd
    >>> table = read_table(pd.DataFrame({"price ": ["2,5", "?", "3"], "size": ["S", "L", " L"]}))
    >>> table.frame.to_dict("list")
    {'price': [2.5, nan, 3.0], 'size': ['S', 'L', 'L']}
    """
    reading = reading or Reading()
    layout, described = load(source, reading)
    return convert(layout, described, reading, {})


def load(
    source: Source, reading: Reading, known: tuple[str, ...] = ()
) -> tuple[Layout, dict[str, Any]]:
    """Return the data's cells, unparsed, and a description of where they came from."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source), {"format": "frame", "header": True}
    if not isinstance(source, str | PathLike):
        raise InputError(f"A table is a path or a pandas DataFrame, not {type(source).__name__}.")
    path = Path(source)
    start = _check_file(path)
    try:
        if start.startswith(b"PAR1"):
            return _from_frame(_read_parquet(path)), {"format": "parquet", "header": True}
        cells = (read_workbook if start.startswith(b"PK\3\4") else read_text)(path, reading)
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, OSError, ValueError, SyntaxError) as error:
        raise InputError(
            f"{path.name} is damaged, or is not a CSV, xlsx or Parquet file ({error})."
        ) from None
    layout = find_layout(cells, reading.header, known)
    return layout, {**cells.source, "header": layout.has_header}


def _check_file(path: Path) -> bytes:
    """Refuse what is no table or too large, and return the file's first bytes."""
    if not path.is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(
            f"{path.name} has {size / 1e6:,.0f} MB, and the limit is {MAX_BYTES // 10**6} MB. "
            "Use a sample of its rows."
        )
    with path.open("rb") as file:
        start = file.read(16)
    for mark, what in _FOREIGN.items():
        if start.startswith(mark):
            raise InputError(f"{path.name} is {what}. Save the table as CSV, xlsx or Parquet.")
    return start


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        check_shape(file.metadata.num_rows, file.metadata.num_columns)
        frame = file.read().to_pandas()
    return frame.reset_index(drop=not any(frame.index.names))


def _from_frame(frame: pd.DataFrame) -> Layout:
    check_shape(*frame.shape)
    if frame.empty:
        raise InputError("The table has no data rows.")
    if isinstance(frame.index, pd.DatetimeIndex):
        frame = frame.reset_index(allow_duplicates=True, names=frame.index.name or "date")
    frame = frame.set_axis(unique_names(map(str, frame.columns)), axis="columns")
    return Layout(frame.set_axis(range(1, len(frame) + 1)), True, [])


def convert(
    layout: Layout, source: dict[str, Any], reading: Reading, learned: Mapping[str, Column]
) -> Table:
    """Parse every column, by its `learned` rule where there is one."""
    notes = list(layout.notes)
    cells = {name: _spellings(layout.frame[name], reading) for name in layout.frame}
    styles = {
        name: parse.own_style(spellings, _storage(spellings, learned.get(name)))
        for name, spellings in cells.items()
        if spellings is not None
    }
    decimal = _most_common([style.decimal for style in styles.values()])
    order = _most_common([style.dates for style in styles.values()])
    values, rules = {}, {}
    for name, spellings in cells.items():
        before, rule = learned.get(name, Column(name)), styles.get(name, Column(name))
        if spellings is None:
            parsed = _typed(layout.frame[name])
        elif rule.storage == "number":
            mark = reading.decimal or rule.decimal or _file_decimal(decimal, before, source)
            rule = replace(rule, decimal=mark)
            parsed = parse.read_numbers(spellings, mark, notes)
        elif rule.storage == "date":
            settled = rule.dates or reading.dates or order or before.dates
            rule = replace(rule, dates=settled or _guess_order(spellings, notes))
            parsed = parse.read_dates(spellings, rule.dates, notes)
        else:
            parsed = parse.read_labels(spellings, notes)
        if parsed.dtype.kind == "f":
            as_date = before.storage == "date" if name in learned else None
            parsed = parse.finish_numbers(parsed, reading, as_date)
        values[name], rules[name] = parsed, _complete(rule, parsed)
    return Table(pd.DataFrame(values), rules, source, notes)


def _spellings(cells: pd.Series, reading: Reading) -> Spellings | None:
    """Return the column as text, unless its type already says what it holds."""
    if cells.dtype.kind in "fM" or (cells.dtype.kind in "iu" and not (cells.abs() > 2**53).any()):
        return None
    return Spellings(as_text(cells), reading.missing)


def as_text(cells: pd.Series) -> pd.Series:
    """Return a column as strings, with "" for missing values."""
    texts = [str(cell) for cell in cells.to_numpy(dtype=object)]
    return pd.Series(texts, cells.index, object, cells.name).mask(cells.isna(), "")


def _storage(cells: Spellings, learned: Column | None) -> str:
    if learned is None or (learned.storage == "date" and cells.find_storage() == "number"):
        return cells.find_storage()
    return learned.storage


def _typed(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind == "M":
        return pd.to_datetime(cells, utc=True).dt.tz_localize(None).dt.as_unit("us")
    return pd.Series(cells.to_numpy(dtype=float, na_value=np.nan), cells.index, name=cells.name)


def _most_common(shown: list[str | None]) -> str | None:
    return next((value for value, _ in Counter(filter(None, shown)).most_common(1)), None)


def _file_decimal(shown: str | None, before: Column, source: dict[str, Any]) -> str | None:
    """Return the decimal mark for a column that allows both."""
    # Where commas part the fields, or cells are typed, a point is the decimal mark.
    return shown or before.decimal or ("." if source.get("separator", ",") == "," else None)


def _guess_order(cells: Spellings, notes: list[str]) -> str | None:
    order = likely_order(cells.values) if needs_order(cells.values) else None
    if order:
        notes.append(f"Column {cells.name!r}: read {order}, by its sequence; --dates overrides.")
    return order


def _complete(rule: Column, values: pd.Series) -> Column:
    return replace(
        rule,
        kind=find_kind(values),
        storage={"f": "number", "M": "date"}.get(values.dtype.kind, "label"),
        missing=int(values.isna().sum()),
        distinct=int(values.nunique()),
    )
