"""Reads a large file a batch of rows at a time: separated values, JSON Lines and Parquet."""

import gzip
import io
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import pandas as pd

from foldwise.tables._options import ReadOptions
from foldwise.tables._read import delimited, files, frames
from foldwise.tables._read.layout import FOOTER, Layout

# A smaller file is read whole.
_MIN_BYTES = 1_000_000
_BATCH_CHARACTERS, _BATCH_CELLS = 4_000_000, 500_000

Batch = tuple[Layout, dict[str, Any]]


def read_batches(
    path: Path, reading: ReadOptions, known: Sequence[str], version: int
) -> Iterator[Batch]:
    """Yield the rows that `files.read_file` gives; nothing if the file must be read whole."""
    if not path.is_file() or path.stat().st_size < _MIN_BYTES:
        return
    with path.open("rb") as file, files.reporting_damage(path.name, "a table"):
        stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(files.GZIP) else file
        start = stream.peek(512)
        found = "zip" if start.startswith(b"PK") else files.find_format(start, path.name)
        if found == "parquet" and stream is file:
            yield from _numbered(_parquet_frames(path), "parquet", version)
        elif found == "text":
            with files.reporting_encoding(path.name):
                yield from _text_batches(stream, reading, known, version)


def _parquet_frames(path: Path) -> Iterator[pd.DataFrame]:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
        for batch in file.iter_batches(max(_BATCH_CELLS // file.metadata.num_columns, 1)):
            yield frames.from_arrow(batch)


def _numbered(batches: Iterator[pd.DataFrame], found: str, version: int) -> Iterator[Batch]:
    """Count the rows across batches. A column that a whole batch lacks is blank there."""
    n_rows, columns = 0, pd.Index([])
    for frame in batches:
        layout = frames.from_frame(frame, version)
        columns = columns.union(layout.frame.columns, sort=False)
        cells = layout.frame.reindex(columns=columns).set_axis(layout.frame.index + n_rows)
        n_rows += len(cells)
        yield replace(layout, frame=cells), {"format": found, "continues": True}


def _text_batches(
    stream: IO[bytes], reading: ReadOptions, known: Sequence[str], version: int
) -> Iterator[Batch]:
    # Only a part that is not ASCII can show the encoding.
    chunks = iter(partial(stream.read, _BATCH_CHARACTERS), b"")
    first = next(chunks)
    telling = next(
        (chunk for chunk in itertools.chain([first], chunks) if not chunk.isascii()), first
    )
    encoding = files.find_encoding(telling + stream.readline(_BATCH_CHARACTERS), reading, version)
    stream.seek(0)
    text = io.TextIOWrapper(stream, encoding, newline="")
    sample = (text.read(_BATCH_CHARACTERS) + text.readline(_BATCH_CHARACTERS)).removeprefix(
        "\ufeff"
    )
    lines = itertools.chain(io.StringIO(sample, newline=""), text)
    found, first_line = files.find_text_format(sample), sample.partition("\n")[0].strip()
    if found == "json" and first_line[:1] + first_line[-1:] == "{}" and "\n{" in sample:
        yield from _numbered(map(frames.read_records, _joined(lines)), found, version)
    elif found == "text":
        separator = delimited.choose_separator(sample, reading, version)
        described = {"format": found, "encoding": encoding, "separator": separator}
        for layout, continues in _separated_batches(lines, separator, reading.header, known):
            layout.notes[:0] = files.encoding_notes(encoding, reading)
            yield layout, {**described, "continues": continues}


def _joined(lines: Iterator[str]) -> Iterator[str]:
    batch, size = [], 0
    for line in filter(str.strip, lines):
        batch.append(line)
        if (size := size + len(line)) >= _BATCH_CHARACTERS:
            yield "".join(batch)
            batch, size = [], 0
    if batch:
        yield "".join(batch)


def _separated_batches(
    lines: Iterator[str], separator: str, header: int | None, known: Sequence[str]
) -> Iterator[tuple[Layout, bool]]:
    """Read each batch between the file's first rows and the rows that follow it.

    So the header is found alike each time, and only the file's own end is taken for a footer.
    """
    take = partial(delimited.whole_rows, lines, separator)
    head, following = take(0), take(0)
    first, wanted_from = len(head) + 1, 1
    while following or wanted_from == 1:
        batch = following + take(_BATCH_CHARACTERS)
        following, end = take(0), first + len(batch)
        text = "".join(batch + following)
        layout = delimited.read_separated("".join(head), text, first, separator, header, known)
        index = layout.frame.index
        frame = layout.frame[(wanted_from <= index) & (index < end)]
        notes = [note for note in layout.notes if not (following and FOOTER in note)]
        if len(frame):
            yield replace(layout, frame=frame, notes=notes), bool(following)
        first = wanted_from = end
