"""Splits for classes with whole weights, where the order of rows cannot matter.

Every split first gets a quick score, at a cost that does not depend on the number of classes.
It ranks splits as scikit-learn's merit does, up to rounding, so only those within rounding of the
best are then worked out scikit-learn's way.
"""

from foldwise.kernels._jit import inlined
from foldwise.kernels._trees.columns import (
    gather_ranks,
    is_indicator,
    is_unusual,
    separable,
    unusual_bits,
)
from foldwise.kernels._trees.impurity import class_impurities, class_merit, heavy_enough
from foldwise.kernels._trees.intrinsics import advance, bits_float, float_bits
from foldwise.kernels._trees.layout import (
    CLASS_SHIFT,
    GINI,
    KEY_SHIFT,
    MAX_ROWS,
    NO_USUAL,
    PAYLOAD,
    WEIGHT,
    Pointer,
    State,
    Work,
    unpack,
)
from foldwise.kernels._trees.sorting import sort_by_rank
from foldwise.kernels._trees.sparse_columns import least_on_each_side, pick_unusual, summarize_usual

# A histogram cell holds a number of rows above a weight.
_ROWS_SHIFT = 32
_ONE_ROW = 1 << _ROWS_SHIFT


@inlined
def count_root(work: Work, state: State, size: int) -> None:
    """Add up the weight of each class; other nodes get theirs from the split that made them."""
    for label in range(state.n_values):
        work.pending_counts[label] = 0
    for at in range(size):
        label, weight = unpack(work.members[at])
        work.pending_counts[label] += weight


@inlined
def count_node(work: Work, state: State) -> None:
    """Take up the class counts of the node that has just left the stack."""
    counts, waiting = work.counts, advance(work.pending_counts, state.n_pending * state.n_values)
    total = squares = 0
    for label in range(state.n_values):
        work.sums[label] = counts[label] = waiting[label]
        work.best_counts[label] = 0
        total += counts[label]
        squares += counts[label] * counts[label]
    state.weight, state.squares = total, squares


@inlined
def examine_counted(work: Work, state: State, members: Pointer, feature: int) -> bool:
    """Search a column for a better split, and tell whether it varies within the node."""
    size = n_picked = state.size
    if work.usual[feature] != NO_USUAL:
        n_picked = pick_unusual(work, state, members, feature)
        if not n_picked:
            return False
        if work.n_levels[feature] == 2:
            return _search_only_split(work, state, feature, n_picked)
    if n_picked < size:
        members = work.picked
        size, low, high = summarize_usual(work, state, feature, n_picked)
    else:
        low, high = gather_ranks(work, state, members, size, feature)
    varies = separable(work, state, feature, low, high)
    if varies:
        _search(work, state, members, size, feature, low, high)
    return varies


@inlined
def _search(
    work: Work, state: State, members: Pointer, size: int, feature: int, low: int, high: int
) -> None:
    """Look for a better split in a column, given `size` members with ranks in ``work.keys``."""
    if state.merit >= 0.0:  # Both sides are pure.
        return
    least = least_on_each_side(work, state, feature, size)
    # The splits worth scoring follow the entries from `first` up to `stop`.
    if (high - low + 1) * state.n_present <= size:
        first, stop = _tabulate(work, state, members, size, low, high, least)
    else:
        sort_by_rank(work, members, size, low, high)
        first, stop = least[0] - 1, size - least[1]
    clear_left(work, state)
    if state.criterion == GINI:
        top = score_gini(work, state, first, stop)
    else:
        top = score_entropy(work, state, first, stop)
    if bits_float(top | MAX_ROWS) >= state.floor and top > MAX_ROWS:
        _settle(work, state, feature, top & MAX_ROWS, stop)


@inlined
def _search_only_split(work: Work, state: State, feature: int, n_picked: int) -> bool:
    """Try the one split of a column with two values, and tell whether it varies."""
    if work.crowded[feature]:
        return False
    n_fewer = min(n_picked, state.size - n_picked)
    if n_fewer < state.min_leaf or state.merit >= 0.0:
        return bool(n_fewer > 0)
    clear_left(work, state)
    for at in range(n_picked):
        label, weight = unpack(work.picked[at])
        work.left_counts[label] += weight
    left_weight = 0
    for slot in range(state.n_present):
        label = work.present[slot]
        if work.usual[feature] == 0:  # The picked rows are on the right.
            work.left_counts[label] = work.counts[label] - work.left_counts[label]
        left_weight += work.left_counts[label]
    weigh_up(work, state, feature, 0, 1, float(left_weight))
    return True


@inlined
def part_counted(work: Work, state: State, members: Pointer) -> int:
    """Divide the members and counts by the best split, and return the size of its left side."""
    for label in range(state.n_values):
        right = state.n_pending * state.n_values + label
        work.pending_counts[right] = work.counts[label] - work.best_counts[label]
        work.pending_counts[right + state.n_values] = work.best_counts[label]

    ranks, below, spare = advance(work.ranks, state.feature * state.n_rows), state.below, work.spare
    bits, by_bits = unusual_bits(work, state, state.feature), is_indicator(work, state.feature)
    n_left = 0
    for at in range(state.size):
        # Writing to both sides spares a branch. Rows stay ascending, which the cache likes.
        member = members[at]
        members[n_left] = spare[at - n_left] = member
        if by_bits:
            n_left += 1 - is_unusual(bits, member)
        else:
            n_left += ranks[member >> KEY_SHIFT] <= below
    for at in range(state.size - n_left):
        members[n_left + at] = spare[at]
    return n_left


