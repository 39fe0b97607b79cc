"""Trains a batch of candidates on one fold, as ``svm_train`` would each of them.

A subproblem is one candidate on one pair of classes. One call into compiled code solves many,
and idle threads take chunks of them.
"""

from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import numpy as np

from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import Array, FloatArray, IntArray
from foldwise.kernels._entries import Doubles, Entry, Int64s
from foldwise.kernels._svm.rows import TrainingRows
from foldwise.kernels._svm.workspace import (
    CANDIDATE,
    OUTCOME,
    PAIR,
    KernelCache,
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


class Subproblems(NamedTuple):
    """What to solve, in order, and where the coefficients go."""

    candidate: Int64s  # by subproblem
    pair: Int64s  # by subproblem
    targets: Doubles  # by training row
    weights: Doubles  # by training row
    class_weights: Doubles  # by candidate and class
    n_classes: int  # 1 in a regression
    n_pairs: int
    coefficients: Doubles  # as in `SVMSolution`; all zero at first
    n_coefficients: int  # for each candidate


solve_subproblems = Entry(
    "training.solve_subproblems",
    TrainingRows,
    Subproblems,
    Variables,
    KernelCache,
    Annotated[Any, CANDIDATE],
    Annotated[Any, PAIR],
    Annotated[Any, OUTCOME],
    int,
    int,
)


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
    subproblems = Subproblems(
        candidate=candidate[order],
        pair=pair[order],
        targets=problem.targets,
        weights=problem.weights,
        class_weights=class_weights,
        n_classes=class_weights.shape[1],
        n_pairs=len(pairs),
        coefficients=coefficients,
        n_coefficients=n_coefficients,
    )
    batch, pair_size = object(), int(pairs["size"].max())

    def solve_chunk(chunk: tuple[int, int]) -> tuple[int, int]:
        variables, cache = workspace.get(batch, pair_size, data.X.shape)
        arrays = data, subproblems, variables, cache, candidates, pairs, outcomes
        solve, state = solve_subproblems.bind(*arrays, *chunk), variables.state
        state["subproblem"], state["rows_computed"], state["entries_recomputed"] = chunk[0], 0, 0
        done = False
        while not done:
            thread_pool.raise_if_cancelled()
            state["work_budget"] = WORK_BUDGET
            done = bool(solve())
        return int(state["rows_computed"]), int(state["entries_recomputed"])

    counts = thread_pool.map(solve_chunk, _chunks(subproblems, candidates, pairs, thread_pool.size))
    return SVMSolution(candidates, coefficients, outcomes, *map(sum, zip(*counts, strict=True)))


def _chunks(
    subproblems: Subproblems, candidates: Array, pairs: Array, n_threads: int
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
