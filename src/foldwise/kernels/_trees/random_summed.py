"""Random splits for regression and for fractional weights, where every sum is rounded.

scikit-learn divides a node's rows by each split that it tries, and the next sums take them in the
order that this leaves. Its method is to swap each row of the right side with the last row not yet
examined. The functions here arrive at the same order without a branch for each row.
"""

from foldwise.kernels._jit import helper, inlined
from foldwise.kernels._trees.columns import gather_ranks
from foldwise.kernels._trees.intrinsics import (
    advance,
    bit_count,
    bit_length,
    bits_at_most,
    bits_float,
    float_bits,
)
from foldwise.kernels._trees.layout import PAYLOAD, SQUARED_ERROR, Pointer, State, Work
from foldwise.kernels._trees.summed import (
    keep_if_best,
    measure_sides,
    nearer_the_end,
    part_summed,
    sum_left,
)
from foldwise.kernels._trees.thresholds import FEW

# The places of `FEW` members, four bits each, as a signed word.
UNMOVED = 0xFEDCBA9876543210 - 2**64


@inlined
def try_summed(work: Work, state: State, members: Pointer, feature: int, below: int) -> None:
    """Divide the node after the ordinal `below`, and keep that split if it is the best so far."""
    if _stays_put(state):
        n_left, weight, total = _divide_few(work, state, members, below)
    else:
        n_left = _divide(work, members, state.size, below)
        weight, total = sum_left(work, state, members, n_left)
    state.n_left = n_left
    if min(n_left, state.size - n_left) >= state.min_leaf:
        keep_if_best(work, state, feature, below, weight, total)


@helper
def part_random(work: Work, state: State, members: Pointer) -> int:
    """Like `part_summed`, but the rows are not divided again if the last column was the best."""
    size, n_left = state.size, state.n_left
    if _stays_put(state):
        for at in range(size):
            work.spare[at] = members[state.order >> 4 * at & 15]
        for at in range(size):
            members[at] = work.spare[at]
    if state.examined != state.feature:
        if size <= FEW:
            return part_summed(work, state, members)
        gather_ranks(work, state, members, size, state.feature)
        n_left = _divide(work, members, size, state.below)
    measure_sides(work, state, members, n_left)
    return int(n_left)


@inlined
def _stays_put(state: State) -> bool:
    """Tell whether the members' order is kept in ``state.order`` until the search ends.

    The processor can then read the next column while it is still dividing by this one.
    """
    return bool((state.size <= FEW) & (state.criterion == SQUARED_ERROR))


@inlined
def _divide_few(work: Work, state: State, members: Pointer, below: int) -> tuple[int, float, float]:
    """Divide ``state.order``, and return the size, weight and total of the left side.

    Each side is filled in the order in which it is added up, so one pass does both.
    """
    order, divided = state.order, 0
    front, back, origin = 0, 4 * state.size, 0
    weight, total, weight_less, total_less = 0.0, 0.0, state.weight, state.total
    for _ in range(state.size):
        place = order >> origin & 15
        right = (below - work.keys[place]) >> 63  # -1 on the right.
        back += 4 * right
        target = front + ((back - front) & right)
        divided |= place << target
        origin = target + (4 & ~right)
        front += 4 & ~right
        row = members[place] & PAYLOAD
        moved, amount = work.weights[row], work.weights[row] * work.targets[row]
        weight, total = weight + _masked(moved, ~right), total + _masked(amount, ~right)
        weight_less -= _masked(moved, right)
        total_less -= _masked(amount, right)
    state.order, n_left = divided, front >> 2
    less = -int(nearer_the_end(0, n_left, state.size))
    return n_left, _either(less, weight_less, weight), _either(less, total_less, total)


@inlined
def _masked(value: float, mask: int) -> float:
    return float(bits_float(float_bits(value) & mask))


@inlined
def _either(mask: int, if_set: float, if_clear: float) -> float:
    return float(bits_float(float_bits(if_set) & mask | float_bits(if_clear) & ~mask))


@inlined
def _divide(work: Work, members: Pointer, size: int, below: int) -> int:
    """Divide the members by ``work.keys``, and return the size of the left side.

    Only the rows on the wrong side are visited. The first of them takes the place after the end,
    the last fills its hole, the second takes the place of the last, and so on. Then the whole right
    side moves down by one.
    """
    lefts = work.spare
    n_left = _mark_left(work.keys, size, below, lefts)
    if n_left == size:
        return n_left
    front, back = 0, (size - 1) >> 6
    lefts[back + 1] = 0  # Ends the search for holes.
    holes, fillers = ~lefts[front], lefts[back]
    vacant, neighbour = size, members[size]
    while True:
        while not holes:
            front += 1
            holes = ~lefts[front]
        hole = 64 * front + bit_length(holes & -holes) - 1
        if hole >= n_left:
            break
        while not fillers:
            back -= 1
            fillers = lefts[back]
        last = bit_length(fillers) - 1
        holes, fillers = holes & holes - 1, fillers ^ 1 << last
        members[vacant] = members[hole]
        vacant = 64 * back + last
        members[hole] = members[vacant]
    members[vacant] = members[n_left]
    for at in range(n_left, size):
        members[at] = members[at + 1]
    members[size] = neighbour
    return n_left


@inlined
def _mark_left(keys: Pointer, size: int, below: int, lefts: Pointer) -> int:
    """Set a bit for each key that is at most `below`, and return how many are."""
    n_left = 0
    for word in range((size + 63) >> 6):
        spare_bits = max(0, 64 * (word + 1) - size)
        wanted = ~(-2 << 63 - spare_bits)
        lefts[word] = bits_at_most(advance(keys, 64 * word), below) & wanted
        n_left += bit_count(lefts[word])
    return n_left
