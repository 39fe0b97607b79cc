"""Each row's influence on a metric: the derivative of the score by the row's relative weight."""

import inspect
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from foldwise._compat.metrics import _kwargs, _score_func, _sign
from foldwise._metrics.facts import BY_FUNCTION
from foldwise._metrics.scorers import Metric
from foldwise._utils.typing import Array, BoolArray, FloatArray

_EPSILON = np.finfo(np.float64).eps
# Each cell of a confusion matrix costs a call of the metric. With more, a jackknife is quicker.
_MAX_CELLS = 50
_STEP = 1e-6


class Scored(NamedTuple):
    """Some rows' targets, responses and weights, and the classes of the response's columns."""

    y: Array
    response: Array
    weights: FloatArray
    classes: Array | None

    def take(self, positions: slice) -> "Scored":
        """Return some of the rows."""
        return Scored(
            self.y[positions], self.response[positions], self.weights[positions], self.classes
        )


# Returns the score and the rows' influences, which sum to zero. NaN if it is undefined.
Formula = Callable[[Scored], tuple[float, FloatArray]]


def formula_for(metric: Metric) -> Formula | None:
    """Return the formula of a metric of one target, with the scorer's sign, if there is one."""
    name, keywords = metric.function, dict(_kwargs(metric.scorer, {}))
    formula: Formula | None = None
    if name in BY_FUNCTION and BY_FUNCTION[name].reads == "labels" and name != "accuracy_score":
        function = _score_func(metric.scorer)
        if "sample_weight" in inspect.signature(function).parameters:
            formula = partial(_by_cells, partial(function, **keywords))
    elif name == "roc_auc_score" and keywords == {"multi_class": "ovr"}:
        formula = _auc_against_the_rest
    elif name in _OF_A_CLASS and keywords.keys() <= {"pos_label"}:
        formula = partial(_OF_A_CLASS[name], positive=metric.positive)
    elif not keywords:
        formula = _FORMULAS.get(name)
    if formula is None or _sign(metric.scorer) > 0:
        return formula
    return partial(_negated, formula)


def _negated(formula: Formula, rows: Scored) -> tuple[float, FloatArray]:
    score, influence = formula(rows)
    return -score, -influence


def _mean(values: Array, weights: FloatArray) -> tuple[float, FloatArray]:
    total = weights.sum()
    mean = float((weights * values).sum() / total)
    return mean, weights / total * (values - mean)


def _errors(rows: Scored) -> FloatArray:
    return np.asarray(rows.y.astype(np.float64) - rows.response)


def _root_mean_square(rows: Scored) -> tuple[float, FloatArray]:
    square, influence = _mean(_errors(rows) ** 2, rows.weights)
    return square**0.5, influence / (2 * square**0.5 or 1)


def _root_mean_square_of_logs(rows: Scored) -> tuple[float, FloatArray]:
    return _root_mean_square(rows._replace(y=np.log1p(rows.y), response=np.log1p(rows.response)))


def _r2(rows: Scored) -> tuple[float, FloatArray]:
    y = rows.y.astype(np.float64)
    error, by_error = _mean(_errors(rows) ** 2, rows.weights)
    spread, by_spread = _mean((y - np.average(y, weights=rows.weights)) ** 2, rows.weights)
    spread = spread or np.nan
    return 1 - error / spread, (error / spread * by_spread - by_error) / spread


def _log_loss(rows: Scored) -> tuple[float, FloatArray]:
    assert rows.classes is not None
    own = rows.response[np.arange(len(rows.y)), np.searchsorted(rows.classes, rows.y)]
    least = np.finfo(own.dtype).eps
    return _mean(-np.log(np.clip(own, least, 1 - least), dtype=np.float64), rows.weights)


def _of_positive(rows: Scored, positive: Any) -> tuple[BoolArray, Array]:
    """Return which rows are of the positive class, and every row's score for that class."""
    if rows.classes is None or len(rows.classes) != 2:
        raise ValueError("The formula is for two classes.")
    column = 1 if positive is None else rows.classes.tolist().index(positive)
    scores = rows.response
    scores = scores[:, column] if scores.ndim == 2 else scores if column else -scores
    return np.asarray(rows.y == rows.classes[column]), scores


def _brier(rows: Scored, positive: Any) -> tuple[float, FloatArray]:
    is_positive, probabilities = _of_positive(rows, positive)
    return _mean((is_positive - probabilities.astype(np.float64)) ** 2, rows.weights)


