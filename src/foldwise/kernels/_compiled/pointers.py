"""Arithmetic on the raw pointers that kernels have in place of arrays."""

from typing import Any

from numba import types

from foldwise.kernels._compiled.jit import inlined, intrinsic
from foldwise.kernels._entries import Pointer


@intrinsic
def at_address(_: Any, like: Any, address: Any) -> Any:
    """Return the pointer, or the record, of the same type as `like` at this address."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[1], args[0].type)

    return like(like, types.intp), codegen


@intrinsic
def advance(_: Any, pointer: Any, count: Any) -> Any:
    """Return the pointer, or the record, `count` items further on."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [args[1]])

    return pointer(pointer, types.intp), codegen


@inlined
def swap(items: Pointer, one: int, other: int) -> None:
    """Exchange two items."""
    items[one], items[other] = items[other], items[one]
