"""Random splits, as in extra trees. This follows ``node_split_random``.

Nothing is ever sorted, so a column is not ranked. `Columns.ranks` holds *ordinals* instead: the
bits of each value, changed so that they compare as the values do.

With integer weights the order of rows cannot matter, and classes are only counted. Otherwise it
does: scikit-learn partitions a node's rows by each split that it tries, and the next sums take
them in the order that this leaves. ``DensePartitioner.partition_samples`` swaps each row of the
right side with the last row not yet examined. The functions here reach the same order without a
branch for each row.
"""

import math

import numpy as np

from foldwise.kernels._compiled.bits import bit_count, bit_length, lowest_bit, without_lowest_bit
from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.pointers import advance
from foldwise.kernels._compiled.xorshift import rand_uniform
from foldwise.kernels._entries import Pointer
from foldwise.kernels._trees.compiled.columns import gather_ranks, unpack
from foldwise.kernels._trees.compiled.intrinsics import bits_at_most, bits_float, float_bits
from foldwise.kernels._trees.compiled.split_float_weights import (
    keep_if_best_float,
    measure_sides,
    partition_float,
    sum_left,
    updates_from_end,
)
from foldwise.kernels._trees.compiled.split_integer_weights import clear_left, keep_if_best_integer
from foldwise.kernels._trees.layout import (
    FEATURE_THRESHOLD,
    GINI,
    KEY_SHIFT,
    MAGNITUDE,
    PAYLOAD,
    State,
    Workspace,
)

# Up to this many rows, vector instructions take longer to start than to finish.
_SMALL_NODE = 16
# The positions of `_SMALL_NODE` samples, four bits each, as a signed word.
IDENTITY_ORDER = 0xFEDCBA9876543210 - 2**64


@inlined
def draw_threshold(
    work: Workspace, state: State, samples: Pointer, feature: int
) -> tuple[bool, float]:
    """Copy the samples' ordinals to ``work.keys``; tell whether they vary, and where to split."""
    if state.size <= _SMALL_NODE:
        least, greatest = _gather_small(work, state, samples, feature)
    else:
        least, greatest = gather_ranks(work, state, samples, state.size, feature)
    low, high = _value(least), _value(greatest)
    if high <= low + FEATURE_THRESHOLD:
        return False, 0.0
    threshold = rand_uniform(state, np.float64(low), np.float64(high))
    return True, np.float64(low) if threshold == high else threshold


@inlined
def last_on_left(threshold: float) -> int:
    """Return the greatest ordinal whose value is at most the threshold."""
    nearest = np.float32(threshold)
    return _flip(np.int64(np.float32(nearest).view(np.int32))) - int(nearest > threshold)


@inlined
def _gather_small(work: Workspace, state: State, samples: Pointer, feature: int) -> tuple[int, int]:
    """Like `gather_ranks`. The extremes are floats, for which a minimum needs no branch."""
    ordinals = advance(work.ranks, feature * state.n_rows)
    least, greatest = math.inf, -math.inf
    for i in range(state.size):
        ordinal = work.keys[i] = ordinals[samples[i] >> KEY_SHIFT]
        least, greatest = min(least, float(ordinal)), max(greatest, float(ordinal))
    return int(least), int(greatest)


@inlined
def _value(ordinal: int) -> np.float32:
    return np.int32(_flip(ordinal)).view(np.float32)


@inlined
def _flip(bits: int | np.int64) -> int:
    """Turn a float's bits into its ordinal, or back."""
    return int(bits ^ (bits >> 31 & MAGNITUDE))


@inlined
def pack_classes(work: Workspace, state: State, samples: Pointer) -> None:
    """Give each class a field of one word, if they fit, so that a single sum counts them all."""
    width = bit_length(int(state.weight))
    state.field_bits = width if width * state.n_present < 64 else 0
    if state.field_bits:
        for i in range(state.size):
            label, weight = unpack(samples[i])
            work.scores[i] = weight << work.slots[label] * width


@inlined
def try_random_integer(
    work: Workspace, state: State, samples: Pointer, feature: int, below: int
) -> None:
    """Keep the split of ``work.keys`` after the ordinal `below`, if it is the best so far."""
    if state.proxy_improvement >= 0.0:  # Both sides are pure.
        return
    if state.field_bits:
        n_left = _count_packed(work, state, below)
    else:
        n_left = _count_singly(work, state, samples, below)
    left_weight = 0
    for slot in range(state.n_present):
        left_weight += work.left_counts[work.present[slot]]
    if min(n_left, state.size - n_left) < state.min_leaf:
        return
    if state.criterion == GINI or _entropy_score(work, state, left_weight) >= state.min_score:
        keep_if_best_integer(work, state, feature, below, below + 1, float(left_weight))


@inlined
def _count_packed(work: Workspace, state: State, below: int) -> int:
    """Fill ``work.left_counts``, and return the number of rows on the left."""
    fields = n_left = 0
    for i in range(state.size):
        left = (work.keys[i] - below - 1) >> 63  # -1 on the left.
        fields += work.scores[i] & left
        n_left -= left
    width = state.field_bits
    for slot in range(state.n_present):
        work.left_counts[work.present[slot]] = fields >> slot * width & (1 << width) - 1
    return n_left


