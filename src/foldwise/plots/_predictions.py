"""Out-of-fold predictions against the truth."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import confusion_matrix

from foldwise._nested.results import Comparison, NestedResult
from foldwise._utils.typing import Array
from foldwise.plots import _style as style
from foldwise.plots._style import MAIN, MUTED, get_axes

_MAX_DOTS = 5000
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
    best = best_result(result)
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
    best = best_result(result)
    true, classes = labels_of(best)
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


def best_result(result: NestedResult | Comparison) -> NestedResult:
    """Return a result or, of a comparison, the winner's."""
    if not isinstance(result, NestedResult | Comparison):
        raise TypeError(f"Expected what nested_cv or compare returns, not {type(result).__name__}.")
    return result.best if isinstance(result, Comparison) else result


def labels_of(result: NestedResult) -> tuple[Array, list[Any]]:
    """Return a classifier's true labels, and the classes."""
    if result.classes is None or result.y_true is None or result.y_true.size != len(result.rows):
        raise ValueError(
            "This plot is for a classifier with one label a row. For a regressor, use "
            "plot_predictions."
        )
    return result.y_true.ravel(), result.classes.tolist()
