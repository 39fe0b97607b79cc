"""What the linear rules take from scikit-learn's and SciPy's private modules."""

from typing import Literal

import sklearn
from scipy.optimize import _lbfgsb_py as scipy_lbfgs
from sklearn._loss.loss import HalfBinomialLoss, HalfMultinomialLoss
from sklearn.linear_model import _cd_fast as coordinate_descent
from sklearn.linear_model._base import _pre_fit as prepare_descent
from sklearn.linear_model._base import _preprocess_data as centre_data
from sklearn.linear_model._base import _rescale_data as weigh_data
from sklearn.linear_model._coordinate_descent import _set_order as set_order
from sklearn.linear_model._logistic import _LOGISTIC_SOLVER_CONVERGENCE_MSG as LOGISTIC_ADVICE
from sklearn.linear_model._logistic import _check_solver as check_logistic_solver
from sklearn.linear_model._ridge import _ridge_regression as solve_ridge
from sklearn.utils.optimize import _check_optimize_result as report_optimum
from sklearn.utils.validation import _check_sample_weight as check_weights

# How LogisticRegression lays out the coefficients of several classes; predictions round by it.
COEF_ORDER: Literal["C", "F"] = "C" if sklearn.__version__.startswith("1.8") else "F"

__all__ = [
    "COEF_ORDER",
    "LOGISTIC_ADVICE",
    "HalfBinomialLoss",
    "HalfMultinomialLoss",
    "centre_data",
    "check_logistic_solver",
    "check_weights",
    "coordinate_descent",
    "prepare_descent",
    "report_optimum",
    "scipy_lbfgs",
    "set_order",
    "solve_ridge",
    "weigh_data",
]
