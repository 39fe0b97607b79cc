"""Reads a file or a data frame into a typed table."""

from collections.abc import Generator, Mapping
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from foldwise.tables._errors import InputError
from foldwise.tables._kinds import is_row_names
from foldwise.tables._options import READING_VERSION, ReadOptions
from foldwise.tables._parse.columns import Column
from foldwise.tables._parse.parser import TableParser
from foldwise.tables._read.batches import read_batches
from foldwise.tables._read.files import read_file
from foldwise.tables._read.frames import from_frame, from_python
from foldwise.tables._read.layout import Layout

type Source = str | PathLike[str] | pd.DataFrame | list[dict[str, Any]] | dict[str, Any]

# What a first column without a name is called, here and by pandas and Polars.
_UNNAMED = ("column_1", "Unnamed: 0")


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
    given_kinds : dict of str
        The kinds that were given, and not worked out.
    unmerged : dict of str to pandas.Series
        The labels as they were written, for each column in which spellings were merged.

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
    given_kinds: dict[str, str] = field(default_factory=dict)
    unmerged: dict[str, pd.Series] = field(default_factory=dict, repr=False)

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
    """Read a table file, or tidy a data frame by the same rules.

    Parameters
    ----------
    source : str, path, DataFrame or list of dict
        A file of separated values, a workbook, or a Parquet, JSON, ARFF, Stata or SPSS file, which
        may be in gzip or zip. Or a pandas or Polars frame or records, which are left as they are.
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
    source: Source,
    reading: ReadOptions,
    known: tuple[str, ...] = (),
    version: int = READING_VERSION,
) -> tuple[Layout, dict[str, Any]]:
    """Return the data's cells, unparsed, and a description of where they came from."""
    if isinstance(source, str | PathLike):
        layout, described = read_file(Path(source), reading, known, version)
        return layout, {**described, "header": layout.has_header}
    frame = source.to_pandas() if hasattr(type(source), "to_pandas") else source  # type: ignore[union-attr]
    if isinstance(frame, dict) or (isinstance(frame, list) and {*map(type, frame)} == {dict}):
        frame = from_python(frame)
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            "A table is a path, a pandas or Polars DataFrame, or a list of dictionaries with one "
            f"for each row; not this {type(source).__name__}."
        )
    return from_frame(frame, version), {"format": "frame", "header": True}


def load_batches(
    source: Source, reading: ReadOptions, known: tuple[str, ...], version: int
) -> Generator[tuple[Layout, dict[str, Any]]]:
    """Yield what `load_cells` returns, in batches of rows if it is a large file that allows it."""
    is_batched = False
    if isinstance(source, str | PathLike):
        for batch in read_batches(Path(source), reading, known, version):
            is_batched = True
            yield batch
    if not is_batched:
        yield load_cells(source, reading, known, version)


def parse_cells(
    layout: Layout,
    source: dict[str, Any],
    reading: ReadOptions,
    learned: Mapping[str, Column],
    version: int = READING_VERSION,
) -> Table:
    """Parse every column, in its `learned` format where there is one."""
    parser = TableParser(layout.frame, source, reading, learned, version)
    parsed = {name: parser.column(name) for name in layout.frame}
    frame = pd.DataFrame({name: values for name, (values, _) in parsed.items()})
    columns = {name: column for name, (_, column) in parsed.items()}
    kinds = parser.given_kinds
    first = next(iter(columns))
    is_unnamed = layout.has_header and first in _UNNAMED and "column_2" not in columns
    if is_unnamed and first not in kinds and is_row_names(frame[first], columns[first].distinct):
        columns[first] = replace(columns[first], kind="identifier")
    return Table(frame, columns, source, layout.notes + parser.notes, kinds, parser.unmerged)
