"""Support vector machines, solved in libsvm's own steps from shared rows of the kernel matrix.

Docstrings name the function of libsvm that the code follows. They refer to ``svm.cpp`` as
scikit-learn ships it, which adds sample weights, ``max_iter`` and inner products by BLAS.
"""

import numpy as np

from foldwise._utils.threads import NestedThreadPool
from foldwise.kernels._svm.kernel_functions import KERNEL_TYPES, error_bounds_hold
from foldwise.kernels._svm.kernel_matrix import prepare_rows
from foldwise.kernels._svm.prediction import Predictor
from foldwise.kernels._svm.training import (
    SVMProblem,
    SVMSolution,
    class_pairs,
    coefficient_rows,
    train,
)
from foldwise.kernels._svm.workspace import CANDIDATE, ThreadWorkspace

__all__ = [
    "CANDIDATE",
    "KERNEL_TYPES",
    "Predictor",
    "SVMProblem",
    "SVMSolution",
    "ThreadWorkspace",
    "class_pairs",
    "coefficient_rows",
    "error_bounds_hold",
    "prepare_rows",
    "train",
    "warm_up",
]


def warm_up() -> None:
    """Compile, or load, every entry point by fitting three rows."""
    X, thread_pool = np.eye(3), NestedThreadPool()
    data, pairs = prepare_rows(X, 1, thread_pool), class_pairs(np.ones(3, np.int64))
    problem = SVMProblem(data, pairs, np.ones(3), np.ones(3))
    candidates, class_weights = np.ones(1, CANDIDATE), np.ones((1, 3))
    solution = train(problem, candidates, class_weights, thread_pool, ThreadWorkspace(0))
    Predictor(problem, solution, thread_pool).predict_classes(X)
