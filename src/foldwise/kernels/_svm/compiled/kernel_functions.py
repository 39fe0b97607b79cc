"""The four kernel functions, both exactly as libsvm rounds them and as fast estimates.

An estimate comes with a bound on how far it can be from libsvm's double. Where every value within
the bound leads to the same outcome, the slow exact value is not computed.
"""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import alloca_once_value

from foldwise.kernels._compiled.jit import helper, inlined, intrinsic
from foldwise.kernels._compiled.simd import (
    Lanes,
    absolute,
    as_exponent,
    broadcast,
    maximum,
    multiply_add,
    where,
)
from foldwise.kernels._entries import Record
from foldwise.kernels._svm.error_bounds import EPSILON, LINEAR, RBF, SIGMOID

# Adding this leaves a number's nearest integer, biased as an exponent, in the lowest bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
_LN2 = math.log(2)
_TAYLOR = tuple(1 / math.factorial(power) for power in range(10, -1, -1))
# The series is off by at most 3.2e-13 of the result; the rest allows for libm's own error.
_EXP_ERROR = 1e-12
# Far below the least float32, yet clear of subnormal doubles, which are slow on some processors.
_LEAST_EXPONENT, _NEGLIGIBLE = -200.0, 1e-80


@intrinsic
def blas_dot(_: Any, ddot: Any, length: Any, x: Any, y: Any) -> Any:
    """Return an inner product from the BLAS routine at address `ddot`, as ``Kernel::dot`` does."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = alloca_once_value(builder, values[1])
        step = alloca_once_value(builder, ir.IntType(32)(1))
        arguments = [count, values[2], step, values[3], step]
        function_type = ir.FunctionType(ir.DoubleType(), [argument.type for argument in arguments])
        return builder.call(builder.inttoptr(values[0], function_type.as_pointer()), arguments)

    return types.float64(types.intp, types.int32, x, y), codegen


@inlined
def _power(base: Lanes, degree: int, one: Lanes) -> Lanes:
    """Raise lanes, or a double, to a power by repeated squaring, as ``powi`` does."""
    result = one
    while degree > 0:
        if degree & 1:
            result = result * base
        base = base * base
        degree >>= 1
    return result


@helper
def exact_value(candidate: Record, argument: float) -> float:
    """Return the kernel function of a squared distance (rbf) or an inner product (the others).

    Follows ``Kernel::k_function`` and the ``Kernel::kernel_*`` methods.
    """
    if candidate.kernel_type == RBF:
        exponent = -candidate.gamma * argument
        # libm takes a slow path to report an underflow.
        return math.exp(exponent) if exponent > -750.0 else 0.0
    if candidate.kernel_type == LINEAR:
        return argument
    shifted = candidate.gamma * argument + candidate.coef0
    if candidate.kernel_type == SIGMOID:
        return math.tanh(shifted)
    return _power(shifted, candidate.degree, 1.0)  # type: ignore[no-any-return]


@inlined
def _exp(exponent: Lanes) -> Lanes:
    """Estimate ``exp`` of numbers below 1, as a power of two times a short series."""
    exponent = maximum(exponent, _LEAST_EXPONENT)
    rounded = multiply_add(exponent, 1 / _LN2, _ROUNDER)
    rest = multiply_add(rounded - _ROUNDER, -_LN2, exponent)
    series = broadcast(_TAYLOR[0])
    for term in range(1, len(_TAYLOR)):
        series = multiply_add(series, rest, _TAYLOR[term])
    return series * as_exponent(rounded)


@inlined
def estimate_values(
    candidate: Record, product: Lanes, squares: Lanes, norms: Lanes, dot_error: float
) -> tuple[Lanes, Lanes]:
    """Estimate the kernel function from inner products summed in any order, with error bounds.

    `squares` is the sum of the two rows' squared norms. `norms` is the product of their norms
    over the columns that hold both signs, the only ones in which terms can cancel.
    """
    if candidate.kernel_type == RBF:
        value = _exp((product + product - squares) * candidate.gamma)
        relative = multiply_add(squares, 2.0 * dot_error * candidate.gamma, _EXP_ERROR)
        return value, multiply_add(value, relative, _NEGLIGIBLE)
    error = multiply_add(norms, 2.0, absolute(product)) * dot_error + _NEGLIGIBLE
    if candidate.kernel_type == LINEAR:
        return product, error
    shifted = product * candidate.gamma + candidate.coef0
    size = absolute(shifted)
    error = error * candidate.gamma + size * (4 * EPSILON)
    if candidate.kernel_type == SIGMOID:
        decay = _exp(size * -2.0)
        value = (1.0 - decay) / (1.0 + decay)
        error = error + multiply_add(value, 4 * _EXP_ERROR, 8 * EPSILON)
        return where(shifted >= 0.0, value, 0.0 - value), error
    value = _power(shifted, candidate.degree, broadcast(1.0))
    ceiling = _power(size + error, candidate.degree, broadcast(1.0))
    return value, ceiling * (1.0 + 4 * EPSILON * candidate.degree) - absolute(value) + _NEGLIGIBLE
