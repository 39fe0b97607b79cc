"""Nested cross-validation: the score of a search on rows that it never saw."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from foldwise._compat import HasMethods
from foldwise._engine import FitResult
from foldwise._nested.evidence import ScoreSample, account_in
from foldwise._nested.inner_search import search_in
from foldwise._nested.keywords import checked
from foldwise._nested.metric import own_metric
from foldwise._nested.outer_fold import unpack_choice
from foldwise._nested.results import NestedResult
from foldwise._nested.run import NestedArguments, NestedRun
from foldwise._search.keywords import CheckpointPath

# Shares of the way from a constant prediction's score to a perfect one.
_WIDE_GAP, _POOR_FIT = 0.15, 0.2


@checked(search=[HasMethods("fit")], refit=["boolean"])
def nested_cv(
    search: Any,
    X: Any,
    y: Any = None,
    *,
    cv: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    params: Mapping[str, Any] | None = None,
    scoring: Any = None,
    final_cv: Any = None,
    refit: bool = True,
    n_jobs: int | None = None,
    random_state: Any = 0,
    progress: bool = True,
    exact: bool = True,
    checkpoint: CheckpointPath = None,
    fit_timeout: float | None = None,
    max_time: float | None = None,
) -> NestedResult:
    """Estimate how well a search's choice will do on new data, with a 95% interval.

    The whole search is run on each outer fold's training rows and scored on its test rows.

    Parameters
    ----------
    search : estimator
        A search, foldwise's or scikit-learn's, or any other estimator. It is not changed.
    {nested_keywords}
    refit : bool, default=True
        Whether to tune and fit on all the rows afterwards, for ``best_estimator``.
    {run_keywords}

    Returns
    -------
    NestedResult

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from foldwise import GridSearchCV
    >>> search = GridSearchCV(SVC(), {"C": [0.1, 1, 10]}, cv=2)
    >>> result = nested_cv(search, *load_iris(return_X_y=True), cv=5)
    >>> round(result.score, 2), result.best_params
    (0.97, {'C': 10})
    """
    name = type(search).__name__
    nested_run = NestedRun({name: search}, NestedArguments.among(locals()))
    fit_results = nested_run.keep_finished(nested_run.run(nested_run.families, strict=True))[name]
    family = nested_run.families[name]
    result = sum_up(
        nested_run, family, fit_results, nested_run.outer_scorer.examine(family, fit_results)
    )
    diagnose(nested_run, [result])
    if refit:
        add_final(nested_run, name, result)
    return result


def sum_up(
    nested_run: NestedRun, family: Any, fit_results: Sequence[FitResult], evidence: ScoreSample
) -> NestedResult:
    """Return a family's result, as yet without a final model."""
    outer_splits, y = nested_run.outer_scorer.outer_splits, nested_run.data.y
    accounts = [account_in(fit_result) for fit_result in fit_results]
    rows, first = np.unique(outer_splits.tested, return_index=True)
    responses = evidence.responses.take(first).by_method
    return NestedResult(
        score=evidence.score,
        interval=nested_run.outer_scorer.interval(evidence),
        metric=nested_run.metric.name,
        outer_scores=evidence.fold_scores,
        train_scores=np.array([account["train"] for account in accounts]),
        pooled=evidence.pooled,
        chosen_params=[unpack_choice(account["params"], family) for account in accounts],
        splits=[(split.train, split.test) for split in outer_splits.splits],
        rows=rows,
        y_true=None if y is None else np.asarray(_safe_indexing(y, rows)),
        predictions=responses.get("predict"),
        probabilities=responses.get("predict_proba"),
        decisions=responses.get("decision_function"),
        classes=evidence.responses.classes,
        seconds=sum(fit_result.fit_time + fit_result.score_time for fit_result in fit_results),
    )


def diagnose(nested_run: NestedRun, results: Sequence[NestedResult]) -> None:
    """Read each result's training score against chance, perfection and its honest score."""
    data, chance = nested_run.data, math.nan
    with suppress(Exception):  # A scorer may want more of a model than a dummy has.
        chance = nested_run.metric.scorer(
            nested_run.dummy(True), data.X, data.y, **data.score_params
        )
    room = nested_run.metric.bounds[1] - chance
    for result in results:
        if not (0 < room < math.inf and math.isfinite(result.train_score)):
            continue
        if result.gap > _WIDE_GAP * room and result.train_score > result.interval[1]:
            result.diagnosis = "overfitting"
        elif result.score - chance < _POOR_FIT * room:
            result.diagnosis = "underfitting"
        else:
            result.diagnosis = "balanced"


def add_final(nested_run: NestedRun, name: str, result: NestedResult) -> None:
    """Tune and fit the family on all the rows, and note how far its own score flatters."""
    model = nested_run.fit_final(name)
    result.search = search = search_in(model)
    result.best_estimator = model.best_estimator_ if search is model else model
    if hasattr(search, "best_score_") and nested_run.metric.same_as(own_metric(model)):
        result.optimism = float(search.best_score_) - result.score
