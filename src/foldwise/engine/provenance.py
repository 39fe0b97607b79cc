"""Tells installed libraries' code from the user's own, and finds what the user's code reads."""

import dis
import hashlib
import importlib
import sys
import types
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD")
_MADE_IN_PYTHON = 1 << 9  # The flag of a heap type.
_RECORDING_METHODS = ("append", "extend", "add")


def library_stamp(code: Any) -> str:
    """Return the name and version of an installed class, function or module; else nothing."""
    if isinstance(code, types.ModuleType):
        return _module_stamp(code.__name__)
    module = code.__module__ or "builtins"
    # A name alone proves nothing: a closure holds more than it tells, and exec borrows one.
    found = sys.modules.get(module)
    for name in code.__qualname__.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    native = isinstance(code, type) and not code.__flags__ & _MADE_IN_PYTHON
    stamp = _module_stamp(module) if native or getattr(found, "__func__", found) is code else ""
    return stamp and f"{stamp} {code.__qualname__}"


def version_of(package: str) -> str:
    """Return the version that an imported package states."""
    return str(getattr(sys.modules.get(package), "__version__", ""))


@cache
def _module_stamp(name: str) -> str:
    package = name.partition(".")[0]
    file = getattr(sys.modules.get(name), "__file__", None)
    standard = not file or Path(file).is_relative_to(sys.base_prefix)
    if package == "foldwise" or (package in sys.stdlib_module_names and standard):
        return name
    if name == "__main__" or not file or not any(map(_holds_installs, Path(file).parents)):
        return ""
    # A user's own package may be installed again, edited, under the same version.
    source = Path(file).read_bytes() if file.endswith(".py") else b""
    return f"{name} {version_of(package)} {hashlib.sha256(source).hexdigest()}"


@cache
def _holds_installs(folder: Path) -> bool:
    """Tell whether pip or conda has installed packages here, wherever that is."""
    return str(folder) in sys.path and any(folder.glob("*.dist-info"))


def names_in(code: types.CodeType) -> tuple[set[str], set[str]]:
    """Return the outer variables that the code reads, and all its names, attributes included."""
    variables = {step.argval for step in _steps(code) if step.opname in _LOADS[:2]}
    names = {name for each in _nested(code) for name in each.co_names}
    return variables | set(code.co_freevars), names


def imports_in(code: types.CodeType) -> list[str]:
    """Import, so that they are there to be looked at, and name the modules that the code does."""
    names = [step.argval for step in _steps(code) if step.opname == "IMPORT_NAME"]
    for name in names:
        with suppress(Exception):
            importlib.import_module(name)
    return names


def _steps(code: types.CodeType) -> Iterator[dis.Instruction]:
    return (step for each in _nested(code) for step in dis.get_instructions(each))


def tallies(*codes: types.CodeType) -> set[str]:
    """Return the names that the code adds to and never reads, as in ``calls.append(x)``.

    They differ after every run, yet cannot change a result.
    """
    added: set[str] = set()
    read: set[str] = set()
    for code in (each for outer in codes for each in _nested(outer)):
        steps = list(dis.get_instructions(code))
        for step, following, then in zip(steps, steps[1:], [*steps[2:], steps[-1]], strict=False):
            if step.opname in _LOADS:
                records = following.opname in _LOADS[3:] and following.argval in _RECORDING_METHODS
                counts = (
                    following.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and then.argrepr == "+="
                )
                (added if records or counts else read).add(step.argval)
    return added - read


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)
