"""Replaces each value by its rank, once per fold, so that trees compare small integers."""

from typing import NamedTuple

import numpy as np

from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import FloatArray, MatrixLike
from foldwise.kernels._entries import Bytes, Entry, Int32s, Int64s, Singles
from foldwise.kernels._trees.layout import (
    DIGIT_BITS,
    MAGNITUDE,
    NO_MODE,
    RARE,
)

_VALUES_PER_BLOCK = 200_000
# Whole cache lines of a row-major matrix.
_MIN_COLUMNS_PER_BLOCK = 16
_ROWS_PER_TILE, _VALUES_PER_TILE = 256, 32_768


class Columns(NamedTuple):
    """A fold's columns, each stored contiguously.

    Attributes
    ----------
    ranks : ndarray of shape (n_features, n_rows)
        Each value's position among its column's distinct values, or levels.
    n_levels : ndarray of shape (n_features,)
        How many there are.
    has_close_values : ndarray of shape (n_features,)
        Whether any two of them are too close to be split apart.
    mode : ndarray of shape (n_features,)
        The rank that two rows in three have, or either of only two ranks; otherwise `NO_MODE`.
    off_mode : ndarray of shape (n_features, n_words)
        A bit for each row, set if it has another rank.
    n_off_mode : ndarray of shape (n_features,)
        How many bits are set.
    rare_rows : ndarray of shape (n_features, n_rows // RARE)
        Those rows, if they fit.
    levels : ndarray
        The levels of one column after another, ascending.
    first_level : ndarray of shape (n_features,)
        Where each column's levels begin.
    """

    ranks: Int32s
    n_levels: Int64s
    has_close_values: Bytes
    mode: Int64s
    off_mode: Int64s
    n_off_mode: Int64s
    rare_rows: Int32s
    levels: Singles
    first_level: Int64s


class SortBuffers(NamedTuple):
    """Scratch for the sort of one column."""

    items: Int64s
    spare: Int64s
    buckets: Int64s


rank = Entry("ranking.rank_values", Singles, int, int, Columns, SortBuffers)


def rank_columns(X: MatrixLike, thread_pool: NestedThreadPool) -> Columns:
    """Rank the columns of a float32 matrix. NaN gets the highest rank, with infinity as level."""
    n_rows, n_features = X.shape
    columns = _empty_columns(n_rows, n_features)
    step = max(_VALUES_PER_BLOCK // n_rows, _MIN_COLUMNS_PER_BLOCK if n_rows < 10**6 else 1)

    def rank_block(first: int) -> FloatArray:
        block = Columns(*(array[first : first + step] for array in columns))
        # The values are copied to the memory that their ranks will overwrite.
        values = block.ranks.view(np.float32)
        _copy_transposed(X[:, first : first + step], values)
        np.fmin(values, np.float32(np.inf), out=values)
        levels = np.empty(values.size, np.float32)
        items, spare = np.empty((2, n_rows + 1), np.int64)
        buffers = SortBuffers(items, spare, np.empty(1 << DIGIT_BITS, np.int64))
        n_levels = rank(values, *values.shape, block._replace(levels=levels), buffers)
        return levels[:n_levels].copy()

    levels = _join(thread_pool.map(rank_block, range(0, n_features, step)))
    return columns._replace(levels=levels, first_level=columns.n_levels.cumsum() - columns.n_levels)


def ordinal_columns(X: MatrixLike) -> Columns:
    """Prepare the columns of a finite float32 matrix for random splits."""
    ordinals = np.empty(X.shape[::-1], np.int32)
    _copy_transposed(X, ordinals.view(np.float32))
    np.bitwise_xor(ordinals, MAGNITUDE, out=ordinals, where=ordinals < 0)
    return _empty_columns(0, X.shape[1])._replace(ranks=ordinals)


def _empty_columns(n_rows: int, n_features: int) -> Columns:
    """Return columns that are yet to be filled."""
    return Columns(
        ranks=np.empty((n_features, n_rows), np.int32),
        n_levels=np.zeros(n_features, np.int64),
        has_close_values=np.empty(n_features, np.uint8),
        mode=np.full(n_features, NO_MODE, np.int64),
        off_mode=np.zeros((n_features, n_rows // 64 + 1), np.int64),
        n_off_mode=np.empty(n_features, np.int64),
        rare_rows=np.empty((n_features, n_rows // RARE), np.int32),
        levels=np.empty(0, np.float32),
        first_level=np.empty(0, np.int64),
    )


def _copy_transposed(X: MatrixLike, values: FloatArray) -> None:
    """Copy the columns of `X` to the rows of `values`, with 0.0 in place of -0.0."""
    X = X if isinstance(X, np.ndarray) else X.toarray()
    tile_rows = (
        len(X) if X.flags.f_contiguous else max(_ROWS_PER_TILE, _VALUES_PER_TILE // X.shape[1])
    )
    for tile in range(0, len(X), tile_rows):
        rows = slice(tile, tile + tile_rows)
        values[:, rows] = X[rows].T
    values += np.float32(0)


def _join(parts: list[FloatArray]) -> FloatArray:
    """Concatenate arrays, freeing each as soon as it has been copied."""
    end = sum(map(len, parts))
    joined = np.empty(end, parts[0].dtype)
    while parts:
        part = parts.pop()
        joined[end - len(part) : end] = part
        end -= len(part)
    return joined
