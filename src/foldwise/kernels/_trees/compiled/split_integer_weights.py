"""Best splits for classes with integer weights, where the order of rows cannot matter.

The result is that of ``node_split_best``, by another route. Every split first gets a quick score,
at a cost that does not depend on the number of classes. Up to rounding, it ranks splits as
``proxy_impurity_improvement`` does, so only those within rounding of the best are then evaluated
in scikit-learn's order of operations.
"""

from foldwise.kernels._compiled.jit import inlined
from foldwise.kernels._compiled.pointers import advance
from foldwise.kernels._entries import Pointer
from foldwise.kernels._trees.compiled.columns import (
    gather_ranks,
    is_indicator,
    is_off_mode,
    off_mode_bits,
    separable,
    unpack,
)
from foldwise.kernels._trees.compiled.impurity import (
    class_impurities,
    class_proxy_improvement,
    satisfies_min_weight,
)
from foldwise.kernels._trees.compiled.intrinsics import bits_float, float_bits
from foldwise.kernels._trees.compiled.sorting import sort_by_rank
from foldwise.kernels._trees.compiled.sparse_columns import (
    min_entries_per_side,
    pick_off_mode,
    summarize_mode,
)
from foldwise.kernels._trees.layout import (
    CLASS_SHIFT,
    GINI,
    KEY_SHIFT,
    MAX_ROWS,
    NO_MODE,
    PAYLOAD,
    WEIGHT,
    State,
    Workspace,
)

# A histogram bin holds a number of rows in its upper half, and their weight in the lower.
_ROWS_SHIFT = 32
_ONE_ROW = 1 << _ROWS_SHIFT


@inlined
def count_root(work: Workspace, state: State, size: int) -> None:
    """Add up the weight of each class; other nodes get theirs from the split that made them."""
    for label in range(state.n_values):
        work.stack_counts[label] = 0
    for i in range(size):
        label, weight = unpack(work.samples[i])
        work.stack_counts[label] += weight


@inlined
def count_node(work: Workspace, state: State) -> None:
    """Load the class counts of the node that has just been popped from the stack."""
    counts, stacked = work.counts, advance(work.stack_counts, state.stack_size * state.n_values)
    total = squares = 0
    for label in range(state.n_values):
        work.sums[label] = counts[label] = stacked[label]
        work.best_counts[label] = 0
        total += counts[label]
        squares += counts[label] * counts[label]
    state.weight, state.squares = total, squares


@inlined
def search_integer(work: Workspace, state: State, samples: Pointer, feature: int) -> bool:
    """Search a column for a better split, and tell whether it varies within the node."""
    size = n_picked = state.size
    if work.mode[feature] != NO_MODE:
        n_picked = pick_off_mode(work, state, samples, feature)
        if not n_picked:
            return False
        if work.n_levels[feature] == 2:
            return _search_only_split(work, state, feature, n_picked)
    if n_picked < size:
        samples = work.picked
        size, low, high = summarize_mode(work, state, feature, n_picked)
    else:
        low, high = gather_ranks(work, state, samples, size, feature)
    varies = separable(work, state, feature, low, high)
    if varies:
        _search(work, state, samples, size, feature, low, high)
    return varies


@inlined
def _search(
    work: Workspace, state: State, samples: Pointer, size: int, feature: int, low: int, high: int
) -> None:
    """Look for a better split in a column, given `size` samples with ranks in ``work.keys``."""
    if state.proxy_improvement >= 0.0:  # Both sides are pure.
        return
    least = min_entries_per_side(work, state, feature, size)
    # The splits worth scoring follow the entries from `first` up to `stop`.
    if (high - low + 1) * state.n_present <= size:
        first, stop = _fill_histogram(work, state, samples, size, low, high, least)
    else:
        sort_by_rank(work, samples, size, low, high)
        first, stop = least[0] - 1, size - least[1]
    clear_left(work, state)
    if state.criterion == GINI:
        top = _score_gini(work, state, first, stop)
    else:
        top = _score_entropy(work, state, first, stop)
    if bits_float(top | MAX_ROWS) >= state.min_score and top > MAX_ROWS:
        _compare_exactly(work, state, feature, top & MAX_ROWS, stop)


