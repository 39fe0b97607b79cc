"""Nested cross-validation: the score of a search on rows that it never saw."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from foldwise._compat import HasMethods
from foldwise._engine import FitResult
from foldwise._nested.keywords import checked
from foldwise._nested.metric import own_metric
from foldwise._nested.outer_fold import OuterFoldResult, unpack_params
from foldwise._nested.outer_scores import ScoreSample
from foldwise._nested.results import NestedResult
from foldwise._nested.run import NestedArguments, NestedRun
from foldwise._search.keywords import CheckpointPath
from foldwise._search.routing import search_in
from foldwise._utils.typing import ArrayLike, Estimator, MatrixLike, Params

# Shares of the way from a constant prediction's score to a perfect one.
_WIDE_GAP, _POOR_FIT = 0.15, 0.2


@checked(search=[HasMethods("fit")], refit=["boolean"])
def nested_cv(
    search: Estimator,
    X: MatrixLike,
    y: ArrayLike = None,
    *,
    cv: Any = None,
    groups: ArrayLike = None,
    sample_weight: ArrayLike = None,
    params: Params | None = None,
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
        The score and its interval, the outer folds' predictions, and the final model.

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
    nested_run = NestedRun({name: search}, NestedArguments.from_locals(locals()))
    folds = nested_run.keep_finished(nested_run.run(nested_run.families, strict=True))[name]
    family = nested_run.families[name]
    result = build_result(nested_run, family, folds, nested_run.outer_scorer.score(family, folds))
    diagnose(nested_run, [result])
    if refit:
        add_final_model(nested_run, name, result)
    return result


def build_result(
    nested_run: NestedRun, family: Estimator, folds: Sequence[FitResult], scored: ScoreSample
) -> NestedResult:
    """Return a family's result, as yet without a final model."""
    outer_splits, y = nested_run.outer_scorer.outer_splits, nested_run.data.y
    kept: list[OuterFoldResult] = [result.inspection for result in folds]
    rows, first = np.unique(outer_splits.tested, return_index=True)
    responses = scored.responses.take(first).by_method
    return NestedResult(
        score=scored.score,
        interval=nested_run.outer_scorer.interval(scored),
        metric=nested_run.metric.name,
        outer_scores=scored.fold_scores,
        train_scores=np.array([fold["train_score"] for fold in kept]),
        pooled=scored.pooled,
        chosen_params=[unpack_params(fold["packed_params"], family) for fold in kept],
        splits=[(split.train, split.test) for split in outer_splits.splits],
        rows=rows,
        y_true=None if y is None else np.asarray(_safe_indexing(y, rows)),
        predictions=responses.get("predict"),
        probabilities=responses.get("predict_proba"),
        decisions=responses.get("decision_function"),
        classes=scored.responses.classes,
        seconds=sum(result.fit_time + result.score_time for result in folds),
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


def add_final_model(nested_run: NestedRun, name: str, result: NestedResult) -> None:
    """Tune and fit the family on all the rows, and note its own score's optimism."""
    model = nested_run.fit_final(name)
    result.search = search = search_in(model)
    result.best_estimator = model.best_estimator_ if search is model else model
    if hasattr(search, "best_score_") and nested_run.metric.same_as(own_metric(model)):
        result.optimism = float(search.best_score_) - result.score
