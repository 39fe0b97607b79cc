"""All that least squares needs from the rows: their means and their Gram matrix.

If quicker, a fold's sums come from those of all the rows, by subtracting the rows left out.
"""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from foldwise._compat.linear import _check_sample_weight, _prepare_data
from foldwise._rules.linear.base import unfitted_copy
from foldwise._utils.typing import Array, ArrayLike, Estimator, IntArray, MatrixLike
from foldwise.sharing.rule import StepAside, Training
from foldwise.sharing.spec import Spec

# Rows are summed in blocks of about this many values, which fit the processor's cache.
_CHUNK_VALUES = 1 << 16
# A difference that keeps less than this share of a sum of squares has lost too many digits.
_MIN_SHARE_AFTER_SUBTRACTION = 1e-4


@dataclass(frozen=True)
class Moments:
    """Weighted sums over rows that hold the features and then the targets.

    Attributes
    ----------
    weight : float
        The rows' total weight.
    means : ndarray
        Zero for a model without an intercept.
    products : ndarray
        The Gram matrix of the rows less `means`.
    """

    weight: float
    means: Array
    products: Array
    n_features: int

    @property
    def gram(self) -> Array:
        """The products of features with features."""
        return self.products[: self.n_features, : self.n_features]

    @property
    def Xy(self) -> Array:
        """The products of features with targets."""
        return self.products[: self.n_features, self.n_features :]


