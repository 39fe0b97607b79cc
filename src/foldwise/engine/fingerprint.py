"""Digests that are equal from run to run exactly when data, settings and code are.

Pickles will not do: they name a class without its code, and differ with the order of sets and
with which objects happen to be shared.
"""

import hashlib
import pickle
import sys
import types
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse

from foldwise.engine.provenance import imports_in, library_stamp, names_in, tallies, version_of

_ATOMS = (type(None), bool, int, float, complex, str, bytes, type(...), range)
_CHUNK_BYTES = 1 << 24
# Written by Python or by scikit-learn as a class is used, or without bearing on its behaviour.
_CLASS_NOISE = frozenset(
    {"__dict__", "__doc__", "__firstlineno__", "__module__", "__slotnames__", "__weakref__"}
    | {"__annotations__", "__abstractmethods__", "_abc_impl", "__static_attributes__"}
)
# Observers and ways of running, which leave the scores as they are.
_STATE_NOISE = frozenset({"_skl_callbacks", "_parent_callback_ctx", "__doc__"})
_SEARCH_NOISE = frozenset({"checkpoint", "n_jobs", "progress", "verbose"})


def join(*digests: bytes) -> bytes:
    """Return one digest of several."""
    return hashlib.sha256(b"".join(len(each).to_bytes(8) + each for each in digests)).digest()


