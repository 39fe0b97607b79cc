"""The common metrics for many candidates at once, without scikit-learn's checks on each call.

Each keeps scikit-learn's order of operations: ranks depend on the last bit. Each returns NaN
for any candidate that it cannot vouch for, as where scikit-learn would warn or fail, and
scikit-learn's own scorer then takes that one.
"""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import sklearn
from numpy.typing import NDArray
from scipy.special import xlogy
from sklearn import metrics

Array = NDArray[Any]
# The two differ in the last bit on processors for which NumPy has its own logarithm.
_log: Any = partial(xlogy, 1.0) if sklearn.__version__.startswith("1.8.") else np.log


class ValidatedTarget:
    """The true values of some rows, checked once for all candidates."""

    def __init__(self, y: Any, weights: Any) -> None:
        self.y = _as_array(y)
        self.weights = None if weights is None else _as_array(weights)
        self.usable = self.y.ndim == 1 and len(self.y) > 0 and self._has_sound_weights()

    @cached_property
    def kind(self) -> str | None:
        """Whether the values are labels, and of which kind."""
        return _label_kind(self.y)

    @cached_property
    def encoded(self) -> tuple[Array, Array]:
        """The distinct labels in order, and each row's position among them."""
        return np.unique(self.y, return_inverse=True)

    def _has_sound_weights(self) -> bool:
        weights = self.weights
        if weights is None:
            return True
        if weights.dtype != np.float64 or weights.shape != self.y.shape:
            return False
        return bool(weights.min() >= 0 and 0 < weights.sum() < np.inf)


# Takes the truth, the candidates' responses along the first axis, and the models' classes.
BatchMetric = Callable[[ValidatedTarget, Array, Any], Array | float]


def find_metric(function: Any, keywords: Mapping[str, Any], method: str) -> BatchMetric | None:
    """Return the equal of scikit-learn's `function` on what `method` returns, if there is one."""
    if method != "predict":
        ranking = _OF_SCORES.get(function)
        return None if keywords or ranking is None else partial(ranking, method=method)
    if function in _OF_COUNTS and keywords.keys() <= {"average", "pos_label"}:
        average, positive = keywords.get("average", "binary"), keywords.get("pos_label", 1)
        if average == "binary" or (
            average in ("macro", "micro", "weighted") and positive in (None, 1)
        ):
            return partial(
                _from_counts, ratio=_OF_COUNTS[function], average=average, positive=positive
            )
    return None if keywords else _OF_PREDICTIONS.get(function)


def _as_array(values: Any) -> Array:
    """Return the values as an array; an empty one for ragged lists and other libraries' arrays."""
    try:
        return np.asarray(values)
    except (TypeError, ValueError, RuntimeError):
        return np.empty(0)


def _label_kind(values: Array) -> str | None:
    if values.dtype.kind in "biu":
        return "number"
    if values.dtype.kind == "f":
        return (
            "number" if np.abs(values).max() < 2**53 and (values == values.round()).all() else None
        )
    is_text = values.dtype.kind == "U" or set(map(type, values.flat)) <= {str, np.str_}
    return "text" if is_text else None


def _are_labels(truth: ValidatedTarget, predicted: Array) -> bool:
    return predicted.ndim == 2 and truth.kind is not None and _label_kind(predicted) == truth.kind


def _mean(values: Array, weights: Array | None) -> Array:
    """Average along the last axis, over which NumPy sums pairwise as it does a vector."""
    if weights is None:
        return values.mean(axis=-1)  # type: ignore[no-any-return]
    return (values * weights).sum(axis=-1) / weights.sum()  # type: ignore[no-any-return]


def _accuracy(truth: ValidatedTarget, predicted: Array, classes: Any) -> Array | float:
    return _mean(predicted == truth.y, truth.weights) if _are_labels(truth, predicted) else np.nan


def _count(truth: ValidatedTarget, predicted: Array) -> tuple[Array, Array, Array] | None:
    """Count hits and predictions by candidate and label, and true rows by label.

    A candidate that predicts a label which no row has gets NaN.
    """
    if truth.weights is not None or not _are_labels(truth, predicted):
        return None
    labels, codes = truth.encoded
    guesses = np.searchsorted(labels, predicted).clip(max=len(labels) - 1)
    foreign = (labels[guesses] != predicted).any(axis=1)
    slots = guesses + len(labels) * np.arange(len(predicted))[:, None]
    hits, made = (
        np.bincount(chosen, minlength=len(predicted) * len(labels)).reshape(-1, len(labels)) * 1.0
        for chosen in (slots[guesses == codes], slots.ravel())
    )
    hits[foreign] = np.nan
    return hits, made, np.bincount(codes) * 1.0


def _balanced_accuracy(truth: ValidatedTarget, predicted: Array, classes: Any) -> Array | float:
    counts = _count(truth, predicted)
    if counts is None or len(counts[2]) < 2:
        return np.nan
    return _mean(counts[0] / counts[2], None)


def _from_counts(
    truth: ValidatedTarget,
    predicted: Array,
    classes: Any,
    ratio: Callable[[Array, Array, Array], Array],
    average: str,
    positive: Any,
) -> Array | float:
    counts = _count(truth, predicted)
    if counts is None:
        return np.nan
    if average == "micro":
        return ratio(*(count.sum(axis=-1) for count in counts))
    by_label = ratio(*counts)
    if average != "binary":
        return _mean(by_label, counts[2] if average == "weighted" else None)
    labels = truth.encoded[0].tolist()
    return (
        by_label[:, labels.index(positive)] if len(labels) == 2 and positive in labels else np.nan
    )


