"""What racing and Bayesian search share: they steer by scores as those come in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foldwise._engine.request import Cell


def steering_scores(refit: Any, rows: Sequence[Sequence[Cell]]) -> NDArray[np.float64]:
    """Return the scores by the metric that `refit` names; NaN where a cell has no real one."""
    metric = getattr(refit, "metric", refit)

    def score(cell: Cell) -> Any:
        if cell.fit_error or cell.score_error:
            return np.nan
        if not isinstance(cell.test, dict):
            return cell.test
        if not isinstance(metric, str) or metric not in cell.test:
            raise ValueError(
                f"This search steers by one metric. Set refit to one of {sorted(cell.test)}."
            )
        return cell.test[metric]

    return np.array([[score(cell) for cell in row] for row in rows], dtype=float)
