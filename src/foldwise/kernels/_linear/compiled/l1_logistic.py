"""The steps of ``solve_l1r_lr`` in scikit-learn's ``linear.cpp``, with its order of operations."""

import math

from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.pointers import advance
from foldwise.kernels._compiled.twister import next_below, seed_twister
from foldwise.kernels._entries import Pointer
from foldwise.kernels._linear.l1_logistic import L1Arrays, L1Problem

_DAMPING, _MIN_CHANGE, _MAX_CHANGE, _ARMIJO = 1e-12, 1e-12, 10.0, 0.01
_MAX_PASSES, _MAX_HALVINGS, _MAX_WITHOUT_CHANGE = 1000, 20, 10


@helper
def run_steps(problem: L1Problem, arrays: L1Arrays, seed: int) -> int:
    """Start from a seed or, if that is negative, resume; stop when the budget is spent."""
    state = arrays.state
    if seed >= 0:
        _initialise(problem, arrays, seed)
    while state.budget > 0 and state.n_steps < problem.max_iter:
        if state.n_descending < 0 and not _begin_step(problem, arrays):
            state.converged = True
            break
        if _descend_once(problem, arrays):
            _line_search(problem, arrays)
            state.pass_tol *= 0.25 if state.n_passes == 1 else 1.0
            state.n_steps, state.n_descending = state.n_steps + 1, -1
    return 0


@inlined
def _column(problem: L1Problem, feature: int) -> Pointer:
    return advance(problem.columns, feature * problem.n_rows)


@inlined
def _initialise(problem: L1Problem, arrays: L1Arrays, seed: int) -> None:
    seed_twister(arrays.twister, seed)
    state = arrays.state
    state.n_descending, state.last_violation, state.pass_tol = -1, math.inf, 1.0
    for feature in range(problem.n_features):
        arrays.negative_sums[feature] = _sum_over_negatives(problem, _column(problem, feature))
    _update_derivatives(problem, arrays)


@inlined
def _sum_over_negatives(problem: L1Problem, values: Pointer) -> float:
    total = 0.0
    for row in range(problem.n_negative):
        total += problem.C[row] * values[row]
    return total


@helper
def _update_derivatives(problem: L1Problem, arrays: L1Arrays) -> None:
    """Accept the trial odds, and compute each row's first and second derivative."""
    for row in range(problem.n_rows):
        odds = arrays.odds[row] = arrays.trial_odds[row]
        share = 1.0 / (1.0 + odds)
        arrays.slopes[row] = problem.C[row] * share
        arrays.curvatures[row] = problem.C[row] * odds * share * share


@inlined
def _violation(coef: float, gradient: float, margin: float) -> float:
    """Return how far a coefficient is from optimal; -1 if it is zero and so safely by `margin`."""
    if coef != 0.0:
        return abs(gradient + (1.0 if coef > 0.0 else -1.0))
    if gradient + 1.0 > margin and gradient - 1.0 < -margin:
        return -1.0
    return max(-(gradient + 1.0), gradient - 1.0, 0.0)


@inlined
def _begin_step(problem: L1Problem, arrays: L1Arrays) -> bool:
    """Compute the quadratic model and its active coefficients. Return false at the optimum."""
    state, active = arrays.state, arrays.active
    largest = total = 0.0
    i, n_active = 0, problem.n_features
    while i < n_active:
        feature, diagonal, slope = active[i], _DAMPING, 0.0
        x = _column(problem, feature)
        for row in range(problem.n_rows):
            diagonal += x[row] * x[row] * arrays.curvatures[row]
            slope += x[row] * arrays.slopes[row]
        arrays.diagonal[feature], arrays.gradient[feature] = (
            diagonal,
            arrays.negative_sums[feature] - slope,
        )
        violation = _violation(
            arrays.coef[feature], arrays.gradient[feature], state.last_violation / problem.n_rows
        )
        if violation < 0.0:
            n_active -= 1
            active[i], active[n_active] = active[n_active], feature
            continue
        largest, total, i = max(largest, violation), total + violation, i + 1
    if state.n_steps == 0:
        state.first_violation = total
    if (
        total <= problem.tol * state.first_violation
        or state.n_without_change >= _MAX_WITHOUT_CHANGE
    ):
        return False
    state.n_without_change += 1
    state.n_active = state.n_descending = n_active
    state.n_passes, state.last_violation, state.last_pass_violation = 0, largest, math.inf
    state.budget -= (problem.n_features + 30) * problem.n_rows
    for row in range(problem.n_rows):
        arrays.score_change[row] = 0.0
    return True


