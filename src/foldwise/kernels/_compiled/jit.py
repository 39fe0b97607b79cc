"""The decorators of compiled functions."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numba.extending

# No fastmath: a reordered sum or a fused multiply-add would change the last bit.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "no_cpython_wrapper": True}


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function. Python reaches it only through an `Entry`."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `helper`, for a small function in a hot loop."""
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Apply `numba.extending.intrinsic`, with a type that strict checking accepts.

    `definition` takes a typing context and the Numba types of the arguments. It returns the
    signature, and a function that emits the LLVM code. Numba and llvmlite have no type
    annotations, which is why their objects are ``Any`` in such definitions.
    """
    return cast(Callable[..., Any], numba.extending.intrinsic(definition))
