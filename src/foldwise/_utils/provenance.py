"""Tells where code comes from: a library known by its version, another package, or the user."""

import sys
from functools import cache
from pathlib import Path

# "Pinned" libraries: users do not edit them, so the version number identifies all their code.
_PINNED = frozenset(
    {"cloudpickle", "foldwise", "imblearn", "joblib", "lightgbm", "llvmlite", "narwhals", "numba"}
    | {"numpy", "pandas", "polars", "pyarrow", "scipy", "sklearn", "threadpoolctl", "xgboost"}
)
_PY_TPFLAGS_HEAPTYPE = 1 << 9


def is_pinned(module: str) -> bool:
    """Tell whether a module belongs to Python itself or to one of the well-known libraries."""
    package = module.partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package in _PINNED
    file = getattr(sys.modules.get(package), "__file__", None)  # A user's file may shadow it.
    return not file or file.startswith(sys.base_prefix)


def is_installed(file: str | None) -> bool:
    """Tell whether pip or conda put this file in place, in whichever folder."""
    return file is not None and any(map(_is_site_folder, Path(file).parents))


def is_importable(code: object) -> bool:
    """Tell whether a class or function is the one that its module offers under its name.

    If not, its name does not identify it: a closure also depends on the variables that it
    captured, and a wrapper may have copied the name of the function that it wraps.
    """
    found = sys.modules.get(getattr(code, "__module__", None) or "builtins")
    for name in getattr(code, "__qualname__", "?").split("."):
        found = getattr(found, "__dict__", {}).get(name)
    native = isinstance(code, type) and not code.__flags__ & _PY_TPFLAGS_HEAPTYPE
    return native or getattr(found, "__func__", found) is code


def version_of(package: str) -> str:
    """Return the version that an imported package states."""
    return str(getattr(sys.modules.get(package), "__version__", ""))


def _is_site_folder(folder: Path) -> bool:
    return str(folder) in sys.path and _has_dist_info(folder)


@cache
def _has_dist_info(folder: Path) -> bool:
    return any(folder.glob("*.dist-info"))
