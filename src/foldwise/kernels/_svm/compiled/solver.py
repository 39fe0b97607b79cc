"""Sequential minimal optimisation with shrinking, in the steps of libsvm's ``Solver``.

The working set is selected by second-order information (Fan, Chen and Lin, 2005). The problem is
put in terms of the signed coefficients ``y * alpha``, which sum to zero. Each step raises the one
with the highest gradient and lowers the one that gains most with it. A change of sign never
alters rounding, so the steps are libsvm's although no inner loop looks at a label.

Loops over the active set run in whole SIMD vectors. Positions past it are masked, so they are
never selected, and their gradients are reconstructed before they are read again.
"""

import math

from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.pointers import advance
from foldwise.kernels._compiled.simd import (
    Lanes,
    broadcast,
    lane_numbers,
    load,
    maximum,
    reduce_max,
    store,
    where,
)
from foldwise.kernels._entries import Pointer
from foldwise.kernels._memory import WIDTH
from foldwise.kernels._svm.compiled.kernel_matrix import (
    KernelMatrix,
    active_row,
    discard_gathered,
    reserve_two_rows,
    whole_row,
)
from foldwise.kernels._svm.workspace import Variables

SHRINK_EVERY = 1000
# libsvm's replacement for a quadratic coefficient that is not positive.
_TAU = 1e-12
# A rough estimate of what a step costs besides its loops; it decides when to look for Ctrl-C.
_STEP_WORK = 200


@inlined
def solve(variables: Variables, matrix: KernelMatrix) -> bool:
    """Iterate until the problem is solved or the work budget is spent; tell whether it is solved.

    Follows the main loop of ``Solver::Solve``. Called again, it resumes where it stopped.
    """
    state, candidate = variables.state, matrix.candidate
    i, g_max, _ = _gradient_extremes(variables)
    while state.work_budget > 0:
        if state.iterations == candidate.max_iter:
            state.timed_out = True
            return True
        state.counter -= 1
        if state.counter == 0 and candidate.shrinking:
            state.counter = min(state.size, SHRINK_EVERY)
            _do_shrinking(variables, matrix)
            i, g_max, _ = _gradient_extremes(variables)
        if math.isfinite(g_max):
            reserve_two_rows(matrix.cache)
            row_i = active_row(matrix, variables, i)
            j, violation = select_second(variables, i, g_max, row_i)
            if violation >= candidate.tol:
                i, g_max = _step(variables, matrix, i, j, row_i)
                continue
        if state.active_size == state.size:
            return True
        # Optimal on the active set only: take one step on all variables, then shrink again.
        _unshrink(variables, matrix)
        state.counter = 2
        i, g_max, _ = _gradient_extremes(variables)
    return False


@helper
def intercept(variables: Variables) -> float:
    """Return the free variables' mean gradient, or with none free, the middle of its range.

    This is the negative of ``Solver::calculate_rho``.
    """
    total, n_free = 0.0, 0
    for i in range(variables.state.active_size):
        if not math.isfinite(variables.gradient[i]):
            return math.nan
        if _is_free(variables, i):
            total += variables.gradient[i]
            n_free += 1
    _, g_max, g_min = _gradient_extremes(variables)
    # Adding zero turns -0.0 into 0.0.
    return (total / n_free if n_free else (g_max + g_min) / 2) + 0.0


# The status of a variable


@inlined
def update_masks(variables: Variables, i: int) -> None:
    """Record in which directions a coefficient can move, like ``Solver::update_alpha_status``."""
    below_upper, above_lower = variables.alpha[i] < variables.C[i], variables.alpha[i] > 0.0
    positive = variables.y[i] > 0.0
    variables.up_mask[i] = 0.0 if (below_upper if positive else above_lower) else -math.inf
    variables.low_mask[i] = 0.0 if (above_lower if positive else below_upper) else math.inf


@inlined
def mask_variable(variables: Variables, i: int) -> None:
    """Keep this position from being selected for the working set."""
    variables.up_mask[i], variables.low_mask[i] = -math.inf, math.inf


@inlined
def _is_free(variables: Variables, i: int) -> bool:
    """Tell whether a variable lies strictly between its bounds."""
    return variables.alpha[i] > 0.0 and variables.alpha[i] < variables.C[i]  # type: ignore[no-any-return]


# Selecting the working set


@inlined
def _last_argmax(values: Lanes, positions: Lanes) -> tuple[int, float]:
    """Combine the lanes' maxima. As within a lane, and in libsvm, the last position wins a tie."""
    best = reduce_max(values)
    return int(reduce_max(where(values >= best, positions, 0.0))), best