class RegressionData:
    """Validated rows of a least-squares problem. A classifier's targets are -1 and 1."""

    def __init__(self, spec: Spec, X: MatrixLike, y: ArrayLike, weights: ArrayLike = None) -> None:
        self.validator, self.centred = unfitted_copy(spec), bool(spec.params["fit_intercept"])
        if is_classifier(self.validator):
            X, _, weights, y = prepare_classifier_data(self.validator, X, y, weights)
            weights = None if (weights == 1).all() else weights
        else:
            formats = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
            X, y = validate_data(self.validator, X, y, multi_output=True, y_numeric=True, **formats)
        self.X = X.tocsr() if scipy.sparse.issparse(X) else X
        self.dtype = np.float32 if X.dtype == np.float32 else np.float64
        self.target_shape: tuple[int, ...] = y.shape[1:]
        self.Y = y.reshape(len(y), -1).astype(np.float64, copy=False)
        self.weights = (
            None if weights is None else _check_sample_weight(weights, X, dtype=np.float64)
        )
        if self.weights is not None and not (self.weights.min() >= 0 < self.weights.sum()):
            raise StepAside("some weights are negative, or all are zero")

    @cached_property
    def means(self) -> Array:
        """The weighted mean of each feature and target, or zeros if there is no intercept."""
        if not self.centred:
            return np.zeros(self.X.shape[1] + self.Y.shape[1])
        weights = np.ones(len(self.Y)) if self.weights is None else self.weights
        means: Array = np.concatenate([weights @ self.X, weights @ self.Y]) / weights.sum()
        return means

    def deviations(self, rows: IntArray | slice) -> Array:
        """Return these rows less the means, each times the root of its weight."""
        X = self.X[rows]
        block = np.concatenate([X if isinstance(X, np.ndarray) else X.toarray(), self.Y[rows]], 1)
        block -= self.means
        if self.weights is not None:
            block *= np.sqrt(self.weights[rows])[:, None]
        return block

    @cached_property
    def moments(self) -> Moments:
        """The moments of all the rows."""
        weight = len(self.Y) if self.weights is None else float(self.weights.sum())
        products = None if isinstance(self.X, np.ndarray) else self._sparse_products(weight)
        if products is None:
            products = self._totals[1]
        return Moments(weight, self.means, products, self.X.shape[1])

    def moments_without(self, rows: Array) -> Moments | None:
        """Subtract some unweighted rows. None if cancellation would lose too many digits."""
        (all_sums, all_products), (sums, products) = self._totals, self._sums(rows)
        weight, means, products = len(self.Y) - len(rows), self.means, all_products - products
        if self.centred:
            shift = (all_sums - sums) / weight
            means = means + shift
            products -= weight * shift * shift[:, None]
        if not _keeps_digits(products, all_products):
            return None
        return Moments(weight, means, products, self.X.shape[1])

    @cached_property
    def _totals(self) -> tuple[Array, Array]:
        return self._sums(np.arange(len(self.Y)))

    def _sums(self, rows: Array) -> tuple[Array, Array]:
        """Add up the deviations and their products, in pieces that stay in the cache."""
        width = len(self.means)
        sums, products = np.zeros(width), np.zeros((width, width))
        step = max(_CHUNK_VALUES // width, 2 * width)
        for start in range(0, len(rows), step):
            block = self.deviations(rows[start : start + step])
            sums += np.ones(len(block)) @ block
            products += block.T @ block
        return sums, products

    def _sparse_products(self, weight: float) -> Array | None:
        """Centre after multiplying, which keeps the rows sparse, unless that loses digits."""
        rows = scipy.sparse.hstack([self.X, self.Y], format="csr", dtype=np.float64)
        weighted = rows if self.weights is None else scipy.sparse.diags(self.weights) @ rows
        raw = (rows.T @ weighted).toarray()
        products: Array = raw - weight * self.means * self.means[:, None]
        return products if _keeps_digits(products, raw) else None


def _keeps_digits(difference: Array, minuend: Array) -> bool:
    return bool((difference.diagonal() >= _MIN_SHARE_AFTER_SUBTRACTION * minuend.diagonal()).all())


def prepare_classifier_data(
    validator: Estimator, X: MatrixLike, y: ArrayLike, weights: ArrayLike
) -> tuple[MatrixLike, Array, Array, Array]:
    """Return a RidgeClassifier's validated rows, labels, weights and targets."""
    X, y, weights, targets = _prepare_data(validator)(X, y, weights, validator.solver)
    if y.ndim > 1 or len(validator.classes_) < 2:
        raise StepAside("the target has several columns of labels, or a single class")
    return X, y, weights, targets


class GramSource:
    """Where a fold's moments come from: its own rows, or all the rows less those it leaves out.

    Attributes
    ----------
    data : RegressionData
        The fold's own rows if `left_out` is None, and otherwise all the rows.
    left_out : ndarray or None
        The rows to subtract.
    """

    def __init__(self, spec: Spec, training: Training) -> None:
        self._spec, self._training = spec, training
        self.left_out: Array | None = None
        all_rows = self._all_rows()
        if all_rows is not None:
            self.left_out = self._rows_to_subtract(all_rows)
        self.data = self.fold_data if all_rows is None or self.left_out is None else all_rows
        self.shape = len(self.data.Y), self.data.X.shape[1]

    @cached_property
    def fold_data(self) -> RegressionData:
        """The fold's own rows."""
        training = self._training
        return RegressionData(
            self._spec, training.X, training.y, training.fit_params.get("sample_weight")
        )

    def moments(self) -> Moments:
        """Return the moments of the fold's rows."""
        if self.left_out is None:
            return self.fold_data.moments
        self.cached("totals", lambda: self.data.moments)
        return self.data.moments_without(self.left_out) or self.fold_data.moments

    def cached[T](self, name: Hashable, compute: Callable[[], T]) -> T:
        """Return ``compute()``, a result on all the rows that one thread computes for all folds."""
        memo, params = self._training.memo, self._spec.params
        key: Any = (__name__, name, type(self._spec.template), bool(params["fit_intercept"]))
        if key not in memo:
            with memo.setdefault((key, "lock"), threading.Lock()):
                if key not in memo:
                    memo[key] = compute()
        value: T = memo[key]
        return value

    def _all_rows(self) -> RegressionData | None:
        origin = self._training.origin
        weighted = self._training.fit_params or self._spec.params.get("class_weight")
        if origin is None or weighted or scipy.sparse.issparse(origin.X):
            return None

        def validated() -> RegressionData | None:
            try:
                return RegressionData(self._spec, origin.X, origin.y)
            except ValueError:
                return None  # The bad rows may be in no training set.

        return self.cached("data", validated)

    def _rows_to_subtract(self, all_rows: RegressionData) -> Array | None:
        """Return the rows to subtract, if that is right and is less work than adding the rest."""
        assert self._training.origin is not None
        train = np.asarray(self._training.origin.train)
        if train.dtype.kind not in "iu" or 2 * len(train) <= len(all_rows.Y):
            return None
        outside = np.ones(len(all_rows.Y), dtype=bool)
        outside[train] = False
        left_out = np.flatnonzero(outside)
        if len(left_out) + len(train) != len(all_rows.Y):
            return None  # Some rows are drawn twice.
        if hasattr(all_rows.validator, "classes_"):
            sizes = self.cached("class sizes", lambda: _class_sizes(all_rows.Y))
            if (_class_sizes(all_rows.Y[left_out]) == sizes).any():
                return None
        return left_out


def _class_sizes(targets: Array) -> Array:
    sizes = (targets > 0).sum(axis=0)
    return np.append(sizes, len(targets) - sizes) if len(sizes) == 1 else sizes
