"""The processes that the calibration draws data from, and the models that it runs on them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, scale
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks import tables
from foldwise import GridSearchCV
from foldwise._metrics.facts import METRICS

FRESH_ROWS = 20_000
GROUP_SIZE = 10
HALF = 3  # Of the six features that matter.
NOISES = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "t3": lambda rng, n: rng.standard_t(3, n) / 3**0.5,
    "t4": lambda rng, n: rng.standard_t(4, n) / 2**0.5,
    "skewed": lambda rng, n: (rng.lognormal(0, 1, n) - np.e**0.5) / (np.e**2 - np.e) ** 0.5,
}


@dataclass(frozen=True)
class Setting:
    """A process, a metric, and the models that are run.

    `strengths` scales the effect of each half of the features. With `twins`, the one model is run
    on each half. A `table` is a real population, whose other rows are the fresh ones.
    """

    metric: str
    n_rows: int
    models: str = "linear tree"
    strengths: tuple[float, float] = (1.0, 0.3)
    noise: str = "normal"
    positives: float = 0.5
    n_columns: int = 2 * HALF
    grouped: bool = False
    weighted: bool = False
    twins: bool = False
    hold_out: bool = False
    table: Callable | None = None

    @property
    def classify(self):
        return METRICS[self.metric].reads != "numbers"

    def draw(self, rng):
        """Return a data set and fresh rows, each as X, y, groups and weights."""
        if self.table is None:
            return self._simulate(self.n_rows, rng), self._simulate(FRESH_ROWS, rng)
        X, y = population(self.table)
        drawn, rest = np.split(rng.permutation(len(y)), [self.n_rows])
        return [(X[rows], y[rows], None, None) for rows in (drawn, rest[: FRESH_ROWS // 2])]

    def families(self):
        searches = {name: self.search(name) for name in self.models.split()}
        if not self.twins:
            return searches
        halves = {"first": slice(HALF), "second": slice(HALF, None)}
        return {
            name: make_pipeline(FunctionTransformer(partial(_columns, half)), searches[self.models])
            for name, half in halves.items()
        }

    def search(self, name, cv=2):
        classifier, regressor, grid = _MODELS[name]
        model = classifier if self.classify else regressor
        return GridSearchCV(model, grid, cv=cv, scoring=self.metric, n_jobs=1) if grid else model

    def _simulate(self, n_rows, rng):
        X, noise = rng.standard_normal((n_rows, self.n_columns)), NOISES[self.noise](rng, n_rows)
        groups = np.arange(n_rows) // GROUP_SIZE if self.grouped else None
        if self.grouped:  # Half the variance of the features and of the noise is the group's.
            shared = rng.standard_normal((n_rows // GROUP_SIZE, self.n_columns + 1))[groups]
            X, noise = (X + shared[:, 1:]) / np.sqrt(2), (noise + shared[:, 0]) / np.sqrt(2)
        halves = X[:, :HALF], X[:, HALF:]
        effects = [0.8 * x[:, 0] + 0.4 * x[:, 1] + 0.8 * np.sign(x[:, 2]) for x in halves]
        y = np.dot(self.strengths, effects) + noise
        if self.positives != 0.5 or not any(self.strengths):  # The classes have a fixed size.
            y -= np.quantile(y, 1 - self.positives)
        weights = rng.lognormal(0.4 * X[:, 0], 0.6) if self.weighted else None
        return X, (y > 0).astype(int) if self.classify else y, groups, weights


def _columns(which, X):
    return X[:, which]


@cache
def population(table):
    X, y = table()
    return scale(pd.get_dummies(pd.DataFrame(X), dtype=float).to_numpy()), np.asarray(y)


_TREES = DecisionTreeClassifier(random_state=0), DecisionTreeRegressor(random_state=0)
_NEIGHBOURS = KNeighborsClassifier(), KNeighborsRegressor()
_BOOSTED = {"n_estimators": 30, "learning_rate": 0.15, "max_depth": 2, "random_state": 0}
_MODELS = {
    "linear": (RidgeClassifier(), Ridge(), {"alpha": [1, 30, 1000]}),
    "logistic": (LogisticRegression(), None, None),
    "least-squares": (None, LinearRegression(), None),
    "tree": (*_TREES, {"max_depth": [2, 4, 6]}),
    "leafy-tree": (*_TREES, {"min_samples_leaf": [10, 30]}),
    "neighbours": (*_NEIGHBOURS, {"n_neighbors": [1, 5, 15]}),
    "boosting": (
        GradientBoostingClassifier(**_BOOSTED),
        GradientBoostingRegressor(**_BOOSTED),
        None,
    ),
    "40-neighbours": (*_NEIGHBOURS, {"n_neighbors": range(1, 21), "p": [1, 2]}),
    "40-trees": (*_TREES, {"max_depth": range(1, 9), "max_features": range(1, 6)}),
}
_EQUAL, _NOISE, _RARE = {"strengths": (1, 1), "twins": True}, {"strengths": (0, 0)}, 0.05

# The method's constants were chosen on these.
TUNED = {
    "accuracy, 100 rows": Setting("accuracy", 100),
    "accuracy, 500 rows in 50 groups": Setting("accuracy", 500, grouped=True),
    "accuracy, 2000 rows": Setting("accuracy", 2000),
    "accuracy, 2000 rows, one hold-out": Setting("accuracy", 2000, hold_out=True),
    "accuracy, 300 weighted rows": Setting("accuracy", 300, weighted=True),
    "r2, 40 rows": Setting("r2", 40),
    "r2, 100 rows": Setting("r2", 100),
    "r2, 500 rows in 50 groups": Setting("r2", 500, grouped=True),
    "r2, 2000 rows": Setting("r2", 2000),
    "r2, 300 rows, boosting": Setting("r2", 300, "linear boosting"),
    "r2, 200 rows, t3 noise": Setting("r2", 200, noise="t3"),
    "r2, 200 rows, skewed noise": Setting("r2", 200, noise="skewed"),
    "r2, 100 rows of 50 columns": Setting("r2", 100, "least-squares linear", n_columns=50),
    "AUC, 600 rows, 5% positive": Setting("roc_auc", 600, "linear leafy-tree", positives=_RARE),
    "F1, 600 rows, 5% positive": Setting("f1", 600, "logistic tree", positives=_RARE),
    "log loss, 200 rows": Setting("neg_log_loss", 200, "logistic boosting"),
    "AUC, 500 census rows": Setting("roc_auc", 500, "linear tree", table=tables.adult),
    "pure noise, 100 rows": Setting("accuracy", 100, **_NOISE),
    "equal trees, 100 rows": Setting("accuracy", 100, "tree", **_EQUAL),
    "equal ridges, 300 rows": Setting("r2", 300, "linear", **_EQUAL),
    "average precision, 1000 rows, 5% positive": Setting(
        "average_precision", 1000, "logistic leafy-tree", positives=_RARE
    ),
    "Brier score, 400 rows, boosting": Setting("neg_brier_score", 400, "logistic boosting"),
    "absolute error, 150 rows, t3 noise": Setting("neg_mean_absolute_error", 150, noise="t3"),
    "RMSE, 1000 rows, t4 noise": Setting("neg_root_mean_squared_error", 1000, noise="t4"),
    "r2, 300 weighted rows in 30 groups": Setting("r2", 300, grouped=True, weighted=True),
    "AUC near 0.92, 80 rows": Setting("roc_auc", 80, "logistic neighbours", strengths=(3.5, 0)),
    "macro F1, 300 churn rows": Setting("f1_macro", 300, "logistic tree", table=tables.churn),
    "r2, 400 Parkinson's rows": Setting("r2", 400, "neighbours tree", table=tables.parkinsons),
    "accuracy, 400 letters": Setting("accuracy", 400, "neighbours linear", table=tables.letters),
    "equal neighbours by AUC, 300 rows": Setting("roc_auc", 300, "neighbours", **_EQUAL),
    "accuracy, 1200 rows, neighbours": Setting("accuracy", 1200, "neighbours logistic"),
    "balanced accuracy, 800 rows, 5% positive": Setting(
        "balanced_accuracy", 800, "logistic tree", positives=_RARE
    ),
    "recall, 400 rows, 20% positive": Setting("recall", 400, "logistic tree", positives=0.2),
    "average precision, 500 rows, 10% positive": Setting(
        "average_precision", 500, "logistic boosting", positives=0.1
    ),
    "log loss, 1500 rows, 5% positive": Setting(
        "neg_log_loss", 1500, "logistic boosting", positives=_RARE
    ),
    "AUC, 400 weighted rows in 40 groups": Setting(
        "roc_auc", 400, "logistic boosting", grouped=True, weighted=True
    ),
    "squared error, 250 rows, boosting": Setting(
        "neg_mean_squared_error", 250, "least-squares boosting"
    ),
    "r2, 500 rows, t4 noise": Setting("r2", 500, "least-squares tree", noise="t4"),
    "absolute error, 1000 rows, skewed noise": Setting(
        "neg_mean_absolute_error", 1000, noise="skewed"
    ),
    "r2, 150 rows of 40 columns": Setting("r2", 150, "least-squares linear", n_columns=40),
    "r2, 1500 rows, one hold-out": Setting("r2", 1500, hold_out=True),
    "Brier score, 250 churn rows": Setting(
        "neg_brier_score", 250, "logistic leafy-tree", table=tables.churn
    ),
    "accuracy, 300 census rows": Setting("accuracy", 300, "logistic tree", table=tables.adult),
    "absolute error, 300 Parkinson's rows": Setting(
        "neg_mean_absolute_error", 300, "least-squares neighbours", table=tables.parkinsons
    ),
    "equal logistic models by log loss, 200 rows": Setting(
        "neg_log_loss", 200, "logistic", **_EQUAL
    ),
}
# These were first run once the constants were fixed.
HELD_BACK = {
    "accuracy, 60 rows": Setting("accuracy", 60, "logistic tree"),
    "accuracy, 3000 rows in 300 groups": Setting("accuracy", 3000, "linear tree", grouped=True),
    "accuracy, 1500 churn rows": Setting("accuracy", 1500, "linear tree", table=tables.churn),
    "accuracy, 250 red wines": Setting("accuracy", 250, "neighbours tree", table=tables.wine),
    "AUC, 150 rows": Setting("roc_auc", 150, "linear neighbours"),
    "AUC, 1500 rows, boosting": Setting("roc_auc", 1500, "logistic boosting"),
    "AUC, 2000 rows, 5% positive": Setting("roc_auc", 2000, "linear leafy-tree", positives=_RARE),
    "AUC, 1000 churn rows": Setting("roc_auc", 1000, "linear tree", table=tables.churn),
    "F1, 400 rows, 30% positive": Setting("f1", 400, "linear tree", positives=0.3),
    "precision, 600 rows, 25% positive": Setting("precision", 600, "logistic tree", positives=0.25),
    "recall, 600 churn rows": Setting("recall", 600, "linear tree", table=tables.churn),
    "log loss, 1000 weighted rows": Setting(
        "neg_log_loss", 1000, "logistic boosting", weighted=True
    ),
    "Brier score, 600 rows in 60 groups": Setting(
        "neg_brier_score", 600, "logistic leafy-tree", grouped=True
    ),
    "r2, 70 rows, neighbours": Setting("r2", 70, "least-squares neighbours"),
    "r2, 1200 rows, boosting": Setting("r2", 1200, "linear boosting"),
    "r2, 800 weighted rows": Setting("r2", 800, "linear leafy-tree", weighted=True),
    "r2, 400 rows, t3 noise": Setting("r2", 400, "least-squares neighbours", noise="t3"),
    "r2, 700 Parkinson's rows": Setting("r2", 700, "linear tree", table=tables.parkinsons),
    "RMSE, 300 rows, skewed noise": Setting("neg_root_mean_squared_error", 300, noise="skewed"),
    "absolute error, 1500 rows in 150 groups": Setting(
        "neg_mean_absolute_error", 1500, grouped=True
    ),
    "absolute error, 500 Parkinson's rows, trees": Setting(
        "neg_mean_absolute_error", 500, "tree leafy-tree", table=tables.parkinsons
    ),
    "equal trees by r2, 200 rows": Setting("r2", 200, "tree", **_EQUAL),
    "equal ridges by accuracy, 1000 rows": Setting("accuracy", 1000, "linear", **_EQUAL),
}
SETTINGS = TUNED | HELD_BACK
# These are also run as a study runs its families: with no inner loop, and with a blend.
FLAT = [
    "accuracy, 100 rows",
    "accuracy, 500 rows in 50 groups",
    "accuracy, 2000 rows",
    "r2, 40 rows",
    "r2, 100 rows",
    "r2, 2000 rows",
    "r2, 200 rows, skewed noise",
    "r2, 400 Parkinson's rows",
    "AUC, 600 rows, 5% positive",
    "AUC, 500 census rows",
    "macro F1, 300 churn rows",
    "pure noise, 100 rows",
]

# For a search's own estimate.
TUNED_SEARCHES = {
    "accuracy, neighbours, 100 rows": Setting("accuracy", 100, "40-neighbours"),
    "accuracy, trees, 100 rows of noise": Setting("accuracy", 100, "40-trees", **_NOISE),
    "r2, trees, 100 rows": Setting("r2", 100, "40-trees"),
    "r2, neighbours, 100 rows of noise": Setting("r2", 100, "40-neighbours", **_NOISE),
    "AUC, trees, 100 rows": Setting("roc_auc", 100, "40-trees"),
    "accuracy, trees, 1000 rows": Setting("accuracy", 1000, "40-trees"),
}
HELD_BACK_SEARCHES = {
    "AUC, neighbours, 100 churn rows": Setting("roc_auc", 100, "40-neighbours", table=tables.churn),
    "r2, neighbours, 100 rows": Setting("r2", 100, "40-neighbours"),
    "r2, trees, 500 rows in 50 groups": Setting("r2", 500, "40-trees", grouped=True),
}
SEARCHES = TUNED_SEARCHES | HELD_BACK_SEARCHES
