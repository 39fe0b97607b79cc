"""Fits a positive, skewed target as it is or on a log scale, and keeps predictions in range."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import skew
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from foldwise._utils.typing import Estimator
from foldwise.study._problem.problem import StudyProblem

_SKEWNESS = 1.0


@dataclass(frozen=True)
class SkewedTarget:
    """The range that predictions keep to, and whether the metric is one of relative errors."""

    low: float
    high: float
    is_relative: bool

    @classmethod
    def of(cls, problem: StudyProblem) -> "SkewedTarget | None":
        """Return it for a target that is never negative, and skewed or judged relatively."""
        y, metric = problem.y, problem.metric
        is_relative = metric.takes_logs or metric.function == "mean_absolute_percentage_error"
        if problem.labels or y.min() < 0 or not (is_relative or skew(y) > _SKEWNESS):
            return None
        # New rows may lie beyond those seen, but a linear model's exponential has no limit.
        return cls(float(f"{y.min() / 2:.2g}"), float(f"{2 * y.max():.2g}"), is_relative)

    def wrap(self, regressor: Estimator) -> Estimator:
        """Return the regressor for the target as it is, standardised."""
        transformer = self.transformer(log=False)
        return TransformedTargetRegressor(regressor, transformer=transformer, check_inverse=False)  # type: ignore[no-any-return]

    def transformer(self, log: bool) -> Pipeline:
        """Return the target's transformer. Only its inverse clips."""
        limits = {"a_min": self.low, "a_max": self.high}
        clip = FunctionTransformer(inverse_func=np.clip, inv_kw_args=limits, check_inverse=False)
        functions = (np.log, np.exp) if self.low > 0 else (np.log1p, np.expm1)
        logs = [("log", FunctionTransformer(*functions, check_inverse=False))] * log
        return Pipeline([("clip", clip), *logs, ("scale", StandardScaler())])
