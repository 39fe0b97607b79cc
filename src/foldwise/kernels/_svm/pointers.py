"""Bare pointers in place of arrays, and SciPy's ``ddot``.

Numba counts references to an array each time it is handed to a function, which costs more than
a whole step of a small problem. The caller keeps the arrays alive instead.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core.cgutils import alloca_once_value, get_or_insert_function, voidptr_t
from numba.extending import get_cython_function_address, intrinsic

# Passed to the kernels as an argument: compiled in, it would be stale in the next process.
DDOT: int = get_cython_function_address("scipy.linalg.cython_blas", "ddot")


def primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation from argument types to a signature and the LLVM code for it."""
    return cast(Callable[..., Any], intrinsic(definition))


def _borrowed_type(kind: Any) -> Any:
    if not isinstance(kind, types.Array):
        return kind
    return kind.dtype if kind.ndim == 0 else types.CPointer(kind.dtype)


@primitive
def borrow(_: Any, bundle: Any) -> Any:
    """Return a named tuple with each array as a flat pointer, and each 0-d record as itself."""
    result = types.NamedTuple([_borrowed_type(kind) for kind in bundle], bundle.instance_class)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fields = [builder.extract_value(values[0], at) for at in range(len(bundle))]
        for at, kind in enumerate(bundle):
            if isinstance(kind, types.Array):
                fields[at] = context.make_array(kind)(context, builder, fields[at]).data
        return context.make_tuple(builder, result, fields)

    return result(bundle), generate


@primitive
def offset(_: Any, pointer: Any, by: Any) -> Any:
    """Return ``pointer[by:]``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(values[0], [values[1]])

    return pointer(pointer, types.intp), generate


@primitive
def prefetch(_: Any, pointer: Any) -> Any:
    """Start bringing a cache line in from memory, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for_reading, to_keep, as_data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
        arguments = [builder.bitcast(values[0], voidptr_t), for_reading, to_keep, as_data]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), arguments)

    return types.void(pointer), generate


@primitive
def blas_dot(_: Any, ddot: Any, length: Any, x: Any, y: Any) -> Any:
    """Return an inner product from the routine at address `ddot`, as libsvm obtains it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = alloca_once_value(builder, values[1])
        step = alloca_once_value(builder, ir.IntType(32)(1))
        arguments = [count, values[2], step, values[3], step]
        kind = ir.FunctionType(ir.DoubleType(), [argument.type for argument in arguments])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)

    return types.float64(types.intp, types.int32, x, y), generate
