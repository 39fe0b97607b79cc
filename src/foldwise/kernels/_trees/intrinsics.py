"""Machine-level operations that Numba does not offer.

Kernels index raw pointers, not arrays. Most nodes hold a handful of rows, and counting references
to two dozen arrays at every call would cost more than searching them. Python owns the arrays and
keeps them alive for the whole call.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

LANES = 16
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_INT32, LANES)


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
        return builder.bitcast(args[0], _INT64)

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
        return builder.sub(_INT64(64), builder.ctlz(args[0], ir.IntType(1)(0)))

    return types.int64(types.int64), emit


@_operation
def bit_count(_: Any, value: Any) -> Any:
    """Return how many of an integer's 64 bits are set."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@_operation
def bits_at_most(_: Any, keys: Any, bound: Any) -> Any:
    """Return a bit for each of the 64 32-bit integers at `keys`, set if it is at most `bound`."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        limit, word = _spread(builder, builder.trunc(args[1], _INT32)), _INT64(0)
        for first in range(0, 64, LANES):
            lanes = _load_lanes(builder, builder.gep(args[0], [_INT64(first)]))
            bits = builder.bitcast(builder.icmp_signed("<=", lanes, limit), ir.IntType(LANES))
            word = builder.or_(word, builder.shl(builder.zext(bits, _INT64), _INT64(first)))
        return word

    return types.int64(keys, types.int64), emit


@_operation
def count_below(_: Any, keys: Any, bound: Any) -> Any:
    """Count how many of the `LANES` 32-bit integers at `keys` are below `bound`, in one compare."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        below = builder.icmp_signed("<", _load_lanes(builder, args[0]), _spread(builder, args[1]))
        below = builder.bitcast(below, ir.IntType(LANES))
        return builder.zext(builder.ctpop(below), _INT64)

    return types.int64(keys, types.int32), emit


@_operation
def extremes(_: Any, keys: Any, count: Any) -> Any:
    """Return the least and greatest of the first `count`, at most `LANES`, 32-bit integers.

    LLVM turns a running minimum into branches, which shuffled data defeats.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _load_lanes(builder, args[0])
        limit = _spread(builder, builder.trunc(args[1], _INT32))
        wanted = builder.icmp_signed("<", _VECTOR(list(range(LANES))), limit)
        lanes = builder.select(wanted, lanes, _spread(builder, builder.load(args[0])))
        results = []
        for operation in ("smin", "smax"):
            name = f"llvm.vector.reduce.{operation}.v{LANES}i32"
            reduce = get_or_insert_function(
                builder.module, ir.FunctionType(_INT32, [_VECTOR]), name
            )
            results.append(builder.sext(builder.call(reduce, [lanes]), _INT64))
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(types.int64, 2)(keys, types.int64), emit


def _load_lanes(builder: Any, pointer: Any) -> Any:
    return builder.load(builder.bitcast(pointer, _VECTOR.as_pointer()), align=4)


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(first, first, _VECTOR([0] * LANES))
