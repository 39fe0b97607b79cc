"""Orders a group's specs so that consecutive ones share the most, and solves them in batches."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from foldwise._rules.svm.fitted import FittedSVMs
from foldwise._rules.svm.fold import SVMFold
from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import Array, FloatArray, IntArray
from foldwise.kernels import _svm as svm
from foldwise.sharing.rule import StepAside, Training
from foldwise.sharing.spec import Spec

# Beyond about this size the cache holds too few rows of the kernel matrix, and libsvm, which
# caches parts of rows, is faster.
MAX_PAIR_ROWS = 32_768
# A batch ends with the kernel matrix that takes it past this many entries, so progress shows.
_BATCH_ENTRIES = 10**9


def fit_batches(
    specs: Sequence[Spec], members: Sequence[int], training: Training
) -> Iterator[FittedSVMs]:
    """Solve the specs at positions `members`, which `SVMRule.group` has put together."""
    fold, thread_pool = SVMFold(type(specs[0].template), training), training.thread_pool
    members, candidates, class_weights = _sorted_candidates(specs, members, fold)
    problem = _build_problem(fold, int(candidates["matrix"][-1]) + 1, thread_pool)
    _check_range(problem, candidates, class_weights)
    workspace = training.memo.setdefault(
        svm.ThreadWorkspace, svm.ThreadWorkspace(training.memory.cache_bytes)
    )
    pair_sizes, n_outputs = problem.pairs["size"], len(fold.class_sizes)
    if "decision_function" in training.terms.methods:
        n_outputs = max(n_outputs, len(pair_sizes))
    max_size = training.memory.batch_size(n_outputs, fold.classes, int(pair_sizes.sum()))
    for batch in _batches(candidates["matrix"].tolist(), pair_sizes, max_size):
        solution = svm.train(
            problem, candidates[batch], class_weights[batch], thread_pool, workspace
        )
        _check_solution(solution)
        yield FittedSVMs(specs, members[batch], fold, problem, solution, thread_pool)


def _sorted_candidates(
    specs: Sequence[Spec], members: Sequence[int], fold: SVMFold
) -> tuple[list[int], Array, FloatArray]:
    """Return the members in solving order, with their `CANDIDATE` records and class weights."""
    settings = []
    for member in members:
        params = specs[member].params
        weights = fold.class_weights(params.get("class_weight")).tolist()
        rest = params["shrinking"], params["max_iter"], params.get("epsilon", 0.0), params["tol"]
        options = (weights, *map(float, rest))
        settings.append((fold.kernel_function(params), options, float(params["C"]), member))
    settings.sort()
    records = []
    matrix = path = -1
    last_function = last_options = None
    for function, options, C, _ in settings:
        matrix += function != last_function
        path += function != last_function or options != last_options
        last_function, last_options = function, options
        (name, degree, gamma, coef0), (_, shrinking, max_iter, epsilon, tol) = function, options
        kernel_type = svm.KERNEL_TYPES.index(name)
        records.append(
            (kernel_type, degree, shrinking, max_iter, gamma, coef0, C, epsilon, tol, matrix, path)
        )
    class_weights = np.array([options[0] for _, options, _, _ in settings], np.float64)
    return [setting[-1] for setting in settings], np.array(records, svm.CANDIDATE), class_weights


def _build_problem(fold: SVMFold, n_matrices: int, thread_pool: NestedThreadPool) -> svm.SVMProblem:
    pairs = svm.class_pairs(fold.class_sizes)
    if pairs["size"].max() > MAX_PAIR_ROWS:
        raise StepAside(f"one problem has more than {MAX_PAIR_ROWS:,} rows")
    rows = fold.kept[fold.order]
    X = fold.X[rows]
    if max(X.max(), -X.min()) > 1e15:
        raise StepAside("the data is too large in magnitude for a single-precision kernel")
    targets = fold.y[rows].astype(np.float64) if fold.classes is None else np.empty(0)
    if not np.isfinite(targets).all():
        raise StepAside("a target is not finite")
    data = svm.prepare_rows(X, n_matrices, thread_pool)
    return svm.SVMProblem(data, pairs, targets, fold.weights[rows])


def _check_range(problem: svm.SVMProblem, candidates: Array, class_weights: FloatArray) -> None:
    data = problem.data
    if not svm.error_bounds_hold(candidates, data.squares.max(), data.n_features):
        raise StepAside("the kernel's values overflow, or are lost in rounding")
    least_C, least_factor = float(candidates["C"].min()), float(class_weights.min())
    if not least_C * least_factor * float(problem.weights.min()) > 0:
        raise StepAside("a class weight is not positive")


def _batches(matrices: list[int], pair_sizes: IntArray, max_size: int) -> Iterator[slice]:
    """Cut the candidates into batches, between kernel matrices unless one reaches `max_size`."""
    target_size = _BATCH_ENTRIES // int((pair_sizes**2).sum())
    start = 0
    for stop in range(1, len(matrices)):
        size = stop - start
        if size == max_size or (size > target_size and matrices[stop] != matrices[stop - 1]):
            yield slice(start, stop)
            start = stop
    yield slice(start, len(matrices))


def _check_solution(solution: svm.SVMSolution) -> None:
    outcomes = solution.outcomes
    if not (np.isfinite(outcomes["intercept"]).all() and np.isfinite(solution.coefficients).all()):
        raise StepAside("the solution is not finite")
    for max_iter in solution.candidates["max_iter"][outcomes["timed_out"].any(axis=1)]:
        # Worded as a plain fit's warning, so that users' filters match it.
        warnings.warn(
            f"Solver terminated early (max_iter={max_iter}).  Consider pre-processing your data"
            " with StandardScaler or MinMaxScaler.",
            ConvergenceWarning,
            stacklevel=1,
        )
