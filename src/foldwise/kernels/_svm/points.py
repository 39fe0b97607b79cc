"""A fold's training rows, laid out so that inner products come quickly."""

from typing import NamedTuple

import numpy as np

from foldwise._utils.threads import NestedThreadPool
from foldwise.kernels._jit import entry, helper, inlined
from foldwise.kernels._svm.formulas import slack
from foldwise.kernels._svm.lanes import WIDTH, load, multiply_add, spread, store
from foldwise.kernels._svm.layout import Buffer, Store, aligned, padded
from foldwise.kernels._svm.pointers import DDOT, blas_dot, borrow, offset

# For each fold in flight: all inner products, in double precision.
GRAM_BYTES = 512 * 2**20

_PANEL = 4 * WIDTH
_FLOPS_PER_SLICE = 2**31


class Points(NamedTuple):
    """Training rows, with either all their inner products or the means to compute a row."""

    X: Buffer
    n_rows: int
    n_features: int
    squares: Buffer  # squared norms, as libsvm rounds them
    mixed: Buffer  # norms over the columns that hold both signs
    has_gram: bool
    table: Buffer  # the Gram matrix; or else `X` in panels of 32 rows, each one transposed
    slack: float
    ddot: int


def arrange(X: Buffer, n_matrices: int, thread_pool: NestedThreadPool) -> Points:
    """Prepare the C-ordered rows `X` to serve this many kernel matrices."""
    n_rows, n_features = X.shape
    has_gram = _gram_pays(X, n_matrices)
    both_signs = (X.min(axis=0) < 0) & (X.max(axis=0) > 0)
    squares, mixed = np.zeros((2, n_rows + WIDTH))
    mixed[:n_rows] = np.sqrt(np.einsum("ij,ij,j->i", X, X, both_signs))
    table = _gram(X, thread_pool) if has_gram else _panels(X)
    points = Points(X, n_rows, n_features, squares, mixed, has_gram, table, slack(n_features), DDOT)
    _fill_squares(points)
    return points


def _gram_pays(X: Buffer, n_matrices: int) -> bool:
    """Tell whether one matrix product beats computing, per kernel, the rows that get used."""
    n_rows, n_features = X.shape
    if 8 * n_rows**2 > GRAM_BYTES:
        return False
    nonzeros_per_row = np.count_nonzero(X) / n_rows
    return bool(n_matrices * nonzeros_per_row > 60 + n_features / 4)


def _gram(X: Buffer, thread_pool: NestedThreadPool) -> Buffer:
    n_rows = len(X)
    flat = np.empty(n_rows**2 + WIDTH)
    flat[-WIDTH:] = 0.0
    gram = flat[:-WIDTH].reshape(n_rows, n_rows)
    height = min(256, max(16, _FLOPS_PER_SLICE // X.size))

    def fill(start: int) -> None:
        stop = start + height
        np.matmul(X[start:stop], X[start:].T, out=gram[start:stop, start:])
        gram[stop:, start:stop] = gram[start:stop, stop:].T

    thread_pool.map(fill, range(0, n_rows, height))
    return flat


def _panels(X: Buffer) -> Buffer:
    n_rows, n_features = X.shape
    flat = aligned(padded(n_rows, _PANEL) * n_features, np.float64)
    panels = flat.reshape(-1, n_features, _PANEL).transpose(0, 2, 1)
    whole, rest = divmod(n_rows, _PANEL)
    panels[:whole] = X[: n_rows - rest].reshape(whole, _PANEL, n_features)
    panels[whole:] = 0.0
    panels[whole:, :rest] = X[n_rows - rest :]
    return flat


@inlined
def exact_product(points: Points, a: int, b: int) -> float:
    """Return the inner product of two training rows, as libsvm rounds it."""
    width = points.n_features
    x, y = offset(points.X, a * width), offset(points.X, b * width)
    return blas_dot(points.ddot, width, x, y)  # type: ignore[no-any-return]


@entry
def _fill_squares(arrays: Points) -> None:
    points = borrow(arrays)
    for row in range(points.n_rows):
        points.squares[row] = exact_product(points, row, row)


@helper
def quick_products(points: Points, rows: Store, row: int, start: int, stop: int) -> Buffer:
    """Return inner products of `row`, by training row, valid from `start` to `stop`."""
    if points.has_gram:
        return offset(points.table, row * points.n_rows)
    x = offset(points.X, row * points.n_features)
    # Skipping zeros makes one-hot columns nearly free.
    n_nonzero = 0
    for feature in range(points.n_features):
        rows.features[n_nonzero] = feature
        n_nonzero += x[feature] != 0.0
    rows.state.fuel -= (stop - start) * n_nonzero
    for first in range(start - start % _PANEL, stop, _PANEL):
        panel = offset(points.table, first * points.n_features)
        a = b = c = d = spread(0.0)
        for entry_number in range(n_nonzero):
            feature = rows.features[entry_number]
            column = offset(panel, feature * _PANEL)
            a = multiply_add(load(column, 0), x[feature], a)
            b = multiply_add(load(column, WIDTH), x[feature], b)
            c = multiply_add(load(column, 2 * WIDTH), x[feature], c)
            d = multiply_add(load(column, 3 * WIDTH), x[feature], d)
        store(rows.products, first, a)
        store(rows.products, first + WIDTH, b)
        store(rows.products, first + 2 * WIDTH, c)
        store(rows.products, first + 3 * WIDTH, d)
    return rows.products
