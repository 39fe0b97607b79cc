"""What the linear rules take from scikit-learn's and SciPy's private modules."""

from typing import Literal

from scipy.optimize import _lbfgsb, _lbfgsb_py
from sklearn._loss.loss import HalfBinomialLoss, HalfMultinomialLoss
from sklearn.linear_model import _cd_fast
from sklearn.linear_model._base import (
    SPARSE_INTERCEPT_DECAY,
    _pre_fit,
    _preprocess_data,
    _rescale_data,
)
from sklearn.linear_model._coordinate_descent import _set_order
from sklearn.linear_model._logistic import _LOGISTIC_SOLVER_CONVERGENCE_MSG
from sklearn.linear_model._ridge import _ridge_regression
from sklearn.linear_model._sag import get_auto_step_size, sag_solver
from sklearn.svm import _liblinear
from sklearn.svm._base import _get_liblinear_solver_type
from sklearn.svm._classes import _validate_dual_parameter
from sklearn.utils.optimize import _check_optimize_result
from sklearn.utils.validation import _check_sample_weight

from foldwise._compat.attributes import PrivateAttribute
from foldwise._compat.version import FROM_1_10, MINOR

_prepare_data = PrivateAttribute("sklearn.linear_model.RidgeClassifier", "_prepare_data")

_SGD = "sklearn.linear_model.SGDClassifier"
_expanded_class_weight = PrivateAttribute(_SGD, "_expanded_class_weight")
_get_loss_function = PrivateAttribute(_SGD, "_get_loss_function")
_loss_function_ = PrivateAttribute(_SGD, "_loss_function_")
_more_validate_params = PrivateAttribute(_SGD, "_more_validate_params")

# How LogisticRegression lays out the coefficients of several classes; predictions round by it.
COEF_ORDER: Literal["C", "F"] = "C" if MINOR == "1.8" else "F"
sparse_coordinate_descent = getattr(
    _cd_fast, "enet_coordinate_descent_sparse" if FROM_1_10 else "sparse_enet_coordinate_descent"
)


def penalty_params(C: float) -> dict[str, float]:
    """Return a LogisticRegression's ``C`` as the keyword that is not deprecated."""
    return {"alpha": 1 / C} if FROM_1_10 else {"C": C}


__all__ = [
    "COEF_ORDER",
    "SPARSE_INTERCEPT_DECAY",
    "_LOGISTIC_SOLVER_CONVERGENCE_MSG",
    "HalfBinomialLoss",
    "HalfMultinomialLoss",
    "_cd_fast",
    "_check_optimize_result",
    "_check_sample_weight",
    "_get_liblinear_solver_type",
    "_lbfgsb",
    "_lbfgsb_py",
    "_liblinear",
    "_pre_fit",
    "_prepare_data",
    "_preprocess_data",
    "_rescale_data",
    "_ridge_regression",
    "_set_order",
    "_validate_dual_parameter",
    "get_auto_step_size",
    "sag_solver",
]
