"""Curves of a classifier's out-of-fold scores for one class."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from sklearn.calibration import calibration_curve
from sklearn.metrics import auc, average_precision_score, precision_recall_curve, roc_curve

from foldwise._nested.results import Comparison, NestedResult
from foldwise._utils.docstrings import documented
from foldwise._utils.typing import Array, BoolArray
from foldwise.plots._predictions import best_result, labels_of
from foldwise.plots._style import COLOURS, MUTED, get_axes, label

type Results = NestedResult | Comparison | Mapping[str, NestedResult]

_MAX_CLASSES = 10
_CURVE = "foldwise-curve"
_REFERENCE: dict[str, Any] = {"color": MUTED, "linestyle": "--", "linewidth": 1}


class _Curve(NamedTuple):
    """One model's scores for one class."""

    name: str
    is_positive: BoolArray
    scores: Array
    are_probabilities: bool


@documented
def plot_roc(result: Results, *, positive: object = None, ax: Axes | None = None) -> Axes:
    """Plot the ROC curve of out-of-fold predictions; of many classes, each against the rest.

    Parameters
    ----------
    {curve_result}
    {curve_positive}
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from foldwise import nested_cv
    >>> result = nested_cv(GaussianNB(), *load_breast_cancer(return_X_y=True), cv=5)
    >>> plot_roc(result).get_legend_handles_labels()[1]
    ['GaussianNB (AUC 0.98...)']
    """
    curves, ax = list(_curves(result, positive)), get_axes(ax)
    for name, is_positive, scores, _ in curves:
        false_rate, true_rate, _ = roc_curve(is_positive, scores)
        _draw(ax, false_rate, true_rate, f"{name} (AUC {auc(false_rate, true_rate):.3f})")
    ax.plot([0, 1], [0, 1], **_REFERENCE)
    return _finish(ax, "false positive rate", "true positive rate", "lower right")


@documented
def plot_precision_recall(
    result: Results, *, positive: object = None, ax: Axes | None = None
) -> Axes:
    """Plot precision against recall, over a dashed line at the positive class's share.

    Parameters
    ----------
    {curve_result}
    {curve_positive}
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from foldwise import nested_cv
    >>> result = nested_cv(GaussianNB(), *load_breast_cancer(return_X_y=True), cv=5)
    >>> plot_precision_recall(result).get_xlabel()
    'recall'
    """
    curves, ax = list(_curves(result, positive)), get_axes(ax)
    for name, is_positive, scores, _ in curves:
        precision, recall, _ = precision_recall_curve(is_positive, scores)
        title = f"{name} (AP {average_precision_score(is_positive, scores):.3f})"
        _draw(ax, recall, precision, title, drawstyle="steps-post")
    if len(shares := {curve.is_positive.mean() for curve in curves}) == 1:
        ax.axhline(shares.pop(), **_REFERENCE)
    return _finish(ax, "recall", "precision", "best")


@documented
def plot_calibration(
    result: Results, *, positive: object = None, n_bins: int = 10, ax: Axes | None = None
) -> Axes:
    """Plot how often rows are positive against the probability that they were given.

    Parameters
    ----------
    {curve_result}
    {curve_positive}
    n_bins : int, default=10
        Into how many sets of equal size the rows are sorted.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from foldwise import nested_cv
    >>> result = nested_cv(GaussianNB(), *load_breast_cancer(return_X_y=True), cv=5)
    >>> plot_calibration(result).get_xlabel()
    'predicted probability'
    """
    curves, ax = list(_curves(result, positive)), get_axes(ax)
    for name, is_positive, scores, are_probabilities in curves:
        if not are_probabilities:
            raise ValueError(f"{name} has no predict_proba. Wrap it in CalibratedClassifierCV.")
        seen, predicted = calibration_curve(is_positive, scores, n_bins=n_bins, strategy="quantile")
        title = f"{name} (Brier {np.mean((scores - is_positive) ** 2):.3f})"
        _draw(ax, predicted, seen, title, marker="o", markersize=4)
    ax.plot([0, 1], [0, 1], **_REFERENCE)
    return _finish(ax, "predicted probability", "share that is positive", "upper left")


@documented
def plot_threshold(result: Results, *, positive: object = None, ax: Axes | None = None) -> Axes:
    """Plot sensitivity, specificity and precision against the threshold for the positive class.

    Parameters
    ----------
    {curve_result}
    {curve_positive}
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from foldwise import nested_cv
    >>> result = nested_cv(GaussianNB(), *load_breast_cancer(return_X_y=True), cv=5)
    >>> plot_threshold(result).get_legend_handles_labels()[1]
    ['sensitivity', 'specificity', 'precision']
    """
    curves, ax = list(_curves(result, positive)), get_axes(ax)
    for name, is_positive, scores, _ in curves:
        false_rate, true_rate, thresholds = (
            part[1:] for part in roc_curve(is_positive, scores, drop_intermediate=False)
        )
        hits, false_alarms = true_rate * is_positive.sum(), false_rate * (~is_positive).sum()
        rates = true_rate, 1 - false_rate, hits / (hits + false_alarms)
        for title, rate in zip(("sensitivity", "specificity", "precision"), rates, strict=True):
            title = title if len(curves) == 1 else f"{name}: {title}"
            _draw(ax, thresholds, rate, title, drawstyle="steps-post")
    kind = "probability" if all(curve.are_probabilities for curve in curves) else "decision value"
    return _finish(ax, f"threshold ({kind})", "rate", "best")


def _curves(result: Results, positive: object) -> Iterator[_Curve]:
    """Yield each model's curve for the positive class or, of many classes, for the commonest."""
    named = result if isinstance(result, Mapping) else {best_result(result).name: result}
    for name, one in ((name, best_result(each)) for name, each in named.items()):
        true, classes = labels_of(one)
        scores = one.decisions if one.probabilities is None else one.probabilities
        if scores is not None and scores.ndim == 1:
            scores = np.column_stack([-scores, scores])
        if scores is None or scores.shape[1] != len(classes):
            raise ValueError(f"{name} needs predict_proba, or a decision_function for each class.")
        shown = one.positive if positive is None else positive
        if shown is not None and shown not in classes:
            raise ValueError(f"positive={shown!r} is not among the classes {classes}.")
        counts = np.array([(true == value).sum() for value in classes])
        commonest = sorted(np.argsort(-counts)[:_MAX_CLASSES])
        for i in commonest if shown is None else [classes.index(shown)]:
            title = label(name) if len(classes) == 2 else f"{label(name)}, {label(classes[i])}"
            if 0 < counts[i] < len(true):
                yield _Curve(title, true == classes[i], scores[:, i], one.probabilities is not None)


def _draw(ax: Axes, x: Array, y: Array, title: str, **style: Any) -> None:
    """Draw a curve in a look that no curve on these axes has yet."""
    n_drawn = sum(line.get_gid() == _CURVE for line in ax.lines)
    dashes, colour = divmod(n_drawn, len(COLOURS))
    look: dict[str, Any] = {"color": COLOURS[colour], "linestyle": ("-", "-.", ":")[dashes % 3]}
    ax.plot(x, y, label=title, gid=_CURVE, **look, **style)


def _finish(ax: Axes, xlabel: str, ylabel: str, place: Any) -> Axes:
    ax.set(xlabel=xlabel, ylabel=ylabel, ylim=(-0.02, 1.02))
    ax.legend(frameon=False, loc=place)
    return ax
