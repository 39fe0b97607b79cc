"""The decorators that compile kernels, and the on-disk cache of their machine code."""

from collections.abc import Callable
from contextlib import suppress
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import numba
from numba.core import caching

from foldwise._compat.numba import _cache, _CacheLocator
from foldwise.kernels._cache import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: a reordered sum or a fused multiply-add would change the last bit.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Locator(_CacheLocator):  # type: ignore[misc]
    """Points Numba at `cache_folder`, whose name is a hash of the source.

    Numba's own locators go by the source's path and time, and refuse a read-only folder.
    """

    def __init__(self, function: Callable[..., Any], file: str) -> None:
        self._function, self._py_file = function, file

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> "_Locator":
        return cls(function, file)

    def get_cache_path(self) -> str:
        # The module is foldwise.kernels._<package>.<file>.
        package = self._function.__module__.split(".")[2].removeprefix("_")
        return str(cache_folder(package))

    def get_source_stamp(self) -> int:
        return 0

    def get_disambiguator(self) -> str:
        return "entry"


class _CacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(caching.Cache):  # type: ignore[misc]
    """A cache that treats an unreadable entry as a miss, and ignores a failure to write."""

    _impl_class = _CacheImpl

    def load_overload(self, *arguments: Any) -> Any:
        with suppress(OSError, EOFError, UnpicklingError):
            return super().load_overload(*arguments)
        return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(*arguments)


def entry(function: Function) -> Function:
    """Compile a function that Python calls, and keep its machine code on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    _cache.set(dispatcher, _Cache(function))
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function that only other kernels call; it is stored as part of them."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Like `helper`, for a small function in a hot loop."""
    return cast(
        Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
    )