class Fingerprinter:
    """Call it on any value. It remembers classes and functions, so make one per run."""

    def __init__(self) -> None:
        self._outermost: dict[int, tuple[Any, bytes]] = {}
        self._inner: dict[int, tuple[Any, bytes]] | None = None
        self._open: list[int] = []

    def versions(self) -> bytes:
        """Return the digest of the libraries that every cell depends on."""
        names = ("foldwise", "numpy", "scipy", "sklearn")
        return self([sys.version_info[:2], *map(version_of, names)])

    def __call__(self, value: Any) -> bytes:
        """Return the digest of `value`."""
        if type(value) in _ATOMS:
            return join(repr(value).encode())
        if isinstance(value, type | types.FunctionType):
            return self._of_code(value)
        return self._digest(value)

    def _of_code(self, code: Any) -> bytes:
        """Visit each class and function once under the outermost, however they call each other.

        Only the outermost one's digest is complete: an inner one's may stop at a cycle.
        """
        if self._inner is not None:
            if id(code) not in self._inner:
                self._inner[id(code)] = code, b"cycle"
                self._inner[id(code)] = code, join(*self._parts(code))
            return self._inner[id(code)][1]
        if id(code) not in self._outermost:
            self._inner = {}
            try:
                self._outermost[id(code)] = code, self._of_code(code)
            finally:
                self._inner = None
        return self._outermost[id(code)][1]

    def _digest(self, value: Any) -> bytes:
        if id(value) in self._open:
            return join(b"cycle", self(len(self._open) - self._open.index(id(value))))
        self._open.append(id(value))
        try:
            return join(*self._parts(value))
        finally:
            self._open.pop()

    def _parts(self, value: Any) -> Iterator[bytes]:
        if isinstance(value, type | types.FunctionType | types.ModuleType):
            stamp = library_stamp(value)
            yield from [stamp.encode()] if stamp else self._users_code(value)
            return
        yield self(type(value))
        if type(value) in (list, tuple):
            yield from self._items(value)
        elif type(value) in (set, frozenset):
            yield from sorted(map(self, value))
        elif type(value) in (dict, types.MappingProxyType):
            yield from self._items([*value, *value.values()])
        elif isinstance(value, types.CodeType):
            yield from self._items(
                [value.co_code, value.co_consts, value.co_names, value.co_varnames]
            )
        else:
            yield from self._table(value) or self._object(value)

    def _items(self, items: Any) -> Iterator[bytes]:
        if set(map(type, items)) <= set(_ATOMS):
            yield repr(list(items)).encode()
        else:
            yield from map(self, items)

    def _table(self, value: Any) -> list[bytes]:
        """Return the parts of an array or a frame; nothing for any other value."""
        if type(value) in (np.ndarray, np.memmap):
            layout = self([str(value.dtype), value.shape, value.flags.f_contiguous])
            return [
                layout,
                *(self._items(value.ravel()) if value.dtype.hasobject else _buffer(value)),
            ]
        if scipy.sparse.issparse(value):
            rows = value if value.format in ("csr", "csc") else value.tocsr()
            return [self([rows.shape, rows.data, rows.indices, rows.indptr])]
        if type(value).__module__.partition(".")[0] not in ("pandas", "polars"):
            return []
        if type(value).__name__ == "DataFrame":
            columns = (
                [column for _, column in value.items()]
                if hasattr(value, "iloc")
                else value.get_columns()
            )
            return [self(getattr(value, "index", None)), *map(self, columns)]
        if hasattr(value, "to_numpy") and hasattr(value, "dtype"):
            known: Any = getattr(value.dtype, "categories", None)
            categories = list(known) if hasattr(known, "to_numpy") else None
            kind = [getattr(value, "name", None), repr(value.dtype), categories]
            return [self(kind), self(value.to_numpy())]
        return []

    def _object(self, value: Any) -> Iterator[bytes]:
        if isinstance(value, property):
            yield self([value.fget, value.fset])
        elif isinstance(value, types.MethodType):
            yield self([value.__func__, value.__self__])
        elif callable(value) and hasattr(type(value), "__get__") and _unwrap(value) is not value:
            yield self(_unwrap(value))
        elif isinstance(value, classmethod):
            yield self(value.__func__)
        else:
            yield from self._reduced(value)

    def _reduced(self, value: Any) -> Iterator[bytes]:
        try:
            reduced: Any = value.__reduce_ex__(4)
        except (TypeError, RuntimeError, pickle.PicklingError):
            # A lock, a file or a connection has no state that could be compared.
            reduced = getattr(value, "__name__", "")
        if isinstance(reduced, str):
            yield self(reduced)
            return
        parts: list[Any] = [*tuple(reduced), None]
        maker, arguments, state, *contents = parts
        if type(state) is dict:
            noise = _STATE_NOISE | (_SEARCH_NOISE if hasattr(value, "_temper") else set())
            if type(value).__module__.startswith("scipy.stats"):
                noise |= {"_random_state"}  # A copy of the global one; searches pass their own.
            state = {name: item for name, item in state.items() if name not in noise}
        yield self([maker, arguments, state, [list(items or ()) for items in contents[:2]]])

    def _users_code(self, value: Any) -> Iterator[bytes]:
        yield self(value.__name__)
        if isinstance(value, type):
            methods = [getattr(item, "__code__", None) for item in vars(value).values()]
            skipped = _CLASS_NOISE | tallies(*filter(None, methods))
            yield self(
                [
                    value.__bases__,
                    {k: v for k, v in sorted(vars(value).items()) if k not in skipped},
                ]
            )
        elif isinstance(value, types.FunctionType):
            yield self([value.__code__, value.__defaults__, value.__kwdefaults__])
            yield from self._references(value)

    def _references(self, function: types.FunctionType) -> Iterator[bytes]:
        """Digest the variables that a function reads, and the members of the user's modules."""
        code = function.__code__
        variables, names = (sorted(each - tallies(code)) for each in names_in(code))
        scope = dict(function.__globals__)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # Not assigned yet.
                scope[name] = cell.cell_contents
        found = [(name, scope[name]) for name in variables if name in scope]
        found += [(name, sys.modules[name]) for name in imports_in(code) if name in sys.modules]
        searched = set()
        for name, value in found:
            yield self([name, value])
            if (
                isinstance(value, types.ModuleType)
                and not library_stamp(value)
                and value not in searched
            ):
                searched.add(value)
                found += [
                    (member, vars(value)[member]) for member in names if member in vars(value)
                ]


def _unwrap(function: Any) -> Any:
    """Return the plain function inside a cached, compiled or static one."""
    inner = getattr(function, "py_func", None) or getattr(function, "__wrapped__", None)
    return inner or function


def _buffer(array: Any) -> Iterator[bytes]:
    array = np.atleast_1d(array.T if array.flags.f_contiguous else array)
    digest = hashlib.sha256()
    step = max(_CHUNK_BYTES // max(array[:1].nbytes, 1), 1)
    for start in range(0, len(array), step):
        digest.update(array[start : start + step].tobytes())
    yield digest.digest()
