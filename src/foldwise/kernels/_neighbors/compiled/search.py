"""Compares each query with each panel of training rows, and keeps the nearest in order."""

from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.pointers import advance
from foldwise.kernels._compiled.simd import (
    Lanes,
    absolute,
    any_lane,
    broadcast,
    load,
    maximum,
    store,
    where,
)
from foldwise.kernels._entries import Pointer
from foldwise.kernels._memory import PANEL, WIDTH
from foldwise.kernels._neighbors.search import CHEBYSHEV, EUCLIDEAN, Queries

# Training rows are taken in blocks of about this many values, which fit the first-level cache.
_VALUES_PER_BLOCK = 3072


@helper
def find_nearest(
    panels: Pointer, n_rows: int, n_features: int, metric: int, queries: Queries
) -> int:
    """Fill the indices, and the distances, which start as infinite. Euclidean ones stay squared."""
    block_rows, start = PANEL * (1 + _VALUES_PER_BLOCK // (PANEL * n_features)), 0
    while start < n_rows:
        for query in range(queries.n_rows):
            x, farthest = (
                advance(queries.X, query * n_features),
                advance(queries.distances, (query + 1) * queries.width - 1),
            )
            for first in range(start, min(start + block_rows, n_rows), PANEL):
                panel = advance(panels, first * n_features)
                if _compare(panel, x, n_features, metric, farthest[0], queries.scratch):
                    _keep_nearer(queries, query, first, min(PANEL, n_rows - first))
        start += block_rows
    return 0


@inlined
def _compare(
    panel: Pointer, x: Pointer, n_features: int, metric: int, bound: float, out: Pointer
) -> bool:
    """Write a panel's distances from `x`, and tell whether one is below the bound."""
    a = b = c = d = broadcast(0.0)
    for feature in range(n_features):
        column, value = advance(panel, feature * PANEL), x[feature]
        a = _add(metric, a, load(column, 0) - value)
        b = _add(metric, b, load(column, WIDTH) - value)
        c = _add(metric, c, load(column, 2 * WIDTH) - value)
        d = _add(metric, d, load(column, 3 * WIDTH) - value)
    store(out, 0, a)
    store(out, WIDTH, b)
    store(out, 2 * WIDTH, c)
    store(out, 3 * WIDTH, d)
    first, second = where(a > b, b, a), where(c > d, d, c)
    return bool(any_lane(bound > where(first > second, second, first)))


@inlined
def _add(metric: int, total: Lanes, difference: Lanes) -> Lanes:
    if metric == EUCLIDEAN:
        return total + difference * difference
    return (
        maximum(absolute(difference), total)
        if metric == CHEBYSHEV
        else total + absolute(difference)
    )


@inlined
def _keep_nearer(queries: Queries, query: int, first: int, size: int) -> None:
    distances, indices = (
        advance(queries.distances, query * queries.width),
        advance(queries.indices, query * queries.width),
    )
    for i in range(size):
        distance, place = queries.scratch[i], queries.width - 1
        if distance < distances[place]:
            while place and distances[place - 1] > distance:
                distances[place], indices[place] = distances[place - 1], indices[place - 1]
                place -= 1
            distances[place], indices[place] = distance, first + i
