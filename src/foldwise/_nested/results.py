"""What `nested_cv` and `compare` return."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from foldwise._nested import verdict
from foldwise._nested.methods import Design, write_methods
from foldwise._utils.plain_data import plain_data
from foldwise._utils.typing import Array, FloatArray, IntArray

if TYPE_CHECKING:
    import pandas as pd


class MetricScore(NamedTuple):
    """One metric's score, its 95% interval, and what a constant prediction scores on all rows."""

    score: float
    interval: tuple[float, float]
    baseline: float = float("nan")


class Predictions(NamedTuple):
    """One repeat's out-of-fold predictions, with fields as in `NestedResult`."""

    rows: IntArray
    y_true: Array | None
    predictions: Array | None
    probabilities: Array | None
    decisions: Array | None


@dataclass(repr=False, eq=False)
class NestedResult:
    """How well an estimator, tuned as it is, will do on new data. Print it for a summary.

    Attributes
    ----------
    name : str
        The model's class, or its name in a comparison.
    score : float
        The score of each repeat's out-of-fold predictions, averaged. It is the mean over the folds
        for ROC AUC, forward splits and scorers that cannot be pooled.
    interval : (float, float)
        The 95% interval for the score of `best_estimator` on new data.
    metric : str
        What was scored; of several, the first. As in scikit-learn, greater is better.
    metrics : dict
        By name, each metric's ``score``, ``interval`` and ``baseline``.
    baseline : float
        What a constant prediction scores: the commonest class, the classes' shares or the mean.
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
    repeats : list
        For each repeat of the folds, its ``rows`` and those four arrays.
    classes : ndarray or None
        The classes that the columns of `probabilities` stand for.
    positive : label or None
        Of two classes, the one that the scorer takes as positive; by default the second.
    diagnosis : {"overfitting", "underfitting", "balanced"} or None
        A reading of `gap`; None if the metric has no known best value.
    seconds : float
        The time spent fitting and predicting, summed over the outer folds.
    best_estimator : estimator or None
        The model, tuned again and fitted on all the rows.
    search : search or None
        The fitted search that chose it.
    best_params : dict
        Its choice, and any tuned ``threshold``. Of a blend, the weights.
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

    name: str
    score: float
    interval: tuple[float, float]
    metric: str
    metrics: dict[str, MetricScore]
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
    repeats: list[Predictions]
    classes: Array | None
    positive: Any
    seconds: float
    _design: Design
    diagnosis: str | None = None
    best_estimator: Any = None
    search: Any = None
    best_params: dict[str, Any] = field(default_factory=dict)
    optimism: float = float("nan")

    @property
    def baseline(self) -> float:
        """What a constant prediction scores."""
        return self.metrics[self.metric].baseline

    @property
    def train_score(self) -> float:
        """The mean score on the training rows."""
        return float(self.train_scores.mean())

    @property
    def gap(self) -> float:
        """How much better the model scores on its training rows than on new ones."""
        return self.train_score - self.score

    def to_frame(self) -> "pd.DataFrame":
        """Return the scores as a table.

        Returns
        -------
        DataFrame
            A row for each metric, with columns ``score``, ``low``, ``high`` and ``baseline``.
        """
        import pandas as pd

        rows = [(each.score, *each.interval, each.baseline) for each in self.metrics.values()]
        names = pd.Index(self.metrics, name="metric")
        return pd.DataFrame(rows, names, ["score", "low", "high", "baseline"])

    def to_dict(self) -> dict[str, Any]:
        """Return all but the models, splits and predictions, as ``json.dumps`` takes it.

        Returns
        -------
        dict
            By attribute, and with ``methods``. A number that is not finite is None.
        """
        names = "name metric score interval baseline positive outer_scores train_scores"
        names += " chosen_params best_params optimism diagnosis seconds"
        metrics = {name: each._asdict() for name, each in self.metrics.items()}
        values = {name: getattr(self, name) for name in names.split()}
        return dict(plain_data(values | {"metrics": metrics, "methods": self.methods()}))

    def methods(self) -> str:
        """Return a paragraph that states the design, for a paper.

        Returns
        -------
        str
            The splits, the model and its tuning, the intervals and the versions; then the sources.
        """
        return write_methods({self.name: self._design}, compared=False)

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
        The family with the highest score. It is never the baseline, nor a blend with a slight lead.
    score : float
        What to expect of `best_estimator`: its score, less what picking the winner adds.
    interval : (float, float)
        The 95% interval around `score`.
    leaderboard : DataFrame
        A row for each family, best first, with columns ``name``, ``score``, ``low``, ``high``,
        ``time``, ``tied_with_best`` and ``failure``. Families without a score come last.
    pairwise : DataFrame
        A row for each pair, the baseline's last, with columns ``a``, ``b``, ``difference``
        (a less b), ``low`` and ``high`` (its 95% interval), ``p_value`` (Holm-adjusted),
        ``p_better``, ``p_equivalent`` and ``p_worse``.
    results : dict of NestedResult
        By name, for each family that has a score, and for ``"baseline"``.
    failures : dict of str
        By name, why a family failed or was not finished.
    tracebacks : dict of str
        By name, the whole traceback of a failure.
    beats_baseline : bool or None
        Whether the winner is clearly better than the baseline; None without one.
    own_baseline : bool
        Whether that baseline is your own model, not one that ignores the features.
    rope : float
        The largest difference that counts as equivalent.
    weights : dict of float
        Each family's weight in the blend, the largest first; empty without a blend.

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
    tracebacks: dict[str, str]
    own_baseline: bool
    weights: dict[str, float]

    @property
    def best(self) -> NestedResult:
        """The winner's own result."""
        return self.results[self.best_name]

    @property
    def is_blend(self) -> bool:
        """Whether the winner is the blend, and not a family."""
        return bool(self.weights) and self.best_name == verdict.BLEND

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

    @property
    def metrics(self) -> dict[str, MetricScore]:
        """The winner's metrics, without the allowance for having picked it."""
        return self.best.metrics

    def to_frame(self) -> "pd.DataFrame":
        """Return every family's scores as a table.

        Returns
        -------
        DataFrame
            A row for each family and metric, with columns ``score``, ``low`` and ``high``.
        """
        import pandas as pd

        frames = {name: result.to_frame() for name, result in self.results.items()}
        return pd.concat(frames, names=["name"]).drop(columns="baseline")

    def to_dict(self) -> dict[str, Any]:
        """Return all but the models, splits and predictions, as ``json.dumps`` takes it.

        Returns
        -------
        dict
            By attribute, and with ``methods``. A number that is not finite is None.
        """
        names = "best_name metric score interval verdict beats_baseline rope failures weights"
        values = {name: getattr(self, name) for name in names.split()}
        values |= {
            name: getattr(self, name).to_dict("records") for name in ("leaderboard", "pairwise")
        }
        results = {name: result.to_dict() for name, result in self.results.items()}
        return dict(plain_data(values | {"results": results, "methods": self.methods()}))

    def methods(self) -> str:
        """Return a paragraph that states the design, for a paper.

        Returns
        -------
        str
            The splits, the models and their tuning, the intervals and tests, and the versions; then
            the sources.
        """
        order = dict.fromkeys([self.best_name, *self.results])
        designs = {name: self.results[name]._design for name in order}  # noqa: SLF001
        return write_methods(designs, compared=True)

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
