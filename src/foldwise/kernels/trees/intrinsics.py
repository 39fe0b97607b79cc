"""Machine-level operations that Numba does not offer.

Kernels index raw pointers, not arrays. Most nodes hold a handful of rows, and counting references
to two dozen arrays at every call would cost more than searching them. Python owns the arrays and
keeps them alive for the whole call.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 16


def _operation(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Make an operation from a function of argument types that returns a signature and code."""
    return cast(Callable[..., Any], intrinsic(definition))


@_operation
def as_pointers(_: Any, arrays: Any) -> Any:
    """Return a named tuple of arrays with each replaced by a pointer to its first item."""
    result = types.NamedTuple([types.CPointer(a.dtype) for a in arrays], arrays.instance_class)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointers = [
            context.make_array(kind)(context, builder, builder.extract_value(args[0], at)).data
            for at, kind in enumerate(arrays)
        ]
        return context.make_tuple(builder, result, pointers)

    return result(arrays), emit


@_operation
def advance(_: Any, pointer: Any, count: Any) -> Any:
    """Return a pointer `count` items further on."""
    return pointer(pointer, types.intp), lambda _, builder, __, args: builder.gep(args[0], args[1:])


@_operation
def float_bits(_: Any, value: Any) -> Any:
    """Return a float's bits as an integer; positive floats keep their order."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(64))

    return types.int64(types.float64), emit


@_operation
def bits_float(_: Any, bits: Any) -> Any:
    """Undo `float_bits`."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.DoubleType())

    return types.float64(types.int64), emit


@_operation
def bit_length(_: Any, value: Any) -> Any:
    """Return ``int.bit_length`` of a non-negative integer."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.sub(ir.IntType(64)(64), builder.ctlz(args[0], ir.IntType(1)(0)))

    return types.int64(types.int64), emit


@_operation
def count_below(_: Any, keys: Any, bound: Any) -> Any:
    """Count how many of the `LANES` 32-bit integers at `keys` are below `bound`, in one compare."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(32), LANES)
        lanes = builder.load(builder.bitcast(args[0], vector.as_pointer()), align=4)
        first = builder.insert_element(vector(ir.Undefined), args[1], ir.IntType(32)(0))
        bounds = builder.shuffle_vector(first, first, vector([0] * LANES))
        below = builder.bitcast(builder.icmp_signed("<", lanes, bounds), ir.IntType(LANES))
        return builder.zext(builder.ctpop(below), ir.IntType(64))

    return types.int64(keys, types.int32), emit
