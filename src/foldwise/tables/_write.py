"""Writes CSV that a spreadsheet will not run, and that is never left half written."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import pandas as pd

_FORMULA = re.compile(r"\s*[-+=@].|[\t\r]", re.DOTALL)
_NUMBER = re.compile(r"\s*[-+][\d.,]+(e[-+]?\d+)?\s*", re.IGNORECASE)


def to_csv(frame: pd.DataFrame, header: bool = True) -> str:
    """Return the frame as CSV, with an apostrophe before any text that would be a formula.

    Examples
    --------
    >>> print(to_csv(pd.DataFrame({"id": ["=1+1", "-3", "+"]})))
    id
    '=1+1
    -3
    +
    """
    safe = frame.rename(columns=_as_text)
    for name in safe.select_dtypes(exclude=["number", "datetime", "bool"]):
        safe[name] = safe[name].astype(object).map(_as_text)
    return str(safe.to_csv(index=False, header=header, lineterminator="\n"))


@contextmanager
def writing_whole(path: Path) -> Iterator[TextIO]:
    """Open a file that is written in full, or else leaves the old one as it was."""
    if path.exists() and not path.is_file():  # A device or a pipe cannot be replaced.
        with path.open("w", encoding="utf-8", newline="") as file:
            yield file
        return
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}-") as folder:
        new = Path(folder, path.name)
        with new.open("w", encoding="utf-8", newline="") as file:
            yield file
        if path.exists():
            shutil.copymode(path, new)
        os.replace(new, path)


def _as_text(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = re.sub("\r\n?", "\n", cell)  # A bare CR would go unquoted, and start a new row.
    return f"'{text}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else text
