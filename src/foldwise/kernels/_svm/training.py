"""Trains a batch of candidates on one fold, as ``svm_train`` would each of them.

A subproblem is one candidate on one pair of classes. One call into compiled code solves many,
and idle threads take chunks of them.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import Array, FloatArray, IntArray
from foldwise.kernels._intrinsics import advance, as_pointers
from foldwise.kernels._jit import entry, helper, inlined
from foldwise.kernels._svm.kernel_matrix import (
    KernelMatrix,
    TrainingRows,
    clear_cache,
    discard_gathered,
    exact_entry,
    training_row,
)
from foldwise.kernels._svm.simd import WIDTH
from foldwise.kernels._svm.solver import SHRINK_EVERY, intercept, mask_variable, solve, update_masks
from foldwise.kernels._svm.workspace import (
    OUTCOME,
    PAIR,
    Buffer,
    KernelCache,
    Record,
    ThreadWorkspace,
    Variables,
)

# Roughly a tenth of a second of work, after which compiled code returns to look for Ctrl-C.
WORK_BUDGET = 2 * 10**8
# A rough estimate of the fewest matrix entries that are worth handing to another thread.
_MIN_CHUNK_ENTRIES = 10**6
_CHUNKS_PER_THREAD = 16


class SVMProblem(NamedTuple):
    """A fold's rows sorted by class, with their targets and weights: libsvm's ``svm_problem``."""

    data: TrainingRows
    pairs: Array  # of PAIR
    targets: FloatArray  # read in a regression only
    weights: FloatArray


class SVMSolution(NamedTuple):
    """Fitted models, one for each record of `candidates`."""

    candidates: Array  # of CANDIDATE
    coefficients: FloatArray  # by candidate; each pair's rows, one pair after another
    outcomes: Array  # of OUTCOME, by candidate and pair
    rows_computed: int
    entries_recomputed: int


class _Subproblems(NamedTuple):
    """What to solve, in order, and where the coefficients go."""

    candidate: Buffer  # by subproblem
    pair: Buffer  # by subproblem
    targets: Buffer  # by training row
    weights: Buffer  # by training row
    class_weights: Buffer  # by candidate and class
    n_classes: int  # 1 in a regression
    coefficients: Buffer  # as in `SVMSolution`; all zero at first
    n_coefficients: int  # for each candidate


def class_pairs(class_sizes: IntArray) -> Array:
    """Return the one-against-one pairs in libsvm's order; one class means a regression."""
    n_classes = len(class_sizes)
    first, second = np.nonzero(np.less.outer(range(n_classes), range(max(n_classes, 2))))
    second = np.minimum(second, n_classes - 1)
    starts = np.cumsum(class_sizes) - class_sizes
    pairs = np.empty(len(first), PAIR)
    pairs["first"], pairs["second"] = first, second
    pairs["first_start"], pairs["second_start"] = starts[first], starts[second]
    pairs["first_size"] = class_sizes[first]
    pairs["size"] = class_sizes[first] + class_sizes[second] * (n_classes > 1)
    pairs["coef_start"] = np.cumsum(pairs["size"]) - pairs["size"]
    return pairs


def coefficient_rows(pairs: Array) -> IntArray:
    """Return the training row that each of a candidate's coefficients belongs to."""
    spans = np.column_stack([pairs["first_size"], pairs["size"] - pairs["first_size"]]).ravel()
    starts = np.column_stack([pairs["first_start"], pairs["second_start"]]).ravel()
    shifts: IntArray = np.repeat(starts - (np.cumsum(spans) - spans), spans)
    return np.arange(len(shifts)) + shifts


