"""The iterative solvers of linear models, in scikit-learn's steps and with its rounding."""

from foldwise.kernels._linear.l1_logistic import L1Problem, run_l1_logistic, solve_l1_logistic
from foldwise.kernels._linear.sag import SagRun, SagSettings, run_sag
from foldwise.kernels._linear.sgd import (
    LOSSES,
    SCHEDULES,
    SgdRows,
    SgdRun,
    SgdSettings,
    compress,
    run_sgd,
    sgd_rows,
)

ENTRIES = run_sag, run_sgd, compress, run_l1_logistic

__all__ = [
    "LOSSES",
    "SCHEDULES",
    "L1Problem",
    "SagRun",
    "SagSettings",
    "SgdRows",
    "SgdRun",
    "SgdSettings",
    "sgd_rows",
    "solve_l1_logistic",
]
