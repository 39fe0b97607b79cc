"""One fold's training rows, validated once and put in the order in which libsvm sees them."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from foldwise.sharing.rule import StepAside, Training
from foldwise.sharing.spec import freeze

_AS_LIBSVM_WANTS = {"dtype": np.float64, "order": "C"}


class Fold:
    """Training rows for estimators of class `kind`.

    Attributes
    ----------
    X, y : ndarray
        All rows, validated.
    classes : ndarray or None
        The sorted labels; None in a regression.
    kept : ndarray
        The rows of positive weight. libsvm numbers its support vectors among these.
    order : ndarray
        Positions in `kept`, sorted by class.
    class_sizes : ndarray
        How many kept rows each class has; a regression has one class.
    weights : ndarray
        One for each of all rows.
    witness : estimator
        Unfitted, but it has seen the number and names of the features.
    """

    def __init__(self, kind: type, training: Training) -> None:
        if issparse(training.X):
            raise StepAside("the data is sparse")
        self.witness = kind()
        self.X, self.y = self._validate(training.X, training.y)
        self.weights = _sample_weights(training, len(self.X))
        self.kept = np.flatnonzero(self.weights > 0)
        self.classes: Any = None
        codes = np.zeros(len(self.X), np.intp)
        if issubclass(kind, ClassifierMixin):
            self.classes, codes = _encode(self.y)
        self.class_sizes = np.bincount(codes[self.kept], minlength=codes.max() + 1)
        if not self.class_sizes.all():
            raise StepAside("a class has no row of positive weight")
        self.order = np.argsort(codes[self.kept], kind="stable")
        self._class_weights: dict[Hashable, NDArray[np.float64]] = {}

    def _validate(self, X: Any, y: Any) -> tuple[Any, Any]:
        if _is_clean(X, 2) and _is_clean(y, 1) and len(X) == len(y):
            self.witness.n_features_in_ = X.shape[1]
            return np.ascontiguousarray(X, np.float64), y
        return validate_data(self.witness, X, y, **_AS_LIBSVM_WANTS)  # type: ignore[no-any-return]

    def validate_new(self, X: Any) -> Any:
        """Validate rows to predict on, as the fitted estimator would."""
        named = hasattr(self.witness, "feature_names_in_")
        if not named and _is_clean(X, 2) and X.shape[1] == self.X.shape[1]:
            return np.ascontiguousarray(X, np.float64)
        return validate_data(self.witness, X, reset=False, **_AS_LIBSVM_WANTS)

    def gamma(self, gamma: Any) -> Any:
        """Return the number that this value of the parameter stands for."""
        if not isinstance(gamma, str):
            return gamma
        return self._scaled_gamma if gamma == "scale" else 1.0 / self.X.shape[1]

    @cached_property
    def _scaled_gamma(self) -> Any:
        variance = self.X.var()
        return 1.0 / (self.X.shape[1] * variance) if variance != 0 else 1.0

    def class_weights(self, class_weight: Any) -> NDArray[np.float64]:
        """Return each class's factor on C for this value of the parameter."""
        key = freeze(class_weight)
        if key not in self._class_weights:
            self._class_weights[key] = (
                np.ones(len(self.class_sizes))
                if class_weight is None
                else compute_class_weight(class_weight, classes=self.classes, y=self.y)
            )
        return self._class_weights[key]


def _is_clean(array: Any, ndim: int) -> bool:
    """Recognise input that validation would only convert; it costs more than a small fit."""
    if type(array) is not np.ndarray or array.ndim != ndim or not array.size:
        return False
    return array.dtype.char in "bBhHiIlLqQ" or (
        array.dtype.char in "fd" and bool(np.isfinite(array).all())
    )


def _encode(y: Any) -> tuple[Any, Any]:
    """Return the classes and each row's place among them."""
    classes, codes = np.unique(y, return_inverse=True)
    # Integers are always labels, though scikit-learn warns when most of them are distinct.
    if y.dtype.kind not in "iu" or 2 * len(classes) >= len(y):
        check_classification_targets(y)
    if len(classes) < 2:
        raise StepAside("the fold has only one class")
    return classes, codes


def _sample_weights(training: Training, n_rows: int) -> NDArray[np.float64]:
    if set(training.fit_params) - {"sample_weight"}:
        raise StepAside("fit was given a keyword other than sample_weight")
    given = training.fit_params.get("sample_weight")
    if given is None:
        return np.ones(n_rows)
    weights = np.asarray(given, np.float64)
    if weights.shape != (n_rows,) or not (weights.flags.c_contiguous and _is_clean(weights, 1)):
        raise StepAside("sample_weight is not one finite number for each row")
    return weights