def _weights_by_score(
    is_positive: BoolArray, scores: Array, weights: FloatArray
) -> tuple[Array, Array, Array]:
    """Return each row's rank among the distinct scores, and each rank's weight in either class."""
    ranks = np.unique(scores, return_inverse=True)[1]
    return (
        ranks,
        np.bincount(ranks, weights * is_positive),
        np.bincount(ranks, weights * ~is_positive),
    )


def _auc(rows: Scored, positive: Any) -> tuple[float, FloatArray]:
    return _binary_auc(*_of_positive(rows, positive), rows.weights)


def _binary_auc(
    is_positive: BoolArray, scores: Array, weights: FloatArray
) -> tuple[float, FloatArray]:
    """Follow DeLong et al. (1988): a row counts by the share of the other class that it beats."""
    ranks, positives, negatives = _weights_by_score(is_positive, scores, weights)
    below = (negatives.cumsum() - negatives / 2) / negatives.sum()
    above = 1 - (positives.cumsum() - positives / 2) / positives.sum()
    influence, score = np.zeros(len(scores)), np.nan
    for members, beaten in ((~is_positive, above), (is_positive, below)):
        score, influence[members] = _mean(beaten[ranks[members]], weights[members])
        # Each class is centred on its own mean, which hides one row's worth of its spread.
        influence[members] *= np.sqrt(members.sum() / max(int(members.sum()) - 1, 1))
    return score if is_positive.any() else np.nan, influence


def _auc_against_the_rest(rows: Scored) -> tuple[float, FloatArray]:
    assert rows.classes is not None
    scores, influences = zip(
        *(
            _binary_auc(rows.y == label, rows.response[:, column], rows.weights)
            for column, label in enumerate(rows.classes)
        ),
        strict=True,
    )
    return float(np.mean(scores)), np.mean(influences, axis=0)


def _average_precision(rows: Scored, positive: Any) -> tuple[float, FloatArray]:
    is_positive, scores = _of_positive(rows, positive)
    ranks, positives, negatives = _weights_by_score(is_positive, -scores, rows.weights)
    flagged = np.maximum((positives + negatives).cumsum(), _EPSILON)
    precision, recall = positives.cumsum() / flagged, positives / positives.sum()
    score = float((precision * recall).sum())

    def from_here_on(terms: FloatArray) -> FloatArray:
        return np.asarray((recall * terms / flagged)[::-1].cumsum()[::-1])

    of_positive = (precision - score) / positives.sum() + from_here_on(1 - precision)
    slopes = np.where(is_positive, of_positive[ranks], -from_here_on(precision)[ranks])
    return score, rows.weights * slopes


def _by_cells(function: Callable[..., float], rows: Scored) -> tuple[float, FloatArray]:
    """Differentiate a metric of labels by the weight in each cell of the confusion matrix."""
    true, predicted = (np.unique(each, return_inverse=True)[1] for each in (rows.y, rows.response))
    pairs = true * (predicted.max() + 1) + predicted
    _, first, cells = np.unique(pairs, return_index=True, return_inverse=True)
    if len(first) > _MAX_CELLS:
        raise ValueError("There are too many cells.")
    totals = np.bincount(cells, rows.weights)
    steps = np.diag(np.full(len(totals), _STEP * totals.sum()))
    with warnings.catch_warnings(action="ignore"):
        score, *moved = (
            float(function(rows.y[first], rows.response[first], sample_weight=totals + step))
            for step in (0, *steps)
        )
    return score, rows.weights * ((np.array(moved) - score) / steps.diagonal())[cells]


_OF_A_CLASS: dict[str, Callable[..., tuple[float, FloatArray]]] = {
    "average_precision_score": _average_precision,
    "brier_score_loss": _brier,
    "roc_auc_score": _auc,
}
_FORMULAS: dict[str, Formula] = {
    "accuracy_score": lambda rows: _mean(rows.y == rows.response, rows.weights),
    "log_loss": _log_loss,
    "mean_absolute_error": lambda rows: _mean(abs(_errors(rows)), rows.weights),
    "mean_absolute_percentage_error": lambda rows: _mean(
        abs(_errors(rows)) / np.maximum(abs(rows.y), _EPSILON), rows.weights
    ),
    "mean_squared_error": lambda rows: _mean(_errors(rows) ** 2, rows.weights),
    "r2_score": _r2,
    "root_mean_squared_error": _root_mean_square,
    "root_mean_squared_log_error": _root_mean_square_of_logs,
}
