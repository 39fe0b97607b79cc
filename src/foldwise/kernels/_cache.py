"""Where a kernel package's machine code is kept, and whether it is complete and undamaged."""

import hashlib
import json
import os
import platform
import re
import shutil
import sys
import time
import zlib
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import platformdirs

_MANIFEST = "complete"
# Other versions' folders are removed when unused for this long, or beyond this many.
_KEPT_SECONDS = 30 * 24 * 3600
_KEPT_FOLDERS = 8


@cache
def cache_folder(package: str) -> Path:
    """Return the folder for this exact source, Numba, Python and processor.

    It lies outside the install, which may be read-only. Its name depends on file contents only:
    paths and modification times do not survive the building of a container image.
    """
    here = Path(__file__).parent
    files = [
        *sorted((here / f"_{package}").glob("*.py")),
        here / "_jit.py",
        here / "_intrinsics.py",
    ]
    numba = find_spec("numba")
    if numba and numba.origin:  # Importing it for its version would take a fifth of a second.
        files += Path(numba.origin).parent.glob("_version.py")
    digest = hashlib.sha256(repr((sys.version, platform.machine(), _processor())).encode())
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


def is_complete(package: str) -> bool:
    """Tell whether all the machine code is stored, as it was written. Remove it if damaged."""
    folder = cache_folder(package)
    try:
        if json.loads((folder / _MANIFEST).read_bytes()) == _checksums(folder):
            return True
    except OSError:
        return False
    except ValueError:
        pass
    _empty(folder)
    return False


def _empty(folder: Path) -> None:
    """Remove the machine code and any compiler's claim file, as far as permissions allow."""
    with suppress(OSError):
        for file in folder.iterdir():
            file.unlink(missing_ok=True)


def mark_complete(package: str) -> None:
    """Write the manifest of checksums, which also dates the last use; remove old folders."""
    folder = cache_folder(package)
    with suppress(OSError):  # Read-only, or full.
        draft = folder / f"{_MANIFEST}-{os.getpid()}"
        draft.write_text(json.dumps(_checksums(folder)))
        draft.replace(folder / _MANIFEST)
        _remove_old_folders(folder, package)


def _checksums(folder: Path) -> dict[str, int]:
    return {file.name: zlib.crc32(file.read_bytes()) for file in folder.glob("*.nb[ci]")}


def _remove_old_folders(current: Path, package: str) -> None:
    pattern = re.compile(rf"{package}-[0-9a-f]{{16}}")
    folders = [path for path in current.parent.iterdir() if pattern.fullmatch(path.name)]
    by_age = sorted((time.time() - folder.stat().st_mtime, folder) for folder in folders)
    for rank, (age, folder) in enumerate(by_age):
        if folder != current and (age > _KEPT_SECONDS or rank >= _KEPT_FOLDERS):
            shutil.rmtree(folder, ignore_errors=True)


def _processor() -> list[str | None]:
    """Describe the processor that Numba compiles for, with the settings that override it."""
    settings = ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX")
    described = [os.environ.get(name) for name in settings]
    if described[0] != "generic":
        with suppress(ImportError, OSError, RuntimeError):
            from llvmlite import binding

            described += [binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()]
    return described
