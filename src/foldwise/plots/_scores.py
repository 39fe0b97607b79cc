"""Nested scores with their intervals, and the splits behind them."""

from itertools import islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from foldwise._compat import _num_samples
from foldwise._nested.results import Comparison, NestedResult
from foldwise._nested.verdict import BASELINE
from foldwise._splitters import choose_splitter
from foldwise._utils.text import figure
from foldwise._utils.typing import ArrayLike, MatrixLike
from foldwise.plots._style import (
    ACCENT,
    FAINT,
    MAIN,
    MUTED,
    get_axes,
    label,
    legend_above,
    name_ticks,
)

_MAX_SPLITS = 50
_MAX_COLUMNS = 2000


def plot_leaderboard(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Plot each family's score and 95% interval. A filled dot is the best, or tied with it.

    Parameters
    ----------
    comparison : Comparison
        What `compare` returned.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from foldwise import compare
    >>> result = compare({"svc": SVC()}, *load_iris(return_X_y=True), cv=5)
    >>> [text.get_text() for text in plot_leaderboard(result).get_yticklabels()]
    ['svc', 'baseline']
    """
    ax, board = get_axes(ax), comparison.leaderboard
    for i, row in enumerate(board.itertuples()):
        if row.name in comparison.failures:
            outcome = "failed" if row.failure.startswith("failed") else "no score"
            ax.text(0.01, i, outcome, color=MUTED, va="center", transform=ax.get_yaxis_transform())
            continue
        colour = {BASELINE: MUTED, comparison.best_name: ACCENT}.get(row.name, MAIN)
        ax.plot([row.low, row.high], [i, i], color=colour, linewidth=2)
        face = colour if row.tied_with_best else "white"
        ax.plot(row.score, i, "o", color=colour, markerfacecolor=face, markersize=8)
        text = figure(row.score, comparison.interval)
        ax.annotate(text, (row.score, i), (0, 7), textcoords="offset points", ha="center", size=9)
    name_ticks(ax.yaxis, list(board["name"]), max_ticks=len(board))
    ax.set(xlabel=f"{label(comparison.metric)}, with 95% interval", ylim=(len(board) - 0.5, -0.7))
    ax.grid(axis="x", color=FAINT, linewidth=0.6)
    return ax


def plot_outer_scores(result: NestedResult, *, ax: Axes | None = None) -> Axes:
    """Plot each outer fold's test and training score, over the score and its 95% interval.

    Parameters
    ----------
    result : NestedResult
        What `nested_cv` returned.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from foldwise import nested_cv
    >>> plot_outer_scores(nested_cv(SVC(), *load_iris(return_X_y=True), cv=5)).get_ylabel()
    'accuracy'
    """
    ax, folds = get_axes(ax), np.arange(len(result.splits))
    ax.axhspan(*result.interval, color=MAIN, alpha=0.15, linewidth=0, label="95% interval")
    ax.axhline(result.score, color=MAIN, linewidth=1)
    if np.isfinite(result.train_scores).any():
        ax.plot(folds, result.train_scores, "x", color=ACCENT, label="training")
    if not result.pooled:
        ax.plot(folds, result.outer_scores, "o", color=MAIN, label="test")
    name_ticks(ax.xaxis, list(folds), max_ticks=15)
    ax.use_sticky_edges = False
    ax.set(xlabel="outer fold", ylabel=label(result.metric))
    legend_above(ax)
    return ax


def plot_folds(
    cv: Any,
    X: MatrixLike = None,
    y: ArrayLike = None,
    groups: ArrayLike = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw which rows each split trains and tests on; the first 50 splits.

    Parameters
    ----------
    cv : splitter, int, iterable of splits, NestedResult or Comparison
        The splits to draw. A result, or a list of splits, needs no data.
    X, y, groups : array-like, optional
        What the splitter splits.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from foldwise import TimeSeriesSplit
    >>> plot_folds(TimeSeriesSplit(3), range(8)).images[0].get_array()[0].tolist()
    [1, 1, 2, 2, 0, 0, 0, 0]
    """
    cv = cv.best if isinstance(cv, Comparison) else cv
    cv = cv.splits if isinstance(cv, NestedResult) else cv
    if X is None and not hasattr(cv, "__iter__"):
        raise ValueError("Pass the rows that cv is to split, as X.")
    splitter = choose_splitter(cv, y, True, groups)
    splits = list(islice(splitter.split(X, y, groups), _MAX_SPLITS))
    n_rows = 1 + max(np.max(part) for s in splits for part in s) if X is None else _num_samples(X)
    shown = np.linspace(0, n_rows - 1, min(n_rows, _MAX_COLUMNS)).round().astype(int)
    roles = []
    for train, test in splits:
        role = np.zeros(n_rows, dtype=np.int8)
        role[train], role[test] = 1, 2
        roles.append(role[shown])
    ax, colours = get_axes(ax), ListedColormap(["white", FAINT, MAIN])
    extent = (0, n_rows, len(splits) - 0.5, -0.5)
    ax.imshow(roles, colours, vmin=0, vmax=2, aspect="auto", interpolation="nearest", extent=extent)
    ax.hlines(np.arange(len(splits) - 1) + 0.5, 0, n_rows, color="white", lw=40 / len(splits))
    name_ticks(ax.yaxis, range(len(splits)), max_ticks=15)
    ax.set(xlabel="row", ylabel="split")
    legend_above(ax, [Patch(color=FAINT, label="training"), Patch(color=MAIN, label="test")])
    return ax
