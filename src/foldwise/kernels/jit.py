"""The one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from foldwise.kernels.cache import cache_folder, is_writable

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: a reordered sum or a fused multiply-add would change the last bit.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def entry(function: Function) -> Function:
    """Compile a function that Python calls, and keep its machine code on disk."""
    family = function.__module__.split(".")[2]
    # Numba reads its folder as it decorates; the user's own setting is put back at once.
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_folder(family))
    try:
        return cast(Function, numba.njit(cache=is_writable(family), **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = users_folder


def helper(function: Function) -> Function:
    """Compile a function that only other kernels call; it is stored as part of them."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Like `helper`, for a small function in a hot loop."""
    return cast(
        Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
    )
