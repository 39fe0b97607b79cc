"""Tells a file's format by its content, and hands it to that format's reader."""

import codecs
import gzip
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import chardet

from foldwise._utils.text import listed
from foldwise.tables._errors import InputError, option
from foldwise.tables._options import MAX_BYTES, ReadOptions
from foldwise.tables._read import frames, workbooks
from foldwise.tables._read.delimited import read_delimited
from foldwise.tables._read.layout import Layout, find_layout

# What people save tables in. Among all encodings, a few accents look like Thai, and "+USA" like
# UTF-7. With cp1250 among them, Spanish ñ and the pound sign would be read as Polish.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1254", "cp1251", "koi8-r", "cp1253", "gb18030", "big5", "cp932", "cp949"),
)
GZIP = b"\x1f\x8b"
_FORMATS = {
    "parquet": rb"PAR1",
    "xls": rb"\xd0\xcf\x11\xe0",
    "stata": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
    "spss": rb"\$FL[23]",
}
_REFUSED = {
    "a PDF document": rb"%PDF-",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a",
    "a database": rb"SQLite format|.{4}Standard (?:Jet|ACE)|.{8}DUCK",
    "an archive other than gzip or zip": rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd",
    "an archive inside an archive": GZIP,
    "a tar archive": rb".{257}ustar",
    "an Arrow or Feather file": rb"ARROW1|FEA1",
    "an HDF5 or MATLAB file": rb"\x89HDF|MATLAB \d",
    "a NumPy array": rb"\x93NUMPY",
    "a pickle": rb"\x80[\x02-\x05]",
    "an R data file": rb"RD[AX][23]\n|X\n\0\0",
    "a SAS file": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*",
    "an XML or HTML document": rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:\?xml|!doctype|html|table)\b",
    "an RTF document": rb"\{\\rtf",
}
_FRAME_READERS = {
    "parquet": frames.read_parquet,
    "stata": frames.read_stata,
    "spss": frames.read_spss,
}
_JSON = re.compile(r'\s*(?:\[\s*[\[{"]|\{\s*")')
_ARFF = re.compile(r"(?:\s|%[^\n]*\n)*+@relation\s", re.IGNORECASE)
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x19]")
_REMEDY = "Save the table as CSV, xlsx or Parquet."


def read_file(
    path: Path, reading: ReadOptions, known: Sequence[str], version: int
) -> tuple[Layout, dict[str, Any]]:
    """Return a file's cells, unparsed, and a description of its format."""
    if not path.is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(
            f"{path.name} has {size / 1e6:,.0f} MB, and the limit is {MAX_BYTES // 10**6} MB. "
            "Use a sample of its rows."
        )
    raw = path.read_bytes()
    with reporting_damage(path.name, "archive"):
        raw = _unpack(raw, path.name)
        found = find_format(raw, path.name)
    if found != "text":
        with reporting_damage(path.name, found):
            return _read_binary(raw, found, reading, known, version)
    with reporting_encoding(path.name):
        encoding = find_encoding(raw, reading, version)
        text = raw.decode(encoding).removeprefix("\ufeff")
        del raw
        found = find_text_format(text)
    with reporting_damage(path.name, found):
        return _read_text(text, found, encoding, reading, known, version)


