"""Digests of values, which are equal only if the values are.

A pickle cannot serve: it varies with the order of sets and with which objects are shared.
"""

import copyreg
import hashlib
import pickle
import random
import threading
import types
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import check_random_state

from foldwise._utils.nesting import HoldsSearch
from foldwise._utils.typing import Array

_SCALAR_TYPES = (type(None), bool, int, float, complex, str, bytes, type(...), range)
_CODE_TYPES = (type, types.FunctionType, types.ModuleType)
_LOCK_TYPES = (type(threading.Lock()), type(threading.RLock()))
_CHUNK_BYTES = 1 << 24
# Attributes that are left out of a digest, since they cannot change a score.
_STATE_NOISE = frozenset({"_skl_callbacks", "_parent_callback_ctx", "__doc__"})
_SEARCH_NOISE = frozenset({"checkpoint", "n_jobs", "progress", "verbose"})


class Unfingerprintable(Exception):
    """A value holds something whose state cannot be read, such as a connection."""


def join_digests(*digests: bytes) -> bytes:
    """Return one digest of several."""
    return hashlib.sha256(b"".join(len(digest).to_bytes(8) + digest for digest in digests)).digest()


class Fingerprinter:
    """Call it on any value for its digest. Code counts by id, so digests hold in one process."""

    def __init__(self) -> None:
        self._ancestors: list[int] = []  # The ids of the containers being visited, to find cycles.

    def __call__(self, value: object) -> bytes:
        """Return the digest of `value`, or raise `Unfingerprintable`."""
        if type(value) in _SCALAR_TYPES:
            return join_digests(repr(value).encode())
        if isinstance(value, _CODE_TYPES):
            return self._digest_code(value)
        if id(value) in self._ancestors:
            return join_digests(
                b"cycle", self(len(self._ancestors) - self._ancestors.index(id(value)))
            )
        self._ancestors.append(id(value))
        try:
            return join_digests(self(type(value)), *self._parts(value))
        except Unfingerprintable:
            raise
        except Exception as error:
            raise Unfingerprintable(f"a {type(value).__qualname__}") from error
        finally:
            self._ancestors.pop()

    def _digest_code(self, code: Any) -> bytes:
        return self(id(code))

    def _parts(self, value: Any) -> Iterator[bytes]:
        if type(value) in (list, tuple):
            yield from self._item_parts(value)
        elif type(value) in (set, frozenset):
            yield from sorted(map(self, value))
        elif type(value) in (dict, types.MappingProxyType):
            yield from self._item_parts([*value, *value.values()])
        elif isinstance(value, types.CodeType):
            names = value.co_names, value.co_varnames, value.co_freevars
            counts = value.co_argcount, value.co_kwonlyargcount
            yield self([value.co_code, value.co_exceptiontable, value.co_consts, names, counts])
        else:
            yield from self._array_parts(value) or self._object_parts(value)

    def _item_parts(self, items: Collection[object]) -> Iterator[bytes]:
        if set(map(type, items)) <= set(_SCALAR_TYPES):
            yield repr(list(items)).encode()
        else:
            yield from map(self, items)

    def _array_parts(self, value: Any) -> list[bytes]:
        """Return the parts of an array or a frame; nothing for any other value."""
        if type(value) in (np.ndarray, np.memmap):
            layout = self([str(value.dtype), value.shape, value.flags.f_contiguous])
            if value.dtype.kind in "OT" or value.dtype.hasobject:
                return [layout, *self._item_parts(value.ravel().tolist())]
            return [layout, _digest_buffer(value)]
        if scipy.sparse.issparse(value):
            rows = value if value.format in ("csr", "csc") else value.tocsr()
            return [self([rows.shape, rows.data, rows.indices, rows.indptr])]
        library = type(value).__module__.partition(".")[0]
        if library == "pandas":
            return self._pandas_parts(value)
        if library == "polars" and type(value).__name__ == "DataFrame":
            return [self(value.get_columns())]
        if library == "polars" and type(value).__name__ == "Series":
            return [self([value.name, repr(value.dtype), value.to_numpy(), value.null_count()])]
        return []

    def _pandas_parts(self, value: Any) -> list[bytes]:
        if type(value).__name__ == "DataFrame":
            columns = [self._digest_column(column) for _, column in value.items()]
            return [self([value.index, value.columns, value.attrs]), *columns]
        if type(value).__name__ == "Series":
            return [self([value.index, value.name, value.attrs]), self._digest_column(value)]
        if hasattr(value, "to_numpy") and hasattr(value, "dtype"):
            return [self(list(getattr(value, "names", ()))), self._digest_column(value)]
        return []

    def _digest_column(self, column: Any) -> bytes:
        categories = getattr(column.dtype, "categories", None)
        return self([repr(column.dtype), categories, column.to_numpy()])

    def _object_parts(self, value: Any) -> Iterator[bytes]:
        if isinstance(value, _LOCK_TYPES) or _is_global_generator(value):
            return
        if isinstance(value, property):
            yield self([value.fget, value.fset])
        elif isinstance(value, types.MethodType):
            yield self([value.__func__, value.__self__])
        elif isinstance(value, classmethod | staticmethod):
            yield self(value.__func__)
        elif type(value).__module__.startswith("numba.") and hasattr(value, "py_func"):
            yield self([value.py_func, value.targetoptions])
        else:
            yield self._digest_reduced(value)

    def _digest_reduced(self, value: Any) -> bytes:
        """Digest what pickle would rebuild the object from."""
        reducer: Any = copyreg.dispatch_table.get(type(value))
        reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return self._digest_named(value)
        constructor, arguments, state, *contents = [*reduced, None, None, None][:5]
        if type(state) is dict:
            noise = _STATE_NOISE | (_SEARCH_NOISE if isinstance(value, HoldsSearch) else set())
            if type(value).__module__.startswith("scipy.stats"):
                noise |= {"_random_state"}  # A copy of the global one; searches pass their own.
            state = {name: item for name, item in state.items() if name not in noise}
        return self([constructor, arguments, state, [list(items or ()) for items in contents]])

    def _digest_named(self, value: Any) -> bytes:
        """Digest an object that pickle finds by its name, such as a compiled or cached function."""
        if hasattr(value, "__wrapped__"):
            return self([value.__wrapped__, getattr(value, "__dict__", None)])
        return self(pickle.dumps(value, protocol=4))  # It fails unless the name leads to `value`.


def _is_global_generator(value: object) -> bool:
    """Recognise the generator behind ``numpy.random.normal`` and such; its state is ignored."""
    return value is check_random_state(None) or value is getattr(random.random, "__self__", 0)


def _digest_buffer(array: Array) -> bytes:
    array = np.atleast_1d(array.T if array.flags.f_contiguous else array)
    digest = hashlib.sha256()
    step = max(_CHUNK_BYTES // max(array[:1].nbytes, 1), 1)
    for start in range(0, len(array), step):
        digest.update(array[start : start + step].tobytes())
    return digest.digest()
