"""Bit and vector operations that Numba does not offer."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function

from foldwise.kernels._compiled.jit import intrinsic

LANES = 16
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_INT32, LANES)


@intrinsic
def float_bits(_: Any, value: Any) -> Any:
    """Return a float's bits as an integer; positive floats keep their order."""

    def codegen(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.bitcast(args[0], _INT64)

    return types.int64(types.float64), codegen


@intrinsic
def bits_float(_: Any, bits: Any) -> Any:
    """Undo `float_bits`."""

    def codegen(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.DoubleType())

    return types.float64(types.int64), codegen


@intrinsic
def bits_at_most(_: Any, keys: Any, bound: Any) -> Any:
    """Return a bit for each of the 64 32-bit integers at `keys`, set if it is at most `bound`."""

    def codegen(_: Any, builder: Any, __: Any, args: Any) -> Any:
        limit, word = _broadcast(builder, builder.trunc(args[1], _INT32)), _INT64(0)
        for first in range(0, 64, LANES):
            lanes = _load_lanes(builder, builder.gep(args[0], [_INT64(first)]))
            bits = builder.bitcast(builder.icmp_signed("<=", lanes, limit), ir.IntType(LANES))
            word = builder.or_(word, builder.shl(builder.zext(bits, _INT64), _INT64(first)))
        return word

    return types.int64(keys, types.int64), codegen


@intrinsic
def count_below(_: Any, keys: Any, bound: Any) -> Any:
    """Count how many of the `LANES` 32-bit integers at `keys` are below `bound`, in one compare."""

    def codegen(_: Any, builder: Any, __: Any, args: Any) -> Any:
        below = builder.icmp_signed(
            "<", _load_lanes(builder, args[0]), _broadcast(builder, args[1])
        )
        below = builder.bitcast(below, ir.IntType(LANES))
        return builder.zext(builder.ctpop(below), _INT64)

    return types.int64(keys, types.int32), codegen


@intrinsic
def extremes(_: Any, keys: Any, count: Any) -> Any:
    """Return the least and greatest of the first `count`, at most `LANES`, 32-bit integers.

    LLVM turns a running minimum into branches, which shuffled data defeats.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _load_lanes(builder, args[0])
        limit = _broadcast(builder, builder.trunc(args[1], _INT32))
        wanted = builder.icmp_signed("<", _VECTOR(list(range(LANES))), limit)
        lanes = builder.select(wanted, lanes, _broadcast(builder, builder.load(args[0])))
        results = []
        for operation in ("smin", "smax"):
            name = f"llvm.vector.reduce.{operation}.v{LANES}i32"
            reduce = get_or_insert_function(
                builder.module, ir.FunctionType(_INT32, [_VECTOR]), name
            )
            results.append(builder.sext(builder.call(reduce, [lanes]), _INT64))
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(types.int64, 2)(keys, types.int64), codegen


def _load_lanes(builder: Any, pointer: Any) -> Any:
    return builder.load(builder.bitcast(pointer, _VECTOR.as_pointer()), align=4)


def _broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(first, first, _VECTOR([0] * LANES))
