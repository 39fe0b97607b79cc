"""Turns the winner's out-of-fold scores into a decision threshold and into probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from foldwise._nested.results import NestedResult
from foldwise.study._problem.problem import StudyProblem

Array = NDArray[Any]


def _f1(hits: Array, errors: Array) -> Array:
    return np.asarray(2 * hits / (2 * hits + errors))


# Each takes the true and false positives, and the false and true negatives.
_AIMS: dict[str, Callable[[Array, Array, Array, Array], Array]] = {
    "f1_macro": lambda tp, fp, fn, tn: (_f1(tp, fp + fn) + _f1(tn, fp + fn)) / 2,
    "f1": lambda tp, fp, fn, tn: _f1(tp, fp + fn),
    "accuracy": lambda tp, fp, fn, tn: (tp + tn) / (tp + fp + fn + tn),
    "balanced_accuracy": lambda tp, fp, fn, tn: (tp / (tp + fn) + tn / (tn + fp)) / 2,
    "matthews_corrcoef": lambda tp, fp, fn, tn: (
        (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    ),
}


@dataclass(frozen=True)
class Threshold:
    """Where a two-class model says yes, and how well that does by the metric `aim`.

    `score` and `predictions` judge each fold at a threshold tuned on other folds alone.
    """

    value: float
    aim: str
    score: float
    untuned_score: float
    predictions: Array


def tune_threshold(result: NestedResult, problem: StudyProblem) -> Threshold | None:
    """Return the best threshold, or None if the model's own does as well or the metric sets it."""
    aim = problem.metric.name if problem.metric.reads == "labels" else "f1_macro"
    scores = result.decisions if result.probabilities is None else result.probabilities[:, -1]
    if len(problem.labels) != 2 or aim not in _AIMS or scores is None:
        return None
    assert result.predictions is not None
    y = problem.y[result.rows]
    weights = np.ones(len(y)) if problem.weights is None else problem.weights[result.rows]
    fold = np.zeros(len(problem.y), dtype=int)
    for number, (_, test) in reversed(list(enumerate(result.splits))):
        fold[test] = number
    fold, predictions = fold[result.rows], result.predictions.copy()
    for number in np.unique(fold):
        known = fold < number if problem.split.kind == "time" else fold != number
        if known.any():
            cut = _best_cut(scores[known], y[known], weights[known], aim)
            predictions[fold == number] = scores[fold == number] >= cut
    tuned, untuned = (
        float(_at_cuts(each, y, weights, np.array([0.5]), aim)[0])
        for each in (predictions, result.predictions)
    )
    if tuned <= untuned:
        return None
    return Threshold(_best_cut(scores, y, weights, aim), aim, tuned, untuned, predictions)


def _best_cut(scores: Array, y: Array, weights: Array, aim: str) -> float:
    distinct = np.unique(scores)
    between = (distinct[1:] + distinct[:-1]) / 2 if len(distinct) > 1 else distinct
    merits = _at_cuts(scores, y, weights, between, aim)
    best = between[merits >= merits.max() - 1e-12]
    return float(best[len(best) // 2])


def _at_cuts(scores: Array, y: Array, weights: Array, cuts: Array, aim: str) -> Array:
    order = np.argsort(scores)
    below = np.searchsorted(scores[order], cuts)
    positive, negative = (np.r_[0, np.cumsum((weights * (y == c))[order])] for c in (1, 0))
    fn, tn = positive[below], negative[below]
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.nan_to_num(_AIMS[aim](positive[-1] - fn, negative[-1] - tn, fn, tn))


def calibrate(result: NestedResult, problem: StudyProblem) -> tuple[float, float]:
    """Return the slope and offset that best turn decision values into probabilities.

    This is Platt scaling for two classes, and temperature scaling for more.
    """
    decisions, y = result.decisions, problem.y[result.rows]
    if decisions is None:
        return 1.0, 0.0
    weights = None if problem.weights is None else problem.weights[result.rows]

    def loss(line: Array) -> float:
        logs = log_probabilities(decisions, *line)
        # A trace of doubt in every label keeps the slope finite when no row is misjudged.
        each = logs[np.arange(len(y)), y] + logs.mean(axis=1) / len(y)
        return -float(np.average(each, weights=weights))

    slope, offset = minimize(loss, [1.0, 0.0], bounds=[(1e-6, None), (None, None)]).x
    return float(slope), float(offset)


def log_probabilities(decisions: Array, slope: float, offset: float) -> Array:
    """Return the classes' log probabilities for these decision values."""
    if decisions.ndim == 1:
        decisions = np.column_stack([np.full(len(decisions), -offset / slope), decisions])
    return np.asarray(log_softmax(slope * decisions, axis=1))
