"""Nested cross-validation: the score of a search on rows that it never saw."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from foldwise._compat import HasMethods
from foldwise._engine.request import Cell
from foldwise._nested.evidence import Evidence, account_in
from foldwise._nested.inner_search import search_in
from foldwise._nested.keywords import checked
from foldwise._nested.metric import own_metric
from foldwise._nested.outer_fold import unpack_choice
from foldwise._nested.results import NestedResult
from foldwise._nested.run import Contest, Question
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
    contest = Contest({name: search}, Question.among(locals()))
    cells = contest.keep_finished(contest.run(contest.families, strict=True))[name]
    family = contest.families[name]
    result = sum_up(contest, family, cells, contest.examiner.examine(family, cells))
    diagnose(contest, [result])
    if refit:
        add_final(contest, name, result)
    return result


def sum_up(
    contest: Contest, family: Any, cells: Sequence[Cell], evidence: Evidence
) -> NestedResult:
    """Return a family's result, as yet without a final model."""
    design, y = contest.examiner.design, contest.data.y
    accounts = [account_in(cell) for cell in cells]
    rows, first = np.unique(design.tested, return_index=True)
    responses = evidence.responses.take(first).by_method
    return NestedResult(
        score=evidence.score,
        interval=contest.examiner.interval(evidence),
        metric=contest.metric.name,
        outer_scores=evidence.fold_scores,
        train_scores=np.array([account["train"] for account in accounts]),
        pooled=evidence.pooled,
        chosen_params=[unpack_choice(account["params"], family) for account in accounts],
        splits=[(split.train, split.test) for split in design.splits],
        rows=rows,
        y_true=None if y is None else np.asarray(_safe_indexing(y, rows)),
        predictions=responses.get("predict"),
        probabilities=responses.get("predict_proba"),
        decisions=responses.get("decision_function"),
        classes=evidence.responses.classes,
        seconds=sum(cell.fit_time + cell.score_time for cell in cells),
    )


def diagnose(contest: Contest, results: Sequence[NestedResult]) -> None:
    """Read each result's training score against chance, perfection and its honest score."""
    data, chance = contest.data, math.nan
    with suppress(Exception):  # A scorer may want more of a model than a dummy has.
        chance = contest.metric.scorer(contest.dummy(True), data.X, data.y, **data.score_params)
    room = contest.metric.bounds[1] - chance
    for result in results:
        if not (0 < room < math.inf and math.isfinite(result.train_score)):
            continue
        if result.gap > _WIDE_GAP * room and result.train_score > result.interval[1]:
            result.diagnosis = "overfitting"
        elif result.score - chance < _POOR_FIT * room:
            result.diagnosis = "underfitting"
        else:
            result.diagnosis = "balanced"


def add_final(contest: Contest, name: str, result: NestedResult) -> None:
    """Tune and fit the family on all the rows, and note how far its own score flatters."""
    model = contest.fit_final(name)
    result.search = search = search_in(model)
    result.best_estimator = model.best_estimator_ if search is model else model
    if hasattr(search, "best_score_") and contest.metric.same_as(own_metric(model)):
        result.optimism = float(search.best_score_) - result.score
