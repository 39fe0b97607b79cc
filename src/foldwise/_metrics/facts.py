"""The table of scikit-learn's metrics: names, titles, ranges and the responses that they read."""

import math
from dataclasses import dataclass
from typing import Literal

type Bounds = tuple[float, float]
# "numbers" and "labels" come from predict; "scores" are decision values or probabilities.
type Reads = Literal["numbers", "labels", "scores", "probabilities"]

_UNIT = (0.0, 1.0)
_CORRELATION = (-1.0, 1.0)
_AT_MOST_ONE = (-math.inf, 1.0)
_LOSS = (0.0, math.inf)
_LOSS_SUFFIXES = ("_error", "_loss", "_deviance", "likelihood_ratio")


@dataclass(frozen=True)
class MetricFacts:
    """One row of the table.

    Attributes
    ----------
    function : str
        The function's name in `sklearn.metrics`.
    bounds : (float, float)
        The range of the function's value, before a scorer negates it.
    reads : {"numbers", "labels", "scores", "probabilities"}
        The response that it is computed from.
    name, title : str
        The scorer's name, and its name in a report. Empty unless a study offers the metric.
    binary_only : bool
        Whether that scorer needs exactly two classes.
    """

    function: str
    bounds: Bounds
    reads: Reads
    name: str = ""
    title: str = ""
    binary_only: bool = False

    @property
    def methods(self) -> tuple[str, ...]:
        """The estimator methods that give the response, the preferred one first."""
        if self.reads == "scores":
            return ("decision_function", "predict_proba")
        return ("predict_proba",) if self.reads == "probabilities" else ("predict",)

    @property
    def takes_logs(self) -> bool:
        """Whether it compares logarithms, and so needs numbers that are not negative."""
        return self.function.endswith("_log_error")

    def suits(self, n_classes: int) -> bool:
        """Tell whether it can score a target with this many classes; 0 means regression."""
        if self.binary_only:
            return n_classes == 2
        return (self.reads == "numbers") == (n_classes == 0)


# fmt: off
_TABLE = (
    MetricFacts("r2_score", _AT_MOST_ONE, "numbers", "r2", "R²"),
    MetricFacts("root_mean_squared_error", _LOSS, "numbers",
                "neg_root_mean_squared_error", "negated root mean squared error"),
    MetricFacts("root_mean_squared_log_error", _LOSS, "numbers",
                "neg_root_mean_squared_log_error", "negated root mean squared log error"),
    MetricFacts("mean_squared_error", _LOSS, "numbers",
                "neg_mean_squared_error", "negated mean squared error"),
    MetricFacts("mean_absolute_error", _LOSS, "numbers",
                "neg_mean_absolute_error", "negated mean absolute error"),
    MetricFacts("median_absolute_error", _LOSS, "numbers",
                "neg_median_absolute_error", "negated median absolute error"),
    MetricFacts("mean_absolute_percentage_error", _LOSS, "numbers",
                "neg_mean_absolute_percentage_error", "negated mean relative error"),
    MetricFacts("accuracy_score", _UNIT, "labels", "accuracy", "accuracy"),
    MetricFacts("balanced_accuracy_score", _UNIT, "labels",
                "balanced_accuracy", "balanced accuracy"),
    MetricFacts("f1_score", _UNIT, "labels", "f1_macro", "macro F1"),
    MetricFacts("f1_score", _UNIT, "labels", "f1_weighted", "weighted F1"),
    MetricFacts("precision_score", _UNIT, "labels", "precision_macro", "macro precision"),
    MetricFacts("recall_score", _UNIT, "labels", "recall_macro", "macro recall"),
    MetricFacts("matthews_corrcoef", _CORRELATION, "labels",
                "matthews_corrcoef", "Matthews correlation"),
    MetricFacts("f1_score", _UNIT, "labels", "f1", "F1", binary_only=True),
    MetricFacts("precision_score", _UNIT, "labels", "precision", "precision", binary_only=True),
    MetricFacts("recall_score", _UNIT, "labels", "recall", "recall", binary_only=True),
    MetricFacts("roc_auc_score", _UNIT, "scores", "roc_auc", "ROC AUC", binary_only=True),
    MetricFacts("average_precision_score", _UNIT, "scores",
                "average_precision", "average precision", binary_only=True),
    MetricFacts("brier_score_loss", _LOSS, "probabilities",
                "neg_brier_score", "negated Brier score", binary_only=True),
    MetricFacts("roc_auc_score", _UNIT, "probabilities",
                "roc_auc_ovr", "one-against-rest ROC AUC"),
    MetricFacts("log_loss", _LOSS, "probabilities", "neg_log_loss", "negated log loss"),

    MetricFacts("explained_variance_score", _AT_MOST_ONE, "numbers"),
    MetricFacts("d2_absolute_error_score", _AT_MOST_ONE, "numbers"),
    MetricFacts("d2_pinball_score", _AT_MOST_ONE, "numbers"),
    MetricFacts("d2_tweedie_score", _AT_MOST_ONE, "numbers"),
    MetricFacts("d2_brier_score", _AT_MOST_ONE, "probabilities"),
    MetricFacts("d2_log_loss_score", _AT_MOST_ONE, "probabilities"),
    MetricFacts("top_k_accuracy_score", _UNIT, "scores"),
    MetricFacts("fbeta_score", _UNIT, "labels"),
    MetricFacts("jaccard_score", _UNIT, "labels"),
    MetricFacts("cohen_kappa_score", _CORRELATION, "labels"),
    MetricFacts("adjusted_mutual_info_score", _CORRELATION, "labels"),
    MetricFacts("adjusted_rand_score", _CORRELATION, "labels"),
    MetricFacts("completeness_score", _UNIT, "labels"),
    MetricFacts("fowlkes_mallows_score", _UNIT, "labels"),
    MetricFacts("homogeneity_score", _UNIT, "labels"),
    MetricFacts("normalized_mutual_info_score", _UNIT, "labels"),
    MetricFacts("rand_score", _UNIT, "labels"),
    MetricFacts("v_measure_score", _UNIT, "labels"),
)
# fmt: on

# The metrics that a study offers, by scorer name.
METRICS = {facts.name: facts for facts in _TABLE if facts.name}
# Each function's first row.
BY_FUNCTION = {facts.function: facts for facts in reversed(_TABLE)}
SHORT_NAMES = {
    "auc": "roc_auc",
    "mcc": "matthews_corrcoef",
    "rmse": "neg_root_mean_squared_error",
    "rmsle": "neg_root_mean_squared_log_error",
    "mse": "neg_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "mape": "neg_mean_absolute_percentage_error",
    **{name.removeprefix("neg_"): name for name in METRICS if name.startswith("neg_")},
}


def bounds_of(function: str, rescaled: bool = False) -> Bounds:
    """Return the range of scikit-learn's function of this name.

    If it is not in the table, or is `rescaled` by a keyword, only a loss has a known bound.
    """
    if function in BY_FUNCTION and not rescaled:
        return BY_FUNCTION[function].bounds
    return _LOSS if function.endswith(_LOSS_SUFFIXES) else (-math.inf, math.inf)


def is_mean_over_rows(function: str) -> bool:
    """Tell whether scikit-learn's function of this name is defined on a single row."""
    return function == "accuracy_score" or function.startswith("mean_")
