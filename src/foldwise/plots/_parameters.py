"""A fitted search's scores against one of its parameters, or two."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle

from foldwise._nested.results import Comparison, NestedResult
from foldwise._search.cv_results import metric_names, refit_metric
from foldwise._search.summary import is_number
from foldwise._utils.typing import Array, BoolArray, Estimator, FloatArray, IntArray
from foldwise.plots import _style as style
from foldwise.plots._style import ACCENT, MAIN, MUTED, draw_band, get_axes, label

_MAX_LEVELS = 30
_MAX_ANNOTATED = 100


type SearchOrResult = Estimator | NestedResult | Comparison


class _Scores:
    """A search's candidates and their scores by one metric."""

    def __init__(self, source: SearchOrResult, metric: str | None) -> None:
        search: Any = getattr(getattr(source, "best", source), "search", source)
        if not hasattr(search, "cv_results_"):
            raise ValueError("Expected a fitted search, or the result of nesting one.")
        results = search.cv_results_
        known = metric_names(results)
        chosen_by = refit_metric(search.refit)
        key = metric or (chosen_by if chosen_by in known else known[0])
        if key not in known:
            raise ValueError(f"The search has no metric {key!r}; it has {known}.")
        self.name = search.scoring if isinstance(search.scoring, str) else key
        self.params = results["params"]
        self.chosen: Any = getattr(search, "best_index_", None)
        self.means = np.asarray(results[f"mean_test_{key}"], dtype=float)
        # A race has only a partial score for a candidate that it dropped.
        self.shown = np.where(
            np.isnan(self.means), results.get("partial_score", np.nan), self.means
        )
        folds = [f"split{i}_test_{key}" for i in range(search.n_splits_)]
        self.folds = np.column_stack([results[fold] for fold in folds])

    def varied(self) -> list[str]:
        """Return the parameters that vary, those with the most values first."""
        names = dict.fromkeys(name for params in self.params for name in params)
        counts = {name: len(self.levels(name)[0]) for name in names}
        return sorted((name for name in names if counts[name] > 1), key=lambda n: -counts[n])

    def choose(self, names: Sequence[str | None]) -> list[str]:
        """Fill in the names that were not given."""
        spare = [name for name in self.varied() if name not in names]
        if names.count(None) > len(spare):
            raise ValueError(f"This plot needs {len(names)} of the search's parameters to vary.")
        return [spare.pop(0) if name is None else name for name in names]

    def levels(self, name: str) -> tuple[list[Any], IntArray]:
        """Return a parameter's distinct values, and each candidate's among them; -1 for none."""
        keys = [_key(params[name]) if name in params else None for params in self.params]
        values = {key: p[name] for key, p in zip(keys, self.params, strict=True) if key is not None}
        if not values:
            known = sorted({key for params in self.params for key in params})
            raise ValueError(f"The search has no parameter {name!r}; it has {known}.")
        order = sorted(values, key=lambda key: key if key[0] == 0 else (1, 0))
        positions: dict[Any, int] = {key: i for i, key in enumerate(order)}
        return [values[key] for key in order], np.array([positions.get(key, -1) for key in keys])

    def best_among(self, among: BoolArray, scores: FloatArray) -> int | None:
        """Return the best of these candidates, if any has a score."""
        usable = np.flatnonzero(among & np.isfinite(scores))
        return int(usable[scores[usable].argmax()]) if len(usable) else None


def _key(value: object) -> tuple[int, Any]:
    return (0, value) if is_number(value) else (1, repr(value))


