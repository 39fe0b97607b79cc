"""Training and validation scores against a parameter, or against the number of rows."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from foldwise._utils.typing import ArrayLike
from foldwise.plots._style import ACCENT, MAIN, draw_band, get_axes, label, set_scale


def plot_validation_curve(
    param_range: Sequence[Any],
    train_scores: ArrayLike,
    test_scores: ArrayLike,
    *,
    param_name: str = "parameter",
    metric: str = "score",
    ax: Axes | None = None,
) -> Axes:
    """Plot what `validation_curve` returns: means, and one standard deviation over the folds.

    Parameters
    ----------
    param_range : sequence
        The parameter's values.
    train_scores, test_scores : array-like of shape (n_values, n_splits)
        The scores on the training and on the validation rows.
    param_name : str, default="parameter"
        The label of the horizontal axis.
    metric : str, default="score"
        The label of the vertical axis.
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
    >>> from foldwise import validation_curve
    >>> X, y = load_iris(return_X_y=True)
    >>> scores = validation_curve(SVC(), X, y, param_name="C", param_range=[0.1, 1, 10])
    >>> plot_validation_curve([0.1, 1, 10], *scores, param_name="C").get_xscale()
    'log'
    """
    if not len(param_range) == len(train_scores) == len(test_scores):
        raise ValueError(f"Expected a row of scores for each of the {len(param_range)} values.")
    ax = get_axes(ax)
    x = set_scale(ax, list(param_range))
    draw_band(ax, x, train_scores, ACCENT, "training")
    draw_band(ax, x, test_scores, MAIN, "validation")
    ax.set(xlabel=label(param_name), ylabel=label(metric))
    ax.legend(frameon=False)
    return ax


def plot_learning_curve(
    train_sizes: Sequence[int],
    train_scores: ArrayLike,
    test_scores: ArrayLike,
    *,
    metric: str = "score",
    ax: Axes | None = None,
) -> Axes:
    """Plot what `learning_curve` returns: means, and one standard deviation over the folds.

    Parameters
    ----------
    train_sizes : sequence of int
        The numbers of training rows.
    train_scores, test_scores : array-like of shape (n_sizes, n_splits)
        The scores on the training and on the validation rows.
    metric : str, default="score"
        The label of the vertical axis.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from foldwise import learning_curve
    >>> curve = learning_curve(Ridge(), *load_diabetes(return_X_y=True))
    >>> plot_learning_curve(*curve).get_xlabel()
    'training rows'
    """
    return plot_validation_curve(
        train_sizes, train_scores, test_scores, param_name="training rows", metric=metric, ax=ax
    )
