"""Random splits for classes with whole weights, where the order of rows cannot matter."""

from foldwise.kernels._jit import inlined
from foldwise.kernels._trees.counted import clear_left, weigh_up
from foldwise.kernels._trees.intrinsics import bit_length
from foldwise.kernels._trees.layout import GINI, Pointer, State, Work, unpack


@inlined
def pack_classes(work: Work, state: State, members: Pointer) -> None:
    """Give each class a field of one word, if they fit, so that a single sum counts them all."""
    width = bit_length(int(state.weight))
    state.field_bits = width if width * state.n_present < 64 else 0
    if state.field_bits:
        for at in range(state.size):
            label, weight = unpack(members[at])
            work.scores[at] = weight << work.slots[label] * width


@inlined
def try_counted(work: Work, state: State, members: Pointer, feature: int, below: int) -> None:
    """Keep the split of ``work.keys`` after the ordinal `below`, if it is the best so far."""
    if state.merit >= 0.0:  # Both sides are pure.
        return
    if state.field_bits:
        n_left = _count_packed(work, state, below)
    else:
        n_left = _count_singly(work, state, members, below)
    left_weight = 0
    for slot in range(state.n_present):
        left_weight += work.left_counts[work.present[slot]]
    if min(n_left, state.size - n_left) < state.min_leaf:
        return
    if state.criterion == GINI or _entropy_score(work, state, left_weight) >= state.floor:
        weigh_up(work, state, feature, below, below + 1, float(left_weight))


@inlined
def _count_packed(work: Work, state: State, below: int) -> int:
    """Fill ``work.left_counts``, and return the number of rows on the left."""
    fields = n_left = 0
    for at in range(state.size):
        left = (work.keys[at] - below - 1) >> 63  # -1 on the left.
        fields += work.scores[at] & left
        n_left -= left
    width = state.field_bits
    for slot in range(state.n_present):
        work.left_counts[work.present[slot]] = fields >> slot * width & (1 << width) - 1
    return n_left


@inlined
def _count_singly(work: Work, state: State, members: Pointer, below: int) -> int:
    clear_left(work, state)
    n_left = 0
    for at in range(state.size):
        left = (work.keys[at] - below - 1) >> 63
        label, weight = unpack(members[at])
        work.left_counts[label] += weight & left
        n_left -= left
    return n_left


@inlined
def _entropy_score(work: Work, state: State, left_weight: int) -> float:
    """Return the quick score of ``work.left_counts``, which needs no logarithm."""
    table = work.x_log_x
    merit = -table[left_weight] - table[int(state.weight) - left_weight]
    for slot in range(state.n_present):
        label = work.present[slot]
        left = work.left_counts[label]
        merit += table[left] + table[work.counts[label] - left]
    return float(merit + (1.0 + state.impurity) * state.weight)
