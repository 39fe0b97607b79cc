"""Regression for every number of neighbours, summed in scikit-learn's order."""

import numpy as np

from foldwise._compat.version import FROM_1_10
from foldwise._rules.neighbors.query import NeighborQuery, neighbor_weights
from foldwise._utils.typing import Array, BoolArray, FloatArray, IntArray


class TargetAverager:
    """Averages over a query's neighbours, whose values are `targets` by training row."""

    def __init__(self, query: NeighborQuery, targets: Array) -> None:
        self._query, self._single_output = query, targets.ndim == 1
        self._targets = targets.reshape(len(targets), -1)

    def predict_each_k(self, ks: IntArray, uniform: bool) -> tuple[Array, BoolArray]:
        """Return the predictions by k and row, and which of them depend on how ties are broken."""
        query = self._query
        means = [self.predict(query.distances[:, :k], query.indices[:, :k], uniform) for k in ks]
        # Count the ties, up to each position, between neighbours that are not interchangeable.
        values = self._targets[query.indices]
        differs: BoolArray = np.ones(query.tied.shape, dtype=bool)
        differs[:, :-1] = (values[:, 1:] != values[:, :-1]).any(axis=2)
        if not uniform:
            differs[:, :-1] |= np.diff(query.distances, axis=1) > 0
        n_ties = np.zeros((len(differs), differs.shape[1] + 1), dtype=np.intp)
        np.cumsum(differs & query.tied, axis=1, out=n_ties[:, 1:])
        through_run = np.take_along_axis(n_ties, query.run_stop[:, ks - 1] - 1, axis=1)
        if not (uniform and self._sums_are_exact(int(ks.max()))):
            return np.stack(means), (through_run > 0).T
        # The order of the terms does not matter, so only a run of ties that k cuts through does.
        before_run = np.take_along_axis(n_ties, query.run_start[:, ks - 1], axis=1)
        return np.stack(means), ((through_run > before_run) & query.tied[:, ks - 1]).T

    def predict(self, distances: FloatArray, indices: IntArray, uniform: bool) -> Array:
        """Predict from exactly these neighbours, as ``KNeighborsRegressor.predict`` does."""
        indices = np.ascontiguousarray(indices)
        if uniform:
            means = self._targets[indices].mean(axis=1)
        else:
            means = self._weighted_means(indices, neighbor_weights(distances, uniform))
        predictions: Array = means[:, 0] if self._single_output else means
        return predictions

    def _weighted_means(self, indices: IntArray, weights: FloatArray) -> Array:
        totals = weights.sum(axis=1, keepdims=True)
        if FROM_1_10:
            means: Array = np.einsum("rko,rk->ro", self._targets[indices], weights) / totals
            return means
        sums = [(column[indices] * weights).sum(axis=1) for column in self._targets.T]
        means = np.stack(sums, axis=1) / totals
        return means.astype(np.float64)

    def _sums_are_exact(self, count: int) -> bool:
        """Tell whether the order of a sum is immaterial, as it is for small whole numbers."""
        values = self._targets.astype(np.float64)
        return bool(np.abs(values).max() * count < 2**24 and (values == values.round()).all())