@inlined
def _count_singly(work: Workspace, state: State, samples: Pointer, below: int) -> int:
    clear_left(work, state)
    n_left = 0
    for i in range(state.size):
        left = (work.keys[i] - below - 1) >> 63
        label, weight = unpack(samples[i])
        work.left_counts[label] += weight & left
        n_left -= left
    return n_left


@inlined
def _entropy_score(work: Workspace, state: State, left_weight: int) -> float:
    """Return the quick score of ``work.left_counts``, which needs no logarithm."""
    table = work.x_log_x
    proxy_improvement = -table[left_weight] - table[int(state.weight) - left_weight]
    for slot in range(state.n_present):
        label = work.present[slot]
        left = work.left_counts[label]
        proxy_improvement += table[left] + table[work.counts[label] - left]
    return float(proxy_improvement + (1.0 + state.impurity) * state.weight)


@inlined
def try_random_float(
    work: Workspace, state: State, samples: Pointer, feature: int, below: int
) -> None:
    """Partition the node after the ordinal `below`; keep that split if it is the best so far."""
    if _order_is_packed(state):
        n_left, weight, total = _partition_small(work, state, samples, below)
    else:
        n_left = _partition(work, samples, state.size, below)
        weight, total = sum_left(work, state, samples, n_left)
    state.n_left = n_left
    if min(n_left, state.size - n_left) >= state.min_leaf:
        keep_if_best_float(work, state, feature, below, weight, total)


@helper
def partition_random(work: Workspace, state: State, samples: Pointer) -> int:
    """Like `partition_float`, but with no second partition if the last column was the best."""
    size, n_left = state.size, state.n_left
    if _order_is_packed(state):
        for i in range(size):
            work.spare[i] = samples[state.order >> 4 * i & 15]
        for i in range(size):
            samples[i] = work.spare[i]
    if state.examined != state.feature:
        if size <= _SMALL_NODE:
            return partition_float(work, state, samples)
        gather_ranks(work, state, samples, size, state.feature)
        n_left = _partition(work, samples, size, state.below)
    measure_sides(work, state, samples, n_left)
    return int(n_left)


@inlined
def _order_is_packed(state: State) -> bool:
    """Tell whether the samples' order is kept in ``state.order`` until the search ends.

    The processor can then read the next column while it is still partitioning by this one.
    """
    return bool((state.size <= _SMALL_NODE) & (state.one_target != 0))


@inlined
def _partition_small(
    work: Workspace, state: State, samples: Pointer, below: int
) -> tuple[int, float, float]:
    """Partition ``state.order``, and return the size, weight and total of the left side.

    Each side is filled in the order in which it is added up, so one pass does both.
    """
    order, partitioned = state.order, 0
    front, back, origin = 0, 4 * state.size, 0
    weight, total, weight_less, total_less = 0.0, 0.0, state.weight, state.total
    for _ in range(state.size):
        position = order >> origin & 15
        right = (below - work.keys[position]) >> 63  # -1 on the right.
        back += 4 * right
        target = front + ((back - front) & right)
        partitioned |= position << target
        origin = target + (4 & ~right)
        front += 4 & ~right
        row = samples[position] & PAYLOAD
        moved, amount = work.weights[row], work.weights[row] * work.targets[row]
        weight, total = weight + _masked(moved, ~right), total + _masked(amount, ~right)
        weight_less -= _masked(moved, right)
        total_less -= _masked(amount, right)
    state.order, n_left = partitioned, front >> 2
    less = -int(updates_from_end(0, n_left, state.size))
    return n_left, _either(less, weight_less, weight), _either(less, total_less, total)


@inlined
def _masked(value: float, mask: int) -> float:
    return float(bits_float(float_bits(value) & mask))


@inlined
def _either(mask: int, if_set: float, if_clear: float) -> float:
    return float(bits_float(float_bits(if_set) & mask | float_bits(if_clear) & ~mask))


@inlined
def _partition(work: Workspace, samples: Pointer, size: int, below: int) -> int:
    """Partition the samples by ``work.keys``, and return the size of the left side.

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
    vacant, following = size, samples[size]
    while True:
        while not holes:
            front += 1
            holes = ~lefts[front]
        hole = 64 * front + lowest_bit(holes)
        if hole >= n_left:
            break
        while not fillers:
            back -= 1
            fillers = lefts[back]
        last = bit_length(fillers) - 1
        holes, fillers = without_lowest_bit(holes), fillers ^ 1 << last
        samples[vacant] = samples[hole]
        vacant = 64 * back + last
        samples[hole] = samples[vacant]
    samples[vacant] = samples[n_left]
    for i in range(n_left, size):
        samples[i] = samples[i + 1]
    samples[size] = following
    return n_left


@inlined
def _mark_left(keys: Pointer, size: int, below: int, lefts: Pointer) -> int:
    """Set a bit for each key that is at most `below`, and return how many are."""
    n_left = 0
    for word in range((size + 63) >> 6):
        spare_bits = max(0, 64 * (word + 1) - size)
        in_range = ~(-2 << 63 - spare_bits)
        lefts[word] = bits_at_most(advance(keys, 64 * word), below) & in_range
        n_left += bit_count(lefts[word])
    return n_left
