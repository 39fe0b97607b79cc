"""From a text file or a workbook to rows of cells, with no meaning given to them yet."""

import codecs
import csv
import io
import itertools
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import chardet

from foldwise._utils.process_state import SharedContext
from foldwise._utils.text import listed
from foldwise.tables._errors import InputError, check_choice, option, option_name
from foldwise.tables._options import MAX_BYTES, ReadOptions, check_shape

_SEPARATORS = ("\t", ";", ",", "|")
_SAMPLE_ROWS = 300
_SAMPLE_CHARACTERS = 2_000_000


@dataclass
class RawRows:
    """The rows that hold anything, each with its line in the file."""

    rows: list[list[str]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    source: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    width: int = 0

    def add(self, row: list[str], line: int) -> None:
        """Keep a row unless it is empty, and refuse the table once it is too large."""
        if "".join(row).strip():
            self.rows.append(row)
            self.lines.append(line)
            self.width = max(self.width, len(row))
            check_shape(len(self.rows), self.width)


@SharedContext
@contextmanager
def _long_fields() -> Iterator[None]:
    """Lift the csv module's limit on a field, which holds for the whole process, for a while."""
    before = csv.field_size_limit(MAX_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(before)


@_long_fields()
def read_text(path: Path, reading: ReadOptions) -> RawRows:
    """Read a file of separated values."""
    text, encoding = _decode(path, reading.encoding)
    separator = reading.separator or _find_separator(text[:_SAMPLE_CHARACTERS])
    cells = RawRows(source={"format": "text", "encoding": encoding, "separator": separator})
    if not (reading.encoding or encoding.startswith(("utf", "ascii"))):
        cells.notes.append(
            f"The file is not UTF-8 and was read as {encoding}; if letters look wrong, give "
            f"{option('encoding')}."
        )
    reader, line = _reader(text, separator), 1
    for row in reader:
        if reader.line_num > line:
            _check_quotes(row, line, reader.line_num, separator)
        cells.add(row, line)
        line = reader.line_num + 1
    return cells


def _decode(path: Path, encoding: str | None) -> tuple[str, str]:
    raw = path.read_bytes()
    try:
        encoding = encoding or chardet.detect(raw, max_bytes=MAX_BYTES)["encoding"] or "utf-8"
        return raw.decode(encoding).removeprefix("\ufeff"), codecs.lookup(encoding).name
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{path.name} cannot be read as text ({error}). Save it as CSV in UTF-8, as xlsx or "
            f"as Parquet, or name its encoding with {option('encoding')}."
        ) from None


def _reader(text: str, separator: str) -> Any:
    lines: Iterator[str] = io.StringIO(text, newline="")
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _check_quotes(row: list[str], first: int, last: int, separator: str) -> None:
    """Refuse a quoted field that has swallowed whole rows, as one with a stray quote does."""
    for cell in row:
        inner = [line for line in cell.splitlines()[1:] if line.strip()]
        # In prose a space follows the comma, and lines differ in how many they have.
        tight = [line.count(separator) - line.count(separator + " ") for line in inner]
        even = len(inner) > 5 and len({line.count(separator) for line in inner}) == 1
        rows_inside = sum(count >= max(len(row) - 1, 1) for count in tight)
        if rows_inside >= max(2, 0.8 * len(inner)) or (even and separator in inner[0]):
            raise InputError(
                f"A quote that opens on line {first} runs on to line {last}, over what look like "
                "other rows. Close the quote or remove it."
            )


def _find_separator(sample: str) -> str:
    """Return the separator that cuts the most rows into the same number of fields.

    The standard library's sniffer goes by single characters' counts, and so takes decimal
    commas, or the spaces in a title, for the separator.
    """
    regularity = {separator: _regularity(sample, separator) for separator in (*_SEPARATORS, " ")}
    best = max(regularity[separator][0] for separator in _SEPARATORS)
    if best < 0.5 and regularity[" "][0] > 0.85:
        return " "
    if best == 0:
        return ","
    close = [separator for separator in _SEPARATORS if regularity[separator][0] >= best - 0.02]
    # A comma in every number makes nearly as many fields as the true separator does.
    return max(close, key=lambda separator: regularity[separator][1])


def _regularity(sample: str, separator: str) -> tuple[float, tuple[bool, int]]:
    """Return the share of rows with the usual number of fields, and a rank to break ties."""
    rows = list(itertools.islice(filter(None, _reader(sample, separator)), _SAMPLE_ROWS))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0.0, (False, 0)
    width, count = widths.most_common(1)[0]
    share = (count + widths.total()) / 2 / len(rows)
    first = next(row for row in rows if len(row) > 1)
    return share, (len(first) == width, width if separator == "," else 2 * width)


def read_workbook(path: Path, reading: ReadOptions) -> RawRows:
    """Read the chosen sheet of an xlsx file, or else the one with the most rows."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
            raise InputError(
                f"{path.name} unpacks to more than the limit of {MAX_BYTES // 10**6} MB. "
                "Save it as CSV, or use a sample of its rows."
            )
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About styles and charts, which do not matter here.
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        check_choice(option_name("sheet"), reading.sheet, sheets)
        read = {name: _read_sheet(sheets[name]) for name in sheets if reading.sheet in (None, name)}
    name = max(read, key=lambda name: len(read[name].rows))
    cells = read[name]
    cells.source = {"format": "xlsx", "sheet": name}
    if others := [other for other in read if other != name and read[other].rows]:
        cells.notes.append(
            f"Read the longest sheet, {name!r}, and not {listed(others)}; {option('sheet')} picks "
            f"another."
        )
    return cells


def _read_sheet(sheet: Any) -> RawRows:
    cells = RawRows()
    sheet.reset_dimensions()  # Some programs record wrong ones, which would cut the table short.
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        row = ["" if value is None else str(value) for value in values]
        while row and not row[-1]:
            row.pop()
        cells.add(row, line)
    cells.rows = [row + [""] * (cells.width - len(row)) for row in cells.rows]
    return cells