@inlined
def _search_only_split(work: Workspace, state: State, feature: int, n_picked: int) -> bool:
    """Try the one split of a column with two values, and tell whether it varies."""
    if work.has_close_values[feature]:
        return False
    n_fewer = min(n_picked, state.size - n_picked)
    if n_fewer < state.min_leaf or state.proxy_improvement >= 0.0:
        return bool(n_fewer > 0)
    clear_left(work, state)
    for i in range(n_picked):
        label, weight = unpack(work.picked[i])
        work.left_counts[label] += weight
    left_weight = 0
    for slot in range(state.n_present):
        label = work.present[slot]
        if work.mode[feature] == 0:  # The picked rows are on the right.
            work.left_counts[label] = work.counts[label] - work.left_counts[label]
        left_weight += work.left_counts[label]
    keep_if_best_integer(work, state, feature, 0, 1, float(left_weight))
    return True


@inlined
def partition_integer(work: Workspace, state: State, samples: Pointer) -> int:
    """Partition the samples and counts by the best split; return the size of its left side."""
    for label in range(state.n_values):
        right = state.stack_size * state.n_values + label
        work.stack_counts[right] = work.counts[label] - work.best_counts[label]
        work.stack_counts[right + state.n_values] = work.best_counts[label]

    ranks, below, spare = advance(work.ranks, state.feature * state.n_rows), state.below, work.spare
    bits, by_bits = off_mode_bits(work, state, state.feature), is_indicator(work, state.feature)
    n_left = 0
    for i in range(state.size):
        # Writing to both sides saves a branch. Rows stay ascending, for locality.
        sample = samples[i]
        samples[n_left] = spare[i - n_left] = sample
        if by_bits:
            n_left += 1 - is_off_mode(bits, sample)
        else:
            n_left += ranks[sample >> KEY_SHIFT] <= below
    for i in range(state.size - n_left):
        samples[n_left + i] = spare[i]
    return n_left


@inlined
def clear_left(work: Workspace, state: State) -> None:
    """Empty ``work.left_counts``."""
    for slot in range(state.n_present):
        work.left_counts[work.present[slot]] = 0


@inlined
def _fill_histogram(
    work: Workspace,
    state: State,
    samples: Pointer,
    size: int,
    low: int,
    high: int,
    least: tuple[int, int],
) -> tuple[int, int]:
    """Make one entry for all the rows of each rank and class, instead of sorting them."""
    histogram, n_present = work.spare, state.n_present
    for i in range((high - low + 1) * n_present):
        histogram[i] = 0
    for i in range(size):
        label, weight = unpack(samples[i])
        histogram[(work.keys[i] - low) * n_present + work.slots[label]] += _ONE_ROW + weight

    n_entries = n_left = first = stop = 0
    for rank in range(low, high + 1):
        for slot in range(n_present):
            tally = histogram[(rank - low) * n_present + slot]
            payload = work.present[slot] << CLASS_SHIFT | tally & WEIGHT
            work.entries[n_entries] = rank << KEY_SHIFT | payload
            n_left += tally >> _ROWS_SHIFT
            used = tally != 0
            n_entries += used
            first += used & (n_left < least[0])
            stop += used & (size - n_left >= least[1])
    return first, stop


@inlined
def _compare_exactly(
    work: Workspace, state: State, feature: int, top_index: int, stop: int
) -> None:
    """Compare the splits that are within rounding of the best as scikit-learn does."""
    below, above = _ranks_around(work, top_index)
    if state.min_weight == 0.0 and separable(work, state, feature, below, above):
        _raise_min_score(state, bits_float(work.scores[top_index]))
    clear_left(work, state)
    min_score, left_weight = float_bits(state.min_score), 0
    for i in range(stop):
        label, moved = unpack(work.entries[i])
        work.left_counts[label] += moved
        left_weight += moved
        if work.scores[i] >= min_score:
            below, above = _ranks_around(work, i)
            if separable(work, state, feature, below, above):
                keep_if_best_integer(work, state, feature, below, above, float(left_weight))
                min_score = float_bits(state.min_score)


