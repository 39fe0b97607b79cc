"""The logistic loss and its derivatives.

The first axis of an array is the output: one for each class, or a single one for two classes.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse

from foldwise._rules.linear.logistic_data import ClassificationData
from foldwise._utils.typing import Array, MatrixLike
from foldwise.sharing.rule import StepAside

# Rows are summed in blocks of about this many values, which fit the processor's cache.
_CHUNK_VALUES = 1 << 15
# A rough estimate. Sparse rows with more nonzeros than this are quicker to multiply as dense ones.
_MAX_SPARSE_DENSITY = 0.25
# exp overflows a little above this.
_MAX_EXPONENT = 700.0


class DesignMatrix:
    """The rows, with a last column that holds `constant` unless that is zero.

    If `centred`, dense columns lose their means, which only moves an unpenalised intercept.
    """

    def __init__(self, X: MatrixLike, constant: float, centred: bool) -> None:
        n_rows, n_features = X.shape
        self.shape = n_rows, n_features + bool(constant)
        self.means = np.zeros(self.shape[1])
        if scipy.sparse.issparse(X) and X.nnz > _MAX_SPARSE_DENSITY * n_rows * n_features:
            X = X.toarray()
        self.is_dense = isinstance(X, np.ndarray)
        if self.is_dense:
            self._rows: MatrixLike = np.empty(self.shape)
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
        return coef @ self._columns if self.is_dense else _apply_to_rows(self._rows, coef)

    def rmatvec(self, row_weights: Array) -> Array:
        """Return ``X.T @ weights`` for each output's weights."""
        if self.is_dense:
            product: Array = row_weights @ self._rows
            return product
        return _apply_to_rows(self._columns, row_weights)

    def gram_diagonals(self, row_weights: Array) -> Array:
        """Return the diagonal of the Gram matrix under each output's weights."""
        return _apply_to_rows(self._squares, row_weights)

    def gram(self, weights: Array) -> Array:
        """Return the Gram matrix under weights that are not negative."""
        if not self.is_dense:
            weighted = self._rows.copy()
            weighted.data *= np.repeat(weights, np.diff(weighted.indptr))
            return np.asarray((self._compressed_columns @ weighted).toarray())
        roots, width = np.sqrt(weights)[:, None], self.shape[1]
        gram, step = np.zeros((width, width)), max(_CHUNK_VALUES // width, 2 * width)
        for start in range(0, len(roots), step):
            block = self._rows[start : start + step] * roots[start : start + step]
            gram += block.T @ block
        return gram

    @cached_property
    def _squares(self) -> MatrixLike:
        return self._columns**2 if self.is_dense else self._columns.power(2)

    @cached_property
    def _compressed_columns(self) -> MatrixLike:
        return self._columns.tocsr()


def _apply_to_rows(matrix: MatrixLike, vectors: Array) -> Array:
    return np.ascontiguousarray((matrix @ vectors.T).T)


class Iterate(NamedTuple):
    """Coefficients, the rows' scores and mean loss under them, and the rows' probabilities.

    For two classes, the probability is that of the wrong one.
    """

    coef: Array
    scores: Array
    loss: float
    proba: Array


class LogisticLoss:
    """The weighted mean of the rows' negative log-likelihoods."""

    def __init__(self, design: DesignMatrix, data: ClassificationData) -> None:
        weights = np.ones(len(data.codes)) if data.weights is None else data.weights
        self.design, self.total_weight = design, float(weights.sum())
        self._class_weights = np.bincount(data.codes, weights)
        if not (weights.min() >= 0 and self._class_weights.min() > 0):
            raise StepAside("some weights are negative, or a class has no weight")
        self._weights = weights / self.total_weight
        self.n_outputs = 1 if data.n_classes == 2 else data.n_classes
        self._wrong_sign = 1.0 - 2.0 * data.codes
        self._own_class = data.codes * len(weights) + np.arange(len(weights))

    def initial_iterate(self, with_intercept: bool) -> Iterate:
        """Return zero coefficients, with intercepts that predict the classes' frequencies."""
        coef = np.zeros((self.n_outputs, self.design.shape[1]))
        if with_intercept:
            logs = np.log(self._class_weights)
            coef[:, -1] = logs[1] - logs[0] if self.n_outputs == 1 else logs - logs.mean()
        return self.evaluate(coef, self.design.scores(coef))

    def evaluate(self, coef: Array, scores: Array) -> Iterate:
        """Return the iterate with these coefficients and their scores."""
        if self.n_outputs == 1:
            odds = np.exp(np.minimum(scores * self._wrong_sign, _MAX_EXPONENT))
            sums = odds + 1
            losses = np.log(sums[0])
        else:
            shifted = scores - scores.max(axis=0)
            odds = np.exp(shifted)
            sums = odds.sum(axis=0)
            losses = np.log(sums) - shifted.take(self._own_class)
        odds /= sums
        return Iterate(coef, scores, float(losses @ self._weights), odds)

    def gradient(self, point: Iterate) -> Array:
        """Return the gradient by output and column."""
        pointwise_gradient = point.proba * self._weights
        if self.n_outputs == 1:
            pointwise_gradient *= self._wrong_sign
        else:
            pointwise_gradient.reshape(-1)[self._own_class] -= self._weights
        return self.design.rmatvec(pointwise_gradient)

    def curvature(self, point: Iterate) -> Array:
        """Return the second derivative in each score."""
        curvature: Array = point.proba * (1 - point.proba) * self._weights
        return curvature

    def hessian_product(self, point: Iterate, curvature: Array, score_change: Array) -> Array:
        """Return the Hessian's product with a step that changes the scores by `score_change`."""
        if self.n_outputs == 1:
            return self.design.rmatvec(curvature * score_change)
        pointwise = score_change - np.einsum("kn,kn->n", point.proba, score_change)
        pointwise *= point.proba
        pointwise *= self._weights
        return self.design.rmatvec(pointwise)

    def hessian(self, point: Iterate) -> Array:
        """Return the whole Hessian, for the flattened coefficients."""
        if self.n_outputs == 1:
            return self.design.gram(self.curvature(point)[0])
        n_outputs, width = point.coef.shape
        hessian = np.zeros((n_outputs, width, n_outputs, width))
        for k in range(n_outputs):
            for m in range(k):
                block = self.design.gram(point.proba[k] * point.proba[m] * self._weights)
                hessian[k, :, m] = hessian[m, :, k] = -block
                hessian[k, :, k] += block
                hessian[m, :, m] += block
        return hessian.reshape(n_outputs * width, -1)
