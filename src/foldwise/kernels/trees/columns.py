"""Replaces each value by its rank, once per fold, so that trees compare small integers."""

from typing import Any, NamedTuple

import numpy as np

from foldwise.kernels.crew import Crew
from foldwise.kernels.jit import entry, inlined
from foldwise.kernels.trees.intrinsics import LANES, advance, as_pointers, extremes
from foldwise.kernels.trees.layout import DIGIT_BITS, KEY_SHIFT, MAX_ROWS, Pointer, State, Work
from foldwise.kernels.trees.sorting import count_passes, radix_sort

NO_USUAL = -1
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
    usual : ndarray of shape (n_features,)
        The rank that two rows in three have, or `NO_USUAL`.
    unusual : ndarray of shape (n_features, n_words)
        A bit for each row, set if it has another rank.
    """

    ranks: Pointer
    levels: Pointer
    n_levels: Pointer
    crowded: Pointer
    usual: Pointer
    unusual: Pointer


class _Buffers(NamedTuple):
    items: Pointer
    spare: Pointer
    buckets: Pointer


def rank_columns(X: Any, crew: Crew) -> Columns:
    """Rank the columns of a finite float32 matrix."""
    n_rows, n_features = X.shape
    columns = Columns(
        ranks=np.empty((n_features, n_rows), np.int32),
        levels=np.empty((n_features, n_rows), np.float32),
        n_levels=np.empty(n_features, np.int64),
        crowded=np.empty(n_features, np.uint8),
        usual=np.empty(n_features, np.int64),
        unusual=np.zeros((n_features, n_rows // 64 + 1), np.int64),
    )
    step = max(1, _VALUES_PER_JOB // n_rows)

    def rank_block(first: int) -> None:
        block = Columns(*(array[first : first + step] for array in columns))
        values = np.add(X[:, first : first + step].T, np.float32(0), order="C")  # No more -0.0.
        buffers = _Buffers(*np.empty((2, n_rows), np.int64), np.empty(1 << DIGIT_BITS, np.int64))
        _rank(values, values.view(np.int32), block, buffers)

    crew.map(rank_block, range(0, n_features, step))
    return columns


@entry
def _rank(values: Any, bits: Any, columns: Columns, buffers: _Buffers) -> None:
    n_features, n_rows = values.shape
    for feature in range(n_features):
        ranks = columns.ranks[feature]
        ordered = _sort_rows(as_pointers(buffers), bits[feature])
        rank, previous, crowded = -1, np.float32(-np.inf), False
        for at in range(n_rows):
            row = ordered[at] & MAX_ROWS
            value = values[feature, row]
            rank += value > previous
            crowded |= (value > previous) & (value <= previous + _TOO_CLOSE)
            ranks[row], columns.levels[feature, rank] = rank, value
            previous = value
        columns.n_levels[feature], columns.crowded[feature] = rank + 1, crowded
        # A value that most rows have is the median.
        median = ranks[ordered[n_rows // 2] & MAX_ROWS]
        n_unusual = _mark_others(ranks, median, columns.unusual[feature])
        columns.usual[feature] = median if 3 * n_unusual <= n_rows else NO_USUAL


@inlined
def _sort_rows(buffers: _Buffers, bits: Any) -> Pointer:
    """Return items in the order of the values, with row numbers in their lowest bits."""
    n_rows = len(bits)
    for row in range(n_rows):
        # Flipping all but the sign of a negative float makes integers that sort as the floats do.
        key = bits[row]
        buffers.items[row] = ((key ^ (key >> 31 & 0x7FFFFFFF)) + 2**31) << _ROW_BITS | row
    n_passes = count_passes(32, n_rows)
    radix_sort(buffers.items, buffers.spare, n_rows, buffers.buckets, _ROW_BITS, 0, 32, n_passes)
    return buffers.spare if n_passes & 1 else buffers.items


@inlined
def _mark_others(ranks: Any, rank: int, bits: Any) -> int:
    """Set the bit of each row that has another rank, and return their number."""
    n_others = 0
    for row in range(len(ranks)):
        other = ranks[row] != rank
        bits[row >> 6] |= other << (row & 63)
        n_others += other
    return n_others


@inlined
def separable(work: Work, state: State, feature: int, below: int, above: int) -> bool:
    """Tell whether a threshold may go between two ranks of a column."""
    if not work.crowded[feature]:
        return below != above
    levels = advance(work.levels, feature * state.n_rows)
    return bool(levels[above] > levels[below] + _TOO_CLOSE)


@inlined
def gather_ranks(
    work: Work, state: State, members: Pointer, size: int, feature: int
) -> tuple[int, int]:
    """Copy the members' ranks in a column to ``work.keys``; return the least and the greatest."""
    ranks = advance(work.ranks, feature * state.n_rows)
    for at in range(size):
        work.keys[at] = ranks[members[at] >> KEY_SHIFT]
    low, high = extremes(work.keys, size)
    for block in range(LANES, size, LANES):
        least, greatest = extremes(advance(work.keys, block), size - block)
        low, high = min(low, least), max(high, greatest)
    return low, high


@inlined
def unusual_bits(work: Work, state: State, feature: int) -> Pointer:
    """Return a column's row of `Columns.unusual`."""
    return advance(work.unusual, feature * ((state.n_rows >> 6) + 1))


@inlined
def is_unusual(bits: Pointer, member: int) -> int:
    """Return a member's bit."""
    row = member >> KEY_SHIFT
    return int(bits[row >> 6] >> (row & 63) & 1)


@inlined
def is_indicator(work: Work, feature: int) -> bool:
    """Tell whether a column has two values, mostly the lower, so that its bits are its ranks."""
    return bool((work.n_levels[feature] == 2) & (work.usual[feature] == 0))
