"""Shortcuts for columns in which most rows have one value, such as one-hot columns and counts.

That value is the column's mode. One bit per row says whether the row has another value, and only
those rows are examined.
"""

from foldwise.kernels._compiled.jit import inlined
from foldwise.kernels._compiled.pointers import advance
from foldwise.kernels._entries import Pointer
from foldwise.kernels._trees.compiled.columns import (
    gather_ranks,
    is_off_mode,
    off_mode_bits,
    unpack,
)
from foldwise.kernels._trees.layout import CLASS_SHIFT, KEY_SHIFT, RARE, State, Workspace


@inlined
def pick_off_mode(work: Workspace, state: State, samples: Pointer, feature: int) -> int:
    """Copy the samples that differ from the column's mode to ``work.picked``; return how many."""
    n_off_mode = work.n_off_mode[feature]
    if state.integer_weights and n_off_mode <= state.n_rows // RARE and 2 * n_off_mode < state.size:
        return _pick_from_list(work, state, samples, feature)
    bits = off_mode_bits(work, state, feature)
    n_picked = 0
    for i in range(state.size):
        sample = work.picked[n_picked] = samples[i]
        n_picked += is_off_mode(bits, sample)
    return n_picked


@inlined
def _pick_from_list(work: Workspace, state: State, samples: Pointer, feature: int) -> int:
    """Go through the column's few rows off the mode, instead of the node's many samples."""
    if not state.has_positions:
        for i in range(state.size):
            work.positions[samples[i] >> KEY_SHIFT] = i
        state.has_positions = True
    rows, size = advance(work.rare_rows, feature * (state.n_rows // RARE)), state.size
    n_picked = 0
    for i in range(work.n_off_mode[feature]):
        # A row outside the node has a stale position, which holds some other row's sample.
        position = work.positions[rows[i]]
        sample = work.picked[n_picked] = samples[position & (position - size) >> 63]
        n_picked += sample >> KEY_SHIFT == rows[i]
    return n_picked


@inlined
def summarize_mode(
    work: Workspace, state: State, feature: int, n_picked: int
) -> tuple[int, int, int]:
    """Append to the picked samples one entry for each class, for all its rows at the mode.

    Fill ``work.keys``, and return the length of the list with its minimum and maximum rank.
    """
    mode, rest = work.mode[feature], work.left_counts
    low, high = gather_ranks(work, state, work.picked, n_picked, feature)
    for slot in range(state.n_present):
        rest[work.present[slot]] = work.counts[work.present[slot]]
    for i in range(n_picked):
        label, weight = unpack(work.picked[i])
        rest[label] -= weight
    size = n_picked
    for slot in range(state.n_present):
        label = work.present[slot]
        work.picked[size], work.keys[size] = label << CLASS_SHIFT | rest[label], mode
        size += rest[label] > 0
    return size, min(low, mode), max(high, mode)


@inlined
def min_entries_per_side(work: Workspace, state: State, feature: int, size: int) -> tuple[int, int]:
    """Return how many of the `size` listed entries each side needs to have ``min_leaf`` rows."""
    n_unlisted = state.size - size
    if state.min_leaf == 1 or not n_unlisted:
        return state.min_leaf, state.min_leaf
    n_below = n_above = 0
    for i in range(size):
        n_below += work.keys[i] < work.mode[feature]
        n_above += work.keys[i] > work.mode[feature]
    # A side that includes the mode also gets the rows that its entries summarize.
    with_unlisted = state.min_leaf - n_unlisted
    return (
        min(state.min_leaf, max(n_below + 1, with_unlisted)),
        min(state.min_leaf, max(n_above + 1, with_unlisted)),
    )
