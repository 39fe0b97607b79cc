"""Replaces each value by its rank, once per fold, so that trees compare small integers."""

from typing import NamedTuple

import numpy as np

from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import Array, FloatArray
from foldwise.kernels._intrinsics import as_pointers
from foldwise.kernels._jit import entry, inlined
from foldwise.kernels._trees.layout import (
    DIGIT_BITS,
    FEATURE_THRESHOLD,
    MAX_ROWS,
    NO_MODE,
    RARE,
    Pointer,
)
from foldwise.kernels._trees.sorting import count_passes, radix_sort

_ROW_BITS = MAX_ROWS.bit_length()
_VALUES_PER_BLOCK = 200_000
# Whole cache lines of a row-major matrix.
_MIN_COLUMNS_PER_BLOCK = 16
_ROWS_PER_TILE = 256
_MODE_SAMPLE_SIZE = 101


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

    ranks: Array
    n_levels: Array
    has_close_values: Array
    mode: Array
    off_mode: Array
    n_off_mode: Array
    rare_rows: Array
    levels: Array
    first_level: Array


class _Buffers(NamedTuple):
    items: Pointer
    spare: Pointer
    buckets: Pointer


def rank_columns(X: FloatArray, thread_pool: NestedThreadPool) -> Columns:
    """Rank the columns of a finite float32 matrix."""
    n_rows, n_features = X.shape
    columns = empty_columns(n_rows, n_features)
    step = max(_VALUES_PER_BLOCK // n_rows, _MIN_COLUMNS_PER_BLOCK if n_rows < 10**6 else 1)

    def rank_block(first: int) -> FloatArray:
        block = Columns(*(array[first : first + step] for array in columns))
        # The values are copied to the memory that their ranks will overwrite.
        values = block.ranks.view(np.float32)
        copy_transposed(X[:, first : first + step], values)
        levels = np.empty(values.size, np.float32)
        items, spare = np.empty((2, n_rows + 1), np.int64)
        buffers = _Buffers(items, spare, np.empty(1 << DIGIT_BITS, np.int64))
        n_levels = _rank(values, block._replace(levels=levels), buffers)
        return levels[:n_levels].copy()

    levels = _join(thread_pool.map(rank_block, range(0, n_features, step)))
    return columns._replace(levels=levels, first_level=columns.n_levels.cumsum() - columns.n_levels)


def empty_columns(n_rows: int, n_features: int) -> Columns:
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


def copy_transposed(X: FloatArray, values: FloatArray) -> None:
    """Copy the columns of `X` to the rows of `values`, with 0.0 in place of -0.0."""
    for tile in range(0, len(X), _ROWS_PER_TILE):
        rows = slice(tile, tile + _ROWS_PER_TILE)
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


@entry
def _rank(values: FloatArray, columns: Columns, arrays: _Buffers) -> int:
    """Turn the values into ranks, in place, and return the number of levels."""
    n_features, n_rows = values.shape
    buffers, first_level = as_pointers(arrays), 0
    for feature in range(n_features):
        ranks = columns.ranks[feature]
        # Of the rows with the commonest value, only one has to be sorted.
        mode_row = _majority_row(ranks)
        n_others = _list_others(ranks, ranks[mode_row], buffers.items)
        _record_off_mode(columns, feature, buffers.items, n_others)
        buffers.items[n_others] = _sortable(ranks[mode_row], mode_row)
        ordered = _sort(buffers, n_others + 1)

        rank, mode, previous, has_close_values = -1, 0, np.float32(-np.inf), False
        for i in range(n_others + 1):
            row = ordered[i] & MAX_ROWS
            value = values[feature, row]
            rank += value > previous
            has_close_values |= (value > previous) & (value <= previous + FEATURE_THRESHOLD)
            columns.levels[first_level + rank] = previous = value
            ordered[i] = rank << _ROW_BITS | row
            mode += rank * (row == mode_row)
        for row in range(n_rows):
            ranks[row] = mode
        for i in range(n_others + 1):
            ranks[ordered[i] & MAX_ROWS] = ordered[i] >> _ROW_BITS

        columns.n_levels[feature], columns.has_close_values[feature] = rank + 1, has_close_values
        columns.mode[feature] = mode if 3 * n_others <= n_rows or rank == 1 else NO_MODE
        first_level += rank + 1
    return first_level


@inlined
def _majority_row(bits: Array) -> int:
    """Return a row with the majority value of a sample, if it has one (Boyer and Moore's vote)."""
    majority = margin = 0
    for row in range(0, len(bits), len(bits) // _MODE_SAMPLE_SIZE + 1):
        if margin == 0:
            majority = row
        margin += 1 if bits[row] == bits[majority] else -1
    return majority


@inlined
def _list_others(bits: Array, common: int, items: Pointer) -> int:
    n_others = 0
    for row in range(len(bits)):
        items[n_others] = _sortable(bits[row], row)
        n_others += bits[row] != common
    return n_others


@inlined
def _sortable(bits: int, row: int) -> int:
    """Flipping all but the sign of a negative float makes integers that sort as the floats do."""
    return ((bits ^ (bits >> 31 & 0x7FFFFFFF)) + 2**31) << _ROW_BITS | row


@inlined
def _record_off_mode(columns: Columns, feature: int, items: Pointer, n_others: int) -> None:
    columns.n_off_mode[feature] = n_others
    for i in range(n_others):
        row = items[i] & MAX_ROWS
        columns.off_mode[feature, row >> 6] |= 1 << (row & 63)
        if i < columns.rare_rows.shape[1]:
            columns.rare_rows[feature, i] = row


@inlined
def _sort(buffers: _Buffers, size: int) -> Pointer:
    n_passes = count_passes(32, size)
    radix_sort(buffers.items, buffers.spare, size, buffers.buckets, _ROW_BITS, 0, 32, n_passes)
    return buffers.spare if n_passes & 1 else buffers.items
