"""Sets up and solves a range of subproblems, in slices of work."""

from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.pointers import advance
from foldwise.kernels._entries import Pointer, Record
from foldwise.kernels._memory import WIDTH
from foldwise.kernels._svm.compiled.kernel_matrix import (
    KernelMatrix,
    clear_cache,
    discard_gathered,
    exact_entry,
    training_row,
)
from foldwise.kernels._svm.compiled.solver import (
    SHRINK_EVERY,
    intercept,
    mask_variable,
    solve,
    update_masks,
)
from foldwise.kernels._svm.rows import TrainingRows
from foldwise.kernels._svm.training import Subproblems
from foldwise.kernels._svm.workspace import KernelCache, Variables


@helper
def solve_subproblems(
    data: TrainingRows,
    subproblems: Subproblems,
    variables: Variables,
    cache: KernelCache,
    candidates: Record,
    pairs: Record,
    outcomes: Record,
    first: int,
    stop: int,
) -> bool:
    """Solve from `first` to `stop`, resuming at ``state.subproblem``; tell if all are done."""
    state = variables.state
    while state.subproblem < stop and state.work_budget > 0:
        c, p = subproblems.candidate[state.subproblem], subproblems.pair[state.subproblem]
        candidate, pair = advance(candidates, c), advance(pairs, p)
        outcome = advance(outcomes, c * subproblems.n_pairs + p)
        matrix = KernelMatrix(data, pair, candidate, cache)
        if not state.started:
            if state.matrix != candidate.matrix or state.pair != p:
                state.matrix, state.pair = candidate.matrix, p
                clear_cache(cache, pair.size)
            elif state.subproblem > first and not state.reached_bound:
                # The variables still hold the previous solution, on which C had no effect.
                previous = advance(candidates, subproblems.candidate[state.subproblem - 1])
                outcome.reused = previous.path == candidate.path
            if not outcome.reused:
                class_weights = advance(subproblems.class_weights, c * subproblems.n_classes)
                _initialise(variables, matrix, subproblems, class_weights)
            state.started = True
        if outcome.reused or solve(variables, matrix):
            start = c * subproblems.n_coefficients + pair.coef_start
            _write_solution(variables, advance(subproblems.coefficients, start), outcome)
            state.subproblem += 1
            state.started = False
    return state.subproblem == stop  # type: ignore[no-any-return]


@helper
def _initialise(
    variables: Variables, matrix: KernelMatrix, subproblems: Subproblems, class_weights: Pointer
) -> None:
    """Set up the dual problem, as ``solve_c_svc`` and ``solve_epsilon_svr`` do."""
    state, pair, candidate = variables.state, matrix.pair, matrix.candidate
    regression = subproblems.n_classes == 1
    size = 2 * pair.size if regression else pair.size
    for i in range(size):
        row = i if i < pair.size else i - pair.size
        sample = training_row(pair, row)
        y = 1.0 if i < pair.first_size else -1.0
        class_weight = class_weights[pair.first if y > 0.0 else pair.second]
        gradient = subproblems.targets[sample] - y * candidate.epsilon if regression else y
        variables.row[i], variables.y[i], variables.alpha[i] = row, y, 0.0
        variables.C[i] = subproblems.weights[sample] * (candidate.C * class_weight)
        variables.gradient[i] = variables.linear_term[i] = gradient
        variables.diagonal[i] = exact_entry(matrix.data, candidate, sample, sample)
        variables.gradient_bar[row] = 0.0
        update_masks(variables, i)
    for i in range(size, size + WIDTH):
        variables.row[i], variables.gradient[i] = 0, 0.0
        mask_variable(variables, i)
    state.size = state.active_size = size
    state.counter = min(size, SHRINK_EVERY) + 1
    state.iterations = state.unshrunk = state.reached_bound = state.timed_out = 0
    state.in_order = not regression
    state.work_budget -= 50 * size
    discard_gathered(state)


@inlined
def _write_solution(variables: Variables, coefficients: Pointer, outcome: Record) -> None:
    state = variables.state
    for i in range(state.size):
        coefficients[variables.row[i]] += variables.y[i] * variables.alpha[i]
    outcome.intercept = intercept(variables)
    outcome.iterations, outcome.timed_out = state.iterations, state.timed_out
    state.work_budget -= 10 * state.size
