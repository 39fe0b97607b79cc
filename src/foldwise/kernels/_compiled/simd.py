"""A SIMD type of eight doubles, so that a loop is vectorised by construction.

LLVM will not vectorise a search for the position of a floating-point maximum unless it may
reorder arithmetic. Here each operator is one vector instruction, which rounds as its scalar
form does. A processor with narrower registers uses several for one value.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function, voidptr_t
from numba.extending import lower_builtin, models, register_model, type_callable

from foldwise.kernels._compiled.jit import intrinsic
from foldwise.kernels._memory import WIDTH

Lanes: TypeAlias = Any  # `WIDTH` doubles; exists only in compiled code.

_INT32 = ir.IntType(32)
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)


class _Vector(types.Type):  # type: ignore[misc]
    """The Numba type of an LLVM vector."""


_lanes, _mask = _Vector("foldwise.lanes"), _Vector("foldwise.mask")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        layout = _DOUBLES if numba_type == _lanes else ir.VectorType(ir.IntType(1), WIDTH)
        super().__init__(manager, numba_type, layout)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, WIDTH)(order))


def _as_vector(builder: Any, value: Any) -> Any:
    """Copy a double to every lane; a vector stays as it is."""
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(_DOUBLES(ir.Undefined), value, _INT32(0))
    return _shuffle(builder, first, [0] * WIDTH)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Turn ``emit(builder, *vectors)`` into a code generator that also accepts doubles."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_as_vector(builder, value) for value in values))

    return codegen


def _overload(symbol: Any, result: Any, emit: Callable[..., Any]) -> None:
    operands = [(_lanes, _lanes), (_lanes, types.float64), (types.float64, _lanes)]
    type_callable(symbol)(lambda _: lambda a, b: result if (a, b) in operands else None)
    for pair in operands:
        lower_builtin(symbol, *pair)(_lanewise(emit))


_overload(operator.add, _lanes, ir.IRBuilder.fadd)
_overload(operator.sub, _lanes, ir.IRBuilder.fsub)
_overload(operator.mul, _lanes, ir.IRBuilder.fmul)
_overload(operator.truediv, _lanes, ir.IRBuilder.fdiv)
_overload(operator.gt, _mask, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_overload(operator.ge, _mask, lambda builder, a, b: builder.fcmp_ordered(">=", a, b))


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    function_type = ir.FunctionType(_DOUBLES, [_DOUBLES] * len(vectors))
    function = get_or_insert_function(builder.module, function_type, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, vectors)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _address(builder: Any, pointer: Any, start: Any, dtype: Any) -> Any:
    layout = _DOUBLES if dtype == types.float64 else _FLOATS
    return builder.bitcast(builder.gep(pointer, [start]), layout.as_pointer())


@intrinsic
def load(_: Any, pointer: Any, start: Any) -> Any:
    """Read ``pointer[start : start + WIDTH]``, of either precision."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(builder, values[0], values[1], pointer.dtype)
        vector = builder.load(address, align=4, typ=address.type.pointee)
        return builder.fpext(vector, _DOUBLES) if pointer.dtype == types.float32 else vector

    return _lanes(pointer, types.intp), codegen


@intrinsic
def store(_: Any, pointer: Any, start: Any, lanes: Any) -> Any:
    """Write ``pointer[start : start + WIDTH]``, rounding if it is of single precision."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = _as_vector(builder, values[2])
        if pointer.dtype == types.float32:
            vector = builder.fptrunc(vector, _FLOATS)
        builder.store(vector, _address(builder, values[0], values[1], pointer.dtype), align=4)

    return types.void(pointer, types.intp, lanes), codegen


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    """Start loading a cache line from memory, without waiting for it."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for_reading, to_keep, as_data = (_INT32(flag) for flag in (0, 3, 1))
        arguments = [builder.bitcast(values[0], voidptr_t), for_reading, to_keep, as_data]
        function_type = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        function = get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, arguments)

    return types.void(pointer), codegen


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    """Return `value` in every lane."""
    return _lanes(types.float64), _lanewise(lambda builder, vector: vector)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """Return 0, 1, ..., ``WIDTH - 1``."""
    return _lanes(), _lanewise(lambda builder: _DOUBLES([float(n) for n in range(WIDTH)]))


@intrinsic
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    """Choose lane by lane."""
    return _lanes(mask, yes, no), _lanewise(ir.IRBuilder.select)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Return `a` where it exceeds `b`, and `b` elsewhere."""
    return _lanes(a, b), _lanewise(_maximum)


@intrinsic
def absolute(_: Any, lanes: Any) -> Any:
    """Return the absolute values."""
    return _lanes(lanes), _lanewise(lambda builder, vector: _call(builder, "fabs", vector))


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return ``a * b + c``, rounded once or twice as the processor prefers: for estimates only."""
    return _lanes(a, b, c), _lanewise(lambda builder, *abc: _call(builder, "fmuladd", *abc))


@intrinsic
def as_exponent(_: Any, lanes: Any) -> Any:
    """Return the powers of two whose exponent fields are the lowest bits of `lanes`."""

    def emit(builder: Any, vector: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), WIDTH)
        shifted = builder.shl(builder.bitcast(vector, integers), integers([52] * WIDTH))
        return builder.bitcast(shifted, _DOUBLES)

    return _lanes(lanes), _lanewise(emit)


@intrinsic
def reduce_max(_: Any, lanes: Any) -> Any:
    """Return the largest lane."""

    def emit(builder: Any, vector: Any) -> Any:
        for distance in (4, 2, 1):
            partners = _shuffle(builder, vector, [lane ^ distance for lane in range(WIDTH)])
            vector = _maximum(builder, vector, partners)
        return builder.extract_element(vector, _INT32(0))

    return types.float64(lanes), _lanewise(emit)


@intrinsic
def differ_as_float32(_: Any, a: Any, b: Any) -> Any:
    """Return an integer with a bit set for each lane where `a` and `b` round to unequal floats."""

    def emit(builder: Any, *vectors: Any) -> Any:
        singles = [builder.fptrunc(vector, _FLOATS) for vector in vectors]
        return builder.bitcast(builder.fcmp_unordered("!=", *singles), ir.IntType(WIDTH))

    return types.uint8(a, b), _lanewise(emit)


@intrinsic
def square_root(_: Any, lanes: Any) -> Any:
    """Return the square roots."""
    return _lanes(lanes), _lanewise(lambda builder, vector: _call(builder, "sqrt", vector))


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    """Tell whether a comparison holds in some lane."""

    def emit(builder: Any, vector: Any) -> Any:
        bits = builder.bitcast(vector, ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), _lanewise(emit)


@intrinsic
def round_to_float32(_: Any, lanes: Any) -> Any:
    """Round to single precision. After one operation on such values, that is its float32 result."""
    return _lanes(lanes), _lanewise(
        lambda builder, vector: builder.fpext(builder.fptrunc(vector, _FLOATS), _DOUBLES)
    )


@intrinsic
def add_pair(_: Any, pointer: Any, first: Any, second: Any) -> Any:
    """Add to ``pointer[0]`` and ``pointer[1]`` with one instruction."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pair = ir.VectorType(ir.DoubleType(), 2)
        addend = pair(ir.Undefined)
        for lane in range(2):
            addend = builder.insert_element(addend, values[1 + lane], _INT32(lane))
        address = builder.bitcast(values[0], pair.as_pointer())
        builder.store(
            builder.fadd(builder.load(address, align=8, typ=pair), addend), address, align=8
        )

    return types.void(pointer, types.float64, types.float64), codegen
