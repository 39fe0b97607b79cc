"""Cross-validated scores of one estimator."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import model_selection
from sklearn.metrics import check_scoring

from foldwise._compat import _aggregate_score_dicts
from foldwise._engine import FitResult, Options, RequestedOutputs
from foldwise._search.arguments import validate_arguments
from foldwise._search.keywords import CheckpointPath, replaces
from foldwise._search.outcomes import as_outcomes, report_failures


@replaces(model_selection.cross_validate)
def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Mapping[str, Any] | None = None,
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

    The parameters not listed here are those of `sklearn.model_selection.cross_validate`.

    Parameters
    ----------
    {run_keywords}

    Returns
    -------
    dict
        ``test_<metric>``, ``fit_time`` and ``score_time`` by split, and whatever else was asked.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> results = cross_validate(SVC(), *load_iris(return_X_y=True), scoring=["f1_macro"], cv=3)
    >>> results["test_f1_macro"].round(2)
    array([0.96, 0.98, 0.94])
    """
    scorer = check_scoring(estimator, scoring=scoring, raise_exc=error_score == "raise")
    problem = validate_arguments("cross_validate", estimator, (X, y, groups), cv, scorer, params)
    requested = RequestedOutputs(scorer, return_train_score, (), return_estimator, error_score)
    options = Options(n_jobs, verbose, progress, exact, checkpoint, fit_timeout, max_time)
    with problem.run(requested, options) as run:
        drawn = problem.splits(run)
        kept = list(drawn) if return_indices else None
        (fit_results,) = problem.solve(run, kept or drawn, problem.count_splits())
    if not fit_results:
        raise ValueError("cv gave no splits. Is it a generator that has been used already?")
    report_failures(fit_results, [{}], error_score)
    extras: dict[str, Any] = {}
    if return_estimator:
        extras["estimator"] = [fit_result.estimator for fit_result in fit_results]
    if kept is not None:
        extras["indices"] = {
            part: tuple(getattr(split, part) for split in kept) for part in ("train", "test")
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
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Mapping[str, Any] | None = None,
    pre_dispatch: int | str | None = "2*n_jobs",
    error_score: float | str = np.nan,
    progress: bool = True,
    exact: bool = True,
    checkpoint: CheckpointPath = None,
    fit_timeout: float | None = None,
    max_time: float | None = None,
) -> NDArray[np.float64]:
    """Score an estimator on each split.

    The parameters not listed here are those of `sklearn.model_selection.cross_val_score`.

    Parameters
    ----------
    {run_keywords}

    Returns
    -------
    ndarray
        One score per split.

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
    scores: NDArray[np.float64] = results["test_score"]
    return scores
