"""Reads the body of a long text with PyArrow, once its two ends have shown the layout.

The result is that of reading every row in Python. A body that is at all irregular is left to that.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from foldwise.tables._errors import InputError
from foldwise.tables._options import check_shape
from foldwise.tables._read.layout import Layout, find_layout
from foldwise.tables._read.rows import RawRows

# `find_layout` looks no further than this from either end, except for repeated headers.
END_LINES = 300
_MIN_LINES = 2000


class TextParts(NamedTuple):
    """A text's first and last lines, and those between them as UTF-8."""

    head: str
    body: bytes
    tail: str
    tail_line: int
    body_line: int


def split_ends(text: str, separator: str, n_skipped: int = 0) -> TextParts | None:
    """Cut the ends off a text, unless it is short or PyArrow would read its quotes differently.

    After its head, `n_skipped` lines of the file are not in the text.
    """
    n_lines = text.count("\n")
    if n_lines < _MIN_LINES or separator[0] == " " or not separator.isascii():
        return None
    if '"' in text and (f'{separator} "' in text or '\n "' in text or '  "' in text):
        return None
    start, stop = 0, len(text)
    for _ in range(END_LINES):
        start, stop = text.index("\n", start) + 1, text.rindex("\n", 0, stop)
    if re.search("\r(?!\n)", text[:start]):  # It ends a line too.
        return None
    body = text[start : stop + 1].encode()
    tail_line, body_line = n_lines - END_LINES + 2 + n_skipped, END_LINES + 1 + n_skipped
    return TextParts(text[:start], body, text[stop + 1 :], tail_line, body_line)


def read_between(
    parts: TextParts, ends: RawRows, separator: str, header: int | None, known: Sequence[str]
) -> Layout | None:
    """Return the whole table, given the rows of the text's `ends`."""
    if any("\n" in cell for row in ends.rows for cell in row):
        return None
    if len(ends.rows) >= 2 * END_LINES - 2:  # Hardly a line is empty, so lines are rows.
        check_shape(parts.tail_line - parts.body_line + END_LINES + 1, ends.width)
    try:
        layout = find_layout(ends, header, known)
        body = _read_strings(parts.body, separator, layout.width)
    except InputError, pa.ArrowInvalid:
        return None
    lines = np.arange(parts.body_line, parts.tail_line)
    if len(body) != len(lines) or not _is_regular(body, layout):
        return None
    check_shape(len(lines) + len(ends.rows), ends.width)
    frame, n_above = layout.frame, int((layout.frame.index <= END_LINES).sum())
    columns = {}
    for (name, cells), position in zip(frame.items(), layout.positions, strict=True):
        outer = pa.array(cells.tolist(), pa.large_string())
        chunks = [outer[:n_above], *body[position].chunks, outer[n_above:]]
        columns[name] = pd.arrays.ArrowStringArray(pa.chunked_array(chunks))
    index = np.concatenate([frame.index[:n_above], lines, frame.index[n_above:]])
    return replace(layout, frame=pd.DataFrame(columns, index, copy=False))


def _read_strings(body: bytes, separator: str, width: int) -> pa.Table:
    names = list(map(str, range(width)))
    table = csv.read_csv(
        pa.BufferReader(body),
        csv.ReadOptions(column_names=names, block_size=1 << 22),
        csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    if f"{separator} ".encode() in body or b"\n " in body or body.startswith(b" "):
        return pa.table([pc.utf8_ltrim(column, " ") for column in table.columns], names)
    return table


def _is_regular(body: pa.Table, layout: Layout) -> bool:
    """Tell whether the body has no empty row, repeated header or value in a skipped column."""
    if max(layout.positions) >= layout.width:
        return False
    skipped = set(range(layout.width)) - set(layout.positions)
    if any(pc.any(_is_filled(body[position])).as_py() for position in skipped):
        return False
    for end in (0, -1) if layout.has_header else ():
        cells = pc.utf8_lower(pc.utf8_trim_whitespace(body[layout.positions[end]]))
        if pc.any(pc.equal(cells, layout.frame.columns[end].lower())).as_py():
            return False
    filled = pa.scalar(False)
    for column in body.columns:
        filled = pc.or_(filled, _is_filled(column))
        if pc.all(filled).as_py():
            return True
    return False


def _is_filled(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.not_equal(pc.utf8_trim_whitespace(cells), "")