@inlined
def _descend_once(problem: L1Problem, arrays: L1Arrays) -> bool:
    """Pass over the active coefficients in random order, and tell whether the descent has ended."""
    state, active, size = arrays.state, arrays.active, arrays.state.n_descending
    for i in range(size):
        other = i + next_below(arrays.twister, size - i)
        active[i], active[other] = active[other], active[i]
    state.budget -= (size + 1) * problem.n_rows
    i, largest, total = 0, 0.0, 0.0
    while i < size:
        violation = _update_coefficient(problem, arrays, active[i])
        if violation < 0.0:
            size -= 1
            active[i], active[size] = active[size], active[i]
            continue
        largest, total, i = max(largest, violation), total + violation, i + 1
    state.n_passes, state.n_descending, state.last_pass_violation = (
        state.n_passes + 1,
        size,
        largest,
    )
    if total <= state.pass_tol * state.first_violation:
        if size == state.n_active:
            return True
        state.n_descending, state.last_pass_violation = state.n_active, math.inf
    return bool(state.n_passes >= _MAX_PASSES)


@inlined
def _update_coefficient(problem: L1Problem, arrays: L1Arrays, feature: int) -> float:
    """Minimise the model in one coefficient. Return its `_violation`, or zero if it stays."""
    x, trial, diagonal = _column(problem, feature), arrays.trial[feature], arrays.diagonal[feature]
    gradient = arrays.gradient[feature] + (trial - arrays.coef[feature]) * _DAMPING
    for row in range(problem.n_rows):
        gradient += x[row] * arrays.curvatures[row] * arrays.score_change[row]
    violation = _violation(trial, gradient, arrays.state.last_pass_violation / problem.n_rows)
    change = -trial
    if gradient + 1.0 < diagonal * trial:
        change = -(gradient + 1.0) / diagonal
    elif gradient - 1.0 > diagonal * trial:
        change = -(gradient - 1.0) / diagonal
    if violation < 0.0 or abs(change) < _MIN_CHANGE:
        return min(violation, 0.0)
    change = min(max(change, -_MAX_CHANGE), _MAX_CHANGE)
    arrays.trial[feature], arrays.state.n_without_change = trial + change, 0
    for row in range(problem.n_rows):
        arrays.score_change[row] += x[row] * change
    return violation


@helper
def _l1_norm(values: Pointer, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += abs(values[i])
    return total


@inlined
def _line_search(problem: L1Problem, arrays: L1Arrays) -> None:
    """Halve the step until the objective falls enough, and then take it."""
    n_features, coef, trial = problem.n_features, arrays.coef, arrays.trial
    norm, predicted = _l1_norm(coef, n_features), 0.0
    for feature in range(n_features):
        predicted += arrays.gradient[feature] * (trial[feature] - coef[feature])
    predicted += _l1_norm(trial, n_features) - norm
    negative_change = _sum_over_negatives(problem, arrays.score_change)
    for _ in range(_MAX_HALVINGS):
        excess = _l1_norm(trial, n_features) - norm + negative_change - _ARMIJO * predicted
        if _add_loss_change(problem, arrays, excess) <= 0.0:
            for feature in range(n_features):
                coef[feature] = trial[feature]
            _update_derivatives(problem, arrays)
            return
        for feature in range(n_features):
            trial[feature] = (coef[feature] + trial[feature]) * 0.5
        for row in range(problem.n_rows):
            arrays.score_change[row] *= 0.5
        predicted, negative_change = predicted * 0.5, negative_change * 0.5
    _recompute_odds(problem, arrays)


@inlined
def _add_loss_change(problem: L1Problem, arrays: L1Arrays, total: float) -> float:
    for row in range(problem.n_rows):
        factor = math.exp(arrays.score_change[row])
        odds = arrays.trial_odds[row] = arrays.odds[row] * factor
        total += problem.C[row] * math.log((1.0 + odds) / (factor + odds))
    return total


@inlined
def _recompute_odds(problem: L1Problem, arrays: L1Arrays) -> None:
    for row in range(problem.n_rows):
        score = 0.0
        for feature in range(problem.n_features):
            score += arrays.coef[feature] * _column(problem, feature)[row]
        arrays.odds[row] = math.exp(score)