@inlined
def clear_left(work: Work, state: State) -> None:
    """Empty ``work.left_counts``."""
    for slot in range(state.n_present):
        work.left_counts[work.present[slot]] = 0


@inlined
def _tabulate(
    work: Work,
    state: State,
    members: Pointer,
    size: int,
    low: int,
    high: int,
    least: tuple[int, int],
) -> tuple[int, int]:
    """Make one entry for all the rows of each rank and class, instead of sorting them."""
    cells, n_present = work.spare, state.n_present
    for cell in range((high - low + 1) * n_present):
        cells[cell] = 0
    for at in range(size):
        label, weight = unpack(members[at])
        cells[(work.keys[at] - low) * n_present + work.slots[label]] += _ONE_ROW + weight

    n_entries = n_left = first = stop = 0
    for rank in range(low, high + 1):
        for slot in range(n_present):
            cell = cells[(rank - low) * n_present + slot]
            payload = work.present[slot] << CLASS_SHIFT | cell & WEIGHT
            work.entries[n_entries] = rank << KEY_SHIFT | payload
            n_left += cell >> _ROWS_SHIFT
            used = cell != 0
            n_entries += used
            first += used & (n_left < least[0])
            stop += used & (size - n_left >= least[1])
    return first, stop


@inlined
def _settle(work: Work, state: State, feature: int, top_at: int, stop: int) -> None:
    """Compare the splits that are within rounding of the best as scikit-learn does."""
    below, above = _ranks_around(work, top_at)
    if state.min_weight == 0.0 and separable(work, state, feature, below, above):
        _raise_floor(state, bits_float(work.scores[top_at]))
    clear_left(work, state)
    floor, left_weight = float_bits(state.floor), 0
    for at in range(stop):
        label, moved = unpack(work.entries[at])
        work.left_counts[label] += moved
        left_weight += moved
        if work.scores[at] >= floor:
            below, above = _ranks_around(work, at)
            if separable(work, state, feature, below, above):
                weigh_up(work, state, feature, below, above, float(left_weight))
                floor = float_bits(state.floor)


@inlined
def _ranks_around(work: Work, at: int) -> tuple[int, int]:
    return work.entries[at] >> KEY_SHIFT, work.entries[at + 1] >> KEY_SHIFT


@inlined
def _raise_floor(state: State, score: float) -> None:
    # The quick score of entropy gathers rounding errors as it goes, each below 2e-14 * weight.
    state.floor = max(state.floor, score - 1e-13 * state.weight * (state.size + 100))


@inlined
def weigh_up(
    work: Work, state: State, feature: int, below: int, above: int, left_weight: float
) -> None:
    """Keep the split that ``work.left_counts`` describes, if it is the best so far."""
    if not heavy_enough(state, left_weight):
        return
    sides = class_impurities(state, work.present, work.counts, work.left_counts, left_weight)
    merit = class_merit(state, left_weight, sides[0], sides[1])
    if merit > state.merit:
        state.merit, state.feature, state.left_weight = merit, feature, left_weight
        state.below, state.above = below, above
        state.left_impurity, state.right_impurity = sides
        for slot in range(state.n_present):
            work.best_counts[work.present[slot]] = work.left_counts[work.present[slot]]
        # A quick score is the merit plus a constant of the node.
        offset = 1.0 if state.criterion == GINI else 1.0 + state.impurity
        _raise_floor(state, merit + offset * state.weight)


@inlined
def score_gini(work: Work, state: State, first: int, stop: int) -> int:
    """Score each split by the sum, over its sides, of squared class counts over weight."""
    left, counts, weight = work.left_counts, work.counts, state.weight
    left_squares, right_squares = 0, int(state.squares)
    left_weight = top = 0
    for at in range(stop):
        label, moved = unpack(work.entries[at])
        before = left[label]
        left[label] = before + moved
        growth = moved * (2 * before + moved)
        left_squares += growth
        right_squares += growth - 2 * moved * counts[label]
        left_weight += moved
        rest = weight - left_weight
        score = (left_squares * rest + right_squares * float(left_weight)) / (left_weight * rest)
        top = max(top, _note(work, at, first, score))
    return top


@inlined
def score_entropy(work: Work, state: State, first: int, stop: int) -> int:
    """Score each split by its gain in information, from a table of x log x."""
    left, counts, table, weight = work.left_counts, work.counts, work.x_log_x, int(state.weight)
    by_class = table[weight] + weight  # The constant keeps the scores positive.
    left_weight = top = 0
    for at in range(stop):
        label, moved = unpack(work.entries[at])
        before, rest = left[label], counts[label] - left[label]
        left[label] = before + moved
        by_class += (table[before + moved] - table[before]) + (table[rest - moved] - table[rest])
        left_weight += moved
        score = by_class - (table[left_weight] + table[weight - left_weight])
        top = max(top, _note(work, at, first, score))
    return top


@inlined
def _note(work: Work, at: int, first: int, score: float) -> int:
    """Store the score of the split after an entry, or zero if there is no such split.

    Return it with `at` in place of its last digits, so that one maximum finds both.
    """
    exists = ((work.entries[at] ^ work.entries[at + 1]) > PAYLOAD) & (at >= first)
    bits: int = float_bits(score) * exists
    work.scores[at] = bits
    return bits & ~MAX_ROWS | at
