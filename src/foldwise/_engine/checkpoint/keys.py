"""Digests for a checkpoint's keys: equal from run to run only if data, settings and code are.

A pinned library counts by its version, and another installed package by its source. The user's
code counts as it is loaded, with every variable that it reads, and by the source of its whole
module and of those that it imports. The source of the running script alone is left out, so that
its grid can be widened.
"""

import importlib
import sys
import types
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from foldwise._compat.runners import _bit_generator
from foldwise._engine.checkpoint import code_inspection
from foldwise._utils.fingerprint import Fingerprinter, join_digests
from foldwise._utils.provenance import is_importable, is_installed, is_pinned, version_of

# Written by Python as a class is made or used, or without bearing on its behaviour.
_IGNORED_CLASS_MEMBERS = frozenset(
    {"__dict__", "__doc__", "__firstlineno__", "__module__", "__slotnames__", "__weakref__"}
    | {"__annotations__", "__annotations_cache__", "__annotate_func__", "__static_attributes__"}
    | {"__abstractmethods__", "_abc_impl"}
)
_FILE_INPUTS = ("file", "filename")
# With these, a function can reach any of its module's variables by a name that it works out.
_DYNAMIC_LOOKUPS = frozenset({"__name__", "eval", "exec", "globals"})


class Key(NamedTuple):
    """A value's digest, and what the digest cannot vouch for.

    `unverified` holds the digests of the code in the value that is not a pinned library's. Such
    code may read a file or the environment, so results that depend on it get a spot check.
    """

    digest: bytes
    unverified: frozenset[bytes]


