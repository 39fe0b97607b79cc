"""From an xlsx, xls or ods workbook to rows of cells, which hold what the sheet shows."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Any

from foldwise._utils.text import counted, listed
from foldwise.tables._errors import check_choice, option, option_name
from foldwise.tables._options import check_shape
from foldwise.tables._parse.numbers import with_one_reading
from foldwise.tables._read.rows import RawRows

# openpyxl sees merged cells only if it holds the whole workbook, in many times these bytes.
_MAX_BYTES_WITH_MERGES = 20_000_000
_FORMULA_WITHOUT_VALUE = re.compile(rb"(?:</f>|<f [^<>]*/>)(?:<v ?/>|<v></v>)?</c>")


@dataclass
class Sheet:
    """A sheet's typed values, and for each merged range its first row, column and height."""

    rows: Callable[[], Iterable[Sequence[object]]]
    is_hidden: bool
    merged: dict[tuple[int, int], int] = field(default_factory=dict)


@dataclass
class Workbook:
    """The sheets by name. `epoch` is the day that counts as 0, if it is not the usual one."""

    sheets: dict[str, Sheet]
    epoch: str | None = None
    notes: list[str] = field(default_factory=list)


def read_sheet(book: Workbook, wanted: str | None, version: int) -> tuple[RawRows, dict[str, str]]:
    """Read the sheet that is wanted, or else the visible one with the most rows."""
    check_choice(option_name("sheet"), wanted, book.sheets)
    visible = [name for name, sheet in book.sheets.items() if version == 1 or not sheet.is_hidden]
    with warnings.catch_warnings(action="ignore"):  # About styles, which do not matter here.
        names = [wanted] if wanted else visible or list(book.sheets)
        read = {name: _as_rows(book.sheets[name], version) for name in names}
    name = max(read, key=lambda name: len(read[name].rows))
    cells = read[name]
    cells.notes += book.notes
    if others := [other for other in read if other != name and read[other].rows]:
        cells.notes.append(
            f"Read the longest sheet, {name!r}, and not {listed(others)}; {option('sheet')} picks "
            f"another."
        )
    if not wanted and (hidden := [other for other in book.sheets if other not in read]):
        cells.notes.append(f"Passed over hidden sheets: {listed(hidden)}.")
    return cells, {"sheet": name} | ({"epoch": book.epoch} if book.epoch and version > 1 else {})


def _as_rows(sheet: Sheet, version: int) -> RawRows:
    cells, has_durations = RawRows(), False
    above: dict[int, tuple[str, int]] = {}  # By column: a merged value, and the row after it.
    for index, values in enumerate(sheet.rows()):
        has_durations = has_durations or any(isinstance(v, datetime.timedelta) for v in values)
        row = ["" if value is None else _as_text(value, version) for value in values]
        for column in range(len(row)) if sheet.merged else ():
            if height := sheet.merged.get((index, column)):
                above[column] = row[column], index + height
            elif index < above.get(column, ("", 0))[1]:
                row[column] = above[column][0]
        while row and not row[-1]:
            row.pop()
        cells.add(row, index + 1)
    cells.rows = [row + [""] * (cells.width - len(row)) for row in cells.rows]
    if above:
        cells.notes.append("Gave the value of each merged cell to all the rows that it spans.")
    if has_durations and version > 1:
        cells.notes.append("Read durations as numbers of seconds.")
    return cells


def _as_text(value: object, version: int) -> str:
    if version == 1:
        return str(value)
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, float | Decimal):
        return with_one_reading(float(value)).removesuffix(".0")
    return str(value)


def _as_shown(value: object, number_format: str) -> object:
    """Return 12 for a cell that shows 12%, as its export to CSV is read."""
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    if is_number and "%" in number_format and "%" in re.sub(r'"[^"]*"|\\.', "", number_format):
        return Decimal(str(value)) * 100
    return value