@contextmanager
def reporting_damage(name: str, found: str) -> Iterator[None]:
    """Turn the errors of a format's library, each of which has its own, into `InputError`."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        locked = ", password-protected or no spreadsheet" if found == "xls" else ""
        raise InputError(
            f"{name} is damaged{locked}: it cannot be read as {found} ({error}). {_REMEDY}"
        ) from None


def _unpack(raw: bytes, name: str) -> bytes:
    """Return the one file in a gzip or zip archive, or else `raw`."""
    if raw.startswith(GZIP):
        with gzip.open(io.BytesIO(raw)) as file:
            raw = file.read(MAX_BYTES + 1)
        _check_unpacked(len(raw), name)
    elif raw.startswith(b"PK\3\4") and not _workbook_format(raw, name):
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            members = [m for m in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX|$)", m)]
            tables = [m for m in members if not re.search(r"(?i)readme|licen[cs]e|\.names$", m)]
            if len(tables) != 1:
                raise InputError(
                    f"{name} is an archive that holds {listed(members) or 'nothing'}, and not one "
                    "table. Unpack the file to use."
                )
            return archive.read(tables[0])
    return raw


def _check_unpacked(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{name} unpacks to more than the limit of {MAX_BYTES // 10**6} MB. "
            "Use a sample of its rows, and for a workbook save them as CSV."
        )


def _workbook_format(raw: bytes, name: str) -> str | None:
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        _check_unpacked(sum(entry.file_size for entry in archive.infolist()), name)
        members = set(archive.namelist())
        if "mimetype" in members and b"opendocument.spreadsheet" in archive.read("mimetype"):
            return "ods"
    if "xl/workbook.bin" in members or "word/document.xml" in members:
        raise InputError(f"{name} is an xlsb or Word file. {_REMEDY}")
    return "xlsx" if "[Content_Types].xml" in members else None


def find_format(raw: bytes, name: str) -> str:
    """Return a binary format, or "text"; refuse one that holds no table."""
    if raw.startswith(b"PK\3\4"):
        if found := _workbook_format(raw, name):
            return found
        raise InputError(f"{name} is an archive inside an archive. Unpack it.")
    start = raw[:512]
    for what, signature in _REFUSED.items():
        if re.match(signature, start, re.DOTALL):
            raise InputError(f"{name} is {what}. {_REMEDY}")
    return next((found for found, mark in _FORMATS.items() if re.match(mark, start)), "text")


def _read_binary(
    raw: bytes, found: str, reading: ReadOptions, known: Sequence[str], version: int
) -> tuple[Layout, dict[str, Any]]:
    if found in _FRAME_READERS:
        return frames.from_frame(_FRAME_READERS[found](raw), version), {"format": found}
    if found == "xlsx":
        book = workbooks.open_xlsx(raw, version)
    else:
        book = workbooks.open_xls(raw) if found == "xls" else workbooks.open_ods(raw)
    cells, described = workbooks.read_sheet(book, reading.sheet, version)
    return find_layout(cells, reading.header, known), {"format": found, **described}


def find_encoding(raw: bytes, reading: ReadOptions, version: int) -> str:
    """Return the encoding that was given, or the likeliest."""
    among = _ENCODINGS if version > 1 else None
    encoding = (
        reading.encoding
        or chardet.detect(raw, max_bytes=MAX_BYTES, include_encodings=among)["encoding"]
    )
    return codecs.lookup(encoding or "utf-8").name


def find_text_format(text: str) -> str:
    """Return "json", "arff", or "text" for separated values."""
    if len(_CONTROL.findall(text[:1000])) > 10:
        raise UnicodeError("it is binary")
    return "json" if _JSON.match(text) else "arff" if _ARFF.match(text) else "text"


@contextmanager
def reporting_encoding(name: str) -> Iterator[None]:
    """Turn a failure to decode into `InputError`."""
    try:
        yield
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{name} cannot be read as text ({error}). Save it as CSV in UTF-8, as xlsx or "
            f"as Parquet, or name its encoding with {option('encoding')}."
        ) from None


def encoding_notes(encoding: str, reading: ReadOptions) -> list[str]:
    """Say so if an unusual encoding was guessed."""
    if reading.encoding or encoding.startswith(("utf", "ascii")):
        return []
    remedy = f"if letters look wrong, give {option('encoding')}"
    return [f"The file is not UTF-8 and was read as {encoding}; {remedy}."]


def _read_text(
    text: str, found: str, encoding: str, reading: ReadOptions, known: Sequence[str], version: int
) -> tuple[Layout, dict[str, Any]]:
    described = {"format": found, "encoding": encoding}
    if found == "text":
        layout, described["separator"] = read_delimited(text, reading, known, version)
    else:
        frame = frames.read_json(text) if found == "json" else frames.read_arff(text)
        layout = frames.from_frame(frame, version)
    layout.notes[:0] = encoding_notes(encoding, reading)
    return layout, described
