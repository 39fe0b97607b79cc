"""Finds the table among a file's rows: its header, and the titles and totals that are not data."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from foldwise._utils.text import counted, plural
from foldwise.tables._errors import InputError, option, option_name
from foldwise.tables._names import MISSING_NUMBER, label_key, name_key, tidy, unique_names
from foldwise.tables._parse.dates import is_date
from foldwise.tables._parse.numbers import is_number, parse_number
from foldwise.tables._read.rows import RawRows

Row = list[str]
_MAX_HEADER_ROW = 40  # How far down the header may be.
FOOTER = "a total or a remark below the data"
_TOTAL = re.compile(
    r"(grand |sub)?(totals?|sum|summe|gesamt|totale|average|mean|合计|合計|итого):?"
)


@dataclass
class Layout:
    """The data as text, indexed by line, and whether the file named its columns."""

    frame: pd.DataFrame
    has_header: bool
    notes: list[str]
    width: int = 0  # With the empty columns at the end, which `frame` lacks.
    positions: list[int] = field(default_factory=list)  # Of its columns among a row's fields.


def _filled(row: Row) -> list[str]:
    return [cell for cell in map(tidy, row) if cell]


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


class _ColumnProfile:
    """What the columns hold further down, against which a row near either end is judged."""

    def __init__(self, rows: list[Row]) -> None:
        sample = rows[max(min(len(rows) // 3, _MAX_HEADER_ROW), 1) :][:200] or rows
        self.fields = Counter(map(len, sample)).most_common(1)[0][0]
        self.median_filled = float(np.median([len(_filled(row)) for row in sample]))
        self.value_columns: set[int] = set()
        self.labels: dict[int, set[str]] = {}
        for i in range(self.fields):
            cells = [tidy(row[i]) for row in sample if i < len(row)]
            cells = [cell for cell in cells if cell.casefold() not in MISSING_NUMBER]
            counts = Counter(map(label_key, cells))
            if cells and sum(map(_is_value, cells)) >= 0.8 * len(cells):
                self.value_columns.add(i)
            elif cells and len(counts) <= len(cells) / 3:
                self.labels[i] = set(counts)
        self.is_uninformative = not (self.value_columns or self.labels)

    def is_full(self, row: Row) -> bool:
        """Tell whether the row has too many cells to be a title."""
        return len(_filled(row)) > self.median_filled / 2

    def mismatches(self, row: Row) -> list[bool]:
        """Tell, for each cell that can be judged, whether it is out of place in its column."""
        cells = {
            i: cell
            for i, cell in enumerate(map(tidy, row))
            if cell.casefold() not in MISSING_NUMBER
        }
        values = [not _is_value(cells[i]) for i in self.value_columns & cells.keys()]
        # A rare label is unseen too, so labels count only where there are no numbers.
        return values or [
            label_key(cells[i]) not in self.labels[i] for i in self.labels.keys() & cells.keys()
        ]

    def looks_like_text(self, row: Row) -> bool:
        """Tell whether most of the row is out of place."""
        mismatches = self.mismatches(row)
        return sum(mismatches) > len(mismatches) / 2

    def is_numbered_header(self, row: Row) -> bool:
        """Tell whether the row names its columns 0, 1, 2 or by rising years or wavelengths."""
        numbers = [parse_number(cell, ".") for cell in _filled(row)]
        steps = np.diff([number for number in numbers if not math.isnan(number)])
        if any(self.mismatches(row)):
            return len(steps) > 0 and bool((steps > 0).all())
        if len(steps) < 3 or (steps != 1).any():
            return False
        labels = [(row[i], known) for i, known in self.labels.items() if i < len(row)]
        has_names = bool(labels) and all(label_key(tidy(c)) not in known for c, known in labels)
        return has_names or numbers[0] == 0 or bool(1900 < np.nanmin(numbers) < 2100)


def find_layout(cells: RawRows, header: int | None, known: Sequence[str] = ()) -> Layout:
    """Separate the data from the rest. `known` names, if given, mark the header."""
    if not cells.rows:
        raise InputError("The file is empty. Check that it was saved or exported in full.")
    profile = _ColumnProfile(cells.rows)
    header_row = _given_header(cells, header) if header is not None else _known_header(cells, known)
    if header_row is None and header is None:
        header_row = _find_header(cells, profile)
    notes = list(cells.notes)
    start = _first_data_row(cells, profile, header_row)
    if header_row is None:
        notes.append(
            f"No header was found, so columns are named by position; {option('header')} names one."
        )
    skipped = {index: "above the data" for index in range(start) if index != header_row}
    if header_row is not None:
        skipped |= _repeated_headers(cells.rows, header_row, profile)
    skipped |= _footers(cells.rows, start, profile)
    for reason in dict.fromkeys(skipped.values()):
        lines = [cells.lines[index] for index in sorted(skipped) if skipped[index] == reason]
        notes.append(f"Skipped {_name_lines(lines)}: {reason}.")
    body = [index for index in range(start, len(cells.rows)) if index not in skipped]
    if not body:
        raise InputError("The file has no data rows below its header.")
    names = None if header_row is None else cells.rows[header_row]
    frame, positions = _frame(cells, body, names, profile.fields, notes)
    return Layout(frame, header_row is not None, notes, profile.fields, positions)


def _name_lines(lines: list[int]) -> str:
    more = f" and {len(lines) - 5:,} more" if len(lines) > 5 else ""
    return f"{plural(len(lines), 'line')} {', '.join(map(str, lines[:5]))}{more}"


def _given_header(cells: RawRows, line: int) -> int | None:
    if line and line not in cells.lines:
        raise InputError(f"{option_name('header')}: line {line} is empty, or not in the file.")
    return cells.lines.index(line) if line else None


def _known_header(cells: RawRows, known: Sequence[str]) -> int | None:
    keys = set(map(name_key, known))
    hits = (
        [len(keys & set(map(name_key, row))) for row in cells.rows[:_MAX_HEADER_ROW]]
        if keys
        else [0]
    )
    return hits.index(max(hits)) if max(hits) > len(keys) / 3 else None


def _find_header(cells: RawRows, profile: _ColumnProfile) -> int | None:
    """Return the row of names: the fullest one above the data, after the last gap on a tie."""
    if len(cells.rows) == 1:
        return 0
    possible: list[int] = []
    for index, row in enumerate(cells.rows[:_MAX_HEADER_ROW]):
        if not profile.is_full(row) or _is_remark(row):
            continue
        if profile.looks_like_text(row):
            possible.append(index)
        elif not possible and (profile.is_uninformative or profile.is_numbered_header(row)):
            return index
        elif not _gap_follows(cells, index):
            break
    if not possible:
        return None

    def preference(index: int) -> tuple[int, bool]:
        return len(set(_filled(cells.rows[index]))), not _gap_follows(cells, index)

    return max(possible, key=preference)


def _is_remark(row: Row) -> bool:
    filled = _filled(row)
    return bool(filled) and len(filled) <= 2 and filled[0].endswith(":")


def _gap_follows(cells: RawRows, index: int) -> bool:
    """Tell whether an empty line sets this row off, in a file that is not double-spaced."""
    steps = np.diff(cells.lines[index : index + 4])
    return len(steps) > 1 and bool(steps[0] > steps[1:].max())


def _first_data_row(cells: RawRows, profile: _ColumnProfile, header: int | None) -> int:
    rows = cells.rows
    if header is None:
        titles = (
            not profile.is_full(row) and (profile.looks_like_text(row) or len(row) < profile.fields)
            for row in rows
        )
        return next((index for index, is_title in enumerate(titles) if not is_title), 0)
    below = rows[header + 1] if header + 2 < len(rows) else []
    mismatches = profile.mismatches(below) if profile.value_columns else []
    is_bare = bool(mismatches) and all(mismatches) and not any(map(_is_value, _filled(below)))
    is_units = is_bare and (
        len(mismatches) > 1 or not profile.is_full([c.strip("-") for c in below])
    )
    is_rule = bool(below) and not "".join(below).strip("-=: ")
    return header + 1 + (is_units or is_rule)


def _repeated_headers(rows: list[Row], header: int, profile: _ColumnProfile) -> dict[int, str]:
    """Find where a second table of the same columns begins, with the title above it."""
    names = [name_key(cell) for cell in _filled(rows[header])]
    last = max(i for i, cell in enumerate(rows[header]) if cell.strip())
    mark = rows[header][last].strip().casefold()
    found = {}
    for index, row in enumerate(rows):
        if index <= header or len(row) <= last or row[last].strip().casefold() != mark:
            continue
        if [name_key(cell) for cell in _filled(row)] == names and not all(map(is_number, names)):
            found[index] = "a repeated header or its title"
            if index - 1 > header and not profile.is_full(rows[index - 1]):
                found[index - 1] = found[index]
    return found


def _footers(rows: list[Row], start: int, profile: _ColumnProfile) -> dict[int, str]:
    found = {}
    for index in range(len(rows) - 1, max(start + 1, len(rows) - 10), -1):
        row, filled = rows[index], _filled(rows[index]) or [""]
        is_total = _TOTAL.fullmatch(filled[0].casefold()) and not any(
            _filled(above)[:1] == filled[:1] for above in rows[max(start, index - 200) : index]
        )
        is_remark = len(filled) == 1 < profile.median_filled and not _is_value(filled[0])
        if not is_total and not (is_remark and (len(row) == 1 or _is_prose(row, profile))):
            break
        found[index] = FOOTER
    return found


def _is_prose(row: Row, profile: _ColumnProfile) -> bool:
    return profile.looks_like_text(row) or (profile.median_filled > 3 and len(row[0].split()) > 2)


def _frame(
    cells: RawRows, body: list[int], names: Row | None, fields: int, notes: list[str]
) -> tuple[pd.DataFrame, list[int]]:
    rows, lines = [cells.rows[index] for index in body], [cells.lines[index] for index in body]
    if names is not None and len(names) == fields - 1 and all(row[-1].strip() for row in rows):
        names = ["", *names]  # R writes row names under no name of their own.
    width = fields if names is None else len(names)
    for row, line in zip(rows, lines, strict=True):
        if len(row) > width and "".join(row[width:]).strip():
            raise InputError(
                f"Line {line} has {len(row)} fields where {width} are expected. Put quotes around "
                f"any value that holds the separator, or give {option('separator')} or "
                f"{option('header')}."
            )
    needed = min(width, fields)
    if short := [line for row, line in zip(rows, lines, strict=True) if len(row) < needed]:
        notes.append(f"Too few fields on {_name_lines(short)}: the last ones count as missing.")
    even = [row if len(row) == width else (row + [""] * width)[:width] for row in rows]
    table, given = np.array(even, dtype=object), names or [""] * width
    kept = [i for i in range(width) if given[i].strip() or "".join(table[:, i]).strip()]
    if names is None:  # Positions are all that names these columns.
        kept = list(range(kept[-1] + 1))
    if len(kept) < width:
        notes.append(f"Skipped {counted(width - len(kept), 'empty column')} without a name.")
    return pd.DataFrame(table[:, kept], lines, unique_names(given[i] for i in kept), object), kept
