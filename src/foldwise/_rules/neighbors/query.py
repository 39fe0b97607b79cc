"""One query for many neighbours, and scikit-learn's own answer where ties leave it in doubt.

Which of several equally distant rows become neighbours depends on ``n_neighbors``, through the
history of a heap. No shortcut predicts that, so such rows are queried again.
"""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from foldwise._compat import ArgKmin, ArgKminClassMode, _openmp_effective_n_threads

Array = NDArray[Any]

# A tree's bounds are rounded, so it may prune a row that is nearer by the last few bits.
_TREE_TOLERANCE = 1e-10


class Query:
    """The rows of `X` and their nearest rows in a fitted `index`, enough for `most` neighbours.

    Attributes
    ----------
    distances, indices : ndarray
        By row, nearest first.
    tied : ndarray
        For each position, whether the next may be as near. At the last, that is unknown.
    run_start, run_stop : ndarray
        For each position, the bounds of the run of ties that holds it; a run that may go on
        past the last position stops beyond it.
    """

    def __init__(self, index: Any, X: Any, most: int) -> None:
        self._index, self._given = index, X
        self._X = validate_data(index, X, reset=False, accept_sparse="csr", order="C")
        # The spare neighbours show where a run of ties ends.
        width = min(most + 4 + most // 4, index.n_samples_fit_)
        self.distances, self.indices = self._ask_all(width)
        tolerance = 0.0 if index._tree is None else _TREE_TOLERANCE
        self.tied = np.full(self.distances.shape, width < index.n_samples_fit_)
        self.tied[:, :-1] = np.diff(self.distances, axis=1) <= tolerance * self.distances[:, 1:]
        positions = np.arange(width)
        starts = np.zeros(self.tied.shape, dtype=np.intp)
        starts[:, 1:] = np.where(self.tied[:, :-1], 0, positions[1:])
        self.run_start = np.maximum.accumulate(starts, axis=1)
        stops = np.where(self.tied, width + 1, positions + 1)
        self.run_stop = np.minimum.accumulate(stops[:, ::-1], axis=1)[:, ::-1]

    def route(self, weights: str | None) -> bool:
        """Tell whether scikit-learn answers by its fused vote, which may break ties otherwise."""
        return weights == "uniform" and self._fuses_votes  # Not None, though it means the same.

    def settle(self, k: int, rows: Array, route: bool) -> tuple[Array, Array]:
        """Return the distances and indices that a model of `k` neighbours finds for these rows."""
        index = self._index
        if index._tree is not None:
            return index._tree.query(self._X[rows], k)  # type: ignore[no-any-return]
        if not ArgKmin.is_usable_for(self._X, index._fit_X, index.effective_metric_):
            distances, indices = self._ask_all(k)
            return distances[rows], indices[rows]
        batch, places = (
            (rows, slice(None)) if self._rows_are_independent else self._keep_places(rows)
        )
        distances, indices = ArgKmin.compute(
            self._X[batch],
            index._fit_X,
            k,
            metric=index.effective_metric_,
            metric_kwargs=index.effective_metric_params_,
            strategy="parallel_on_X" if route else self._strategy,
            return_distance=True,
        )
        return distances[places], indices[places]

    def _ask_all(self, k: int) -> tuple[Array, Array]:
        if self._index._tree is not None:
            return self._index._tree.query(self._X, k)  # type: ignore[no-any-return]
        return self._index.kneighbors(self._given, k)  # type: ignore[no-any-return]

    @cached_property
    def _fuses_votes(self) -> bool:
        index = self._index
        if index._tree is not None or not is_classifier(index):
            return False
        return bool(
            ArgKminClassMode.is_usable_for(self._given, index._fit_X, index.effective_metric_)
        )

    @cached_property
    def _strategy(self) -> str:
        """Return how scikit-learn spreads the whole batch over threads, which orders the ties."""
        n_rows, chunk = self._X.shape[0], get_config()["pairwise_dist_chunk_size"]
        many = (
            self._index.n_samples_fit_ < n_rows
            or 4 * chunk * _openmp_effective_n_threads() < n_rows
        )
        return "parallel_on_X" if many else "parallel_on_Y"

    @cached_property
    def _rows_are_independent(self) -> bool:
        """Tell whether a row's distances are the same in any batch.

        Euclidean ones come from a matrix product, whose rounding varies with a row's place in
        it, unless nothing is rounded.
        """
        if "euclidean" not in self._index.effective_metric_:
            return True
        return all(map(_has_small_integers, (self._X, self._index._fit_X)))

    def _keep_places(self, rows: Array) -> tuple[Array, Array]:
        """Return a short batch that holds each row at its own place in a chunk of its own size."""
        n_rows, size = self._X.shape[0], get_config()["pairwise_dist_chunk_size"]
        last_start = n_rows - n_rows % size
        places, taken = np.empty(len(rows), dtype=np.intp), np.zeros(size, dtype=np.intp)
        in_last = rows >= last_start
        for at in np.flatnonzero(~in_last).tolist():
            offset = rows[at] % size
            places[at] = taken[offset] * size + offset
            taken[offset] += 1
        n_full = int(taken.max()) * size
        places[in_last] = n_full + rows[in_last] - last_start
        batch = np.zeros(n_full + (n_rows - last_start) * bool(in_last.any()), dtype=np.intp)
        batch[places] = rows
        return batch, places


def _has_small_integers(X: Any) -> bool:
    values = X.data if scipy.sparse.issparse(X) else X
    largest = max(float(values.max()), -float(values.min()))
    return bool(4 * largest**2 * X.shape[1] < 2**53 and (values == values.round()).all())


def weigh(distances: Array, uniform: bool) -> Array:
    """Return the neighbours' weights. Those at distance zero, if any, take all the weight."""
    if uniform:
        return np.ones(distances.shape)
    with np.errstate(divide="ignore"):
        weights = 1.0 / distances
    coincide = np.isinf(weights)
    return np.where(coincide[:, :1], coincide, weights)
