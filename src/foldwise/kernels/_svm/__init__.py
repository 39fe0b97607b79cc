"""Support vector machines, solved in libsvm's own steps from shared rows of the kernel matrix.

Docstrings name the function of libsvm that the code follows. They refer to ``svm.cpp`` as
scikit-learn ships it, which adds sample weights, ``max_iter`` and inner products by BLAS.
"""

from foldwise.kernels._svm.error_bounds import KERNEL_TYPES, error_bounds_hold
from foldwise.kernels._svm.prediction import Predictor, add_votes, fill_decisions
from foldwise.kernels._svm.rows import fill_squares, prepare_rows
from foldwise.kernels._svm.training import (
    SVMProblem,
    SVMSolution,
    class_pairs,
    coefficient_rows,
    solve_subproblems,
    train,
)
from foldwise.kernels._svm.workspace import CANDIDATE, ThreadWorkspace

ENTRIES = fill_squares, solve_subproblems, fill_decisions, add_votes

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
]
