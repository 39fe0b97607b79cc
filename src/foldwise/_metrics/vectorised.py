"""The common metrics for many candidates at once, without scikit-learn's checks on each call.

Each formula keeps the order of operations of the function in `sklearn.metrics` that it is listed
under in `_FORMULAS`, because ranks depend on the last bit. Each returns NaN for a candidate whose
score it cannot guarantee, as where scikit-learn would warn or fail. The caller then passes that
candidate to scikit-learn's own scorer.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import xlogy
from sklearn import metrics

from foldwise._compat.version import FROM_1_10, MINOR
from foldwise._metrics.facts import BY_FUNCTION
from foldwise._utils.typing import Array, ArrayLike, Params

# scikit-learn 1.8 uses xlogy in log_loss, and later releases np.log.
# The two differ in the last bit on processors for which NumPy has its own logarithm.
_log: Callable[[Array], Array] = partial(xlogy, 1.0) if MINOR == "1.8" else np.log


class ValidatedTarget:
    """The true values of some rows, checked once for all candidates."""

    def __init__(self, y: ArrayLike, weights: ArrayLike) -> None:
        self.y = _as_array(y)
        self.weights = None if weights is None else _as_array(weights)
        self.usable = self.y.ndim == 1 and len(self.y) > 0 and self._has_valid_weights()

    @cached_property
    def kind(self) -> str | None:
        """The type of label, "number" or "text"; None if the values are not labels."""
        return _label_kind(self.y)

    @cached_property
    def encoded(self) -> tuple[Array, Array]:
        """The distinct labels in order, and each row's position among them."""
        return np.unique(self.y, return_inverse=True)

    def _has_valid_weights(self) -> bool:
        weights = self.weights
        if weights is None:
            return True
        if weights.dtype != np.float64 or weights.shape != self.y.shape:
            return False
        return bool(weights.min() >= 0 and 0 < weights.sum() < np.inf)


# Takes the target, the candidates' responses along the first axis, and the models' classes.
type BatchMetric = Callable[[ValidatedTarget, Array, Array | None], Array | float]
# Takes the counts of correct predictions, of all predictions, and of true rows.
type _Ratio = Callable[[Array, Array, Array], Array]


def find_metric(
    function: Callable[..., Any] | None, keywords: Params, method: str
) -> BatchMetric | None:
    """Return the batch form of scikit-learn's `function` on what `method` returns, if any."""
    formula = _FORMULAS.get(function)
    if function is None or formula is None:
        return None
    if "predict" not in BY_FUNCTION[function.__name__].methods:
        return None if keywords or method == "predict" else partial(formula, method=method)
    if method != "predict":
        return None
    if function in _RATIOS and keywords.keys() <= {"average", "pos_label"}:
        average, positive = keywords.get("average", "binary"), keywords.get("pos_label", 1)
        if average == "binary" or (
            average in ("macro", "micro", "weighted") and positive in (None, 1)
        ):
            return partial(formula, average=average, positive=positive)
    return None if keywords else formula


def _as_array(values: ArrayLike) -> Array:
    """Return the values as an array; an empty one for ragged lists and other libraries' arrays."""
    try:
        return np.asarray(values)
    except TypeError, ValueError, RuntimeError:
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


def _are_labels(target: ValidatedTarget, predicted: Array) -> bool:
    return predicted.ndim == 2 and target.kind is not None and _label_kind(predicted) == target.kind


def _mean(values: Array, weights: Array | None) -> Array:
    """Average along the last axis, over which NumPy sums pairwise as it does a vector."""
    if weights is None:
        return values.mean(axis=-1)
    return (values * weights).sum(axis=-1) / weights.sum()  # type: ignore[no-any-return]


def _accuracy(target: ValidatedTarget, predicted: Array, classes: Array | None) -> Array | float:
    return (
        _mean(predicted == target.y, target.weights) if _are_labels(target, predicted) else np.nan
    )


