"""Nested cross-validation: the score of a search on rows that it never saw."""

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from foldwise._compat import HasMethods
from foldwise._engine import FitResult
from foldwise._metrics.scorers import RESPONSES, Metric
from foldwise._nested.keywords import checked
from foldwise._nested.methods import describe_design
from foldwise._nested.outer_fold import OuterFoldResult, choices_of, training_score, unpack_params
from foldwise._nested.outer_scores import FamilyScore
from foldwise._nested.results import MetricScore, NestedResult, Predictions
from foldwise._nested.run import NestedArguments, NestedRun
from foldwise._nested.verdict import BASELINE
from foldwise._search.keywords import CheckpointPath
from foldwise._search.own_metric import own_metric
from foldwise._search.routing import last_step, search_in
from foldwise._search.summary import describe_params
from foldwise._utils.typing import ArrayLike, Estimator, IntArray, MatrixLike, Params

# Shares of the way from a constant prediction's score to a perfect one.
_WIDE_GAP, _POOR_FIT = 0.15, 0.2
# The share of a final model's better fit that may carry over to new rows. It comes from simulation.
_CARRIED_OVER = 0.45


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
    name = _name_of(search)
    nested_run = NestedRun({name: search}, NestedArguments.from_locals(locals()))
    folds = nested_run.keep_finished(nested_run.run(nested_run.families, strict=True))[name]
    family = nested_run.families[name]
    scored = nested_run.outer_scorer.score(family, folds)
    result = build_result(nested_run, name, family, folds, scored)
    diagnose(nested_run, [result])
    if refit:
        add_final_model(nested_run, name, result)
    return result


def _name_of(estimator: Estimator) -> str:
    """Return the class of the model that an estimator tunes or ends in."""
    search = search_in(estimator)
    return type(last_step(estimator if search is None else search.estimator)[0]).__name__


def build_result(
    nested_run: NestedRun,
    name: str,
    family: Estimator,
    folds: Sequence[FitResult],
    scored: FamilyScore,
    described: str = "",
) -> NestedResult:
    """Return a family's result, as yet without a baseline or a final model."""
    outer_scorer, y = nested_run.outer_scorer, nested_run.data.y
    outer_splits = outer_scorer.outer_splits
    kept: list[OuterFoldResult] = [result.inspection for result in folds]
    scores = {outer_scorer.metric.name: (outer_scorer, scored)}
    metrics = {}
    for scorer in nested_run.outer_scorers:
        key = scorer.metric.name
        try:
            scores[key] = scores.get(key) or (scorer, scorer.score(family, folds, scored))
        except Exception as error:  # The run is done, and its other metrics stand.
            if name != BASELINE:
                warnings.warn(f"{name} has no {key}: {error}", UserWarning, stacklevel=5)
            metrics[key] = MetricScore(math.nan, (math.nan, math.nan))
        else:
            metrics[key] = MetricScore(scores[key][1].score, scorer.interval(scores[key][1]))

    def predictions(positions: IntArray) -> Predictions:
        rows, first = np.unique(outer_splits.tested[positions], return_index=True)
        responses = scored.responses.take(positions[first]).by_method
        y_true = None if y is None else np.asarray(_safe_indexing(y, rows))
        return Predictions(rows, y_true, *map(responses.get, RESPONSES))

    everything = np.arange(len(outer_splits.tested))
    return NestedResult(
        name=name,
        score=scored.score,
        interval=metrics[outer_scorer.metric.name].interval,
        metric=outer_scorer.metric.name,
        metrics=metrics,
        outer_scores=scored.fold_scores,
        train_scores=np.array([fold["train_score"] for fold in kept]),
        pooled=outer_scorer.small_folds and scored.influence is not None,
        chosen_params=[unpack_params(fold["packed_params"], family) for fold in kept],
        splits=[(split.train, split.test) for split in outer_splits.splits],
        **predictions(everything)._asdict(),
        repeats=[
            predictions(everything[outer_splits.positions(r)]) for r in outer_splits.repeats()
        ],
        classes=scored.responses.classes,
        positive=nested_run.positive,
        seconds=sum(result.fit_time + result.score_time for result in folds),
        _design=describe_design(nested_run, family, scores, described),
    )


def diagnose(nested_run: NestedRun, results: Sequence[NestedResult]) -> None:
    """Add the baselines, and read each training score against chance and perfection."""
    dummy, chances = None, {}
    for scorer in nested_run.outer_scorers:
        data, chances[scorer.metric.name] = scorer.data, math.nan
        # A scorer may want more of a model than a dummy has, or find its precision undefined.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            dummy = nested_run.dummy(True) if dummy is None else dummy
            chance = scorer.metric.scorer(dummy, data.X, data.y, **data.score_params)
            chances[scorer.metric.name] = float(chance)
    chance = chances[nested_run.metric.name]
    room = nested_run.metric.bounds[1] - chance
    for result in results:
        result.metrics = {k: v._replace(baseline=chances[k]) for k, v in result.metrics.items()}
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
    result.best_params = choices_of(model)
    result.best_estimator = model.best_estimator_ if search is model else model
    if hasattr(search, "best_score_") and nested_run.metric.same_as(own_metric(model)):
        result.optimism = float(search.best_score_) - result.score
    _allow_for_a_new_choice(nested_run, model, result)


def _allow_for_a_new_choice(nested_run: NestedRun, model: Estimator, result: NestedResult) -> None:
    """Raise the upper end if all the rows chose a closer fit than most outer folds did.

    The folds then scored other candidates than the final one, such as shallower trees.
    """
    choices, metric = list(map(describe_params, result.chosen_params)), nested_run.metric
    if 2 * choices.count(describe_params(result.best_params)) >= len(choices):
        return
    if (closer := training_score(metric, model, nested_run.data) - result.train_score) > 0:
        raise_upper_end(result, _CARRIED_OVER * closer, metric)


def raise_upper_end(result: NestedResult, by: float, metric: Metric) -> None:
    """Widen the deciding metric's interval upwards, within the metric's range."""
    low, high = result.interval
    result.interval = low, min(high + by, metric.bounds[1])
    result.metrics[metric.name] = result.metrics[metric.name]._replace(interval=result.interval)