@helper
def _gradient_extremes(variables: Variables) -> tuple[int, float, float]:
    """Return the position and value of the highest gradient in I_up, and the lowest in I_low.

    The two values are libsvm's ``Gmax`` and ``-Gmax2``.
    """
    best, best_positions, positions = broadcast(-math.inf), broadcast(0.0), lane_numbers()
    g_max2 = broadcast(-math.inf)
    for k in range(0, variables.state.active_size, WIDTH):
        gradient = load(variables.gradient, k)
        masked = gradient + load(variables.up_mask, k)
        best_positions = where(masked >= best, positions, best_positions)
        best = maximum(masked, best)
        g_max2 = maximum(0.0 - (gradient + load(variables.low_mask, k)), g_max2)
        positions = positions + float(WIDTH)
    i, g_max = _last_argmax(best, best_positions)
    return i, g_max, -reduce_max(g_max2)


@inlined
def select_second(variables: Variables, i: int, g_max: float, row_i: Pointer) -> tuple[int, float]:
    """Return the variable to lower against `i` for the greatest gain, and the largest violation.

    Follows the second loop of ``Solver::select_working_set``.
    """
    best, best_positions, positions = broadcast(0.0), broadcast(0.0), lane_numbers()
    violation = broadcast(-math.inf)
    k, active_size, diagonal = 0, variables.state.active_size, variables.diagonal[i]
    while k < active_size:
        grad_diff = g_max - (load(variables.gradient, k) + load(variables.low_mask, k))
        violation = maximum(grad_diff, violation)
        quad_coef = (load(variables.diagonal, k) + diagonal) - load(row_i, k) * 2.0
        gain = where(
            grad_diff > 0.0, grad_diff * grad_diff / where(quad_coef > 0.0, quad_coef, _TAU), -1.0
        )
        best_positions = where(gain >= best, positions, best_positions)
        best = maximum(gain, best)
        positions = positions + float(WIDTH)
        k += WIDTH
    return _last_argmax(best, best_positions)[0], reduce_max(violation)


# One step


@inlined
def _step(
    variables: Variables, matrix: KernelMatrix, i: int, j: int, row_i: Pointer
) -> tuple[int, float]:
    """Optimise two variables; return the one to raise next, and its gradient."""
    row_j = active_row(matrix, variables, j)
    quad_coef = variables.diagonal[i] + variables.diagonal[j] - 2.0 * row_i[j]
    grad_diff = variables.gradient[i] - variables.gradient[j]
    delta = grad_diff / (quad_coef if quad_coef > 0.0 else _TAU)
    alpha_i, alpha_j = _clipped_alphas(variables, i, j, delta)
    change_i = _set_alpha(variables, matrix, i, alpha_i)
    change_j = _set_alpha(variables, matrix, j, alpha_j)
    variables.state.iterations += 1
    variables.state.work_budget -= variables.state.active_size + _STEP_WORK
    return update_gradient(variables, row_i, change_i, row_j, change_j)


@inlined
def _clipped_alphas(variables: Variables, i: int, j: int, delta: float) -> tuple[float, float]:
    """Return both alphas after coefficient `i` rises, and `j` falls, by up to `delta`.

    Signs are taken relative to that of `i`, so that the pair moves along ``a + b = total``.
    Rounding can leave it out of bounds at either end of that line, so both are checked, in the
    order of ``Solver::Solve``.
    """
    relative = variables.y[i] * variables.y[j]
    a, b = variables.alpha[i], relative * variables.alpha[j]
    C_i, C_j = variables.C[i], variables.C[j]
    total = a + b
    a, b = a + variables.y[i] * delta, b - variables.y[i] * delta
    if relative > 0.0:
        a, b = _clip_pair(a, C_i, b, 0.0, total)
        b, a = _clip_pair(b, C_j, a, 0.0, total)
    else:
        b, a = _clip_pair(b, 0.0, a, 0.0, total)
        a, b = _clip_pair(a, C_i, b, -C_j, total)
    b = relative * b
    # Until this happens, any larger C would have led to the very same steps.
    if a >= C_i or b >= C_j or (relative > 0.0 and total >= min(C_i, C_j)):
        variables.state.reached_bound = True
    return a, b


@inlined
def _clip_pair(
    a: float, a_upper: float, b: float, b_lower: float, total: float
) -> tuple[float, float]:
    """Of two numbers that sum to `total`, clip the first to reach its bound as `a` grows."""
    if total > a_upper + b_lower:
        if a > a_upper:
            return a_upper, total - a_upper
    elif b < b_lower:
        return total - b_lower, b_lower
    return a, b


@inlined
def _set_alpha(variables: Variables, matrix: KernelMatrix, i: int, alpha: float) -> float:
    """Set one alpha, update its masks and ``G_bar``, and return the change in its coefficient."""
    before, C, y = variables.alpha[i], variables.C[i], variables.y[i]
    variables.alpha[i] = alpha
    if min(before, alpha) <= 0.0 or max(before, alpha) >= C:
        update_masks(variables, i)
        if matrix.candidate.shrinking and (before >= C) != (alpha >= C):
            change = y * C if alpha >= C else -y * C
            row = whole_row(matrix, variables.row[i])
            _subtract_row(variables.gradient_bar, row, change, matrix.pair.size)
            variables.state.work_budget -= matrix.pair.size
    return y * (alpha - before)  # type: ignore[no-any-return]