class KeyMaker(Fingerprinter):
    """A `Fingerprinter` that digests code by its content, so digests hold across processes.

    It caches the digests of code, which may be edited between runs: make one for each run.
    """

    def __init__(self) -> None:
        super().__init__()
        self._scripts = code_inspection.running_scripts()
        # Both caches are keyed by id, and hold the code so that its id is not reused.
        self._outermost: dict[int, tuple[object, bytes, bool]] = {}
        self._inner: dict[int, tuple[object, bytes]] | None = None
        self._source_digests: dict[str, bytes] = {}
        self._unverified: set[bytes] = set()
        self._met_unpinned = self._in_module = False

    def key(self, value: object) -> Key:
        """Return the key of `value`, or raise `Unfingerprintable`."""
        self._unverified = set()
        return Key(self(value), frozenset(self._unverified))

    def versions(self) -> bytes:
        """Return the digest of the libraries that every result depends on."""
        names = ("foldwise", "numpy", "scipy", "sklearn")
        return self([tuple(sys.version_info[:2]), *map(version_of, names)])

    def _digest_code(self, code: Any) -> bytes:
        """Digest a class, function or module, and once each all the others that it refers to.

        An inner digest may stop at a cycle, so it is cached only until the outermost is done.
        """
        if self._inner is not None:
            if id(code) not in self._inner:
                self._inner[id(code)] = code, b"cycle"
                self._inner[id(code)] = code, join_digests(*self._code_parts(code))
            return self._inner[id(code)][1]
        if id(code) not in self._outermost:
            self._inner, self._met_unpinned, self._in_module = {}, False, False
            try:
                self._outermost[id(code)] = code, self._digest_code(code), self._met_unpinned
            finally:
                self._inner = None
        _, digest, unpinned = self._outermost[id(code)]
        if unpinned:
            self._unverified.add(digest)
        return digest

    def _digest_reduced(self, value: Any) -> bytes:
        if self._inner is not None and _is_unseeded(value):
            return b"unseeded"  # Its state differs in every run, so no result would ever be found.
        is_vectorizer = type(value).__name__.endswith("Vectorizer")
        if is_vectorizer and getattr(value, "input", "") in _FILE_INPUTS:
            self._unverified.add(b"a vectoriser that reads files")
        return super()._digest_reduced(value)

    def _digest_named(self, value: Any) -> bytes:
        module = getattr(value, "__module__", None) or "numpy"  # Older ufuncs name none.
        self._met_unpinned |= not is_pinned(module)
        return join_digests(
            super()._digest_named(value),
            self._library_digest(module) or self._source_digest(module),
        )

    def _code_parts(self, code: Any) -> Iterator[bytes]:
        is_module = isinstance(code, types.ModuleType)
        name = code.__name__ if is_module else code.__module__ or "builtins"
        library = self._library_digest(name)
        if library and (is_module or is_importable(code)):
            yield self([library, getattr(code, "__qualname__", name)])
        elif is_module:
            yield from self._module_parts(code)
        elif isinstance(code, type):
            self._met_unpinned |= not library
            members = {
                k: v for k, v in sorted(vars(code).items()) if k not in _IGNORED_CLASS_MEMBERS
            }
            yield self([code.__name__, type(code), code.__bases__, members])
            yield library or self._source_digest(name)
        else:
            yield from self._function_parts(code)

    def _library_digest(self, name: str) -> bytes:
        """Return what identifies all the code of a library's module; empty for a user's."""
        if is_pinned(name):
            return f"{name} {version_of(name.partition('.')[0])}".encode()
        file = getattr(code_inspection.find_module(name), "origin", None)
        if name == "__main__" or not is_installed(file):
            return b""
        self._met_unpinned = True
        return self._source_digest(name)

    def _source_digest(self, name: str) -> bytes:
        if name not in self._source_digests:
            digests = code_inspection.source_digests(name, self._scripts)
            self._source_digests[name] = Fingerprinter()(repr(digests))
        return self._source_digests[name]

    def _module_parts(self, module: types.ModuleType) -> Iterator[bytes]:
        """Digest all the variables of a module that code holds, and so may use in any way."""
        self._met_unpinned, was_in_module, self._in_module = True, self._in_module, True
        yield self._source_digest(module.__name__)
        for name, value in sorted(vars(module).items()):
            if not name.startswith("__") and not self._is_script(value):
                yield self([name, value])
        self._in_module = was_in_module

    def _is_script(self, value: object) -> bool:
        return isinstance(value, types.ModuleType) and vars(value).get("__file__") in self._scripts

    def _function_parts(self, function: types.FunctionType) -> Iterator[bytes]:
        yield self([function.__code__, function.__defaults__, function.__kwdefaults__])
        yield self(vars(function))
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # Not assigned yet.
                yield self(cell.cell_contents)
        scope = function.__globals__
        module_name = str(scope.get("__name__"))
        if getattr(sys.modules.get(module_name), "__dict__", None) is scope:
            if library := self._library_digest(module_name):
                yield library  # A closure that a library has made.
                return
            yield self._source_digest(module_name)
        self._met_unpinned = True
        names = code_inspection.globals_read(function.__code__)
        if names & _DYNAMIC_LOOKUPS:
            names |= {name for name, value in scope.items() if _is_code_or_constant(name, value)}
        yield self({name: scope[name] for name in sorted(names) if name in scope})
        yield from self._import_parts(function)

    def _import_parts(self, function: types.FunctionType) -> Iterator[bytes]:
        """Digest what a function imports as it runs, whether or not it has run yet."""
        package = function.__globals__.get("__package__")
        for name, spec in code_inspection.modules_imported(function.__code__, package).items():
            # Importing runs code, so do it only for a function that is referred to directly.
            if not (self._in_module or is_installed(spec.origin)):
                with suppress(Exception):
                    importlib.import_module(name)
                yield self(sys.modules.get(name))
            yield self._source_digest(name)


def _is_unseeded(value: object) -> bool:
    """Recognise a NumPy generator whose seed the operating system gave."""
    if not isinstance(value, np.random.Generator | np.random.RandomState):
        return False
    bit_generator = getattr(value, "bit_generator", None) or _bit_generator(value)
    entropy = getattr(bit_generator.seed_seq, "entropy", None)
    return isinstance(entropy, int) and entropy >= 2**64


def _is_code_or_constant(name: str, value: object) -> bool:
    classes = (type, types.FunctionType, str, int, float)
    return not name.startswith("_") and isinstance(value, classes)
