"""One query for the most neighbours, and further queries for the rows where ties matter.

Which of several equally distant rows become neighbours depends on ``n_neighbors``, through the
history of a heap. No shortcut predicts that, so such rows are queried again.
"""

from functools import cached_property

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.neighbors import KDTree
from sklearn.utils.validation import validate_data

from foldwise._compat import _openmp_effective_n_threads
from foldwise._compat.neighbors import ArgKmin, ArgKminClassMode, _fit_X, _tree
from foldwise._utils.recent_rows import RecentRows
from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import Estimator, FloatArray, IntArray, MatrixLike
from foldwise.kernels._loader import Kernels
from foldwise.kernels._neighbors import METRICS, Index
from foldwise.sharing.rule import Training

# A tree's bounds are rounded, so it may prune a row that is nearer by the last few bits.
_TREE_TOLERANCE = 1e-10
_METRIC_NAMES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"} | {
    name: name for name in METRICS
}
# The kernel keeps the nearest rows in order, at a cost that grows with the square of their number.
_MAX_KERNEL_WIDTH = 400


def beats_tree(shape: tuple[int, int]) -> bool:
    """Tell whether, by a rough estimate, comparing all pairs beats a tree on such training rows."""
    return bool(shape[0] < 1000 * 2 ** min(shape[1], 8))


def _matches_sklearn() -> bool:
    X = np.sin(np.arange(500.0) ** 2).reshape(50, 10)
    return all(
        np.array_equal(
            Index(X, metric).query(X + 0.3, 4, NestedThreadPool())[0],
            KDTree(X, metric=metric).query(X + 0.3, 4)[0],
        )
        for metric in METRICS
    )


KERNELS = Kernels("neighbors", _matches_sklearn)


