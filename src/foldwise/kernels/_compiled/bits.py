"""Operations on the bits of a word that Numba does not offer."""

from typing import Any

from llvmlite import ir
from numba import types

from foldwise.kernels._compiled.jit import intrinsic

_INT64 = ir.IntType(64)


@intrinsic
def bit_length(_: Any, value: Any) -> Any:
    """Return ``int.bit_length`` of a non-negative integer."""

    def codegen(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.sub(_INT64(64), builder.ctlz(args[0], ir.IntType(1)(0)))

    return types.int64(types.int64), codegen


@intrinsic
def bit_count(_: Any, value: Any) -> Any:
    """Return how many of an integer's 64 bits are set."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: Any, value: Any) -> Any:
    """Return the position of the lowest bit that is set."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(
        args[0], ir.IntType(1)(0)
    )


@intrinsic
def without_lowest_bit(_: Any, value: Any) -> Any:
    """Return ``value & (value - 1)``, in which a signed subtraction could overflow."""

    def codegen(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.and_(args[0], builder.sub(args[0], _INT64(1)))

    return types.int64(types.int64), codegen
