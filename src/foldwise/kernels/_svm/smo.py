"""Sequential minimal optimisation with second-order working sets (Fan, Chen and Lin, 2005).

The problem is put in terms of signed coefficients, which sum to zero. Each step raises the one
with the highest score and lowers the partner that gains most. A change of sign never alters
rounding, so the steps are libsvm's although no loop here looks at a label.
"""

import math

from foldwise.kernels._jit import helper, inlined
from foldwise.kernels._svm.box import clipped_step, is_free, mark_freedom
from foldwise.kernels._svm.layout import Buffer, Variables
from foldwise.kernels._svm.passes import FLAT, best_partner, extremes, subtract_row, update_scores
from foldwise.kernels._svm.rows import Matrix, active_row, make_room_for_step, whole_row
from foldwise.kernels._svm.shrinking import bring_back, set_aside

SHRINK_EVERY = 1000
# What a step costs besides its passes, in the unit of `state.fuel`: one variable passed over.
_STEP_FUEL = 200


@inlined
def _move(variables: Variables, matrix: Matrix, at: int, alpha: float) -> float:
    """Set one alpha, and return the change in its coefficient."""
    before, bound, sign = variables.alpha[at], variables.bound[at], variables.sign[at]
    variables.alpha[at] = alpha
    if min(before, alpha) <= 0.0 or max(before, alpha) >= bound:
        mark_freedom(variables, at)
        if matrix.kernel.shrinking and (before >= bound) != (alpha >= bound):
            change = sign * bound if alpha >= bound else -sign * bound
            row = whole_row(matrix, variables.row[at])
            subtract_row(variables.capped, row, change, matrix.pair.size)
            variables.state.fuel -= matrix.pair.size
    return sign * (alpha - before)  # type: ignore[no-any-return]


@inlined
def _step(variables: Variables, matrix: Matrix, i: int, j: int, row_i: Buffer) -> tuple[int, float]:
    """Optimise two variables; return the best one to raise next, and its score."""
    row_j = active_row(matrix, variables, j)
    curvature = variables.diagonal[i] + variables.diagonal[j] - 2.0 * row_i[j]
    length = (variables.score[i] - variables.score[j]) / (curvature if curvature > 0.0 else FLAT)
    alpha_i, alpha_j = clipped_step(variables, i, j, length)
    change_i = _move(variables, matrix, i, alpha_i)
    change_j = _move(variables, matrix, j, alpha_j)
    variables.state.iterations += 1
    variables.state.fuel -= variables.state.active + _STEP_FUEL
    return update_scores(variables, row_i, change_i, row_j, change_j)


@inlined
def _shrink(variables: Variables, matrix: Matrix) -> None:
    """Set idle variables aside; on first nearing the optimum, judge all of them afresh."""
    _, top, bottom = extremes(variables)
    if not variables.state.near_end and top - bottom <= matrix.kernel.tol * 10:
        variables.state.near_end = True
        bring_back(variables, matrix)
    set_aside(variables, top, bottom)


@inlined
def advance(variables: Variables, matrix: Matrix) -> bool:
    """Take steps until the problem is solved, or the fuel is spent; tell whether it is solved."""
    state, candidate = variables.state, matrix.kernel
    i, top, _ = extremes(variables)
    while state.fuel > 0:
        if state.iterations == candidate.max_iter:
            state.timed_out = True
            return True
        state.countdown -= 1
        if state.countdown == 0 and candidate.shrinking:
            state.countdown = min(state.size, SHRINK_EVERY)
            _shrink(variables, matrix)
            i, top, _ = extremes(variables)
        if math.isfinite(top):
            make_room_for_step(matrix.rows)
            row_i = active_row(matrix, variables, i)
            j, gap = best_partner(variables, i, top, row_i)
            if gap >= candidate.tol:
                i, top = _step(variables, matrix, i, j, row_i)
                continue
        if state.active == state.size:
            return True
        # Optimal among the active variables only: take one step on all, then shrink again.
        bring_back(variables, matrix)
        state.countdown = 2
        i, top, _ = extremes(variables)
    return False


@helper
def intercept(variables: Variables) -> float:
    """Return the free variables' mean score, or with none free, the middle of what is allowed."""
    total, n_free = 0.0, 0
    for at in range(variables.state.active):
        if not math.isfinite(variables.score[at]):
            return math.nan
        if is_free(variables, at):
            total += variables.score[at]
            n_free += 1
    _, top, bottom = extremes(variables)
    # Adding zero turns -0.0 into 0.0.
    return (total / n_free if n_free else (top + bottom) / 2) + 0.0
