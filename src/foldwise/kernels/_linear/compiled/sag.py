"""The epochs of ``sklearn.linear_model._sag_fast.sag64``.

scikit-learn puts off a step's average gradient and its L1 shrinkage until a feature is next seen,
and keeps their running totals. In dense rows that is the very next step, so here they follow at
once, as the same differences of totals.
"""

import math

from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.pointers import advance
from foldwise.kernels._compiled.simd import load, maximum, prefetch, store
from foldwise.kernels._compiled.xorshift import rand_int
from foldwise.kernels._linear.compiled.losses import binomial_gradient
from foldwise.kernels._linear.sag import CONVERGED, FAILED, RUNNING, SagArrays, SagSettings
from foldwise.kernels._memory import WIDTH

# The coefficients are kept divided by a scale, which is multiplied out when it falls below this.
_MIN_SCALE = 1e-9


@helper
def run_epochs(arrays: SagArrays, settings: SagSettings, stop: int) -> int:
    """Run until `stop` epochs are done in all, or the status changes."""
    state = arrays.state
    while state.n_epochs < stop and state.status == RUNNING:
        _run_epoch(arrays, settings)
        state.n_epochs += 1
        _update_status(arrays, settings.tol)
    return 0


@inlined
def _run_epoch(arrays: SagArrays, settings: SagSettings) -> None:
    state, step_size = arrays.state, settings.step_size
    scale, step_total, shrink_total = 1.0, 0.0, 0.0
    following = rand_int(state, arrays.n_rows)
    for i in range(arrays.n_rows):
        row, is_last = following, i == arrays.n_rows - 1
        if not is_last:
            following = rand_int(state, arrays.n_rows)
            _prefetch_row(arrays, following)
        state.n_seen += 1 - arrays.seen[row]
        arrays.seen[row] = 1
        _fill_gradient(arrays, row, scale)
        scale *= 1.0 - step_size * settings.l2
        step = (step_total + step_size / (scale * state.n_seen)) - step_total
        step_total += step_size / (scale * state.n_seen)
        shrink = (shrink_total + step_size * settings.l1 / scale) - shrink_total
        shrink_total += step_size * settings.l1 / scale
        for output in range(arrays.n_outputs):
            _update_output(arrays, settings, row, output, (scale, step, shrink))
        if scale < _MIN_SCALE and is_last and settings.l1 > 0.0:
            state.status = FAILED  # scikit-learn then applies the epoch's steps a second time.
        if scale < _MIN_SCALE or is_last:
            for j in range(arrays.n_outputs * arrays.stride):
                arrays.coef[j] *= scale
            scale, step_total, shrink_total = 1.0, 0.0, 0.0


@inlined
def _prefetch_row(arrays: SagArrays, row: int) -> None:
    for j in range(0, arrays.n_features, WIDTH):
        prefetch(advance(arrays.X, row * arrays.n_features + j))


@inlined
def _fill_gradient(arrays: SagArrays, row: int, scale: float) -> None:
    """Copy the row to ``arrays.x``, and compute its loss's derivative in each output."""
    given, gradient, highest = (
        advance(arrays.X, row * arrays.n_features),
        arrays.gradient,
        -math.inf,
    )
    for j in range(arrays.n_features):
        arrays.x[j] = given[j]
    for output in range(arrays.n_outputs):
        coef, product = advance(arrays.coef, output * arrays.stride), 0.0
        for j in range(arrays.n_features):
            product += coef[j] * given[j]
        gradient[output] = scale * product + arrays.intercept[output]
        highest = max(highest, gradient[output])
    y, weight = arrays.y[row], arrays.row_weights[row]
    if arrays.n_outputs == 1:
        gradient[0] = binomial_gradient(y, gradient[0]) * weight
        return
    total = 0.0
    for output in range(arrays.n_outputs):
        gradient[output] = math.exp(gradient[output] - highest)
        total += gradient[output]
    for output in range(arrays.n_outputs):
        gradient[output] = (gradient[output] / total - (1.0 if y == output else 0.0)) * weight


@inlined
def _update_output(
    arrays: SagArrays,
    settings: SagSettings,
    row: int,
    output: int,
    sizes: tuple[float, float, float],
) -> None:
    """Take one step in one output's coefficients and intercept."""
    (scale, step, shrink), step_size, n_seen = sizes, settings.step_size, arrays.state.n_seen
    last, unseen_share = row * arrays.n_outputs + output, 1.0 - 1.0 / n_seen
    change = arrays.gradient[output] - arrays.last_gradients[last]
    arrays.last_gradients[last] = arrays.gradient[output]
    coef, sums = (
        advance(arrays.coef, output * arrays.stride),
        advance(arrays.gradient_sums, output * arrays.stride),
    )
    for j in range(0, arrays.stride, WIDTH):
        correction, values = load(arrays.x, j) * change, load(coef, j)
        if settings.is_saga:
            values = values - correction * step_size * unseen_share / scale
        total = load(sums, j) + correction
        values = values - total * step
        if settings.l1 > 0.0:
            values = maximum(values - shrink, 0.0) - maximum((0.0 - values) - shrink, 0.0)
        store(sums, j, total)
        store(coef, j, values)
    if settings.fit_intercept:
        arrays.intercept_sums[output] += change
        own_step = change * (step_size * unseen_share) if settings.is_saga else 0.0
        arrays.intercept[output] -= step_size * arrays.intercept_sums[output] / n_seen + own_step


@inlined
def _update_status(arrays: SagArrays, tol: float) -> None:
    largest = largest_change = total = 0.0
    for j in range(arrays.n_outputs * arrays.stride):
        value = arrays.coef[j]
        largest = max(largest, abs(value))
        largest_change = max(largest_change, abs(value - arrays.previous_coef[j]))
        arrays.previous_coef[j] = value
        total += value + arrays.gradient_sums[j]
    for output in range(arrays.n_outputs):
        total += arrays.intercept[output]
    if not math.isfinite(total):
        arrays.state.status = FAILED
    elif arrays.state.status == RUNNING and (
        largest_change == 0.0 or largest_change / largest <= tol
    ):
        arrays.state.status = CONVERGED
