"""One step of two variables, kept inside their bounds with libsvm's rounding."""

import math

from foldwise.kernels._jit import inlined
from foldwise.kernels._svm.layout import Variables


@inlined
def mark_freedom(variables: Variables, at: int) -> None:
    """Record in which directions a variable's coefficient can move."""
    may_grow, may_shrink = variables.alpha[at] < variables.bound[at], variables.alpha[at] > 0.0
    positive = variables.sign[at] > 0.0
    variables.rise[at] = 0.0 if (may_grow if positive else may_shrink) else -math.inf
    variables.fall[at] = 0.0 if (may_shrink if positive else may_grow) else math.inf


@inlined
def bar(variables: Variables, at: int) -> None:
    """Keep the vector passes from choosing this position."""
    variables.rise[at], variables.fall[at] = -math.inf, math.inf


@inlined
def is_free(variables: Variables, at: int) -> bool:
    """Tell whether a variable lies strictly between its bounds."""
    return variables.alpha[at] > 0.0 and variables.alpha[at] < variables.bound[at]  # type: ignore[no-any-return]


@inlined
def _stop_at_wall(
    up: float, ceiling: float, down: float, floor: float, total: float
) -> tuple[float, float]:
    """Of two numbers that sum to `total`, hold back the one that meets its limit first."""
    if total > ceiling + floor:
        if up > ceiling:
            return ceiling, total - ceiling
    elif down < floor:
        return total - floor, floor
    return up, down


@inlined
def clipped_step(variables: Variables, i: int, j: int, length: float) -> tuple[float, float]:
    """Return both alphas after coefficient `i` rises, and `j` falls, by up to `length`.

    Signs are taken relative to that of `i`, so that the pair moves along ``a + b = total``.
    Rounding can leave it outside the box at either end of that line, so both are checked.
    """
    relative = variables.sign[i] * variables.sign[j]
    a, b = variables.alpha[i], relative * variables.alpha[j]
    a_top, b_bound = variables.bound[i], variables.bound[j]
    total = a + b
    a, b = a + variables.sign[i] * length, b - variables.sign[i] * length
    if relative > 0.0:
        a, b = _stop_at_wall(a, a_top, b, 0.0, total)
        b, a = _stop_at_wall(b, b_bound, a, 0.0, total)
    else:
        b, a = _stop_at_wall(b, 0.0, a, 0.0, total)
        a, b = _stop_at_wall(a, a_top, b, -b_bound, total)
    b = relative * b
    # Until this happens, any larger C would have led to the very same steps.
    if a >= a_top or b >= b_bound or (relative > 0.0 and total >= min(a_top, b_bound)):
        variables.state.met_bound = True
    return a, b