def train(
    problem: SVMProblem,
    candidates: Array,
    class_weights: FloatArray,
    thread_pool: NestedThreadPool,
    workspace: ThreadWorkspace,
) -> SVMSolution:
    """Solve every pair of classes for every candidate.

    Parameters
    ----------
    problem : SVMProblem
        The fold.
    candidates : array of CANDIDATE
        Sorted by matrix, then path, then C.
    class_weights : array of shape (n_candidates, n_classes)
        Factors on C; one column of ones for a regression.
    thread_pool : NestedThreadPool
        The threads that may help.
    workspace : ThreadWorkspace
        Where each of them caches rows of the kernel matrix.
    """
    data, pairs = problem.data, problem.pairs
    # All the subproblems that read one kernel matrix run one after another.
    candidate, pair = np.divmod(np.arange(len(candidates) * len(pairs)), len(pairs))
    order = np.lexsort((pair, candidates["matrix"][candidate]))
    n_coefficients = int(pairs["size"].sum())
    coefficients = np.zeros((len(candidates), n_coefficients))
    outcomes = np.zeros((len(candidates), len(pairs)), OUTCOME)
    subproblems = _Subproblems(
        candidate=candidate[order],
        pair=pair[order],
        targets=problem.targets,
        weights=problem.weights,
        class_weights=class_weights,
        n_classes=class_weights.shape[1],
        coefficients=coefficients,
        n_coefficients=n_coefficients,
    )
    batch, pair_size = object(), int(pairs["size"].max())

    def solve_chunk(chunk: tuple[int, int]) -> tuple[int, int]:
        variables, cache = workspace.get(batch, pair_size, data.X.shape)
        arrays, state = (data, subproblems, variables, cache), variables.state
        state["subproblem"], state["rows_computed"], state["entries_recomputed"] = chunk[0], 0, 0
        done = False
        while not done:
            thread_pool.raise_if_cancelled()
            state["work_budget"] = WORK_BUDGET
            done = solve_subproblems(arrays, candidates, pairs, outcomes, *chunk)
        return int(state["rows_computed"]), int(state["entries_recomputed"])

    counts = thread_pool.map(solve_chunk, _chunks(subproblems, candidates, pairs, thread_pool.size))
    return SVMSolution(candidates, coefficients, outcomes, *map(sum, zip(*counts, strict=True)))


def _chunks(
    subproblems: _Subproblems, candidates: Array, pairs: Array, n_threads: int
) -> list[tuple[int, int]]:
    """Cut the subproblems into ranges, last first: a large C takes longest."""
    count = len(subproblems.pair)
    entries = len(candidates) * int((pairs["size"] ** 2).sum())
    n_chunks = min(entries // _MIN_CHUNK_ENTRIES, _CHUNKS_PER_THREAD * n_threads)
    if n_threads == 1 or n_chunks < 2:
        return [(0, count)]
    paths = candidates["path"][subproblems.candidate] * len(pairs) + subproblems.pair
    starts = np.flatnonzero(np.diff(paths, prepend=-1))
    # A cut inside a path forgoes the reuse of solutions across C, so it is the last resort.
    if len(starts) < 2 * n_threads:
        starts = np.arange(count)
    cuts = [*starts[:: -(-len(starts) // n_chunks)].tolist(), count]
    return list(pairwise(cuts))[::-1]


@entry
def solve_subproblems(
    arrays: tuple[TrainingRows, _Subproblems, Variables, KernelCache],
    candidates: Array,
    pairs: Array,
    outcomes: Array,
    first: int,
    stop: int,
) -> bool:
    """Solve from `first` to `stop`, resuming at ``state.subproblem``; tell if all are done."""
    data, subproblems = as_pointers(arrays[0]), as_pointers(arrays[1])
    variables, cache = as_pointers(arrays[2]), as_pointers(arrays[3])
    state = variables.state
    while state.subproblem < stop and state.work_budget > 0:
        c, p = subproblems.candidate[state.subproblem], subproblems.pair[state.subproblem]
        candidate, pair, outcome = candidates[c], pairs[p], outcomes[c, p]
        matrix = KernelMatrix(data, pair, candidate, cache)
        if not state.started:
            if state.matrix != candidate.matrix or state.pair != p:
                state.matrix, state.pair = candidate.matrix, p
                clear_cache(cache, pair.size)
            elif state.subproblem > first and not state.reached_bound:
                # The variables still hold the previous solution, on which C had no effect.
                previous = candidates[subproblems.candidate[state.subproblem - 1]]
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
    variables: Variables, matrix: KernelMatrix, subproblems: _Subproblems, class_weights: Buffer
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
def _write_solution(variables: Variables, coefficients: Buffer, outcome: Record) -> None:
    state = variables.state
    for i in range(state.size):
        coefficients[variables.row[i]] += variables.y[i] * variables.alpha[i]
    outcome.intercept = intercept(variables)
    outcome.iterations, outcome.timed_out = state.iterations, state.timed_out
    state.work_budget -= 10 * state.size
