"""Solves a batch of candidates on one fold, dividing the jobs among idle threads."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from foldwise._utils.threads import NestedThreadPool
from foldwise.kernels._svm.jobs import Jobs, run_jobs
from foldwise.kernels._svm.layout import OUTCOME, PAIR, Buffer, Desk
from foldwise.kernels._svm.points import Points

# About a tenth of a second of work, after which a solve looks for Ctrl-C.
FUEL = 2 * 10**8
# Less than this many kernel entries is not worth another thread's while.
_LEAST_SHARE = 10**6
_SHARES_PER_THREAD = 16


class Problem(NamedTuple):
    """A fold's rows sorted by class, their pairs of classes, and what is known of each row."""

    points: Points
    pairs: Buffer
    targets: Buffer
    weights: Buffer


class Solution(NamedTuple):
    """Fitted models, one for each record of `candidates`."""

    candidates: Buffer
    coefficients: Buffer  # by candidate and slot
    outcomes: Buffer  # by candidate and pair
    rows_computed: int
    entries_redone: int


def pair_up(class_sizes: Buffer) -> Buffer:
    """Return the one-against-one problems in libsvm's order; one class means a regression."""
    n_classes = len(class_sizes)
    first, second = np.nonzero(np.less.outer(range(n_classes), range(max(n_classes, 2))))
    second = np.minimum(second, n_classes - 1)
    starts = np.cumsum(class_sizes) - class_sizes
    pairs = np.empty(len(first), PAIR)
    pairs["first"], pairs["second"] = first, second
    pairs["first_start"], pairs["second_start"] = starts[first], starts[second]
    pairs["first_size"] = class_sizes[first]
    pairs["size"] = class_sizes[first] + class_sizes[second] * (n_classes > 1)
    pairs["slot"] = np.cumsum(pairs["size"]) - pairs["size"]
    return pairs


def slot_rows(pairs: Buffer) -> Buffer:
    """Return the training row that each coefficient slot belongs to."""
    spans = np.column_stack([pairs["first_size"], pairs["size"] - pairs["first_size"]]).ravel()
    starts = np.column_stack([pairs["first_start"], pairs["second_start"]]).ravel()
    return np.arange(spans.sum()) + np.repeat(starts - (np.cumsum(spans) - spans), spans)


def train(
    problem: Problem,
    candidates: Buffer,
    class_weights: Buffer,
    thread_pool: NestedThreadPool,
    desk: Desk,
) -> Solution:
    """Solve every pair for every candidate.

    Parameters
    ----------
    problem : Problem
        The fold.
    candidates : array of CANDIDATE
        Sorted by matrix, then chain, then C.
    class_weights : array of shape (n_candidates, n_classes)
        Factors on C; one column of ones for a regression.
    thread_pool : NestedThreadPool
        The threads that may join in.
    desk : Desk
        Where each of them keeps kernel rows of its own.
    """
    points, pairs = problem.points, problem.pairs
    # All the jobs that read one kernel matrix run one after another.
    member, pair = np.divmod(np.arange(len(candidates) * len(pairs)), len(pairs))
    order = np.lexsort((pair, candidates["matrix"][member]))
    n_slots = int(pairs["size"].sum())
    coefficients = np.zeros((len(candidates), n_slots))
    outcomes = np.zeros((len(candidates), len(pairs)), OUTCOME)
    jobs = Jobs(
        candidate=member[order],
        pair=pair[order],
        targets=problem.targets,
        weights=problem.weights,
        class_weights=class_weights,
        n_classes=class_weights.shape[1],
        coefficients=coefficients,
        n_slots=n_slots,
    )
    batch, pair_size = object(), int(pairs["size"].max())

    def work(share: tuple[int, int]) -> tuple[int, int]:
        variables, rows = desk.workspace(batch, pair_size, points.X.shape)
        state = variables.state
        state["job"], state["rows_computed"], state["entries_redone"] = share[0], 0, 0
        done = False
        while not done:
            thread_pool.raise_if_cancelled()
            state["fuel"] = FUEL
            done = run_jobs((points, jobs, variables, rows), candidates, pairs, outcomes, *share)
        return int(state["rows_computed"]), int(state["entries_redone"])

    counts = thread_pool.map(work, _shares(jobs, candidates, pairs, thread_pool.size))
    return Solution(candidates, coefficients, outcomes, *map(sum, zip(*counts, strict=True)))


def _shares(jobs: Jobs, candidates: Buffer, pairs: Buffer, n_threads: int) -> list[tuple[int, int]]:
    """Cut the jobs into runs, last first: a large C takes longest."""
    n_jobs = len(jobs.pair)
    entries = len(candidates) * int((pairs["size"] ** 2).sum())
    wanted = min(entries // _LEAST_SHARE, _SHARES_PER_THREAD * n_threads)
    if n_threads == 1 or wanted < 2:
        return [(0, n_jobs)]
    chains = candidates["chain"][jobs.candidate] * len(pairs) + jobs.pair
    starts = np.flatnonzero(np.diff(chains, prepend=-1))
    # A cut inside a chain forgoes the reuse of answers across C, so it is the last resort.
    if len(starts) < 2 * n_threads:
        starts = np.arange(n_jobs)
    cuts = [*starts[:: -(-len(starts) // wanted)].tolist(), n_jobs]
    return list(pairwise(cuts))[::-1]