class NeighborQuery:
    """The nearest training rows of each row of `X`, enough for `max_k` neighbours.

    `index` is a fitted ``KNeighborsClassifier`` or ``KNeighborsRegressor``. Up to ties, what it
    finds depends neither on ``leaf_size`` nor on how the metric is spelt, so groups share that.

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

    def __init__(self, index: Estimator, X: MatrixLike, max_k: int, training: Training) -> None:
        self._index, self._raw_X = index, X
        self._tree, self._fit_X = _tree(index), _fit_X(index)
        self._X = validate_data(index, X, reset=False, accept_sparse="csr", order="C")
        # The spare neighbours show where a run of ties ends.
        width = min(max_k + 4 + max_k // 4, index.n_samples_fit_)
        self.distances, self.indices = self._nearest(width, training)
        tolerance = 0.0 if self._tree is None else _TREE_TOLERANCE
        self.tied = np.full(self.distances.shape, width < index.n_samples_fit_)
        self.tied[:, :-1] = np.diff(self.distances, axis=1) <= tolerance * self.distances[:, 1:]
        positions = np.arange(width)
        starts = np.zeros(self.tied.shape, dtype=np.intp)
        starts[:, 1:] = np.where(self.tied[:, :-1], 0, positions[1:])
        self.run_start = np.maximum.accumulate(starts, axis=1)
        stops = np.where(self.tied, width + 1, positions + 1)
        self.run_stop = np.minimum.accumulate(stops[:, ::-1], axis=1)[:, ::-1]

    def uses_fused_vote(self, weights: str | None) -> bool:
        """Tell whether scikit-learn uses ``ArgKminClassMode``, which may order ties otherwise."""
        # It does not for weights=None, although that also means uniform weights.
        return weights == "uniform" and self._can_fuse_votes

    def requery_tied_rows(
        self, k: int, rows: IntArray, fused_vote: bool
    ) -> tuple[FloatArray, IntArray]:
        """Return the distances and indices that a model of `k` neighbours finds for these rows."""
        if self._tree is not None:
            distances, indices = self._tree.query(self._X[rows], k)
            return distances, indices
        index = self._index
        if not ArgKmin.is_usable_for(self._X, self._fit_X, index.effective_metric_):
            distances, indices = self._query_all(k)
            return distances[rows], indices[rows]
        batch, positions = (
            (rows, slice(None)) if self._rows_are_independent else self._aligned_batch(rows)
        )
        distances, indices = ArgKmin.compute(
            self._X[batch],
            self._fit_X,
            k,
            metric=index.effective_metric_,
            metric_kwargs=index.effective_metric_params_,
            strategy="parallel_on_X" if fused_vote else self._strategy,
            return_distance=True,
        )
        return distances[positions], indices[positions]

    def _nearest(self, width: int, training: Training) -> tuple[FloatArray, IntArray]:
        """Search by the kernel if that pays, and only once for all the indexes of one metric."""
        metric = _METRIC_NAMES.get(self._index.effective_metric_)
        is_dense = all(
            type(X) is np.ndarray and X.dtype.kind in "iuf" for X in (self._X, self._fit_X)
        )
        # Brute force has its own rounding in single precision, and of Euclidean distances.
        is_plain_sum = is_dense and (
            self._tree is not None
            or (metric != "euclidean" and self._X.dtype == self._fit_X.dtype == np.float64)
        )
        if metric is None or not is_plain_sum:
            return self._query_all(width)

        def search(_: MatrixLike) -> tuple[FloatArray, IntArray]:
            suits = self._tree is None or beats_tree(self._fit_X.shape)
            if suits and width <= _MAX_KERNEL_WIDTH and KERNELS.ready():
                found = Index(self._fit_X, metric).query(self._X, width, training.thread_pool)
                if np.isfinite(found[0]).all():
                    return found
            return self._query_all(width)

        key = NeighborQuery, metric, width, self._tree is None
        recent = training.per_fold(key, RecentRows)
        nearest: tuple[FloatArray, IntArray] = recent(self._raw_X, search)
        return nearest

    def _query_all(self, k: int) -> tuple[FloatArray, IntArray]:
        if self._tree is None:
            distances, indices = self._index.kneighbors(self._raw_X, k)
        else:
            distances, indices = self._tree.query(self._X, k)
        return distances, indices

    @cached_property
    def _can_fuse_votes(self) -> bool:
        index = self._index
        if self._tree is not None or not is_classifier(index):
            return False
        return bool(
            ArgKminClassMode.is_usable_for(self._raw_X, self._fit_X, index.effective_metric_)
        )

    @cached_property
    def _strategy(self) -> str:
        """Return how scikit-learn would spread all the rows over threads, which orders the ties.

        Follows ``strategy="auto"`` in ``BaseDistancesReduction.__init__``.
        """
        n_rows, chunk = self._X.shape[0], get_config()["pairwise_dist_chunk_size"]
        many_rows = (
            self._index.n_samples_fit_ < n_rows
            or 4 * chunk * _openmp_effective_n_threads() < n_rows
        )
        return "parallel_on_X" if many_rows else "parallel_on_Y"

    @cached_property
    def _rows_are_independent(self) -> bool:
        """Tell whether a row's distances are the same in any batch.

        Euclidean ones come from a matrix product, whose rounding varies with a row's position
        in it, unless nothing is rounded.
        """
        if "euclidean" not in self._index.effective_metric_:
            return True
        return all(map(_has_small_integers, (self._X, self._fit_X)))

    def _aligned_batch(self, rows: IntArray) -> tuple[IntArray, IntArray]:
        """Return a short batch of row numbers, and the positions of `rows` in it.

        Each row keeps its offset in a chunk, and that chunk's size, so it is rounded as before.
        """
        n_rows, size = self._X.shape[0], get_config()["pairwise_dist_chunk_size"]
        last_start = n_rows - n_rows % size
        positions, taken = np.empty(len(rows), dtype=np.intp), np.zeros(size, dtype=np.intp)
        in_last = rows >= last_start
        for i in np.flatnonzero(~in_last).tolist():
            offset = rows[i] % size
            positions[i] = taken[offset] * size + offset
            taken[offset] += 1
        n_full = int(taken.max()) * size
        positions[in_last] = n_full + rows[in_last] - last_start
        batch = np.zeros(n_full + (n_rows - last_start) * bool(in_last.any()), dtype=np.intp)
        batch[positions] = rows
        return batch, positions


def _has_small_integers(X: MatrixLike) -> bool:
    values = X.data if scipy.sparse.issparse(X) else X
    largest = max(float(values.max()), -float(values.min()))
    return bool(4 * largest**2 * X.shape[1] < 2**53 and (values == values.round()).all())


def neighbor_weights(distances: FloatArray, uniform: bool) -> FloatArray:
    """Return the neighbours' weights. Those at distance zero, if any, take all the weight.

    Follows ``sklearn.neighbors._base._get_weights``.
    """
    if uniform:
        return np.ones(distances.shape)
    with np.errstate(divide="ignore"):
        weights = 1.0 / distances
    at_zero = np.isinf(weights)
    return np.where(at_zero[:, :1], at_zero, weights)
