"""Where a kernel package's machine code is kept, and whether it is complete and undamaged."""

import hashlib
import os
import platform
import re
import shutil
import sys
import time
import zlib
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import platformdirs

from foldwise.kernels._linking import processor

# Other versions' folders are removed when unused for this long, or beyond this many.
_KEPT_SECONDS = 30 * 24 * 3600
_KEPT_FOLDERS = 8


@cache
def has_categorical_nodes() -> bool:
    """Tell whether the nodes of scikit-learn's trees can hold categories, without importing it."""
    return not metadata.version("scikit-learn").startswith(("1.8.", "1.9."))


@cache
def cache_folder(package: str) -> Path:
    """Return the folder for this exact source, Numba, Python, processor and layout of nodes.

    It lies outside the install, which may be read-only. Its name depends on file contents only:
    paths and modification times do not survive the building of a container image.
    """
    here = Path(__file__).parent
    folders = here / f"_{package}", here / "_compiled"
    files = sorted([*here.glob("*.py"), *(file for each in folders for file in each.rglob("*.py"))])
    numba = find_spec("numba")
    if numba and numba.origin:  # Importing it for its version would take a fifth of a second.
        files += Path(numba.origin).parent.glob("_version.py")
    target = sys.version, platform.machine(), processor(), has_categorical_nodes()
    digest = hashlib.sha256(repr(target).encode())
    for file in files:
        digest.update(file.read_bytes())
    root = os.environ.get("FOLDWISE_CACHE_DIR") or platformdirs.user_cache_dir("foldwise")
    return Path(root) / f"{package}-{digest.hexdigest()[:16]}"


def is_writable(package: str) -> bool:
    """Create the package's folder, and tell whether machine code can be stored in it."""
    try:
        cache_folder(package).mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(cache_folder(package), os.W_OK)


def code_file(package: str) -> Path:
    """Return where the package's machine code is kept."""
    return cache_folder(package) / "machine-code"


def write_code(file: Path, machine_code: bytes) -> None:
    """Store machine code behind its checksum. Readers see all of it or none."""
    draft = file.with_name(f"draft-{os.getpid()}")
    draft.write_bytes(_checksum(machine_code) + machine_code)
    draft.replace(file)


def read_code(file: Path) -> bytes | None:
    """Return stored machine code; None if there is none. If it is damaged, remove it."""
    try:
        content = file.read_bytes()
    except OSError:
        return None
    if content[4:] and content[:4] == _checksum(content[4:]):
        return content[4:]
    with suppress(OSError):
        for each in file.parent.iterdir():  # With any compiler's claim file.
            each.unlink(missing_ok=True)
    return None


def _checksum(machine_code: bytes) -> bytes:
    return zlib.crc32(machine_code).to_bytes(4)


def mark_used(package: str) -> None:
    """Date the last use of the package's folder, and remove other versions' old ones."""
    with suppress(OSError):  # Read-only, or absent.
        os.utime(cache_folder(package))
        _remove_old_folders(cache_folder(package), package)


def _remove_old_folders(current: Path, package: str) -> None:
    pattern = re.compile(rf"{package}-[0-9a-f]{{16}}")
    folders = [path for path in current.parent.iterdir() if pattern.fullmatch(path.name)]
    by_age = sorted((time.time() - folder.stat().st_mtime, folder) for folder in folders)
    for rank, (age, folder) in enumerate(by_age):
        if folder != current and (age > _KEPT_SECONDS or rank >= _KEPT_FOLDERS):
            shutil.rmtree(folder, ignore_errors=True)
