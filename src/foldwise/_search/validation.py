"""Cross-validated scores of one estimator."""

from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.metrics import check_scoring

from foldwise._compat import _aggregate_score_dicts
from foldwise._engine import FitResult, Options, RequestedOutputs
from foldwise._search.arguments import validate_arguments
from foldwise._search.keywords import CheckpointPath, CVLike, MultiScoring, Scoring, replaces
from foldwise._search.outcomes import as_outcomes, report_failures
from foldwise._utils.typing import ArrayLike, Estimator, FloatArray, MatrixLike, Params


@replaces(model_selection.cross_validate)
def cross_validate(
    estimator: Estimator,
    X: MatrixLike,
    y: ArrayLike = None,
    *,
    groups: ArrayLike = None,
    scoring: MultiScoring = None,
    cv: CVLike = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Params | None = None,
    pre_dispatch: int | str | None = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: float | str = np.nan,
    progress: bool = True,
    exact: bool = True,
    checkpoint: CheckpointPath = None,
    fit_timeout: float | None = None,
    max_time: float | None = None,
) -> dict[str, Any]:
    """Score an estimator on each split, by one metric or several, and time it.

    Parameters
    ----------
    {estimator}
    {X}
    {y}
    {groups}
    {multimetric_scoring}
    {cv}
    {n_jobs}
    {verbose}
    {params}
    {pre_dispatch}
    {return_train_score}
    return_estimator : bool, default=False
        Whether to return each split's fitted estimator. A checkpoint does not store these fits.
    return_indices : bool, default=False
        Whether to return each split's row numbers.
    {error_score}
    {run_keywords}

    Returns
    -------
    results : dict
        Each entry has a value for each split. Fits that ``max_time`` left out have NaN.

        - ``test_score``, or ``test_<name>`` for each of several metrics.
        - ``train_score`` or ``train_<name>``, if ``return_train_score`` is set.
        - ``fit_time`` and ``score_time``, in seconds.
        - ``estimator``, if ``return_estimator`` is set.
        - ``indices``, if ``return_indices`` is set: a dict with the keys ``train`` and ``test``.

    Raises
    ------
    ValueError
        If every fit fails.

    See Also
    --------
    cross_val_score : Returns only the scores of one metric.
    cross_val_predict : Returns the predictions.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> results = cross_validate(SVC(), *load_iris(return_X_y=True), scoring=["f1_macro"], cv=3)
    >>> results["test_f1_macro"].round(2)
    array([0.96, 0.98, 0.94])
    """
    scorer = check_scoring(estimator, scoring=scoring, raise_exc=error_score == "raise")
    arguments = validate_arguments("cross_validate", estimator, (X, y, groups), cv, scorer, params)
    requested = RequestedOutputs(scorer, return_train_score, (), return_estimator, error_score)
    options = Options(n_jobs, verbose, progress, exact, checkpoint, fit_timeout, max_time)
    with arguments.run(requested, options) as run:
        splits = arguments.splits(run)
        listed = list(splits) if return_indices else None
        (fit_results,) = arguments.evaluate(run, listed or splits, arguments.count_splits())
    if not fit_results:
        raise ValueError("cv gave no splits. Is it a generator that has been used already?")
    report_failures(fit_results, [{}], error_score)
    extras: dict[str, Any] = {}
    if return_estimator:
        extras["estimator"] = [fit_result.estimator for fit_result in fit_results]
    if listed is not None:
        extras["indices"] = {
            part: tuple(getattr(split, part) for split in listed) for part in ("train", "test")
        }
    return _tabulate(fit_results, requested, extras)


def _tabulate(
    fit_results: list[FitResult], requested: RequestedOutputs, extras: dict[str, Any]
) -> dict[str, Any]:
    columns = _aggregate_score_dicts(as_outcomes(fit_results, requested))
    results = {"fit_time": columns["fit_time"], "score_time": columns["score_time"], **extras}
    by_part = {
        part: _aggregate_score_dicts(scores) if isinstance(scores[0], dict) else {"score": scores}
        for part in ("test", "train")
        if (scores := columns.get(f"{part}_scores")) is not None
    }
    for metric in by_part["test"]:
        results.update({f"{part}_{metric}": scores[metric] for part, scores in by_part.items()})
    return results


@replaces(model_selection.cross_val_score)
def cross_val_score(
    estimator: Estimator,
    X: MatrixLike,
    y: ArrayLike = None,
    *,
    groups: ArrayLike = None,
    scoring: Scoring = None,
    cv: CVLike = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Params | None = None,
    pre_dispatch: int | str | None = "2*n_jobs",
    error_score: float | str = np.nan,
    progress: bool = True,
    exact: bool = True,
    checkpoint: CheckpointPath = None,
    fit_timeout: float | None = None,
    max_time: float | None = None,
) -> FloatArray:
    """Score an estimator on each split.

    Parameters
    ----------
    {estimator}
    {X}
    {y}
    {groups}
    {scoring}
    {cv}
    {n_jobs}
    {verbose}
    {params}
    {pre_dispatch}
    {error_score}
    {run_keywords}

    Returns
    -------
    scores : ndarray of shape (n_splits,)
        The test scores; NaN for a fit that ``max_time`` left out.

    Raises
    ------
    ValueError
        If every fit fails.

    See Also
    --------
    cross_validate : Also gives several metrics, times and the fitted estimators.
    nested_cv : Gives a score with an interval.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> cross_val_score(SVC(), *load_iris(return_X_y=True), cv=3)
    array([0.96, 0.98, 0.94])
    """
    results = cross_validate(
        estimator,
        X,
        y,
        groups=groups,
        scoring={"score": check_scoring(estimator, scoring=scoring)},
        cv=cv,
        n_jobs=n_jobs,
        verbose=verbose,
        params=params,
        error_score=error_score,
        progress=progress,
        exact=exact,
        checkpoint=checkpoint,
        fit_timeout=fit_timeout,
        max_time=max_time,
    )
    scores: FloatArray = results["test_score"]
    return scores
