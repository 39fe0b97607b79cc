"""One fold's training rows, validated once, and what the SVM parameters mean on them."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from foldwise._rules.common import only_sample_weight
from foldwise._utils.typing import (
    Array,
    ArrayLike,
    Estimator,
    FloatArray,
    IntArray,
    MatrixLike,
    Params,
)
from foldwise.sharing.rule import StepAside, Training
from foldwise.sharing.spec import freeze

UNUSED_BY_KERNEL_FUNCTION = {
    "linear": ("gamma", "degree", "coef0"),
    "poly": (),
    "rbf": ("degree", "coef0"),
    "sigmoid": ("degree",),
}

_LIBSVM_LAYOUT = {"dtype": np.float64, "order": "C"}


class SVMFold:
    """Training rows for estimators of class `cls`, and the order in which libsvm sees them.

    Attributes
    ----------
    X, y : ndarray
        All rows, validated.
    classes : ndarray or None
        The sorted labels; None in a regression.
    kept : ndarray
        The rows of positive weight, as left by libsvm's ``remove_zero_weight``. Support vectors
        are numbered among these.
    order : ndarray
        Positions in `kept`, sorted by class as by libsvm's ``svm_group_classes``.
    class_sizes : ndarray
        How many kept rows each class has; a regression has one class.
    weights : ndarray
        The sample weight of each row of `X`.
    validator : estimator
        An unfitted estimator that records the number and names of the features.
    """

    def __init__(self, cls: type[Estimator], training: Training) -> None:
        if issparse(training.X):
            raise StepAside("the data is sparse")
        self.validator = cls()
        self.X, self.y = self._validate(training.X, training.y)
        self.weights = _sample_weights(training, len(self.X))
        self.kept = np.flatnonzero(self.weights > 0)
        self.classes: Array | None = None
        codes: IntArray = np.zeros(len(self.X), np.intp)
        if issubclass(cls, ClassifierMixin):
            self.classes, codes = _encode_labels(self.y)
        self.class_sizes = np.bincount(codes[self.kept], minlength=codes.max() + 1)
        if not self.class_sizes.all():
            raise StepAside("a class has no row of positive weight")
        self.order = np.argsort(codes[self.kept], kind="stable")
        self._class_weights: dict[Hashable, FloatArray] = {}

    def _validate(self, X: MatrixLike, y: ArrayLike) -> tuple[FloatArray, Array]:
        if _is_finite_array(X, 2) and _is_finite_array(y, 1) and len(X) == len(y):
            self.validator.n_features_in_ = X.shape[1]
            return np.ascontiguousarray(X, np.float64), y
        X, y = validate_data(self.validator, X, y, **_LIBSVM_LAYOUT)
        return X, y

    def validate_test_rows(self, X: MatrixLike) -> FloatArray:
        """Validate rows to predict on, as the fitted estimator would."""
        named = hasattr(self.validator, "feature_names_in_")
        if not named and _is_finite_array(X, 2) and X.shape[1] == self.X.shape[1]:
            return np.ascontiguousarray(X, np.float64)
        rows: FloatArray = validate_data(self.validator, X, reset=False, **_LIBSVM_LAYOUT)
        return rows

    def kernel_function(self, params: Params) -> tuple[str, int, float, float]:
        """Return a kernel function's name, degree, gamma and coef0; zero for unused ones."""
        unused, gamma = UNUSED_BY_KERNEL_FUNCTION[params["kernel"]], self.gamma(params["gamma"])
        return (
            params["kernel"],
            0 if "degree" in unused else int(params["degree"]),
            0.0 if "gamma" in unused else float(gamma),
            0.0 if "coef0" in unused else float(params["coef0"]),
        )

    def gamma(self, gamma: float | str) -> float:
        """Return the number that this value of the parameter stands for."""
        if not isinstance(gamma, str):
            return gamma
        return self._scaled_gamma if gamma == "scale" else 1.0 / self.X.shape[1]

    @cached_property
    def _scaled_gamma(self) -> float:
        variance: Any = self.X.var()  # scikit-learn's gamma keeps NumPy's type.
        gamma: float = 1.0 / (self.X.shape[1] * variance) if variance != 0 else 1.0
        return gamma

    def class_weights(self, class_weight: Mapping[Any, float] | str | None) -> FloatArray:
        """Return each class's factor on C for this value of the parameter."""
        key = freeze(class_weight)
        if key not in self._class_weights:
            self._class_weights[key] = (
                np.ones(len(self.class_sizes))
                if class_weight is None
                else compute_class_weight(class_weight, classes=self.classes, y=self.y)
            )
        return self._class_weights[key]


def _is_finite_array(array: object, ndim: int) -> bool:
    """Recognise input that needs converting only: validation costs more than a small fit."""
    if type(array) is not np.ndarray or array.ndim != ndim or not array.size:
        return False
    return array.dtype.char in "bBhHiIlLqQ" or (
        array.dtype.char in "fd" and bool(np.isfinite(array).all())
    )


def _encode_labels(y: Array) -> tuple[Array, IntArray]:
    """Return the classes and each row's position among them."""
    classes, codes = np.unique(y, return_inverse=True)
    # Integers are always labels, though scikit-learn warns when most of them are distinct.
    if y.dtype.kind not in "iu" or 2 * len(classes) >= len(y):
        check_classification_targets(y)
    if len(classes) < 2:
        raise StepAside("the fold has only one class")
    return classes, codes


def _sample_weights(training: Training, n_rows: int) -> FloatArray:
    given = only_sample_weight(training)
    if given is None:
        return np.ones(n_rows)
    weights = np.asarray(given, np.float64)
    usable = weights.flags.c_contiguous and _is_finite_array(weights, 1)
    if weights.shape != (n_rows,) or not usable:
        raise StepAside("sample_weight is not one finite number for each row")
    return weights
