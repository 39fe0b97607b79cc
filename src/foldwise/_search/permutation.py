"""Whether a score is better than those that shuffled targets get."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from sklearn import model_selection
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing, check_random_state

from foldwise._compat import _num_samples, _shuffle
from foldwise._engine import FitResult, Options, RequestedOutputs, Run, Split
from foldwise._search.arguments import ValidatedArguments, validate_arguments
from foldwise._search.keywords import CheckpointPath, CVLike, RandomStateLike, Scoring, replaces
from foldwise._utils.typing import ArrayLike, Estimator, FloatArray, MatrixLike, Params
from foldwise.sharing._trust import Trust, trust_of
from foldwise.sharing.spec import clones_differ

# Bound on import, since users may replace scikit-learn's name by ours.
_sklearn_permutation_test = model_selection.permutation_test_score


@replaces(model_selection.permutation_test_score)
def permutation_test_score(
    estimator: Estimator,
    X: MatrixLike,
    y: ArrayLike,
    *,
    groups: ArrayLike = None,
    cv: CVLike = None,
    n_permutations: int = 100,
    n_jobs: int | None = None,
    random_state: RandomStateLike = 0,
    verbose: int = 0,
    scoring: Scoring = None,
    params: Params | None = None,
    progress: bool = True,
    exact: bool = True,
    checkpoint: CheckpointPath = None,
    fit_timeout: float | None = None,
    max_time: float | None = None,
) -> tuple[float, FloatArray, float]:
    """Compare a cross-validated score with those for shuffled targets.

    A small p-value is evidence that the estimator has found a real relation between the rows and
    the target. A fit that fails raises its error.

    Parameters
    ----------
    {estimator}
    {X}
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The target.
    groups : array-like of shape (n_samples,), optional
        A label for each row. Targets are shuffled only among rows with the same label. The labels
        also go to the splitter but, unlike elsewhere, do not make a number of folds split by group.
    cv : int, splitter or iterable of splits, optional
        How the rows are split: a number of folds, a splitter, or pairs of training and test
        indices. A number gives unshuffled folds, stratified for a binary or multiclass classifier.
        The default is 5 folds.
    n_permutations : int, default=100
        How many shuffles to score.
    {n_jobs}
    random_state : int, RandomState or None, default=0
        Seeds the shuffles.
    {brief_verbose}
    {scoring}
    {params}
    {run_keywords}

    Returns
    -------
    score : float
        The mean score for the true target.
    permutation_scores : ndarray of shape (n_permutations,)
        The mean score for each shuffle; fewer if ``max_time`` ran out.
    pvalue : float
        The fraction of shuffles that scored at least as well, counting the true order as one.

    Raises
    ------
    TimeoutError
        If ``max_time`` passes before the true target and one shuffle are scored.

    Notes
    -----
    scikit-learn fits one object again and again, which matters if it keeps state between fits.
    So with ``warm_start=True`` or a ``RandomState`` as a parameter, scikit-learn's function does
    the work, and ``checkpoint``, ``fit_timeout`` and ``max_time`` are refused. It also runs for
    your own estimators and for ``IterativeImputer``, unless one of those three is set; then each
    fit gets a fresh clone.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> X, y = load_iris(return_X_y=True)
    >>> float(permutation_test_score(SVC(), X, y, n_permutations=19)[2])
    0.05
    """
    options = Options(n_jobs, min(verbose, 1), progress, exact, checkpoint, fit_timeout, max_time)
    if clones_differ(estimator) or _keeps_state(estimator):
        # scikit-learn fits one object on fold after fold, so these fits are not independent.
        options.refuse_limits("warm_start=True or a RandomState object")
        reuse_estimator = True
    else:
        # Unknown code may keep state between fits too. A checkpoint or limit needs clones.
        reuse_estimator = not options.has_limits and _may_keep_state(estimator)
    if reuse_estimator:
        return _sklearn_permutation_test(  # type: ignore[no-any-return]
            estimator, X, y, groups=groups, cv=cv, n_permutations=n_permutations, n_jobs=n_jobs,
            random_state=random_state, verbose=verbose, scoring=scoring, params=params,
        )  # fmt: skip
    scorer = check_scoring(estimator, scoring=scoring)
    arguments = validate_arguments(
        "permutation_test_score", estimator, (X, y, groups), cv, scorer, params, by_group=False
    )
    _warn_if_nothing_moves(arguments.data.y, groups)
    counts: list[int] = []
    with arguments.run(RequestedOutputs(scorer), options) as run:
        generator = check_random_state(run.checkpoint.random_state("splits", random_state))
        splits = _splits(arguments, run, groups, n_permutations, generator, counts)
        n_splits = arguments.count_splits() * (n_permutations + 1)
        (fit_results,) = arguments.evaluate(run, splits, n_splits)
    means = _finished_means(fit_results, counts)
    if len(means) < 2:
        raise TimeoutError(f"max_time={max_time} seconds ran out before one shuffle was scored.")
    return means[0], means[1:], (np.sum(means[1:] >= means[0]) + 1.0) / len(means)


def _warn_if_nothing_moves(y: ArrayLike, groups: ArrayLike) -> None:
    if groups is None:
        return
    _, first, codes = np.unique(np.asarray(groups), return_index=True, return_inverse=True)
    if np.array_equal(y := np.asarray(y), y[first[codes.ravel()]]):
        message = (
            "Targets are shuffled within groups, and every group has a single value of `y`, so "
            "the p-value tells nothing. Pass the splits as cv, and leave groups out."
        )
        warnings.warn(message, UserWarning, stacklevel=4)


def _finished_means(fit_results: list[FitResult], counts: list[int]) -> FloatArray:
    """Return the true target's mean score and each finished shuffle's; none without the first."""
    by_shuffle = [
        fit_results[stop - count : stop]
        for count, stop in zip(counts, np.cumsum(counts), strict=True)
    ]
    finished = [not np.isnan([fit.fit_time for fit in fits]).any() for fits in by_shuffle]
    means = np.array([np.mean([fit.test for fit in fits]) for fits in by_shuffle])
    return means[finished] if finished[0] else means[:0]


def _splits(
    arguments: ValidatedArguments,
    run: Run,
    groups: ArrayLike,
    n_permutations: int,
    generator: np.random.RandomState,
    counts: list[int],
) -> Iterator[Split]:
    """Yield the splits for the true target and then each shuffle's, noting how many each has."""
    rows = np.arange(_num_samples(arguments.data.y))
    for shuffle in range(n_permutations + 1):
        order = _shuffle(rows, groups, generator) if shuffle else rows
        shuffled = replace(
            arguments, data=replace(arguments.data, y=_safe_indexing(arguments.data.y, order))
        )
        splits = list(shuffled.splits(run))
        counts.append(len(splits))
        yield from (split._replace(y_order=order) for split in splits)


def _may_keep_state(estimator: Estimator) -> bool:
    params = estimator.get_params()
    # IterativeImputer keeps its generator from one fit to the next.
    imputes = any(type(part).__name__ == "IterativeImputer" for part in params.values())
    return imputes or trust_of(type(estimator), params) is Trust.USER_CODE


def _keeps_state(estimator: Estimator) -> bool:
    params = estimator.get_params() if hasattr(estimator, "get_params") else {}
    return any(
        isinstance(value, np.random.RandomState | np.random.Generator)
        or (name.endswith("warm_start") and value is True)
        for name, value in params.items()
    )
