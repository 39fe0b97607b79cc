"""Writes CSV that a spreadsheet will not run, and that is never left half written."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pandas as pd

_FORMULA = re.compile(r"\s*[-+=@].|[\t\r]", re.DOTALL)
_NUMBER = re.compile(r"\s*[-+][\d.,]+(e[-+]?\d+)?\s*", re.IGNORECASE)


def to_csv(frame: pd.DataFrame) -> str:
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
    return str(safe.to_csv(index=False, lineterminator="\n"))


def write_whole(path: Path, text: str) -> None:
    """Write a file, or leave the old one as it was."""
    if path.exists() and not path.is_file():  # A device or a pipe cannot be replaced.
        path.write_text(text, encoding="utf-8", newline="")
        return
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}-") as folder:
        new = Path(folder, path.name)
        new.write_text(text, encoding="utf-8", newline="")
        if path.exists():
            shutil.copymode(path, new)
        os.replace(new, path)


def _as_text(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = re.sub("\r\n?", "\n", cell)  # A bare CR would go unquoted, and start a new row.
    return f"'{text}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else text
