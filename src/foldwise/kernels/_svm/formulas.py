"""The four kernel functions, twice: exactly as libsvm rounds them, and quickly with a bound.

An estimate comes with the most by which it can differ from libsvm's double. Wherever the whole
interval leads to the same outcome, the slow exact value is never needed.
"""

import math
from typing import Any

import numpy as np

from foldwise.kernels._jit import helper, inlined
from foldwise.kernels._svm.lanes import (
    Lanes,
    as_exponent,
    larger,
    magnitude,
    multiply_add,
    spread,
    where,
)

KINDS = ("linear", "poly", "sigmoid", "rbf")
LINEAR, POLY, SIGMOID, RBF = range(4)

EPSILON = 2.0**-52

# Adding this leaves a number's nearest integer, biased as an exponent, in the lowest bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
_LN2 = math.log(2)
_TAYLOR = tuple(1 / math.factorial(power) for power in range(10, -1, -1))
# The series is off by at most 3.2e-13 of the result; the rest allows for libm's own error.
_EXP_ERROR = 1e-12
# Far below the least float32, yet clear of subnormal doubles, which some processors crawl over.
_LEAST_EXPONENT, _NEGLIGIBLE = -200.0, 1e-80


def slack(n_features: int) -> float:
    """Bound the gap between two ways to sum products, relative to the sum of their magnitudes.

    Either is within ``n_features * EPSILON / 2`` of the truth, in any order, fused or not. The
    rest covers the operations that turn inner products into a distance.
    """
    return (2 * n_features + 16) * EPSILON


def is_boundable(kernels: Any, largest_square: float, n_features: int) -> bool:
    """Tell whether the bounds hold, and nothing overflows a float32, for rows up to this size."""
    if not largest_square < 1e30:
        return False
    kind, gamma = kernels["kind"], kernels["gamma"]
    with np.errstate(all="ignore"):
        reach = gamma * largest_square
        power = (reach + np.abs(kernels["coef0"])) ** np.where(kind == POLY, kernels["degree"], 1)
        blurred = (kind == RBF) & (2 * reach * slack(n_features) > 1)
    return bool(((power < 1e36) & (gamma < 1e30) & ~blurred).all())


@inlined
def _power(base: Any, degree: int, one: Any) -> Any:
    """Raise a double or lanes to a power by repeated squaring, lowest bit first."""
    result = one
    while degree > 0:
        if degree & 1:
            result = result * base
        base = base * base
        degree >>= 1
    return result


@helper
def exact(kernel: Any, measure: float) -> float:
    """Return libsvm's value from its squared distance (rbf) or inner product (the others)."""
    if kernel.kind == RBF:
        exponent = -kernel.gamma * measure
        # libm takes a slow path to report an underflow.
        return math.exp(exponent) if exponent > -750.0 else 0.0
    if kernel.kind == LINEAR:
        return measure
    shifted = kernel.gamma * measure + kernel.coef0
    if kernel.kind == SIGMOID:
        return math.tanh(shifted)
    return _power(shifted, kernel.degree, 1.0)  # type: ignore[no-any-return]


@inlined
def _exp(exponent: Lanes) -> Lanes:
    """Estimate ``exp`` of numbers below 1, as a power of two times a short series."""
    exponent = larger(exponent, _LEAST_EXPONENT)
    rounded = multiply_add(exponent, 1 / _LN2, _ROUNDER)
    rest = multiply_add(rounded - _ROUNDER, -_LN2, exponent)
    series = spread(_TAYLOR[0])
    for term in range(1, len(_TAYLOR)):
        series = multiply_add(series, rest, _TAYLOR[term])
    return series * as_exponent(rounded)


@inlined
def estimate(
    kernel: Any, product: Lanes, squares: Lanes, mixed: Lanes, slack: float
) -> tuple[Lanes, Lanes]:
    """Return kernel values from inner products summed in any order, and bounds on their errors.

    `squares` is the sum of the two rows' squared norms. `mixed` is the product of their norms
    over the columns that hold both signs, the only ones in which terms can cancel.
    """
    if kernel.kind == RBF:
        value = _exp((product + product - squares) * kernel.gamma)
        relative = multiply_add(squares, 2.0 * slack * kernel.gamma, _EXP_ERROR)
        return value, multiply_add(value, relative, _NEGLIGIBLE)
    error = multiply_add(mixed, 2.0, magnitude(product)) * slack + _NEGLIGIBLE
    if kernel.kind == LINEAR:
        return product, error
    shifted = product * kernel.gamma + kernel.coef0
    size = magnitude(shifted)
    error = error * kernel.gamma + size * (4 * EPSILON)
    if kernel.kind == SIGMOID:
        decay = _exp(size * -2.0)
        value = (1.0 - decay) / (1.0 + decay)
        error = error + multiply_add(value, 4 * _EXP_ERROR, 8 * EPSILON)
        return where(shifted >= 0.0, value, 0.0 - value), error
    value = _power(shifted, kernel.degree, spread(1.0))
    ceiling = _power(size + error, kernel.degree, spread(1.0))
    return value, ceiling * (1.0 + 4 * EPSILON * kernel.degree) - magnitude(value) + _NEGLIGIBLE