@inlined
def update_gradient(
    variables: Variables, row_i: Pointer, change_i: float, row_j: Pointer, change_j: float
) -> tuple[int, float]:
    """Account for two changed coefficients; return the variable to raise next, and its gradient.

    This fuses libsvm's update of ``G`` with the first loop of ``Solver::select_working_set``.
    """
    best, best_positions, positions = broadcast(-math.inf), broadcast(0.0), lane_numbers()
    k, active_size = 0, variables.state.active_size
    while k < active_size:
        change = load(row_i, k) * change_i + load(row_j, k) * change_j
        gradient = load(variables.gradient, k) - change
        store(variables.gradient, k, gradient)
        masked = gradient + load(variables.up_mask, k)
        best_positions = where(masked >= best, positions, best_positions)
        best = maximum(masked, best)
        positions = positions + float(WIDTH)
        k += WIDTH
    return _last_argmax(best, best_positions)


@helper
def _subtract_row(totals: Pointer, row: Pointer, coefficient: float, size: int) -> None:
    """Do ``totals[:size] -= coefficient * row[:size]``."""
    for k in range(0, size, WIDTH):
        store(totals, k, load(totals, k) - load(row, k) * coefficient)


# Shrinking


@inlined
def _do_shrinking(variables: Variables, matrix: KernelMatrix) -> None:
    """Shrink the active set; unshrink once near the optimum. Follows ``Solver::do_shrinking``."""
    _, g_max, g_min = _gradient_extremes(variables)
    if not variables.state.unshrunk and g_max - g_min <= matrix.candidate.tol * 10:
        variables.state.unshrunk = True
        _unshrink(variables, matrix)
    _shrink_active_set(variables, g_max, g_min)


@helper
def _shrink_active_set(variables: Variables, g_max: float, g_min: float) -> None:
    """Move shrunk variables to the end; the last active one fills each gap.

    The resulting order decides later ties and the order of later sums, so it must be libsvm's.
    """
    state = variables.state
    i, end = 0, state.active_size
    while i < end:
        if not _be_shrunk(variables, i, g_max, g_min):
            i += 1
            continue
        end -= 1
        if not _be_shrunk(variables, end, g_max, g_min):
            _swap_index(variables, i, end)
            state.in_order = False
        mask_variable(variables, end)
    if end < state.active_size:
        state.active_size = end
        discard_gathered(state)


@inlined
def _be_shrunk(variables: Variables, i: int, g_max: float, g_min: float) -> bool:
    """Tell whether a variable is at a bound and in no violating pair: ``Solver::be_shrunk``."""
    gradient = variables.gradient[i]
    if variables.up_mask[i] != 0.0:
        return gradient > g_max  # type: ignore[no-any-return]
    return variables.low_mask[i] != 0.0 and gradient < g_min  # type: ignore[no-any-return]


@inlined
def _swap_index(v: Variables, i: int, j: int) -> None:
    for field in (v.alpha, v.y, v.C, v.gradient, v.linear_term, v.up_mask, v.low_mask, v.diagonal):
        field[i], field[j] = field[j], field[i]
    v.row[i], v.row[j] = v.row[j], v.row[i]


@helper
def _unshrink(variables: Variables, matrix: KernelMatrix) -> None:
    """Make every variable active again. Follows ``Solver::reconstruct_gradient``.

    The sums are indexed by row, as whole rows of the kernel matrix are. A regression's two
    variables for one row are summed in separate halves.
    """
    state, n_rows = variables.state, matrix.pair.size
    if state.active_size == state.size:
        return
    totals, second_half = variables.reconstructed, state.stride if state.size > n_rows else 0
    for i in range(state.size):
        start = variables.gradient_bar[variables.row[i]] + variables.linear_term[i]
        totals[_index_by_row(variables, i, second_half)] = start
    for i in range(state.active_size):
        if _is_free(variables, i):
            row = whole_row(matrix, variables.row[i])
            coefficient = variables.y[i] * variables.alpha[i]
            _subtract_row(totals, row, coefficient, n_rows)
            if second_half:
                _subtract_row(advance(totals, second_half), row, coefficient, n_rows)
            state.work_budget -= state.size
    for i in range(state.active_size, state.size):
        variables.gradient[i] = totals[_index_by_row(variables, i, second_half)]
        update_masks(variables, i)
    state.active_size = state.size
    discard_gathered(state)


@inlined
def _index_by_row(variables: Variables, i: int, second_half: int) -> int:
    return variables.row[i] + (second_half if variables.y[i] < 0.0 else 0)  # type: ignore[no-any-return]
