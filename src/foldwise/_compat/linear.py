"""What the linear rules take from scikit-learn's and SciPy's private modules."""

from typing import Literal

from scipy.optimize import _lbfgsb, _lbfgsb_py
from sklearn._loss.loss import HalfBinomialLoss, HalfMultinomialLoss
from sklearn.linear_model import _cd_fast
from sklearn.linear_model._base import _pre_fit, _preprocess_data, _rescale_data
from sklearn.linear_model._coordinate_descent import _set_order
from sklearn.linear_model._logistic import _LOGISTIC_SOLVER_CONVERGENCE_MSG, _check_solver
from sklearn.linear_model._ridge import _ridge_regression
from sklearn.utils.optimize import _check_optimize_result
from sklearn.utils.validation import _check_sample_weight

from foldwise._compat.attributes import PrivateAttribute
from foldwise._compat.version import MINOR

_prepare_data = PrivateAttribute("sklearn.linear_model.RidgeClassifier", "_prepare_data")

# How LogisticRegression lays out the coefficients of several classes; predictions round by it.
COEF_ORDER: Literal["C", "F"] = "C" if MINOR == "1.8" else "F"

__all__ = [
    "COEF_ORDER",
    "_LOGISTIC_SOLVER_CONVERGENCE_MSG",
    "HalfBinomialLoss",
    "HalfMultinomialLoss",
    "_cd_fast",
    "_check_optimize_result",
    "_check_sample_weight",
    "_check_solver",
    "_lbfgsb",
    "_lbfgsb_py",
    "_pre_fit",
    "_prepare_data",
    "_preprocess_data",
    "_rescale_data",
    "_ridge_regression",
    "_set_order",
]
