"""The Python side of the neighbour search: it lays out the rows, and divides the queries."""

from typing import NamedTuple

import numpy as np

from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import FloatArray, IntArray
from foldwise.kernels._entries import Doubles, Entry, Int64s
from foldwise.kernels._memory import PANEL, as_panels

METRICS = ("euclidean", "manhattan", "chebyshev")
EUCLIDEAN, MANHATTAN, CHEBYSHEV = range(3)
# Values compared in one call: by a rough estimate, some milliseconds.
_VALUES_PER_CALL = 40_000_000


class Queries(NamedTuple):
    """Some rows, and room for the distances and numbers of their `width` nearest, nearest first."""

    X: Doubles
    n_rows: int
    distances: Doubles
    indices: Int64s
    width: int
    scratch: Doubles


find_nearest = Entry("search.find_nearest", Doubles, int, int, int, Queries)


class Index:
    """Training rows of float64, to be searched under one of `METRICS`."""

    def __init__(self, X: FloatArray, metric: str) -> None:
        self._panels, self._shape, self._metric = as_panels(X), X.shape, METRICS.index(metric)

    def query(
        self, X: FloatArray, width: int, thread_pool: NestedThreadPool
    ) -> tuple[FloatArray, IntArray]:
        """Return the distances and the numbers of the `width` nearest rows to each row of `X`."""
        X, (n_rows, n_features) = np.ascontiguousarray(X, np.float64), self._shape
        distances, indices = np.full((len(X), width), np.inf), np.zeros((len(X), width), np.int64)
        step = 1 + _VALUES_PER_CALL // (n_rows * (n_features + 2) + 200 * width)

        def search(start: int) -> None:
            thread_pool.raise_if_cancelled()
            rows = slice(start, start + step)
            queries = Queries(
                X[rows], len(X[rows]), distances[rows], indices[rows], width, np.empty(PANEL)
            )
            find_nearest(self._panels, n_rows, n_features, self._metric, queries)

        thread_pool.map(search, range(0, len(X), step))
        return np.sqrt(distances) if self._metric == EUCLIDEAN else distances, indices
