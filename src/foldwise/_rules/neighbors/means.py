"""Regression for every number of neighbours, summed in scikit-learn's order."""

import numpy as np

from foldwise._rules.neighbors.query import Array, Query, weigh


class Averager:
    """The means of a query's neighbours, whose values are `targets` by training row."""

    def __init__(self, query: Query, targets: Array) -> None:
        self._query, self._flat = query, targets.ndim == 1
        self._targets = targets.reshape(len(targets), -1)

    def read(self, ks: Array, uniform: bool) -> tuple[Array, Array]:
        """Return the answers by k and row, and which of them ties leave in doubt."""
        query = self._query
        answers = [self.answer(query.distances[:, :k], query.indices[:, :k], uniform) for k in ks]
        # Count the ties, up to each position, between neighbours that are not interchangeable.
        values = self._targets[query.indices]
        unlike: Array = np.ones(query.tied.shape, dtype=bool)
        unlike[:, :-1] = (values[:, 1:] != values[:, :-1]).any(axis=2)
        if not uniform:
            unlike[:, :-1] |= np.diff(query.distances, axis=1) > 0
        counts = np.zeros((len(unlike), unlike.shape[1] + 1), dtype=np.intp)
        np.cumsum(unlike & query.tied, axis=1, out=counts[:, 1:])
        in_all = np.take_along_axis(counts, query.run_stop[:, ks - 1] - 1, axis=1)
        if not (uniform and self._sums_are_exact(ks.max())):
            return np.stack(answers), (in_all > 0).T
        before = np.take_along_axis(counts, query.run_start[:, ks - 1], axis=1)
        return np.stack(answers), ((in_all > before) & query.tied[:, ks - 1]).T

    def answer(self, distances: Array, indices: Array, uniform: bool) -> Array:
        """Return the answers from exactly these neighbours."""
        indices = np.ascontiguousarray(indices)
        if uniform:
            means = self._targets[indices].mean(axis=1)
        else:
            weights = weigh(distances, uniform)
            sums = [(column[indices] * weights).sum(axis=1) for column in self._targets.T]
            means = (np.stack(sums, axis=1) / weights.sum(axis=1)[:, None]).astype(np.float64)
        return means[:, 0] if self._flat else means  # type: ignore[no-any-return]

    def _sums_are_exact(self, count: int) -> bool:
        """Tell whether the order of a sum is immaterial, as it is for small whole numbers."""
        values = self._targets.astype(np.float64)
        return bool(np.abs(values).max() * count < 2**24 and (values == values.round()).all())