def _count_by_label(target: ValidatedTarget, predicted: Array) -> tuple[Array, Array, Array] | None:
    """Count correct and all predictions by candidate and label, and true rows by label.

    A candidate that predicts a label which no row has gets NaN.
    """
    if target.weights is not None or not _are_labels(target, predicted):
        return None
    labels, codes = target.encoded
    predicted_codes = np.searchsorted(labels, predicted).clip(max=len(labels) - 1)
    has_unknown_label = (labels[predicted_codes] != predicted).any(axis=1)
    bins = predicted_codes + len(labels) * np.arange(len(predicted))[:, None]
    n_correct, n_predicted = (
        np.bincount(chosen, minlength=len(predicted) * len(labels)).reshape(-1, len(labels)) * 1.0
        for chosen in (bins[predicted_codes == codes], bins.ravel())
    )
    n_correct[has_unknown_label] = np.nan
    return n_correct, n_predicted, np.bincount(codes) * 1.0


def _balanced_accuracy(
    target: ValidatedTarget, predicted: Array, classes: Array | None
) -> Array | float:
    counts = _count_by_label(target, predicted)
    if counts is None or len(counts[2]) < 2:
        return np.nan
    return _mean(counts[0] / counts[2], None)


def _from_counts(
    target: ValidatedTarget,
    predicted: Array,
    classes: Array | None,
    ratio: _Ratio,
    average: str,
    positive: object,
) -> Array | float:
    counts = _count_by_label(target, predicted)
    if counts is None:
        return np.nan
    if average == "micro":
        return ratio(*(count.sum(axis=-1) for count in counts))
    by_label = ratio(*counts)
    if average != "binary":
        return _mean(by_label, counts[2] if average == "weighted" else None)
    labels = target.encoded[0].tolist()
    return (
        by_label[:, labels.index(positive)] if len(labels) == 2 and positive in labels else np.nan
    )


def _from_residuals(formula: Callable[[Array, Array, Array | None], Array]) -> BatchMetric:
    def metric(target: ValidatedTarget, predicted: Array, classes: Array | None) -> Array | float:
        arrays = [a for a in (target.y, predicted, target.weights) if a is not None]
        if predicted.ndim != 2 or any(a.dtype.kind not in "iuf" or a.dtype == "f2" for a in arrays):
            return np.nan
        deciding = [predicted] if FROM_1_10 else arrays
        dtype = np.result_type(
            *([a.dtype for a in deciding if a.dtype.kind == "f"] or [np.dtype(float)])
        )
        y, predicted = target.y.astype(dtype, copy=False), predicted.astype(dtype, copy=False)
        weights = None if target.weights is None else target.weights.astype(dtype, copy=False)
        return formula(y, y - predicted, weights)

    return metric


def _r2(y: Array, residuals: Array, weights: Array | None) -> Array:
    scale = 1.0 if weights is None else weights
    total = (scale * (y - _mean(y, weights)) ** 2).sum()
    return 1 - (scale * residuals**2).sum(axis=1) / total  # type: ignore[no-any-return]


def _positive_scores(
    target: ValidatedTarget, scores: Array, classes: Array | None, method: str
) -> Array | None:
    """Return each candidate's scores for the second of exactly two classes."""
    if target.kind is None or target.weights is not None or not _has_classes(target, classes, 2):
        return None
    if method == "predict_proba":
        return scores[..., 1] if scores.shape[2:] == (2,) and scores.dtype.kind == "f" else None
    return scores if scores.ndim == 2 and scores.dtype.kind == "f" else None


def _has_classes(target: ValidatedTarget, classes: Array | None, count: int) -> bool:
    labels = target.encoded[0]
    return (
        len(labels) == count and isinstance(classes, np.ndarray) and np.array_equal(labels, classes)
    )


def _cumulative_counts(positive: Array, scores: Array) -> tuple[Array, Array]:
    """Count the false and the true positives at each distinct score, highest first."""
    order = np.argsort(scores)[::-1]
    last = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)
    true_positives = np.cumsum(positive[order], dtype=np.float64)[last]
    dtype = scores.dtype if FROM_1_10 else np.dtype(np.float64)
    return (1.0 + last - true_positives).astype(dtype), true_positives.astype(dtype)