@inlined
def _ranks_around(work: Workspace, i: int) -> tuple[int, int]:
    return work.entries[i] >> KEY_SHIFT, work.entries[i + 1] >> KEY_SHIFT


@inlined
def _raise_min_score(state: State, score: float) -> None:
    # The quick score of entropy gathers rounding errors as it goes, each below 2e-14 * weight.
    state.min_score = max(state.min_score, score - 1e-13 * state.weight * (state.size + 100))


@inlined
def keep_if_best_integer(
    work: Workspace, state: State, feature: int, below: int, above: int, left_weight: float
) -> None:
    """Keep the split that ``work.left_counts`` describes, if it is the best so far."""
    if not satisfies_min_weight(state, left_weight):
        return
    sides = class_impurities(state, work.present, work.counts, work.left_counts, left_weight)
    proxy_improvement = class_proxy_improvement(state, left_weight, sides[0], sides[1])
    if proxy_improvement > state.proxy_improvement:
        state.proxy_improvement, state.feature, state.left_weight = (
            proxy_improvement,
            feature,
            left_weight,
        )
        state.below, state.above = below, above
        state.left_impurity, state.right_impurity = sides
        for slot in range(state.n_present):
            work.best_counts[work.present[slot]] = work.left_counts[work.present[slot]]
        # A quick score is the proxy improvement plus a constant of the node.
        offset = 1.0 if state.criterion == GINI else 1.0 + state.impurity
        _raise_min_score(state, proxy_improvement + offset * state.weight)


@inlined
def _score_gini(work: Workspace, state: State, first: int, stop: int) -> int:
    """Score each split by the sum, over its sides, of squared class counts over weight.

    Fill ``work.scores`` with the scores' bits, and return the maximum of `_store_score`.
    """
    left, counts, weight = work.left_counts, work.counts, state.weight
    left_squares, right_squares = 0, int(state.squares)
    left_weight = top = 0
    for i in range(stop):
        label, moved = unpack(work.entries[i])
        before = left[label]
        left[label] = before + moved
        increase = moved * (2 * before + moved)
        left_squares += increase
        right_squares += increase - 2 * moved * counts[label]
        left_weight += moved
        rest = weight - left_weight
        score = (left_squares * rest + right_squares * float(left_weight)) / (left_weight * rest)
        top = max(top, _store_score(work, i, first, score))
    return top


@inlined
def _score_entropy(work: Workspace, state: State, first: int, stop: int) -> int:
    """Like `_score_gini`, with the gain in information, from a table of x log x."""
    left, counts, table, weight = work.left_counts, work.counts, work.x_log_x, int(state.weight)
    by_class = table[weight] + weight  # The constant keeps the scores positive.
    left_weight = top = 0
    for i in range(stop):
        label, moved = unpack(work.entries[i])
        before, rest = left[label], counts[label] - left[label]
        left[label] = before + moved
        by_class += (table[before + moved] - table[before]) + (table[rest - moved] - table[rest])
        left_weight += moved
        score = by_class - (table[left_weight] + table[weight - left_weight])
        top = max(top, _store_score(work, i, first, score))
    return top


@inlined
def _store_score(work: Workspace, i: int, first: int, score: float) -> int:
    """Store the score of the split after an entry, or zero if there is no such split.

    Return it with `i` in place of its last digits, so that one maximum finds both.
    """
    exists = ((work.entries[i] ^ work.entries[i + 1]) > PAYLOAD) & (i >= first)
    bits: int = float_bits(score) * exists
    work.scores[i] = bits
    return bits & ~MAX_ROWS | i
