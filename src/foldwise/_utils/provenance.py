"""Tells where code comes from: a library known by its version, another package, or the user."""

import sys
from functools import cache
from pathlib import Path
from typing import Any

# Nobody edits these, so a version stands for all their code.
_PINNED = frozenset(
    {"cloudpickle", "foldwise", "imblearn", "joblib", "lightgbm", "llvmlite", "narwhals", "numba"}
    | {"numpy", "pandas", "polars", "pyarrow", "scipy", "sklearn", "threadpoolctl", "xgboost"}
)
_HEAP_TYPE = 1 << 9


def is_pinned(module: str) -> bool:
    """Tell whether a module belongs to Python itself or to one of the well-known libraries."""
    package = module.partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package in _PINNED
    file = getattr(sys.modules.get(package), "__file__", None)  # A user's file may shadow it.
    return not file or file.startswith(sys.base_prefix)


def is_installed(file: str | None) -> bool:
    """Tell whether pip or conda put this file in place, in whichever folder."""
    return file is not None and any(map(_holds_installs, Path(file).parents))


def is_importable(code: Any) -> bool:
    """Tell whether a class or function is the one that its module offers under its name.

    A name alone proves nothing: a closure holds more than it tells, and a wrapper borrows one.
    """
    found = sys.modules.get(getattr(code, "__module__", None) or "builtins")
    for name in getattr(code, "__qualname__", "?").split("."):
        found = getattr(found, "__dict__", {}).get(name)
    native = isinstance(code, type) and not code.__flags__ & _HEAP_TYPE
    return native or getattr(found, "__func__", found) is code


def version_of(package: str) -> str:
    """Return the version that an imported package states."""
    return str(getattr(sys.modules.get(package), "__version__", ""))


def _holds_installs(folder: Path) -> bool:
    return str(folder) in sys.path and _has_metadata(folder)


@cache
def _has_metadata(folder: Path) -> bool:
    return any(folder.glob("*.dist-info"))
