"""The logistic loss and its derivatives. Arrays run by output first; two classes make one."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from foldwise._rules.linear.base import Array
from foldwise._rules.linear.logistic_data import Labelled
from foldwise.sharing.rule import StepAside

_CHUNK_VALUES = 1 << 15
# Sparse rows with a larger share of values are quicker to multiply as dense ones.
_DENSE_SHARE = 0.25
_LARGEST_EXPONENT = 700.0


class Design:
    """The rows, with a last column that holds `constant` unless that is zero.

    If `centred`, dense columns lose their means, which only moves an unpenalised intercept.
    """

    def __init__(self, X: Any, constant: float, centred: bool) -> None:
        n_rows, n_features = X.shape
        self.shape = n_rows, n_features + bool(constant)
        self.means = np.zeros(self.shape[1])
        if scipy.sparse.issparse(X) and X.nnz > _DENSE_SHARE * n_rows * n_features:
            X = X.toarray()
        self.is_dense = isinstance(X, np.ndarray)
        if self.is_dense:
            self._rows: Any = np.empty(self.shape)
            if centred:
                self.means[:n_features] = np.ones(n_rows) @ X / n_rows
            np.subtract(X, self.means[:n_features], out=self._rows[:, :n_features])
            self._rows[:, n_features:] = constant
        else:
            last = scipy.sparse.csr_matrix(np.full((n_rows, int(bool(constant))), constant))
            self._rows = scipy.sparse.hstack([X, last], format="csr", dtype=np.float64)
        self._columns = self._rows.T
        self.n_values: int = self._rows.size

    def scores(self, coef: Array) -> Array:
        """Return the product of each output's coefficients with each row."""
        return coef @ self._columns if self.is_dense else _times(self._rows, coef)

    def pull(self, by_row: Array) -> Array:
        """Return the sum of the rows under each output's weights."""
        return by_row @ self._rows if self.is_dense else _times(self._columns, by_row)

    def diagonals(self, by_row: Array) -> Array:
        """Return the diagonal of the Gram matrix under each output's weights."""
        return _times(self._squares, by_row)

    def gram(self, weights: Array) -> Array:
        """Return the Gram matrix under weights that are not negative."""
        if not self.is_dense:
            weighted = self._rows.copy()
            weighted.data *= np.repeat(weights, np.diff(weighted.indptr))
            return (self._compressed_columns @ weighted).toarray()  # type: ignore[no-any-return]
        roots, width = np.sqrt(weights)[:, None], self.shape[1]
        gram, step = np.zeros((width, width)), max(_CHUNK_VALUES // width, 2 * width)
        for start in range(0, len(roots), step):
            block = self._rows[start : start + step] * roots[start : start + step]
            gram += block.T @ block
        return gram

    @cached_property
    def _squares(self) -> Any:
        return self._columns**2 if self.is_dense else self._columns.power(2)

    @cached_property
    def _compressed_columns(self) -> Any:
        return self._columns.tocsr()


def _times(matrix: Any, vectors: Array) -> Array:
    return np.ascontiguousarray((matrix @ vectors.T).T)


class Point(NamedTuple):
    """Coefficients, the rows' scores and mean loss under them, and the rows' probabilities.

    For two classes, the probability is that of the wrong one.
    """

    coef: Array
    scores: Array
    loss: float
    proba: Array


class Likelihood:
    """The weighted mean of the rows' negative log-likelihoods."""

    def __init__(self, design: Design, rows: Labelled) -> None:
        weights = np.ones(len(rows.codes)) if rows.weights is None else rows.weights
        self.design, self.total = design, float(weights.sum())
        self._by_class = np.bincount(rows.codes, weights)
        if not (weights.min() >= 0 and self._by_class.min() > 0):
            raise StepAside("some weights are negative, or a class has no weight")
        self._weights = weights / self.total
        self.n_outputs = 1 if rows.n_classes == 2 else rows.n_classes
        self._wrong_sign = 1.0 - 2.0 * rows.codes
        self._own_class = rows.codes * len(weights) + np.arange(len(weights))

    def origin(self, with_base_rates: bool) -> Point:
        """Return the point without coefficients, and with the classes' shares as intercepts."""
        coef = np.zeros((self.n_outputs, self.design.shape[1]))
        if with_base_rates:
            logs = np.log(self._by_class)
            coef[:, -1] = logs[1] - logs[0] if self.n_outputs == 1 else logs - logs.mean()
        return self.at(coef, self.design.scores(coef))

    def at(self, coef: Array, scores: Array) -> Point:
        """Return the point with these coefficients and their scores."""
        if self.n_outputs == 1:
            odds = np.exp(np.minimum(scores * self._wrong_sign, _LARGEST_EXPONENT))
            sums = odds + 1
            losses = np.log(sums[0])
        else:
            shifted = scores - scores.max(axis=0)
            odds = np.exp(shifted)
            sums = odds.sum(axis=0)
            losses = np.log(sums) - shifted.take(self._own_class)
        odds /= sums
        return Point(coef, scores, float(losses @ self._weights), odds)

    def gradient(self, point: Point) -> Array:
        """Return the gradient by output and column."""
        slopes = point.proba * self._weights
        if self.n_outputs == 1:
            slopes *= self._wrong_sign
        else:
            slopes.reshape(-1)[self._own_class] -= self._weights
        return self.design.pull(slopes)

    def curvature(self, point: Point) -> Array:
        """Return the second derivative in each score."""
        curvature: Array = point.proba * (1 - point.proba) * self._weights
        return curvature

    def bend(self, point: Point, curvature: Array, change: Array) -> Array:
        """Return the Hessian's product with a step that changes the scores by `change`."""
        if self.n_outputs == 1:
            return self.design.pull(curvature * change)
        moved = change - np.einsum("kn,kn->n", point.proba, change)
        moved *= point.proba
        moved *= self._weights
        return self.design.pull(moved)

    def hessian(self, point: Point) -> Array:
        """Return the whole Hessian, for the coefficients in a row."""
        if self.n_outputs == 1:
            return self.design.gram(self.curvature(point)[0])
        count, width = point.coef.shape
        hessian = np.zeros((count, width, count, width))
        for one in range(count):
            for other in range(one):
                shared = self.design.gram(point.proba[one] * point.proba[other] * self._weights)
                hessian[one, :, other] = hessian[other, :, one] = -shared
                hessian[one, :, one] += shared
                hessian[other, :, other] += shared
        return hessian.reshape(count * width, -1)
