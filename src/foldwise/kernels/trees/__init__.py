"""Grows the very trees that scikit-learn grows, from columns that are ranked once per fold."""

import numpy as np

from foldwise.kernels.crew import Crew
from foldwise.kernels.trees.columns import rank_columns
from foldwise.kernels.trees.grower import NODE, Grower, Problem
from foldwise.kernels.trees.layout import MAX_ROWS

__all__ = ["MAX_ROWS", "NODE", "Grower", "Problem", "rank_columns", "warm_up"]


def warm_up() -> None:
    """Compile the entry points, or load them; each has one signature."""
    crew = Crew()
    problem = Problem(rank_columns(np.eye(2, dtype=np.float32), crew), np.arange(2.0), 2, 2)
    grower = Grower(problem, "gini", max_features=1, max_depth=1, min_split=2, min_leaf=1)
    grower.grow(0, None, 0.0, crew.check)
