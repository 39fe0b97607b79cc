"""Reads the ranked columns that `ranking` prepares."""

from foldwise.kernels._compiled.jit import inlined
from foldwise.kernels._compiled.pointers import advance
from foldwise.kernels._entries import Pointer
from foldwise.kernels._trees.compiled.intrinsics import LANES, extremes
from foldwise.kernels._trees.layout import (
    CLASS_SHIFT,
    FEATURE_THRESHOLD,
    KEY_SHIFT,
    PAYLOAD,
    WEIGHT,
    State,
    Workspace,
)


@inlined
def separable(work: Workspace, state: State, feature: int, below: int, above: int) -> bool:
    """Tell whether two ranks' values differ by over `FEATURE_THRESHOLD`, so can be split apart."""
    if not work.has_close_values[feature]:
        return below != above
    levels = advance(work.levels, work.first_level[feature])
    return bool(levels[above] > levels[below] + FEATURE_THRESHOLD)


@inlined
def gather_ranks(
    work: Workspace, state: State, samples: Pointer, size: int, feature: int
) -> tuple[int, int]:
    """Copy the samples' ranks in a column to ``work.keys``; return their minimum and maximum."""
    ranks = advance(work.ranks, feature * state.n_rows)
    for i in range(size):
        work.keys[i] = ranks[samples[i] >> KEY_SHIFT]
    low, high = extremes(work.keys, size)
    for block in range(LANES, size, LANES):
        least, greatest = extremes(advance(work.keys, block), size - block)
        low, high = min(low, least), max(high, greatest)
    return low, high


@inlined
def off_mode_bits(work: Workspace, state: State, feature: int) -> Pointer:
    """Return a column's row of `Columns.off_mode`."""
    return advance(work.off_mode, feature * ((state.n_rows >> 6) + 1))


@inlined
def is_off_mode(bits: Pointer, sample: int) -> int:
    """Return 1 if the sample's value is not the column's mode, else 0."""
    row = sample >> KEY_SHIFT
    return int(bits[row >> 6] >> (row & 63) & 1)


@inlined
def is_indicator(work: Workspace, feature: int) -> bool:
    """Tell whether a column's bits are its ranks: it has two values, and the lower is the mode."""
    return bool((work.n_levels[feature] == 2) & (work.mode[feature] == 0))


@inlined
def unpack(entry: int) -> tuple[int, int]:
    """Return the class and the integer weight of an entry."""
    return (entry & PAYLOAD) >> CLASS_SHIFT, entry & WEIGHT
