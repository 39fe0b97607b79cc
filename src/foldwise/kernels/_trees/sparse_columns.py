"""Shortcuts for columns in which most rows have one value, such as one-hot columns and counts.

One bit per row says whether it has another value, and only those rows are looked at.
"""

from foldwise.kernels._jit import inlined
from foldwise.kernels._trees.columns import gather_ranks, is_unusual, unusual_bits
from foldwise.kernels._trees.intrinsics import advance
from foldwise.kernels._trees.layout import (
    CLASS_SHIFT,
    KEY_SHIFT,
    RARE,
    Pointer,
    State,
    Work,
    unpack,
)


@inlined
def pick_unusual(work: Work, state: State, members: Pointer, feature: int) -> int:
    """Copy the members without the column's usual value to ``work.picked``; return how many."""
    n_unusual = work.n_unusual[feature]
    if state.counted and n_unusual <= state.n_rows // RARE and 2 * n_unusual < state.size:
        return _pick_from_list(work, state, members, feature)
    bits = unusual_bits(work, state, feature)
    n_picked = 0
    for at in range(state.size):
        member = work.picked[n_picked] = members[at]
        n_picked += is_unusual(bits, member)
    return n_picked


@inlined
def _pick_from_list(work: Work, state: State, members: Pointer, feature: int) -> int:
    """Go through the column's few unusual rows, instead of the node's many members."""
    if not state.seated:
        for at in range(state.size):
            work.seats[members[at] >> KEY_SHIFT] = at
        state.seated = True
    rows, size = advance(work.rare_rows, feature * (state.n_rows // RARE)), state.size
    n_picked = 0
    for at in range(work.n_unusual[feature]):
        # Other rows have stale seats, where some member of this node now sits.
        seat = work.seats[rows[at]]
        member = work.picked[n_picked] = members[seat & (seat - size) >> 63]
        n_picked += member >> KEY_SHIFT == rows[at]
    return n_picked


@inlined
def summarize_usual(work: Work, state: State, feature: int, n_picked: int) -> tuple[int, int, int]:
    """Extend the picked members by one for each class, standing for all its usual rows.

    Fill ``work.keys``, and return the length of the list with its least and greatest rank.
    """
    usual, rest = work.usual[feature], work.left_counts
    low, high = gather_ranks(work, state, work.picked, n_picked, feature)
    for slot in range(state.n_present):
        rest[work.present[slot]] = work.counts[work.present[slot]]
    for at in range(n_picked):
        label, weight = unpack(work.picked[at])
        rest[label] -= weight
    size = n_picked
    for slot in range(state.n_present):
        label = work.present[slot]
        work.picked[size], work.keys[size] = label << CLASS_SHIFT | rest[label], usual
        size += rest[label] > 0
    return size, min(low, usual), max(high, usual)


@inlined
def least_on_each_side(work: Work, state: State, feature: int, size: int) -> tuple[int, int]:
    """Return how many of the `size` listed members each side needs to have ``min_leaf`` rows."""
    n_hidden = state.size - size
    if state.min_leaf == 1 or not n_hidden:
        return state.min_leaf, state.min_leaf
    n_below = n_above = 0
    for at in range(size):
        n_below += work.keys[at] < work.usual[feature]
        n_above += work.keys[at] > work.usual[feature]
    # A side that reaches the usual value gets the hidden rows too.
    with_hidden = state.min_leaf - n_hidden
    return (
        min(state.min_leaf, max(n_below + 1, with_hidden)),
        min(state.min_leaf, max(n_above + 1, with_hidden)),
    )
