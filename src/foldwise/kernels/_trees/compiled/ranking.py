"""Sorts each column of a block, and numbers its distinct values."""

import numpy as np

from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.pointers import advance
from foldwise.kernels._entries import Pointer
from foldwise.kernels._trees.compiled.sorting import count_passes, radix_sort
from foldwise.kernels._trees.layout import FEATURE_THRESHOLD, MAGNITUDE, MAX_ROWS, NO_MODE, RARE
from foldwise.kernels._trees.ranking import Columns, SortBuffers

_ROW_BITS = MAX_ROWS.bit_length()
_MODE_SAMPLE_SIZE = 101


@helper
def rank_values(
    values: Pointer, n_features: int, n_rows: int, columns: Columns, buffers: SortBuffers
) -> int:
    """Turn the values into ranks, in place, and return the number of levels."""
    first_level = 0
    for feature in range(n_features):
        ranks = advance(columns.ranks, feature * n_rows)
        # Of the rows with the commonest value, only one has to be sorted.
        mode_row = _majority_row(ranks, n_rows)
        n_others = _list_others(ranks, n_rows, ranks[mode_row], buffers.items)
        _record_off_mode(columns, feature, n_rows, buffers.items, n_others)
        buffers.items[n_others] = _sortable(ranks[mode_row], mode_row)
        ordered = _sort(buffers, n_others + 1)

        rank, mode, previous, has_close_values = -1, 0, np.float32(-np.inf), False
        for i in range(n_others + 1):
            row = ordered[i] & MAX_ROWS
            value = values[feature * n_rows + row]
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
def _majority_row(bits: Pointer, n_rows: int) -> int:
    """Return a row with the majority value of a sample, if it has one (Boyer and Moore's vote)."""
    majority = margin = 0
    step = n_rows // _MODE_SAMPLE_SIZE + 1
    for i in range(n_rows // step):
        row = i * step
        if margin == 0:
            majority = row
        margin += 1 if bits[row] == bits[majority] else -1
    return majority


@inlined
def _list_others(bits: Pointer, n_rows: int, common: int, items: Pointer) -> int:
    n_others = 0
    for row in range(n_rows):
        items[n_others] = _sortable(bits[row], row)
        n_others += bits[row] != common
    return n_others


@inlined
def _sortable(bits: int, row: int) -> int:
    """Flipping all but the sign of a negative float makes integers that sort as the floats do."""
    return ((bits ^ (bits >> 31 & MAGNITUDE)) + 2**31) << _ROW_BITS | row


@inlined
def _record_off_mode(
    columns: Columns, feature: int, n_rows: int, items: Pointer, n_others: int
) -> None:
    columns.n_off_mode[feature] = n_others
    for i in range(n_others):
        row = items[i] & MAX_ROWS
        columns.off_mode[feature * ((n_rows >> 6) + 1) + (row >> 6)] |= 1 << (row & 63)
        if i < n_rows // RARE:
            columns.rare_rows[feature * (n_rows // RARE) + i] = row


@inlined
def _sort(buffers: SortBuffers, size: int) -> Pointer:
    n_passes = count_passes(32, size)
    radix_sort(buffers.items, buffers.spare, size, buffers.buckets, _ROW_BITS, 0, 32, n_passes)
    return buffers.spare if n_passes & 1 else buffers.items
