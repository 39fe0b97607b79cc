"""Orders a group's specs so that neighbours share the most, and solves them in batches."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from foldwise._rules.svm.fitted import FittedSVMs
from foldwise._rules.svm.fold import Fold
from foldwise._rules.svm.settings import kernel_key
from foldwise._utils.threads import NestedThreadPool
from foldwise.kernels import _svm as svm
from foldwise.sharing.rule import StepAside, Training
from foldwise.sharing.spec import Spec

# Beyond this the store holds too few rows; libsvm, which keeps parts of rows, copes better.
MAX_PAIR_ROWS = 32_768
# A batch ends with the kernel matrix that takes it past this many entries, so progress shows.
_BATCH_ENTRIES = 10**9


def fit_batches(
    specs: Sequence[Spec], members: Sequence[int], training: Training
) -> Iterator[FittedSVMs]:
    """Solve the specs at positions `members`, which `SVMRule.group` has put together."""
    fold = Fold(type(specs[0].template), training)
    members, candidates, class_weights = _tabulate(specs, members, fold)
    problem = _pose(fold, int(candidates["matrix"][-1]) + 1, training.thread_pool)
    _check_range(problem, candidates, class_weights)
    desk = training.memo.setdefault(svm.Desk, svm.Desk(training.memory.cache_bytes))
    sizes, width = problem.pairs["size"], len(fold.class_sizes)
    if "decision_function" in training.terms.methods:
        width = max(width, len(sizes))
    most = training.memory.batch_size(width, fold.classes, int(sizes.sum()))
    for batch in _batches(candidates["matrix"].tolist(), sizes, most):
        solution = svm.train(
            problem, candidates[batch], class_weights[batch], training.thread_pool, desk
        )
        _check_outcome(solution)
        yield FittedSVMs(specs, members[batch], fold, problem, solution, training.thread_pool)


def _tabulate(
    specs: Sequence[Spec], members: Sequence[int], fold: Fold
) -> tuple[list[int], Any, Any]:
    """Return the members in solving order, with their records and class weights."""
    settings = []
    for member in members:
        params = specs[member].params
        kernel = kernel_key(params, fold.gamma(params["gamma"]))
        weights = fold.class_weights(params.get("class_weight")).tolist()
        rest = params["shrinking"], params["max_iter"], params.get("epsilon", 0.0), params["tol"]
        settings.append((kernel, (weights, *map(float, rest)), float(params["C"]), member))
    settings.sort()
    records = []
    matrix = chain = -1
    last_kernel = last_dual = None
    for kernel, dual, C, _ in settings:
        matrix += kernel != last_kernel
        chain += kernel != last_kernel or dual != last_dual
        last_kernel, last_dual = kernel, dual
        (name, degree, gamma, coef0), (_, shrinking, max_iter, epsilon, tol) = kernel, dual
        kind = svm.KINDS.index(name)
        records.append(
            (kind, degree, shrinking, max_iter, gamma, coef0, C, epsilon, tol, matrix, chain)
        )
    class_weights = np.array([dual[0] for _, dual, _, _ in settings], np.float64)
    return [setting[-1] for setting in settings], np.array(records, svm.CANDIDATE), class_weights


def _pose(fold: Fold, n_matrices: int, thread_pool: NestedThreadPool) -> svm.Problem:
    pairs = svm.pair_up(fold.class_sizes)
    if pairs["size"].max() > MAX_PAIR_ROWS:
        raise StepAside(f"one problem has more than {MAX_PAIR_ROWS:,} rows")
    rows = fold.kept[fold.order]
    X = fold.X[rows]
    if max(X.max(), -X.min()) > 1e15:
        raise StepAside("the data is too large in magnitude for a single-precision kernel")
    targets = fold.y[rows].astype(np.float64) if fold.classes is None else np.empty(0)
    if not np.isfinite(targets).all():
        raise StepAside("a target is not finite")
    return svm.Problem(svm.arrange(X, n_matrices, thread_pool), pairs, targets, fold.weights[rows])


def _check_range(problem: svm.Problem, candidates: Any, class_weights: Any) -> None:
    points = problem.points
    if not svm.is_boundable(candidates, points.squares.max(), points.n_features):
        raise StepAside("the kernel's values overflow, or are lost in rounding")
    least_C, least_factor = float(candidates["C"].min()), float(class_weights.min())
    if not least_C * least_factor * float(problem.weights.min()) > 0:
        raise StepAside("a class weight is not positive")


def _batches(matrices: list[int], pair_sizes: Any, most: int) -> Iterator[slice]:
    enough = _BATCH_ENTRIES // int((pair_sizes**2).sum())
    start = 0
    for stop in range(1, len(matrices)):
        size = stop - start
        if size == most or (size > enough and matrices[stop] != matrices[stop - 1]):
            yield slice(start, stop)
            start = stop
    yield slice(start, len(matrices))


def _check_outcome(solution: svm.Solution) -> None:
    outcomes = solution.outcomes
    if not (np.isfinite(outcomes["intercept"]).all() and np.isfinite(solution.coefficients).all()):
        raise StepAside("the solution is not finite")
    for max_iter in solution.candidates["max_iter"][outcomes["timed_out"].any(axis=1)]:
        warnings.warn(
            f"Solver terminated early (max_iter={max_iter}).  Consider pre-processing your data"
            " with StandardScaler or MinMaxScaler.",
            ConvergenceWarning,
            stacklevel=1,
        )
