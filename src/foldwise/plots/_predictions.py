"""Out-of-fold predictions against the truth."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import auc, confusion_matrix, roc_curve

from foldwise._nested.results import Comparison, NestedResult
from foldwise._utils.typing import Array
from foldwise.plots import _style as style
from foldwise.plots._style import MAIN, MUTED, get_axes, label

_MAX_DOTS = 5000
_MAX_CURVES = 10
_MAX_ANNOTATED = 15


def plot_predictions(result: NestedResult | Comparison, *, ax: Axes | None = None) -> Axes:
    """Plot a regressor's out-of-fold predictions against the true values; at most 5,000.

    Parameters
    ----------
    result : NestedResult or Comparison
        What `nested_cv` or `compare` returned. Of a comparison, the winner is shown.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> from foldwise import nested_cv
    >>> result = nested_cv(LinearRegression(), *load_diabetes(return_X_y=True), cv=5)
    >>> plot_predictions(result).get_ylabel()
    'predicted'
    """
    best = _best_result(result)
    if best.classes is not None or best.y_true is None or best.predictions is None:
        raise ValueError("This plot is for a regressor. For a classifier, use plot_confusion.")
    true, predicted = best.y_true.ravel(), best.predictions.ravel()
    shown = np.random.default_rng(0).permutation(len(true))[:_MAX_DOTS]
    ax, opacity = get_axes(ax), float(np.clip(12 / np.sqrt(len(shown)), 0.15, 0.8))
    ax.scatter(true[shown], predicted[shown], s=14, color=MAIN, alpha=opacity, linewidth=0)
    ends = [true.min(), true.max()]
    ax.plot(ends, ends, color=MUTED, linestyle="--", linewidth=1)
    ax.set(xlabel="true", ylabel="predicted")
    return ax


def plot_roc(
    result: NestedResult | Comparison, *, positive: object = None, ax: Axes | None = None
) -> Axes:
    """Plot the ROC curve of out-of-fold predictions; of many classes, each against the rest.

    Parameters
    ----------
    result : NestedResult or Comparison
        What `nested_cv` or `compare` returned. Of a comparison, the winner is shown.
    positive : label, optional
        The one class to show; by default the second of two, or the ten commonest of many.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from foldwise import nested_cv
    >>> result = nested_cv(GaussianNB(), *load_iris(return_X_y=True), cv=5)
    >>> plot_roc(result).get_legend_handles_labels()[1][0]
    '0 (AUC 1.000)'
    """
    best = _best_result(result)
    true, classes = _labels(best)
    scores = best.decisions if best.probabilities is None else best.probabilities
    if scores is not None and scores.ndim == 1:
        scores = np.column_stack([-scores, scores])
    if scores is None or scores.shape[1] != len(classes):
        raise ValueError("A ROC curve needs predict_proba, or a decision_function for each class.")
    if positive is not None and positive not in classes:
        raise ValueError(f"positive={positive!r} is not among the classes {classes}.")
    counts = np.array([(true == value).sum() for value in classes])
    columns = sorted(np.argsort(-counts)[:_MAX_CURVES]) if len(classes) > 2 else [1]
    ax = get_axes(ax)
    for i in columns if positive is None else [classes.index(positive)]:
        if 0 < counts[i] < len(true):
            false_rate, true_rate, _ = roc_curve(true == classes[i], scores[:, i])
            title = f"{label(classes[i])} (AUC {auc(false_rate, true_rate):.3f})"
            ax.plot(false_rate, true_rate, label=title, color=MAIN if len(columns) == 1 else None)
    ax.plot([0, 1], [0, 1], color=MUTED, linestyle="--", linewidth=1)
    ax.set(xlabel="false positive rate", ylabel="true positive rate")
    ax.legend(frameon=False, loc="lower right")
    return ax


def plot_confusion(result: NestedResult | Comparison, *, ax: Axes | None = None) -> Axes:
    """Plot the out-of-fold confusion matrix: counts, shaded by their share of the true class.

    Parameters
    ----------
    result : NestedResult or Comparison
        What `nested_cv` or `compare` returned. Of a comparison, the winner is shown.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from foldwise import nested_cv
    >>> result = nested_cv(GaussianNB(), *load_iris(return_X_y=True), cv=5)
    >>> plot_confusion(result).texts[0].get_text()
    '50'
    """
    best = _best_result(result)
    true, classes = _labels(best)
    counts = confusion_matrix(true, best.predictions, labels=classes)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax = get_axes(ax)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for axis in (ax.xaxis, ax.yaxis):
        style.name_ticks(axis, classes, max_ticks=30)
    if len(classes) <= _MAX_ANNOTATED:
        style.annotate_cells(ax, image, counts.astype(str))
    else:
        ax.figure.colorbar(image, ax=ax, label="share of the true class")
    ax.set(xlabel="predicted", ylabel="true")
    return ax


def _best_result(result: NestedResult | Comparison) -> NestedResult:
    if not isinstance(result, NestedResult | Comparison):
        raise TypeError(f"Expected what nested_cv or compare returns, not {type(result).__name__}.")
    return result.best if isinstance(result, Comparison) else result


def _labels(result: NestedResult) -> tuple[Array, list[Any]]:
    if result.classes is None or result.y_true is None or result.y_true.size != len(result.rows):
        raise ValueError(
            "This plot is for a classifier with one label a row. For a regressor, use "
            "plot_predictions."
        )
    return result.y_true.ravel(), result.classes.tolist()
