"""Support vector machines, solved in libsvm's own steps from shared kernel rows."""

import numpy as np

from foldwise._utils.threads import NestedThreadPool
from foldwise.kernels._svm.formulas import KINDS, is_boundable
from foldwise.kernels._svm.layout import CANDIDATE, Desk
from foldwise.kernels._svm.points import arrange
from foldwise.kernels._svm.predicting import Predictor
from foldwise.kernels._svm.training import Problem, Solution, pair_up, slot_rows, train

__all__ = [
    "CANDIDATE",
    "KINDS",
    "Desk",
    "Predictor",
    "Problem",
    "Solution",
    "arrange",
    "is_boundable",
    "pair_up",
    "slot_rows",
    "train",
    "warm_up",
]


def warm_up() -> None:
    """Compile, or load, every entry point by fitting three points."""
    X, thread_pool = np.eye(3), NestedThreadPool()
    problem = Problem(
        arrange(X, 1, thread_pool), pair_up(np.ones(3, np.int64)), np.ones(3), np.ones(3)
    )
    solution = train(problem, np.ones(1, CANDIDATE), np.ones((1, 3)), thread_pool, Desk(0))
    Predictor(problem, solution, thread_pool).winners(X)
