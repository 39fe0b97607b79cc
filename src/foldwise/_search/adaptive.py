"""What racing and Bayesian search share: they steer by scores as those come in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foldwise._engine import FitResult


def steering_scores(refit: Any, rows: Sequence[Sequence[FitResult]]) -> NDArray[np.float64]:
    """Return the scores by the metric that `refit` names; NaN where a cell has no real one."""
    metric = getattr(refit, "metric", refit)

    def score(fit_result: FitResult) -> Any:
        if fit_result.fit_error or fit_result.score_error:
            return np.nan
        if not isinstance(fit_result.test, dict):
            return fit_result.test
        if not isinstance(metric, str) or metric not in fit_result.test:
            raise ValueError(
                f"This search steers by one metric. Set refit to one of {sorted(fit_result.test)}."
            )
        return fit_result.test[metric]

    return np.array([[score(fit_result) for fit_result in row] for row in rows], dtype=float)
