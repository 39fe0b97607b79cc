"""Splits for regression and for fractional weights, where every sum is rounded.

Each sum takes its rows in scikit-learn's order, so a node's members stay as the last sort left
them.
"""

from foldwise.kernels._jit import helper, inlined
from foldwise.kernels._trees.columns import (
    gather_ranks,
    is_indicator,
    is_unusual,
    separable,
    unusual_bits,
)
from foldwise.kernels._trees.impurity import class_impurities, class_merit, heavy_enough, variance
from foldwise.kernels._trees.intrinsics import advance
from foldwise.kernels._trees.layout import (
    KEY_SHIFT,
    NO_USUAL,
    PAYLOAD,
    SQUARED_ERROR,
    Pointer,
    State,
    Work,
)
from foldwise.kernels._trees.sorting import introsort, key_by_rank, sort_by_rank
from foldwise.kernels._trees.sparse_columns import pick_unusual


@inlined
def sum_node(work: Work, state: State, members: Pointer) -> None:
    """Add up the node's weight and its targets, or its weight in each class."""
    state.weight, state.total, state.squares = _add_up(work, state, members, state.size, work.sums)
    if state.criterion == SQUARED_ERROR:
        work.sums[0] = state.total


@inlined
def examine_summed(work: Work, state: State, members: Pointer, feature: int) -> bool:
    """Search a column for a better split, and tell whether it varies within the node."""
    if _sorts_in_one_pass(work, state, members, feature):
        return _search_indicator(work, state, members, feature)
    if work.usual[feature] != NO_USUAL and not pick_unusual(work, state, members, feature):
        return False
    low, high = gather_ranks(work, state, members, state.size, feature)
    if low < high:  # Even a column too narrow to split leaves its order behind.
        _sort_members(work, state, members, feature, low, high)
    varies = separable(work, state, feature, low, high)
    if varies:
        _search(work, state, feature)
    return varies


@helper
def _sort_members(
    work: Work, state: State, members: Pointer, feature: int, low: int, high: int
) -> None:
    """Order the members, and ``work.entries``, by the ranks in ``work.keys``."""
    size, entries = state.size, work.entries
    done = state.any_order != 0 or size <= state.short_run
    if done or _ties_unlikely(work, state, feature, high - low + 1):
        sort_by_rank(work, members, size, low, high)
        done = done or not _has_ties(entries, size)
        if not done:
            gather_ranks(work, state, members, size, feature)
    if not done:
        key_by_rank(work.keys, members, entries, size)
        introsort(entries, size, state.short_run, work.keys, work.spare, work.buckets)
    for at in range(size):
        row = entries[at] & PAYLOAD
        members[at] = row << KEY_SHIFT | row


@helper
def _search(work: Work, state: State, feature: int) -> None:
    """Look for a better split among the sorted ``work.entries``."""
    entries, size, min_leaf = work.entries, state.size, state.min_leaf
    for label in range(state.n_values):
        work.left_sums[label] = 0.0
    weight = total = 0.0
    best, best_at, previous = state.merit, 0, 0
    crowded = work.crowded[feature]
    for n_left in range(min_leaf, size - min_leaf + 1):
        below, above = entries[n_left - 1] >> KEY_SHIFT, entries[n_left] >> KEY_SHIFT
        if below == above or (crowded and not separable(work, state, feature, below, above)):
            continue
        if nearer_the_end(previous, n_left, size):
            weight, total = _take_away(work, state, entries, n_left)
        else:
            while previous < n_left:
                row = entries[previous] & PAYLOAD
                weight, total = _move(work, state, row, work.weights[row], weight, total)
                previous += 1
        previous = n_left
        merit = _merit(work, state, weight, total)
        if merit > best and heavy_enough(state, weight):
            best, best_at = merit, n_left
    if best_at:
        state.merit, state.feature = best, feature
        state.below, state.above = entries[best_at - 1] >> KEY_SHIFT, entries[best_at] >> KEY_SHIFT


@inlined
def _sorts_in_one_pass(work: Work, state: State, members: Pointer, feature: int) -> bool:
    """Tell whether sorting by this column only swaps its few high rows to the end.

    So it is for an indicator, if scikit-learn's first pivot is the low value.
    """
    if not is_indicator(work, feature) or work.crowded[feature]:
        return False
    if state.any_order:
        return True
    bits, size = unusual_bits(work, state, feature), state.size
    n_high = is_unusual(bits, members[0]) + is_unusual(bits, members[size >> 1])
    return bool(size > state.short_run and n_high + is_unusual(bits, members[size - 1]) < 2)


@helper
def _search_indicator(work: Work, state: State, members: Pointer, feature: int) -> bool:
    """Sort by a column that `_sorts_in_one_pass`, try its one split, and tell whether it varies."""
    bits, size = unusual_bits(work, state, feature), state.size
    n_left, right_from = 0, size
    while n_left < right_from:
        if is_unusual(bits, members[n_left]):
            right_from -= 1
            members[n_left], members[right_from] = members[right_from], members[n_left]
        else:
            n_left += 1
    if min(n_left, size - n_left) >= state.min_leaf:
        weight, total = sum_left(work, state, members, n_left)
        keep_if_best(work, state, feature, 0, weight, total)
    return bool(0 < n_left < size)


