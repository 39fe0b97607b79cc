"""Chooses the probability from which the positive class is predicted, and scores that choice."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from foldwise._metrics.confusion import FROM_CONFUSION
from foldwise._metrics.facts import METRICS
from foldwise._nested.results import MetricScore
from foldwise._out_of_fold.scaling import Scaling
from foldwise._utils.typing import Array, IntArray
from foldwise.study._calibration import Calibration
from foldwise.study._held_out import HeldOutPredictions


@dataclass(frozen=True)
class Threshold:
    """A threshold on calibrated probabilities, the reason for it, and how well it does.

    `value` is None where the pipeline's own decisions stand. `predictions` and `scores` use for
    each fold a threshold that was chosen without its rows.
    """

    value: float | None
    reason: str
    predictions: Array
    scores: dict[str, MetricScore]


def choose_threshold(held: HeldOutPredictions, calibration: Calibration) -> Threshold:
    """Return the threshold that the settings ask for, or else the best for a metric of labels."""
    settings, probabilities = held.problem.settings, calibration.probabilities[:, 1]
    if settings.recall_at_least is not None:
        return _for_recall(held, probabilities, settings.recall_at_least)
    if settings.cost is not None:
        return _for_costs(held, probabilities, *settings.cost)
    if settings.threshold is not None:
        return _scored(held, settings.threshold, "as asked", probabilities >= settings.threshold)
    return _for_metric(held, calibration)


def _scored(held: HeldOutPredictions, value: float | None, reason: str, labels: Array) -> Threshold:
    metric, labels = held.problem.metric, labels.astype(int)
    names = dict.fromkeys(["precision", "recall", *[metric.name] * (metric.reads == "labels")])
    scores = {name: score for name in names if (score := held.score_labels(name, labels))}
    return Threshold(value, reason, held.by_row(labels), scores)


def _cross_fitted(
    held: HeldOutPredictions, probabilities: Array, choose: Callable[[IntArray], float]
) -> tuple[float, Array]:
    """Return the choice on all the rows, and each fold's labels by the choice on its known ones."""

    def labels(positions: IntArray, known: IntArray) -> Array:
        return probabilities[positions] >= (choose(known) if held.y[known].any() else 0.5)

    return choose(np.arange(len(held.y))), held.cross_fitted(labels)


def _for_costs(
    held: HeldOutPredictions, probabilities: Array, false_positive: float, false_negative: float
) -> Threshold:
    """Use Elkan's (2001) rule: on calibrated probabilities it needs no tuning, so adds no noise."""
    value = false_positive / (false_positive + false_negative)
    if_wrong = np.where(held.y, false_negative, false_positive)
    cost, usual = (
        np.average(if_wrong * ((probabilities >= cut) != held.y), weights=held.weights)
        for cut in (value, 0.5)
    )
    reason = (
        f"for the least cost, at {false_positive:g} for a false positive and {false_negative:g} "
        f"for a false negative. Held-out rows cost {cost:.3g} each, and {usual:.3g} at 0.5"
    )
    return _scored(held, value, reason, probabilities >= value)


def _for_recall(held: HeldOutPredictions, probabilities: Array, recall: float) -> Threshold:
    """Count a new positive row among the known ones, so that the recall holds on average."""

    def choose(known: IntArray) -> float:
        positives = known[held.y[known] == 1]
        positives = positives[np.argsort(probabilities[positives])]
        weights, n_rows = held.weights[positives], len(np.unique(held.splits.tested[positives]))
        missed = weights.cumsum() / weights.sum() * n_rows / (n_rows + 1)
        last = int(np.searchsorted(missed, 1 - recall + 1e-12, side="right")) - 1
        return float(probabilities[positives[max(last, 0)]])

    value, labels = _cross_fitted(held, probabilities, choose)
    return _scored(
        held, value, f"the highest that is expected to reach a recall of {recall:g}", labels
    )


def _for_metric(held: HeldOutPredictions, calibration: Calibration) -> Threshold:
    """Tune for a metric of labels, but keep the model's own decisions unless that helps."""
    metric, y, weights = held.problem.metric, held.y, held.weights
    metric = metric if metric.reads == "labels" else METRICS["f1_macro"]
    own, probabilities, rows = (
        held.get("predictions"),
        calibration.probabilities[:, 1],
        held.informed,
    )
    assert own is not None
    reason = "the model's own"
    if metric.name in FROM_CONFUSION and len(rows):
        value, labels = _cross_fitted(
            held,
            probabilities,
            lambda known: _best_threshold(
                probabilities[known], y[known], weights[known], metric.name
            ),
        )
        tuned, untuned = (
            _scores_at(each[rows], y[rows], weights[rows], np.array([0.5]), metric.name)[0]
            for each in (labels, own)
        )
        if tuned > untuned:
            rise = f"which on held-out rows rose from {untuned:.3f} to {tuned:.3f}"
            return _scored(held, value, f"tuned for {metric.title}, {rise}", labels)
        reason += "; none that was tried did better on held-out rows"
    if calibration.scaling == Scaling():
        return _scored(held, None, reason, own)
    return _scored(held, float(calibration.scaling.probabilities(np.zeros(1))[0, 1]), reason, own)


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
