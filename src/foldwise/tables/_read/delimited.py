"""From separated values to the table among them."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from foldwise._utils.process_state import SharedContext
from foldwise.tables._errors import InputError
from foldwise.tables._options import MAX_BYTES, ReadOptions
from foldwise.tables._read import large_text
from foldwise.tables._read.layout import Layout, find_layout
from foldwise.tables._read.rows import RawRows

_SEPARATORS = ("\t", ";", ",", "|")
_SAMPLE_ROWS = 300
_SAMPLE_CHARACTERS = 2_000_000
# Stands for any run of spaces and tabs.
_WHITESPACE = " \t"
_PADDED_NUMBERS = re.compile(r"^[^\t\n]*[\d.] {2,}[-+.\d]", re.MULTILINE)


@SharedContext
@contextmanager
def _long_fields() -> Iterator[None]:
    """Lift the csv module's limit on a field, which holds for the whole process, for a while."""
    before = csv.field_size_limit(MAX_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def read_delimited(
    text: str, reading: ReadOptions, known: Sequence[str], version: int
) -> tuple[Layout, str]:
    """Return the table in a text, and its separator."""
    separator = choose_separator(text, reading, version)
    return read_separated("", text, 1, separator, reading.header, known), separator


@_long_fields()
def choose_separator(text: str, reading: ReadOptions, version: int) -> str:
    """Return the separator that was given, or that the start of the text shows."""
    if reading.separator:
        return reading.separator
    sample = text[:_SAMPLE_CHARACTERS]
    separator = _find_separator(sample)
    return _WHITESPACE if version > 1 and _is_aligned(sample, separator) else separator


@_long_fields()
def read_separated(
    head: str, text: str, first: int, separator: str, header: int | None, known: Sequence[str]
) -> Layout:
    """Return the table in a file's `head`, and in a `text` from its line `first` on."""
    n_skipped = first - 1 - head.count("\n")
    is_even = head.count("\n") in (0, large_text.END_LINES) and "\r" not in head.replace("\r\n", "")
    if is_even and (parts := large_text.split_ends(head + text, separator, n_skipped)):
        ends = _read_rows(parts.tail, separator, _read_rows(parts.head, separator), parts.tail_line)
        if layout := large_text.read_between(parts, ends, separator, header, known):
            return layout
    return find_layout(
        _read_rows(text, separator, _read_rows(head, separator), first), header, known
    )


def whole_rows(lines: Iterator[str], separator: str, size: int) -> list[str]:
    """Take lines up to the end of a row, once there are `END_LINES` and `size` characters."""
    taken: list[str] = []
    n_characters = 0

    def recorded() -> Iterator[str]:
        nonlocal n_characters
        for line in lines:
            taken.append(line)
            n_characters += len(line)
            yield line

    with _long_fields():
        for _ in _reader_of_lines(recorded(), separator):
            if n_characters >= size and len(taken) >= large_text.END_LINES:
                break
    return taken


def _read_rows(text: str, separator: str, cells: RawRows | None = None, first: int = 1) -> RawRows:
    """Add the text's rows to `cells`; it begins on the line `first`."""
    cells, reader, line = cells or RawRows(), _reader(text, separator), first
    for row in reader:
        last = first - 1 + reader.line_num
        if last > line:
            _check_quotes(row, line, last, separator[0])
        cells.add(row, line)
        line = last + 1
    return cells


def _reader(text: str, separator: str) -> Any:
    return _reader_of_lines(io.StringIO(text, newline=""), separator)


def _reader_of_lines(lines: Iterator[str], separator: str) -> Any:
    if separator == _WHITESPACE:
        lines = (line.replace("\t", " ") for line in lines)
    if separator[0] == " ":
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator[0], skipinitialspace=True)


def _is_aligned(sample: str, separator: str) -> bool:
    """Tell whether numbers are set in columns by spaces, with a tab here and there."""
    if separator not in " \t" or "\t" not in sample:
        return False
    is_padded = separator == " " or len(_PADDED_NUMBERS.findall(sample)) > sample.count("\n") / 2
    return is_padded and _regularity(sample, _WHITESPACE)[0] > 0.95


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