def _roc_area(false_positives: Array, true_positives: Array) -> float:
    if len(false_positives) > 2:
        # Points on a straight stretch add no area, but they would change the rounding.
        corner = np.concatenate(
            [[True], (np.diff(false_positives, 2) != 0) | (np.diff(true_positives, 2) != 0), [True]]
        )
        false_positives, true_positives = false_positives[corner], true_positives[corner]
    x, y = (
        np.append(0.0, false_positives) / false_positives[-1],
        np.append(0.0, true_positives) / true_positives[-1],
    )
    return float((np.diff(x) * (y[1:] + y[:-1]) / 2.0).sum())


def _precision_area(false_positives: Array, true_positives: Array) -> float:
    recall = np.append(true_positives[::-1] / true_positives[-1], 0.0)
    return float(
        -(np.diff(recall) * (true_positives / (true_positives + false_positives))[::-1]).sum()
    )


def _area(
    target: ValidatedTarget,
    scores: Array,
    classes: Array | None,
    method: str,
    area: Callable[[Array, Array], float],
) -> Array | float:
    ranked = _positive_scores(target, scores, classes, method)
    if ranked is None or not np.isfinite(ranked).all():
        return np.nan
    if area is _precision_area and target.encoded[0].tolist()[1] != 1:
        return np.nan
    return np.array([area(*_cumulative_counts(target.encoded[1], row)) for row in ranked])


def _log_loss(
    target: ValidatedTarget, proba: Array, classes: Array | None, method: str
) -> Array | float:
    if method != "predict_proba" or proba.ndim != 3 or proba.dtype != np.float64:
        return np.nan
    if (
        target.kind is None
        or proba.shape[2] < 2
        or not _has_classes(target, classes, proba.shape[2])
    ):
        return np.nan
    if proba.shape[2] == 2:
        proba = np.stack([1 - proba[..., 1], proba[..., 1]], axis=-1)
    if not (proba.min() >= 0 and proba.max() <= 1 and abs(proba.sum(axis=2) - 1).max() < 1e-9):
        return np.nan
    eps = np.finfo(np.float64).eps
    chosen = np.ascontiguousarray(proba[:, np.arange(len(target.y)), target.encoded[1]])
    return _mean(-_log(chosen.clip(eps, 1 - eps)), target.weights)


def _brier(
    target: ValidatedTarget, proba: Array, classes: Array | None, method: str
) -> Array | float:
    positive = _positive_scores(target, proba, classes, method)
    if positive is None or method != "predict_proba" or target.encoded[0].tolist() != [0, 1]:
        return np.nan
    if not (positive.dtype == np.float64 and positive.min() >= 0 and positive.max() <= 1):
        return np.nan
    y = target.encoded[1]
    return _mean(((1 - y) - (1 - positive)) ** 2 + (y - positive) ** 2, None) * 0.5


def _mean_squared(y: Array, residuals: Array, weights: Array | None) -> Array:
    return _mean(residuals**2, weights)


_RATIOS: dict[object, _Ratio] = {
    metrics.f1_score: lambda n_correct, n_predicted, n_true: 2 * n_correct / (n_true + n_predicted),
    metrics.precision_score: lambda n_correct, n_predicted, n_true: n_correct / n_predicted,
    metrics.recall_score: lambda n_correct, n_predicted, n_true: n_correct / n_true,
}
_FORMULAS: dict[object, Callable[..., Array | float]] = {
    metrics.accuracy_score: _accuracy,
    metrics.balanced_accuracy_score: _balanced_accuracy,
    **{function: partial(_from_counts, ratio=ratio) for function, ratio in _RATIOS.items()},
    metrics.mean_absolute_error: _from_residuals(lambda y, r, w: _mean(np.abs(r), w)),
    metrics.mean_squared_error: _from_residuals(_mean_squared),
    metrics.root_mean_squared_error: _from_residuals(lambda *args: np.sqrt(_mean_squared(*args))),
    metrics.r2_score: _from_residuals(_r2),
    metrics.average_precision_score: partial(_area, area=_precision_area),
    metrics.roc_auc_score: partial(_area, area=_roc_area),
    metrics.brier_score_loss: _brier,
    metrics.log_loss: _log_loss,
}
