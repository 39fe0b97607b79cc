"""Reads the ranked columns that `ranking` prepares."""

from foldwise.kernels._jit import inlined
from foldwise.kernels._trees.intrinsics import LANES, advance, extremes
from foldwise.kernels._trees.layout import KEY_SHIFT, TOO_CLOSE, Pointer, State, Work


@inlined
def separable(work: Work, state: State, feature: int, below: int, above: int) -> bool:
    """Tell whether a threshold may go between two ranks of a column."""
    if not work.crowded[feature]:
        return below != above
    levels = advance(work.levels, work.first_level[feature])
    return bool(levels[above] > levels[below] + TOO_CLOSE)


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
    """Tell whether a column's bits are its ranks: it has two values, and the lower is usual."""
    return bool((work.n_levels[feature] == 2) & (work.usual[feature] == 0))
