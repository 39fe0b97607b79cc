"""Where a kernel family's machine code is kept."""

import hashlib
import os
import platform
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import platformdirs


@cache
def cache_folder(family: str) -> Path:
    """Return the folder for this exact source, Numba and Python.

    It lies outside the install, which may be read-only. Numba notices a change only in the file
    that defines a function, not in those it calls, so every file goes into the folder's name.
    """
    here = Path(__file__).parent
    numba = find_spec("numba")
    files = [*sorted((here / family).glob("*.py")), here / "jit.py"]
    files += [Path(numba.origin)] if numba and numba.origin else []
    stamps = [(str(file), file.stat().st_mtime_ns) for file in files]
    digest = hashlib.sha256(repr((stamps, sys.version, platform.machine())).encode()).hexdigest()
    root = os.environ.get("FOLDWISE_CACHE_DIR") or platformdirs.user_cache_dir("foldwise")
    return Path(root) / f"{family}-{digest[:16]}"


def is_writable(family: str) -> bool:
    """Create the family's folder, and tell whether machine code can be stored in it."""
    try:
        cache_folder(family).mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(cache_folder(family), os.W_OK)
