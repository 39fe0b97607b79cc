"""What `nested_cv` and `compare` return."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from foldwise._nested import verdict
from foldwise._utils.typing import Array, FloatArray, IntArray

if TYPE_CHECKING:
    import pandas as pd


@dataclass(repr=False, eq=False)
class NestedResult:
    """How well an estimator, tuned as it is, will do on new data. Print it for a summary.

    Attributes
    ----------
    score : float
        The mean over the outer folds or, if `pooled`, the score of all their predictions.
    interval : (float, float)
        The 95% interval for the score of `best_estimator` on new data.
    metric : str
        What was scored. As in scikit-learn, greater is better.
    outer_scores, train_scores : ndarray of shape (n_splits,)
        Each outer fold's score on its test rows and on its training rows (at most 5,000).
    pooled : bool
        Whether the folds were too small for the metric. `outer_scores` may then hold NaN.
    chosen_params : list of dict
        What the search chose in each outer fold.
    splits : list of (ndarray, ndarray)
        The outer folds' training and test rows.
    rows : ndarray
        The positions of the rows that were tested: all, unless the splits leave some out.
    y_true, predictions, probabilities, decisions : ndarray or None
        For each of `rows`: the target, and ``predict``, ``predict_proba`` and
        ``decision_function`` from the first fold that tested it. None if the model has no such.
    classes : ndarray or None
        The classes that the columns of `probabilities` stand for.
    diagnosis : {"overfitting", "underfitting", "balanced"} or None
        A reading of `gap`; None if the metric has no known best value.
    seconds : float
        The time spent fitting and predicting, summed over the outer folds.
    best_estimator : estimator or None
        The model, tuned again and fitted on all the rows.
    search : search or None
        The fitted search that chose it.
    best_params : dict
        Its choice.
    optimism : float
        Its ``best_score_`` less `score`; NaN without a search that uses the same metric.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from foldwise import nested_cv
    >>> result = nested_cv(SVC(), *load_iris(return_X_y=True))
    >>> result.outer_scores.shape, result.predictions.shape, result.diagnosis
    ((15,), (150,), 'balanced')
    """

    score: float
    interval: tuple[float, float]
    metric: str
    outer_scores: FloatArray
    train_scores: FloatArray
    pooled: bool
    chosen_params: list[dict[str, Any]]
    splits: list[tuple[Array, Array]]
    rows: IntArray
    y_true: Array | None
    predictions: Array | None
    probabilities: Array | None
    decisions: Array | None
    classes: Array | None
    seconds: float
    diagnosis: str | None = None
    best_estimator: Any = None
    search: Any = None
    optimism: float = float("nan")

    @property
    def best_params(self) -> dict[str, Any]:
        """What the search chose on all the rows."""
        return dict(getattr(self.search, "best_params_", {}))

    @property
    def train_score(self) -> float:
        """The mean score on the training rows."""
        return float(self.train_scores.mean())

    @property
    def gap(self) -> float:
        """How much better the model scores on its training rows than on new ones."""
        return self.train_score - self.score

    def plot(self, ax: Any = None) -> Any:
        """Plot the outer folds' scores.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.
        """
        from foldwise.plots import plot_outer_scores

        return plot_outer_scores(self, ax=ax)

    def __repr__(self) -> str:
        return "\n".join(verdict.describe_nested(self))

    def _repr_html_(self) -> str:
        from foldwise._report.notebook import nested_html

        return nested_html(self)


@dataclass(repr=False, eq=False)
class Comparison:
    """Which family to use, and how well it will do on new data. Print it for the verdict.

    Attributes
    ----------
    best_name : str
        The family with the highest score. It is never the baseline.
    score : float
        What to expect of `best_estimator`: its score, less what picking the winner adds.
    interval : (float, float)
        The 95% interval around `score`.
    leaderboard : DataFrame
        A row for each family, best first, with columns ``name``, ``score``, ``low``, ``high``,
        ``time``, ``tied_with_best`` and ``failure``. Families without a score come last.
    pairwise : DataFrame
        A row for each pair, the baseline's last, with columns ``a``, ``b``, ``difference``
        (a less b), ``p_value`` (Holm-adjusted), ``p_better``, ``p_equivalent`` and ``p_worse``.
    results : dict of NestedResult
        By name, for each family that has a score, and for ``"baseline"``.
    failures : dict of str
        By name, why a family failed or was not finished.
    beats_baseline : bool or None
        Whether the winner is clearly better than ignoring the features; None without a baseline.
    rope : float
        The largest difference that counts as equivalent.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from foldwise import compare
    >>> result = compare({"loose": SVC(C=0.01), "firm": SVC()}, *load_iris(return_X_y=True))
    >>> list(result.leaderboard["name"])
    ['firm', 'loose', 'baseline']
    """

    best_name: str
    score: float
    interval: tuple[float, float]
    leaderboard: "pd.DataFrame"
    pairwise: "pd.DataFrame"
    results: dict[str, NestedResult]
    failures: dict[str, str]
    beats_baseline: bool | None
    rope: float

    @property
    def best(self) -> NestedResult:
        """The winner's own result."""
        return self.results[self.best_name]

    @property
    def best_estimator(self) -> Any:
        """The winner, tuned again and fitted on all the rows."""
        return self.best.best_estimator

    @property
    def metric(self) -> str:
        """What was scored."""
        return self.best.metric

    @property
    def verdict(self) -> str:
        """The outcome in a few plain sentences."""
        return " ".join(verdict.describe_verdict(self))

    def plot(self, ax: Any = None) -> Any:
        """Plot the leaderboard.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.
        """
        from foldwise.plots import plot_leaderboard

        return plot_leaderboard(self, ax=ax)

    def __repr__(self) -> str:
        return "\n".join(verdict.describe_comparison(self))

    def _repr_html_(self) -> str:
        from foldwise._report.notebook import comparison_html

        return comparison_html(self)