def open_xlsx(raw: bytes, version: int) -> Workbook:
    """Open an Excel workbook of 2007 or later."""
    import openpyxl

    n_bytes = n_merged = n_uncalculated = 0
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        for name in archive.namelist() if version > 1 else ():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                xml = archive.read(name)
                n_bytes, n_merged = n_bytes + len(xml), n_merged + xml.count(b"mergeCell ")
                n_uncalculated += len(_FORMULA_WITHOUT_VALUE.findall(xml))
    streams = not n_merged or n_bytes > _MAX_BYTES_WITH_MERGES
    with warnings.catch_warnings(action="ignore"):
        opened = openpyxl.load_workbook(io.BytesIO(raw), read_only=streams, data_only=True)
    book = Workbook({}, "1904-01-01" if opened.epoch.year == 1904 else None)
    for sheet in opened.worksheets:
        if streams:
            sheet.reset_dimensions()  # Some programs record wrong ones, which cut the table short.
        ranges = () if streams else sheet.merged_cells.ranges
        merged = {(r.min_row - 1, r.min_col - 1): r.size["rows"] for r in ranges}
        rows = partial(_xlsx_rows, sheet, version)
        book.sheets[sheet.title] = Sheet(rows, sheet.sheet_state != "visible", _tall(merged))
    if n_merged and streams:
        book.notes.append("The workbook is too large to fill in its merged cells. Unmerge them.")
    if n_uncalculated:
        book.notes.append(
            f"The workbook has {counted(n_uncalculated, 'formula')} with no value, read as "
            "missing. To calculate them, open it in a spreadsheet program and save it."
        )
    return book


def _tall(merged: dict[tuple[int, int], int]) -> dict[tuple[int, int], int]:
    return {corner: height for corner, height in merged.items() if height > 1}


def _xlsx_rows(sheet: Any, version: int) -> Iterator[Sequence[object]]:
    for row in sheet.iter_rows():
        yield [
            cell.value
            if version == 1 or cell.value is None
            else _as_shown(cell.value, cell.number_format)
            for cell in row
        ]


def open_xls(raw: bytes) -> Workbook:
    """Open an Excel workbook of 2003 or earlier."""
    import xlrd

    opened = xlrd.open_workbook(file_contents=raw, formatting_info=True, logfile=io.StringIO())
    book = Workbook({}, "1904-01-01" if opened.datemode else None)
    for sheet in opened.sheets():
        merged = {(top, left): bottom - top for top, bottom, left, _ in sheet.merged_cells}
        rows = partial(_xls_rows, sheet)
        book.sheets[sheet.name] = Sheet(rows, bool(sheet.visibility), _tall(merged))
    return book


def _xls_rows(sheet: Any) -> Iterator[Sequence[object]]:
    import xlrd

    def value_of(cell: Any) -> object:
        formats = sheet.book.format_map
        shown = formats.get(sheet.book.xf_list[cell.xf_index].format_key)
        number_format = shown.format_str if shown else ""
        if cell.ctype == xlrd.XL_CELL_DATE:
            if re.search(r"\[[hms]+\]", number_format, re.IGNORECASE):
                return datetime.timedelta(days=cell.value)
            moment = xlrd.xldate_as_datetime(cell.value, sheet.book.datemode)
            return moment.time() if cell.value < 1 else moment
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return bool(cell.value)
        return None if cell.ctype == xlrd.XL_CELL_ERROR else _as_shown(cell.value, number_format)

    return ([value_of(cell) for cell in row] for row in sheet.get_rows())


def open_ods(raw: bytes) -> Workbook:
    """Open an OpenDocument spreadsheet."""
    import odfdo

    document, book = odfdo.Document(io.BytesIO(raw)), Workbook({})
    for table in document.body.tables:
        merged: dict[tuple[int, int], int] = {}
        is_hidden = not document.get_table_displayed(table.name)
        book.sheets[table.name] = Sheet(partial(_ods_rows, table, merged), is_hidden, merged)
    return book


def _ods_rows(table: Any, merged: dict[tuple[int, int], int]) -> Iterator[Sequence[object]]:
    """Yield the rows, and note each one's merged cells in `merged` first."""
    table.rstrip(aggressive=True)  # Styled empty cells often repeat to the sheet's very end.
    check_shape(table.height, table.width)
    for index, row in enumerate(table.iter_rows()):
        values = []
        for column, cell in enumerate(row.iter_cells()):
            if (height := int(cell.get_attribute("table:number-rows-spanned") or 1)) > 1:
                merged[index, column] = height
            values.append(_as_shown(cell.value, "%" if cell.type == "percentage" else ""))
        yield values
