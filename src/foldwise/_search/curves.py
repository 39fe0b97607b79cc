"""Scores against one parameter, and against the number of training rows."""

import sys
from collections.abc import Iterable, Iterator

import numpy as np
from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import check_random_state

from foldwise._compat import _translate_train_sizes
from foldwise._engine import FitResult, Options, RequestedOutputs, Split
from foldwise._search.arguments import validate_arguments
from foldwise._search.keywords import CheckpointPath, CVLike, RandomStateLike, Scoring, replaces
from foldwise._search.outcomes import report_failures
from foldwise._splitters import choose_splitter
from foldwise._utils.process_state import print_if_open
from foldwise._utils.typing import Array, ArrayLike, Estimator, FloatArray, MatrixLike, Params
from foldwise.sharing.spec import clones_differ

# Bound on import, since users may replace scikit-learn's name by ours.
_sklearn_learning_curve = model_selection.learning_curve
_DEFAULT_SIZES = np.linspace(0.1, 1.0, 5)


@replaces(model_selection.validation_curve)
def validation_curve(
    estimator: Estimator,
    X: MatrixLike,
    y: ArrayLike,
    *,
    param_name: str,
    param_range: Iterable[object],
    groups: ArrayLike = None,
    cv: CVLike = None,
    scoring: Scoring = None,
    n_jobs: int | None = None,
    pre_dispatch: int | str = "all",
    verbose: int = 0,
    error_score: float | str = np.nan,
    params: Params | None = None,
    progress: bool = True,
    exact: bool = True,
    checkpoint: CheckpointPath = None,
    fit_timeout: float | None = None,
    max_time: float | None = None,
) -> tuple[FloatArray, FloatArray]:
    """Score an estimator on its training and its test rows, for each value of one parameter.

    The values share work, as the candidates of a search do.

    Parameters
    ----------
    {estimator}
    {X}
    {y}
    param_name : str
        The parameter to vary; ``step__name`` reaches into a pipeline.
    param_range : array-like of shape (n_values,)
        Its values.
    {groups}
    {cv}
    {scoring}
    {n_jobs}
    pre_dispatch : int or str, default="all"
        {about_pre_dispatch}
    {verbose}
    {error_score}
    {params}
    {run_keywords}

    Returns
    -------
    train_scores : ndarray of shape (n_values, n_splits)
        The scores on the training rows; NaN for a fit that ``max_time`` left out.
    test_scores : ndarray of shape (n_values, n_splits)
        Likewise on the test rows.

    See Also
    --------
    plot_validation_curve : Draws such a curve.
    learning_curve : Varies the number of training rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> X, y = load_iris(return_X_y=True)
    >>> train, test = validation_curve(SVC(), X, y, param_name="C", param_range=[0.1, 10])
    >>> test.mean(axis=1).round(2)
    array([0.92, 0.98])
    """
    scorer = check_scoring(estimator, scoring=scoring)
    arguments = validate_arguments(
        "validation_curve", estimator, (X, y, groups), cv, scorer, params
    )
    candidates = [{param_name: value} for value in param_range]
    options = Options(n_jobs, verbose, progress, exact, checkpoint, fit_timeout, max_time)
    requested = RequestedOutputs(scorer, train_scores=True, error_score=error_score)
    with arguments.run(requested, options) as run:
        rows = arguments.evaluate(run, arguments.splits(run), arguments.count_splits(), candidates)
    report_failures(
        [fit_result for row in rows for fit_result in row], candidates, error_score, may_raise=False
    )
    return _table(rows, "train"), _table(rows, "test")


