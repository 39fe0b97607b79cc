"""Turns the winner's out-of-fold scores into a decision threshold and into probabilities."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from foldwise._metrics.confusion import FROM_CONFUSION
from foldwise._nested.results import NestedResult
from foldwise._utils.typing import Array
from foldwise.study._problem.problem import StudyProblem


@dataclass(frozen=True)
class Threshold:
    """The score from which a two-class model predicts the positive class.

    `score`, by the metric `metric_name`, and `predictions` use for each fold a threshold that was
    tuned on other folds alone.
    """

    value: float
    metric_name: str
    score: float
    untuned_score: float
    predictions: Array


def tune_threshold(result: NestedResult, problem: StudyProblem) -> Threshold | None:
    """Return the best threshold, or None if the model's own does as well or the metric sets it."""
    metric_name = problem.metric.name if problem.metric.reads == "labels" else "f1_macro"
    scores = result.decisions if result.probabilities is None else result.probabilities[:, -1]
    if len(problem.labels) != 2 or metric_name not in FROM_CONFUSION or scores is None:
        return None
    assert result.predictions is not None
    y = problem.y[result.rows]
    weights = np.ones(len(y)) if problem.weights is None else problem.weights[result.rows]
    predictions = _cross_validated_predictions(result, problem, scores, weights, metric_name)
    tuned, untuned = (
        float(_scores_at(labels, y, weights, np.array([0.5]), metric_name)[0])
        for labels in (predictions, result.predictions)
    )
    if tuned <= untuned:
        return None
    return Threshold(
        _best_threshold(scores, y, weights, metric_name), metric_name, tuned, untuned, predictions
    )


def _cross_validated_predictions(
    result: NestedResult, problem: StudyProblem, scores: Array, weights: Array, metric_name: str
) -> Array:
    """Predict each fold at a threshold tuned on the other folds; in time, on the earlier ones."""
    assert result.predictions is not None
    y = problem.y[result.rows]
    fold = np.zeros(len(problem.y), dtype=int)
    for i, (_, test) in reversed(list(enumerate(result.splits))):
        fold[test] = i
    fold, predictions = fold[result.rows], result.predictions.copy()
    for i in np.unique(fold):
        known = fold < i if problem.strategy.kind == "time" else fold != i
        if known.any():
            threshold = _best_threshold(scores[known], y[known], weights[known], metric_name)
            predictions[fold == i] = scores[fold == i] >= threshold
    return predictions


def _best_threshold(scores: Array, y: Array, weights: Array, metric_name: str) -> float:
    distinct = np.unique(scores)
    midpoints = (distinct[1:] + distinct[:-1]) / 2 if len(distinct) > 1 else distinct
    values = _scores_at(scores, y, weights, midpoints, metric_name)
    best = midpoints[values >= values.max() - 1e-12]
    return float(best[len(best) // 2])


def _scores_at(
    scores: Array, y: Array, weights: Array, thresholds: Array, metric_name: str
) -> Array:
    order = np.argsort(scores)
    below = np.searchsorted(scores[order], thresholds)
    positive, negative = (np.r_[0, np.cumsum((weights * (y == c))[order])] for c in (1, 0))
    fn, tn = positive[below], negative[below]
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.nan_to_num(
            FROM_CONFUSION[metric_name](positive[-1] - fn, negative[-1] - tn, fn, tn)
        )


def calibrate(result: NestedResult, problem: StudyProblem) -> tuple[float, float]:
    """Return the slope and offset that best turn decision values into probabilities.

    This is Platt scaling for two classes, and temperature scaling for more.
    """
    decisions, y = result.decisions, problem.y[result.rows]
    if decisions is None:
        return 1.0, 0.0
    weights = None if problem.weights is None else problem.weights[result.rows]

    def loss(coefficients: Array) -> float:
        logs = log_probabilities(decisions, *coefficients)
        # Slight label smoothing keeps the slope finite when no row is misclassified.
        per_row = logs[np.arange(len(y)), y] + logs.mean(axis=1) / len(y)
        return -float(np.average(per_row, weights=weights))

    slope, offset = minimize(loss, [1.0, 0.0], bounds=[(1e-6, None), (None, None)]).x
    return float(slope), float(offset)


def log_probabilities(decisions: Array, slope: float, offset: float) -> Array:
    """Return the classes' log probabilities for these decision values."""
    if decisions.ndim == 1:
        decisions = np.column_stack([np.full(len(decisions), -offset / slope), decisions])
    return np.asarray(log_softmax(slope * decisions, axis=1))
