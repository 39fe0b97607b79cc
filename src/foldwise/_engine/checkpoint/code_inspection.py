"""Finds the global variables that code reads, and the source files that it may come to run."""

import dis
import hashlib
import importlib.util
import inspect
import re
import sys
import types
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from foldwise._utils.provenance import is_installed, is_pinned

# How DataFrame.query and DataFrame.eval name a variable.
_PANDAS_VARIABLE = re.compile(r"@(\w+)")


def globals_read(code: types.CodeType) -> set[str]:
    """Return the names that the code looks up among its module's variables."""
    names = {
        instruction.argval
        for instruction in _instructions(code)
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    }
    texts = (
        value
        for inner in _code_objects(code)
        for value in inner.co_consts
        if isinstance(value, str)
    )
    return names.union(*map(_PANDAS_VARIABLE.findall, texts))


def modules_imported(code: types.CodeType, package: str | None) -> dict[str, ModuleSpec]:
    """Return every module that an import statement in the code could mean, importing none."""
    instructions = list(_instructions(code))
    names = {
        instruction.argval for instruction in instructions if instruction.opname == "IMPORT_NAME"
    }
    members = [
        "",
        *{
            instruction.argval
            for instruction in instructions
            if instruction.opname == "IMPORT_FROM"
        },
    ]
    bases = ["", *_with_parents(package or "")]  # The import may be relative.
    found = {}
    for name in {_dotted(base, name) for base in bases for name in names}:
        if name and is_pinned(name):
            found[name.partition(".")[0]] = ModuleSpec(name, None)
        elif name and find_module(name):
            possible = {*_with_parents(name), *(_dotted(name, member) for member in members)}
            found |= {module: spec for module in possible if (spec := find_module(module))}
    return dict(sorted(found.items()))


def find_module(name: str) -> ModuleSpec | None:
    """Return where a module was, or would be, imported from."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    parent, _, _ = name.rpartition(".")
    with suppress(ImportError, KeyError, ValueError):
        if not parent:
            return importlib.util.find_spec(name)
        folders = getattr(find_module(parent), "submodule_search_locations", None)
        return PathFinder.find_spec(name, list(folders)) if folders else None
    return None


def source_digests(name: str, scripts: set[str]) -> list[tuple[str, bytes]]:
    """Digest the file of a user's module, and those of all that it imports, directly or not.

    Of an installed package, every file counts. Pinned libraries and `scripts` are skipped.
    """
    digests: dict[str, bytes] = {}
    pending = [name]
    while pending:
        name = pending.pop()
        spec = None if name in digests or is_pinned(name) else find_module(name)
        if spec is None or not spec.has_location or spec.origin in (None, *scripts):
            continue
        file = Path(str(spec.origin))
        if is_installed(spec.origin):
            package = name.partition(".")[0]
            digests[package] = digests.get(package) or _package_digest(package, file)
            continue
        digests[name] = _file_digest(file)
        with suppress(OSError, SyntaxError, ValueError):  # Compiled, or being edited.
            code = compile(file.read_bytes(), file.name, "exec", dont_inherit=True)
            pending += [*_with_parents(name), *modules_imported(code, spec.parent)]
    return sorted(digests.items())


def running_scripts() -> set[str]:
    """Return the user's files on the call stack, which may be edited to widen a grid."""
    frame = inspect.currentframe()
    files = {getattr(sys.modules.get("__main__"), "__file__", None) or ""}
    while frame is not None:
        files.add(frame.f_globals.get("__file__") or "")
        frame = frame.f_back
    return {file for file in files if file and not is_installed(file)}


def _package_digest(package: str, file: Path) -> bytes:
    folders = getattr(find_module(package), "submodule_search_locations", None)
    files = sorted(path for folder in folders or () for path in Path(folder).rglob("*.py"))
    return hashlib.sha256(b"".join(map(_file_digest, files or [file]))).digest()


def _file_digest(file: Path) -> bytes:
    try:
        stat = file.stat()
        return _hash_file(file, stat.st_ctime_ns, stat.st_size)
    except OSError:  # Deleted, or inside an archive.
        return b""


@cache
def _hash_file(file: Path, changed: int, size: int) -> bytes:
    """Hash a file. The other arguments only invalidate the cache."""
    return hashlib.sha256(file.read_bytes()).digest()


def _with_parents(name: str) -> list[str]:
    parts = name.split(".") if name else []
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]


def _dotted(*parts: str) -> str:
    return ".".join(filter(None, parts))


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    return (
        instruction for inner in _code_objects(code) for instruction in dis.get_instructions(inner)
    )


def _code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield `code`, and that of the functions and classes defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _code_objects(constant)