@inlined
def sum_left(work: Work, state: State, members: Pointer, n_left: int) -> tuple[float, float]:
    """Return the left weight and total, and fill ``work.left_sums``, from the nearer end."""
    if nearer_the_end(0, n_left, state.size):
        return _take_away(work, state, members, n_left)
    weight, total, _ = _add_up(work, state, members, n_left, work.left_sums)
    return weight, total


@inlined
def keep_if_best(
    work: Work, state: State, feature: int, below: int, weight: float, total: float
) -> None:
    """Keep the split after the rank `below`, with these left sums, if it is the best so far."""
    merit = _merit(work, state, weight, total)
    if merit > state.merit and heavy_enough(state, weight):
        state.merit, state.feature, state.below, state.above = merit, feature, below, below + 1


@helper
def part_summed(work: Work, state: State, members: Pointer) -> int:
    """Divide the members by the best split, work out its impurities, and return its left size."""
    ranks, below = advance(work.ranks, state.feature * state.n_rows), state.below
    sides = work.spare
    for at in range(state.size):
        sides[at] = (below - ranks[members[at] >> KEY_SHIFT]) >> 63  # -1 on the right.
    # A member of the right side changes places with the last one not yet examined.
    n_left, right_from, origin = 0, state.size, 0
    for _ in range(state.size):
        right = sides[origin]
        right_from += right
        work.entries[n_left + ((right_from - n_left) & right)] = members[origin]
        n_left += 1 + right
        origin = n_left + ((right_from - n_left) & right)
    for at in range(state.size):
        members[at] = work.entries[at]
    measure_sides(work, state, members, n_left)
    return n_left


@inlined
def measure_sides(work: Work, state: State, members: Pointer, n_left: int) -> None:
    """Work out the weight and impurities of the sides of divided members."""
    weight, total, squares = _add_up(work, state, members, n_left, work.left_sums)
    if nearer_the_end(0, n_left, state.size):
        weight, total = _take_away(work, state, members, n_left)
    state.left_weight = weight
    if state.criterion == SQUARED_ERROR:
        state.left_impurity = variance(squares, total, weight)
        rest = state.weight - weight
        state.right_impurity = variance(state.squares - squares, state.total - total, rest)
    else:
        sides = class_impurities(state, work.present, work.sums, work.left_sums, weight)
        state.left_impurity, state.right_impurity = sides


@inlined
def _merit(work: Work, state: State, weight: float, total: float) -> float:
    if state.criterion == SQUARED_ERROR:
        rest = state.total - total
        return float(total * total / weight + rest * rest / (state.weight - weight))
    on_left, on_right = class_impurities(state, work.present, work.sums, work.left_sums, weight)
    return class_merit(state, weight, on_left, on_right)


@inlined
def _add_up(
    work: Work, state: State, members: Pointer, size: int, by_class: Pointer
) -> tuple[float, float, float]:
    """Return the weight, total and squares of the first members, and fill `by_class`."""
    regression = state.criterion == SQUARED_ERROR
    for label in range(state.n_values):
        by_class[label] = 0.0
    weight = total = squares = 0.0
    for at in range(size):
        row = members[at] & PAYLOAD
        weight += work.weights[row]
        if regression:
            amount = work.weights[row] * work.targets[row]
            total += amount
            squares += amount * work.targets[row]
        else:
            by_class[work.labels[row]] += work.weights[row]
    return weight, total, squares


@inlined
def nearer_the_end(previous: int, n_left: int, size: int) -> bool:
    """Tell whether scikit-learn gets the left sums by taking the right side from the node's."""
    return n_left - previous > size - n_left


@inlined
def _take_away(work: Work, state: State, members: Pointer, n_left: int) -> tuple[float, float]:
    """Return the left weight and total, and fill ``work.left_sums``, by subtraction."""
    for label in range(state.n_values):
        work.left_sums[label] = work.sums[label]
    weight, total = state.weight, state.total
    for at in range(state.size - 1, n_left - 1, -1):
        row = members[at] & PAYLOAD
        weight, total = _move(work, state, row, -work.weights[row], weight, total)
    return weight, total


@inlined
def _move(
    work: Work, state: State, row: int, moved: float, weight: float, total: float
) -> tuple[float, float]:
    """Add a row to the left side's weight and its total or class sums, with the weight `moved`."""
    if state.criterion == SQUARED_ERROR:
        return weight + moved, total + moved * work.targets[row]
    work.left_sums[work.labels[row]] += moved
    return weight + moved, total


@inlined
def _ties_unlikely(work: Work, state: State, feature: int, n_ranks: int) -> bool:
    """Guess whether the node's ranks are distinct, in which case any sort gives the same order."""
    share = state.size / state.n_rows
    n_repeats = state.n_rows - work.n_levels[feature]
    return bool(n_ranks >= state.size and n_repeats * share * share < 1.0)


@inlined
def _has_ties(entries: Pointer, size: int) -> bool:
    n_ties = 0
    for at in range(size - 1):
        n_ties += (entries[at] ^ entries[at + 1]) <= PAYLOAD
    return n_ties > 0