def plot_parameter(
    search: SearchOrResult,
    name: str | None = None,
    *,
    metric: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a fitted search's scores against one parameter.

    The line follows the best candidate at each value, with one standard deviation over the
    folds. Dots are the other candidates, and a star marks the chosen one.

    Parameters
    ----------
    search : search, NestedResult or Comparison
        A fitted search, scikit-learn's too, or a result that holds one.
    name : str, optional
        The parameter; by default the one with the most values.
    metric : str, optional
        Which of several metrics; by default the one that chose the best candidate.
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
    >>> from foldwise import GridSearchCV
    >>> search = GridSearchCV(SVC(), {"C": [0.1, 1, 10]}).fit(*load_iris(return_X_y=True))
    >>> plot_parameter(search).get_xlabel()
    'C'
    """
    scores = _Scores(search, metric)
    (name,) = scores.choose([name])
    values, level = scores.levels(name)
    ax = get_axes(ax)
    x, has_value = style.set_scale(ax, values), level >= 0
    bests = [scores.best_among(level == i, scores.means) for i in range(len(values))]
    line = [best for best in bests if best is not None]
    # Where each candidate has a value of its own, a line would only trace the other parameters.
    if len(values) == has_value.sum() and len(scores.varied()) > 1:
        line = []
    if line:
        title = "best at each value" if has_value.sum() > len(line) else "mean over folds"
        joined = is_number(values[0])
        draw_band(ax, x[level[line]], scores.folds[line], MAIN, title, joined)
    dots = np.setdiff1d(np.flatnonzero(has_value), line)
    if len(dots):
        title, colour = ("other candidates", MUTED) if line else ("candidates", MAIN)
        ax.scatter(x[level[dots]], scores.shown[dots], s=12, color=colour, alpha=0.5, label=title)
    if scores.chosen is not None and has_value[scores.chosen]:
        _star(ax, x[level[scores.chosen]], scores.means[scores.chosen])
    ax.set(xlabel=label(name), ylabel=label(scores.name))
    style.legend_above(ax)
    return ax


def plot_heatmap(
    search: SearchOrResult,
    x: str | None = None,
    y: str | None = None,
    *,
    metric: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a fitted search's scores over two parameters, at the best values of any others.

    The chosen candidate is outlined. A random search's candidates are drawn as coloured dots.

    Parameters
    ----------
    search : search, NestedResult or Comparison
        A fitted search, scikit-learn's too, or a result that holds one.
    x, y : str, optional
        The parameters; by default those with the most values.
    metric : str, optional
        Which of several metrics; by default the one that chose the best candidate.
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
    >>> from foldwise import GridSearchCV
    >>> search = GridSearchCV(SVC(), {"C": [0.1, 1, 10], "gamma": [0.1, 1]})
    >>> plot_heatmap(search.fit(*load_iris(return_X_y=True))).get_ylabel()
    'gamma'
    """
    scores = _Scores(search, metric)
    x, y = scores.choose([x, y])
    (columns, x_level), (rows, y_level) = scores.levels(x), scores.levels(y)
    both = (x_level >= 0) & (y_level >= 0) & np.isfinite(scores.shown)
    if not both.any():
        raise ValueError(f"No candidate with a score has both {x!r} and {y!r}.")
    ax, chosen = get_axes(ax), scores.chosen
    marked = chosen is not None and both[chosen]
    # A few hopeless candidates would otherwise take up the whole range of colour.
    low, high = np.percentile(scores.shown[both], 25), scores.shown[both].max()
    image: PathCollection | AxesImage
    if len(rows) * len(columns) > 4 * both.sum() or min(len(rows), len(columns)) > _MAX_LEVELS:
        x_positions, y_positions = style.set_scale(ax, columns), style.set_scale(ax, rows, "y")
        where = x_positions[x_level[both]], y_positions[y_level[both]]
        image = ax.scatter(*where, c=scores.shown[both], vmin=low, vmax=high)
        if marked:
            _star(ax, x_positions[x_level[chosen]], y_positions[y_level[chosen]])
    else:
        table = np.full((len(rows), len(columns)), np.nan)
        np.fmax.at(table, (y_level[both], x_level[both]), scores.shown[both])
        image = _draw_table(ax, table, columns, rows, min(low, np.nanpercentile(table, 25)))
        if marked:
            corner = x_level[chosen] - 0.5, y_level[chosen] - 0.5
            ax.add_patch(Rectangle(corner, 1, 1, fill=False, color=ACCENT, lw=2.5, clip_on=False))
    extend = "min" if np.nanmin(np.asarray(image.get_array())) < image.norm.vmin else "neither"
    ax.figure.colorbar(image, ax=ax, label=label(scores.name), extend=extend)
    ax.set(xlabel=label(x), ylabel=label(y))
    return ax


def _draw_table(
    ax: Axes, table: Array, columns: list[Any], rows: list[Any], low: float
) -> AxesImage:
    image = ax.imshow(table, origin="lower", aspect="auto", vmin=low)
    style.name_ticks(ax.xaxis, columns)
    style.name_ticks(ax.yaxis, rows)
    if table.size <= _MAX_ANNOTATED and len(columns) <= 12:
        texts = np.where(np.isnan(table), "", np.char.mod("%#.3g", table))
        style.annotate_cells(ax, image, texts)
    return image


def _star(ax: Axes, x: float, y: float) -> None:
    ax.scatter(x, y, marker="*", s=200, color=ACCENT, edgecolor="white", zorder=5, label="chosen")