def _on_errors(formula: Callable[[Array, Array, Array | None], Array]) -> BatchMetric:
    def metric(truth: ValidatedTarget, predicted: Array, classes: Any) -> Array | float:
        arrays = [a for a in (truth.y, predicted, truth.weights) if a is not None]
        if predicted.ndim != 2 or any(a.dtype.kind not in "iuf" or a.dtype == "f2" for a in arrays):
            return np.nan
        dtype = np.result_type(
            *([a.dtype for a in arrays if a.dtype.kind == "f"] or [np.dtype(float)])
        )
        y, predicted = truth.y.astype(dtype, copy=False), predicted.astype(dtype, copy=False)
        return formula(y, y - predicted, truth.weights)

    return metric


def _r2(y: Array, errors: Array, weights: Array | None) -> Array:
    scale = 1.0 if weights is None else weights
    spread = (scale * (y - _mean(y, weights)) ** 2).sum()
    return 1 - (scale * errors**2).sum(axis=1) / spread  # type: ignore[no-any-return]


def _positive_scores(
    truth: ValidatedTarget, scores: Array, classes: Any, method: str
) -> Array | None:
    """Return each candidate's scores for the second of exactly two classes."""
    if truth.kind is None or truth.weights is not None or not _has_classes(truth, classes, 2):
        return None
    if method == "predict_proba":
        return scores[..., 1] if scores.shape[2:] == (2,) and scores.dtype.kind == "f" else None
    return scores if scores.ndim == 2 and scores.dtype.kind == "f" else None


def _has_classes(truth: ValidatedTarget, classes: Any, count: int) -> bool:
    labels = truth.encoded[0]
    return (
        len(labels) == count and isinstance(classes, np.ndarray) and np.array_equal(labels, classes)
    )


def _curve(positive: Array, scores: Array) -> tuple[Array, Array]:
    """Count the false and the true positives at each distinct score, highest first."""
    order = np.argsort(scores)[::-1]
    last = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)
    true = np.cumsum(positive[order], dtype=np.float64)[last]
    return 1.0 + last - true, true


def _roc_area(false: Array, true: Array) -> float:
    if len(false) > 2:
        # Points on a straight stretch add no area, but they would change the rounding.
        corner = np.concatenate(
            [[True], (np.diff(false, 2) != 0) | (np.diff(true, 2) != 0), [True]]
        )
        false, true = false[corner], true[corner]
    x, y = np.append(0.0, false) / false[-1], np.append(0.0, true) / true[-1]
    return float((np.diff(x) * (y[1:] + y[:-1]) / 2.0).sum())


def _precision_area(false: Array, true: Array) -> float:
    recall = np.append(true[::-1] / true[-1], 0.0)
    return float(-(np.diff(recall) * (true / (true + false))[::-1]).sum())


def _area(
    truth: ValidatedTarget,
    scores: Array,
    classes: Any,
    method: str,
    under: Callable[[Array, Array], float],
) -> Array | float:
    ranked = _positive_scores(truth, scores, classes, method)
    if ranked is None or not np.isfinite(ranked).all():
        return np.nan
    if under is _precision_area and classes.tolist()[1] != 1:
        return np.nan
    return np.array([under(*_curve(truth.encoded[1], row)) for row in ranked])


def _log_loss(truth: ValidatedTarget, proba: Array, classes: Any, method: str) -> Array | float:
    if method != "predict_proba" or proba.ndim != 3 or proba.dtype != np.float64:
        return np.nan
    if truth.kind is None or proba.shape[2] < 2 or not _has_classes(truth, classes, proba.shape[2]):
        return np.nan
    if proba.shape[2] == 2:
        proba = np.stack([1 - proba[..., 1], proba[..., 1]], axis=-1)
    if not (proba.min() >= 0 and proba.max() <= 1 and abs(proba.sum(axis=2) - 1).max() < 1e-9):
        return np.nan
    eps = np.finfo(np.float64).eps
    chosen = np.ascontiguousarray(proba[:, np.arange(len(truth.y)), truth.encoded[1]])
    return _mean(-_log(chosen.clip(eps, 1 - eps)), truth.weights)


def _brier(truth: ValidatedTarget, proba: Array, classes: Any, method: str) -> Array | float:
    positive = _positive_scores(truth, proba, classes, method)
    if positive is None or method != "predict_proba" or classes.tolist() != [0, 1]:
        return np.nan
    if not (positive.dtype == np.float64 and positive.min() >= 0 and positive.max() <= 1):
        return np.nan
    y = truth.encoded[1]
    return _mean(((1 - y) - (1 - positive)) ** 2 + (y - positive) ** 2, None) * 0.5


_OF_PREDICTIONS: dict[Any, BatchMetric] = {
    metrics.accuracy_score: _accuracy,
    metrics.balanced_accuracy_score: _balanced_accuracy,
    metrics.mean_absolute_error: _on_errors(lambda y, errors, w: _mean(np.abs(errors), w)),
    metrics.mean_squared_error: _on_errors(lambda y, errors, w: _mean(errors**2, w)),
    metrics.r2_score: _on_errors(_r2),
    metrics.root_mean_squared_error: _on_errors(lambda y, errors, w: np.sqrt(_mean(errors**2, w))),
}
_OF_COUNTS: dict[Any, Callable[[Array, Array, Array], Array]] = {
    metrics.f1_score: lambda hits, made, true: 2 * hits / (true + made),
    metrics.precision_score: lambda hits, made, true: hits / made,
    metrics.recall_score: lambda hits, made, true: hits / true,
}
_OF_SCORES: dict[Any, Callable[..., Array | float]] = {
    metrics.average_precision_score: partial(_area, under=_precision_area),
    metrics.brier_score_loss: _brier,
    metrics.log_loss: _log_loss,
    metrics.roc_auc_score: partial(_area, under=_roc_area),
}
