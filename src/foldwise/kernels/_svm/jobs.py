"""Many problems in one call: a job is one candidate on one pair of classes."""

from typing import Any, NamedTuple

from foldwise.kernels._jit import entry, helper, inlined
from foldwise.kernels._svm.box import bar, mark_freedom
from foldwise.kernels._svm.lanes import WIDTH
from foldwise.kernels._svm.layout import Buffer, Store, Variables
from foldwise.kernels._svm.pointers import borrow, offset
from foldwise.kernels._svm.points import Points
from foldwise.kernels._svm.rows import (
    Matrix,
    empty_store,
    exact_entry,
    forget_gathered,
    training_row,
)
from foldwise.kernels._svm.smo import SHRINK_EVERY, advance, intercept


class Jobs(NamedTuple):
    """What to solve, in order, and where the coefficients go."""

    candidate: Buffer  # by job
    pair: Buffer  # by job
    targets: Buffer  # by training row; read in a regression only
    weights: Buffer  # by training row
    class_weights: Buffer  # by candidate and class
    n_classes: int  # 1 in a regression
    coefficients: Buffer  # by candidate and slot; all zero at first
    n_slots: int


@helper
def _pose(variables: Variables, matrix: Matrix, jobs: Jobs, class_weights: Buffer) -> None:
    """Set up the dual problem, with every alpha at zero."""
    state, pair, candidate = variables.state, matrix.pair, matrix.kernel
    regression = jobs.n_classes == 1
    size = 2 * pair.size if regression else pair.size
    for at in range(size):
        row = at if at < pair.size else at - pair.size
        point = training_row(pair, row)
        sign = 1.0 if at < pair.first_size else -1.0
        class_weight = class_weights[pair.first if sign > 0.0 else pair.second]
        score = jobs.targets[point] - sign * candidate.epsilon if regression else sign
        variables.row[at], variables.sign[at], variables.alpha[at] = row, sign, 0.0
        variables.bound[at] = jobs.weights[point] * (candidate.C * class_weight)
        variables.score[at] = variables.first_score[at] = score
        variables.diagonal[at] = exact_entry(matrix.points, candidate, point, point)
        variables.capped[row] = 0.0
        mark_freedom(variables, at)
    for at in range(size, size + WIDTH):
        variables.row[at], variables.score[at] = 0, 0.0
        bar(variables, at)
    state.size = state.active = size
    state.countdown = min(size, SHRINK_EVERY) + 1
    state.iterations = state.near_end = state.met_bound = state.timed_out = 0
    state.in_order = not regression
    state.fuel -= 50 * size
    forget_gathered(state)


@inlined
def _record(variables: Variables, coefficients: Buffer, outcome: Any) -> None:
    state = variables.state
    for at in range(state.size):
        coefficients[variables.row[at]] += variables.sign[at] * variables.alpha[at]
    outcome.intercept = intercept(variables)
    outcome.iterations, outcome.timed_out = state.iterations, state.timed_out
    state.fuel -= 10 * state.size


@entry
def run_jobs(
    arrays: tuple[Points, Jobs, Variables, Store],
    candidates: Buffer,
    pairs: Buffer,
    outcomes: Buffer,
    first: int,
    stop: int,
) -> bool:
    """Work on jobs `first` to `stop`, resuming at ``state.job``; tell whether all are done."""
    points, jobs = borrow(arrays[0]), borrow(arrays[1])
    variables, rows = borrow(arrays[2]), borrow(arrays[3])
    state = variables.state
    while state.job < stop and state.fuel > 0:
        member, pair_number = jobs.candidate[state.job], jobs.pair[state.job]
        candidate, pair = candidates[member], pairs[pair_number]
        matrix, outcome = Matrix(points, pair, candidate, rows), outcomes[member, pair_number]
        if not state.started:
            if state.matrix != candidate.matrix or state.pair != pair_number:
                state.matrix, state.pair = candidate.matrix, pair_number
                empty_store(rows, pair.size)
            elif state.job > first and not state.met_bound:
                # The variables still hold the last job's answer, which no bound has shaped.
                outcome.reused = candidates[jobs.candidate[state.job - 1]].chain == candidate.chain
            if not outcome.reused:
                _pose(variables, matrix, jobs, offset(jobs.class_weights, member * jobs.n_classes))
            state.started = True
        if outcome.reused or advance(variables, matrix):
            out = offset(jobs.coefficients, member * jobs.n_slots + pair.slot)
            _record(variables, out, outcome)
            state.job += 1
            state.started = False
    return state.job == stop  # type: ignore[no-any-return]