@replaces(model_selection.learning_curve)
def learning_curve(
    estimator: Estimator,
    X: MatrixLike,
    y: ArrayLike,
    *,
    groups: ArrayLike = None,
    train_sizes: ArrayLike = _DEFAULT_SIZES,
    cv: CVLike = None,
    scoring: Scoring = None,
    exploit_incremental_learning: bool = False,
    n_jobs: int | None = None,
    pre_dispatch: int | str = "all",
    verbose: int = 0,
    shuffle: bool = False,
    random_state: RandomStateLike = None,
    error_score: float | str = np.nan,
    return_times: bool = False,
    params: Params | None = None,
    progress: bool = True,
    exact: bool = True,
    checkpoint: CheckpointPath = None,
    fit_timeout: float | None = None,
    max_time: float | None = None,
) -> tuple[Array, ...]:
    """Score an estimator on its training and its test rows, for growing training sets.

    Parameters
    ----------
    {estimator}
    {X}
    {y}
    {groups}
    train_sizes : array-like, default=np.linspace(0.1, 1.0, 5)
        How many of each split's training rows to fit on. Integers are numbers of rows, and floats
        are fractions of the first split's training set.
    {cv}
    {scoring}
    exploit_incremental_learning : bool, default=False
        Whether to extend one model from size to size with ``partial_fit``. scikit-learn's function
        then does the work, and ``checkpoint``, ``fit_timeout`` and ``max_time`` are refused.
    {n_jobs}
    pre_dispatch : int or str, default="all"
        {about_pre_dispatch}
        Only incremental learning passes it on to joblib.
    {verbose}
    shuffle : bool, default=False
        Whether to shuffle each split's training rows. Otherwise each size takes the first ones.
    random_state : int or RandomState, optional
        Seeds that shuffle.
    {error_score}
    return_times : bool, default=False
        Whether to return the times too.
    {params}
    {run_keywords}

    Returns
    -------
    sizes : ndarray of shape (n_sizes,)
        The numbers of training rows, in ascending order and without duplicates.
    train_scores : ndarray of shape (n_sizes, n_splits)
        The scores on the rows that were fitted; NaN for a fit that ``max_time`` left out.
    test_scores : ndarray of shape (n_sizes, n_splits)
        Likewise on the test rows.
    fit_times : ndarray of shape (n_sizes, n_splits)
        The seconds spent fitting, if ``return_times`` is set.
    score_times : ndarray of shape (n_sizes, n_splits)
        The seconds spent scoring, if ``return_times`` is set.

    See Also
    --------
    plot_learning_curve : Draws such a curve.
    validation_curve : Varies a parameter.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> X, y = load_iris(return_X_y=True)
    >>> sizes, train, test = learning_curve(SVC(), X, y, train_sizes=[60, 120])
    >>> test.mean(axis=1).round(2)
    array([0.67, 0.97])
    """
    options = Options(n_jobs, verbose, progress, exact, checkpoint, fit_timeout, max_time)
    if exploit_incremental_learning:
        # Each size continues the last one's model, so there are no separate fits to plan.
        options.refuse_limits("exploit_incremental_learning=True")
        return _sklearn_learning_curve(  # type: ignore[no-any-return]
            estimator, X, y, groups=groups, train_sizes=train_sizes, scoring=scoring,
            cv=choose_splitter(cv, y, is_classifier(estimator), groups),
            exploit_incremental_learning=True,
            n_jobs=n_jobs, pre_dispatch=pre_dispatch, verbose=verbose, shuffle=shuffle,
            random_state=random_state, error_score=error_score, return_times=return_times,
            params=params,
        )  # fmt: skip
    scorer = check_scoring(estimator, scoring=scoring)
    arguments = validate_arguments("learning_curve", estimator, (X, y, groups), cv, scorer, params)
    requested = RequestedOutputs(scorer, train_scores=True, error_score=error_score)
    with arguments.run(requested, options) as run:
        folds = list(arguments.splits(run))
        sizes = _translate_train_sizes(train_sizes, len(folds[0].train))
        if verbose:
            print_if_open(f"[learning_curve] Training set sizes: {sizes}", sys.stdout)
        if shuffle:
            folds = list(_shuffled(folds, run.checkpoint.random_state("splits", random_state)))
        order = _fit_order(len(sizes), len(folds), clones_differ(estimator))
        splits = [Split(folds[fold].train[: sizes[size]], folds[fold].test) for size, fold in order]
        (fit_results,) = arguments.evaluate(run, splits, len(splits))
    report_failures(fit_results, [{}], error_score)
    by_position = dict(zip(order, fit_results, strict=True))
    rows = [[by_position[size, fold] for fold in range(len(folds))] for size in range(len(sizes))]
    fields = ("train", "test", "fit_time", "score_time") if return_times else ("train", "test")
    return sizes, *(_table(rows, field) for field in fields)


def _fit_order(n_sizes: int, n_folds: int, as_in_sklearn: bool) -> list[tuple[int, int]]:
    """Return the pairs of size and fold in the order in which to fit them."""
    if as_in_sklearn:
        return [(size, fold) for fold in range(n_folds) for size in range(n_sizes)]
    # The first fold from small to large, to fail early; then the longest fits first.
    first = [(size, 0) for size in range(n_sizes)]
    return first + [(size, fold) for size in reversed(range(n_sizes)) for fold in range(1, n_folds)]


def _shuffled(folds: list[Split], random_state: RandomStateLike) -> Iterator[Split]:
    generator = check_random_state(random_state)
    for fold in folds:
        yield Split(generator.permutation(fold.train), fold.test)


def _table(rows: list[list[FitResult]], field: str) -> FloatArray:
    # Column-major as in scikit-learn: the rounding of a mean over the splits depends on it.
    return np.array([[getattr(fit_result, field) for fit_result in row] for row in rows], order="F")
