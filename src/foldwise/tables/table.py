"""Reads a file or a data frame into a typed table."""

import zipfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from foldwise.tables._errors import InputError
from foldwise.tables._names import unique_names
from foldwise.tables._options import MAX_BYTES, ReadOptions, check_shape
from foldwise.tables._parse.columns import Column
from foldwise.tables._parse.parser import TableParser
from foldwise.tables._read.layout import Layout, find_layout
from foldwise.tables._read.rows import read_text, read_workbook

Source: TypeAlias = str | PathLike[str] | pd.DataFrame
_UNSUPPORTED_SIGNATURES = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    b"\x1f\x8b": "a gzip archive",
    b"%PDF-": "a PDF document",
    b"\x89PNG": "an image",
    b"SQLite format": "a database",
}


@dataclass
class Table:
    """A table's values, and a record of how they were read.

    Attributes
    ----------
    frame : pandas.DataFrame
        Floats, datetimes and strings, with NaN for missing values. For a text file or a
        workbook the index holds each row's line.
    columns : dict of str to Column
        Each column's kind and format.
    source : dict
        The format, encoding, separator or sheet, and whether there was a header.
    notes : list of str
        Whatever was skipped, merged or read as missing.

    Examples
    --------
    >>> import pandas as pd
    >>> from foldwise import read_table
    >>> column = read_table(pd.DataFrame({"price": ["2,5", "?", "3"]})).columns["price"]
    >>> column.kind, column.missing, column.decimal
    ('number', 1, ',')
    """

    frame: pd.DataFrame
    columns: dict[str, Column]
    source: dict[str, Any]
    notes: list[str]

    def describe(self) -> dict[str, Any]:
        """Return how the table was read, as plain data.

        Returns
        -------
        dict
            What ``foldwise inspect --json`` prints.
        """
        described = [asdict(column) for column in self.columns.values()]
        return {"rows": len(self.frame), "columns": described, **self.source, "notes": self.notes}


def read_table(source: Source, reading: ReadOptions | None = None) -> Table:
    """Read a CSV, TSV, xlsx or Parquet file, or tidy a data frame by the same rules.

    Parameters
    ----------
    source : str, path or pandas.DataFrame
        The table. A data frame is left as it is.
    reading : ReadOptions, optional
        How to read the file where that is ambiguous.

    Returns
    -------
    Table
        The parsed values as ``frame``, each column's kind, and notes on what was skipped.

    Raises
    ------
    InputError
        If the table is unreadable, ambiguous or past the limits of size.

    Examples
    --------
    >>> import pandas as pd
    >>> from foldwise import read_table
    >>> table = read_table(pd.DataFrame({"price ": ["2,5", "?", "3"], "size": ["S", "L", " L"]}))
    >>> table.frame.to_dict("list")
    {'price': [2.5, nan, 3.0], 'size': ['S', 'L', 'L']}
    """
    reading = reading or ReadOptions()
    layout, described = load_cells(source, reading)
    return parse_cells(layout, described, reading, {})


def load_cells(
    source: Source, reading: ReadOptions, known: tuple[str, ...] = ()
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
    """Refuse a file that is not a table or is too large, and return the file's first bytes."""
    if not path.is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(
            f"{path.name} has {size / 1e6:,.0f} MB, and the limit is {MAX_BYTES // 10**6} MB. "
            "Use a sample of its rows."
        )
    with path.open("rb") as file:
        start = file.read(16)
    for mark, what in _UNSUPPORTED_SIGNATURES.items():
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


def parse_cells(
    layout: Layout, source: dict[str, Any], reading: ReadOptions, learned: Mapping[str, Column]
) -> Table:
    """Parse every column, in its `learned` format where there is one."""
    parser = TableParser(layout.frame, source.get("separator", ","), reading, learned)
    parsed = {name: parser.column(name) for name in layout.frame}
    frame = pd.DataFrame({name: values for name, (values, _) in parsed.items()})
    columns = {name: column for name, (_, column) in parsed.items()}
    return Table(frame, columns, source, layout.notes + parser.notes)
