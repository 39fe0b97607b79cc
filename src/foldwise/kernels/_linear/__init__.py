"""The stochastic solvers of linear models, in scikit-learn's steps and with its rounding."""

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

ENTRIES = run_sag, run_sgd, compress

__all__ = [
    "LOSSES",
    "SCHEDULES",
    "SagRun",
    "SagSettings",
    "SgdRows",
    "SgdRun",
    "SgdSettings",
    "sgd_rows",
]
