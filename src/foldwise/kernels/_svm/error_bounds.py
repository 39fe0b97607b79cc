"""The kinds of kernel function, and when the bounds on their fast estimates hold."""

import numpy as np

from foldwise._utils.typing import Array

KERNEL_TYPES = ("linear", "poly", "sigmoid", "rbf")
LINEAR, POLY, SIGMOID, RBF = range(4)

EPSILON = 2.0**-52


def dot_error_bound(n_features: int) -> float:
    """Bound the gap between two ways to sum products, relative to the sum of their magnitudes.

    Either is within ``n_features * EPSILON / 2`` of the exact sum, in any order, fused or not. The
    rest covers the operations that turn inner products into a distance.
    """
    return (2 * n_features + 16) * EPSILON


def error_bounds_hold(candidates: Array, largest_square: float, n_features: int) -> bool:
    """Tell whether the bounds hold, and no float32 overflows, up to this squared norm of a row."""
    if not largest_square < 1e30:
        return False
    kernel_type, gamma = candidates["kernel_type"], candidates["gamma"]
    with np.errstate(all="ignore"):
        scaled = gamma * largest_square
        degree = np.where(kernel_type == POLY, candidates["degree"], 1)
        power = (scaled + np.abs(candidates["coef0"])) ** degree
        lost_in_rounding = (kernel_type == RBF) & (2 * scaled * dot_error_bound(n_features) > 1)
    return bool(((power < 1e36) & (gamma < 1e30) & ~lost_in_rounding).all())
