"""Replaces each value by its rank, once per fold, so that trees compare small integers."""

from typing import Any, NamedTuple

import numpy as np

from foldwise.kernels.crew import Crew
from foldwise.kernels.jit import entry, inlined
from foldwise.kernels.trees.intrinsics import advance, as_pointers
from foldwise.kernels.trees.layout import DIGIT_BITS, KEY_SHIFT, MAX_ROWS, Pointer, State, Work
from foldwise.kernels.trees.sorting import count_passes, radix_sort

# scikit-learn never splits between values that are this close, in single precision.
_TOO_CLOSE = np.float32(1e-7)
_ROW_BITS = MAX_ROWS.bit_length()
_VALUES_PER_JOB = 200_000


class Columns(NamedTuple):
    """A fold's columns, each stored contiguously.

    Attributes
    ----------
    ranks : ndarray of shape (n_features, n_rows)
        Each value's place among its column's distinct values.
    levels : ndarray of shape (n_features, n_rows)
        The distinct values, ascending; the rest of each row is unused.
    n_levels : ndarray of shape (n_features,)
        How many there are.
    crowded : ndarray of shape (n_features,)
        Whether any two of them are too close to be split apart.
    """

    ranks: Pointer
    levels: Pointer
    n_levels: Pointer
    crowded: Pointer


class _Buffers(NamedTuple):
    items: Pointer
    spare: Pointer
    buckets: Pointer
    value_bits: Pointer


def rank_columns(X: Any, crew: Crew) -> Columns:
    """Rank the columns of a finite float32 matrix."""
    n_rows, n_features = X.shape
    columns = Columns(
        np.empty((n_features, n_rows), np.int32),
        np.empty((n_features, n_rows), np.float32),
        np.empty(n_features, np.int64),
        np.empty(n_features, np.uint8),
    )
    step = max(1, _VALUES_PER_JOB // n_rows)

    def rank_block(first: int) -> None:
        block = Columns(*(array[first : first + step] for array in columns))
        values = np.add(X[:, first : first + step].T, np.float32(0), order="C")  # No more -0.0.
        _rank(values, block, np.empty((2, n_rows), np.int64), np.empty(1 << DIGIT_BITS, np.int64))

    crew.map(rank_block, range(0, n_features, step))
    return columns


@entry
def _rank(values: Any, columns: Columns, items: Any, buckets: Any) -> None:
    n_features, n_rows = values.shape
    buffers = as_pointers(_Buffers(items[0], items[1], buckets, values.view(np.int32)))
    for feature in range(n_features):
        ordered = _sort_rows(buffers, advance(buffers.value_bits, feature * n_rows), n_rows)
        rank, previous, crowded = -1, np.float32(-np.inf), False
        for at in range(n_rows):
            row = ordered[at] & MAX_ROWS
            value = values[feature, row]
            rank += value > previous
            crowded |= (value > previous) & (value <= previous + _TOO_CLOSE)
            columns.ranks[feature, row], columns.levels[feature, rank] = rank, value
            previous = value
        columns.n_levels[feature], columns.crowded[feature] = rank + 1, crowded


@inlined
def _sort_rows(buffers: _Buffers, bits: Pointer, n_rows: int) -> Pointer:
    """Return items in the order of the values, with row numbers in their lowest bits."""
    for row in range(n_rows):
        # Flipping all but the sign of a negative float makes integers that sort as the floats do.
        key = np.int64(bits[row])
        buffers.items[row] = ((key ^ (key >> 31 & 0x7FFFFFFF)) + 2**31) << _ROW_BITS | row
    shift, low, n_bits = np.int64(_ROW_BITS), np.int64(0), np.int64(32)
    n_passes = count_passes(n_bits, n_rows)  # type: ignore[arg-type]
    radix_sort(buffers.items, buffers.spare, n_rows, buffers.buckets, shift, low, n_bits, n_passes)  # type: ignore[arg-type]
    return buffers.spare if n_passes & 1 else buffers.items


@inlined
def separable(work: Work, state: State, feature: int, below: int, above: int) -> bool:
    """Tell whether a threshold may go between two ranks of a column."""
    if not work.crowded[feature]:
        return below != above
    levels = advance(work.levels, feature * state.n_rows)
    return bool(levels[above] > levels[below] + _TOO_CLOSE)


@inlined
def gather_ranks(work: Work, state: State, members: Pointer, feature: int) -> tuple[int, int]:
    """Copy the members' ranks in a column to ``work.keys``; return the least and the greatest."""
    ranks = advance(work.ranks, feature * state.n_rows)
    low, high = MAX_ROWS, 0
    for at in range(state.size):
        rank = work.keys[at] = ranks[members[at] >> KEY_SHIFT]
        low, high = min(low, rank), max(high, rank)
    return low, high
