"""Best splits for regression, fractional weights, several outputs and missing values.

This follows ``node_split_best`` with a ``DensePartitioner``. Each sum takes its rows in
scikit-learn's order, so a node's samples stay as the last sort left them.
"""

import math

from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.pointers import advance
from foldwise.kernels._entries import Pointer
from foldwise.kernels._trees.compiled.columns import (
    gather_ranks,
    is_indicator,
    is_off_mode,
    off_mode_bits,
    separable,
)
from foldwise.kernels._trees.compiled.impurity import (
    class_impurities,
    class_proxy_improvement,
    mean_impurities,
    satisfies_min_weight,
    variance,
)
from foldwise.kernels._trees.compiled.sorting import introsort, key_by_rank, sort_by_rank
from foldwise.kernels._trees.compiled.sparse_columns import pick_off_mode
from foldwise.kernels._trees.layout import (
    KEY_SHIFT,
    NO_MODE,
    NONE_MISSING,
    PAYLOAD,
    SQUARED_ERROR,
    State,
    Workspace,
)


@inlined
def sum_node(work: Workspace, state: State, samples: Pointer) -> None:
    """Add up the node's weight and its targets, or its weight in each class.

    Follows ``RegressionCriterion.init`` and ``ClassificationCriterion.init``.
    """
    state.weight, state.total, state.squares = _add_up(work, state, samples, state.size, work.sums)
    if state.one_target:
        work.sums[0] = state.total


@inlined
def search_float(work: Workspace, state: State, samples: Pointer, feature: int) -> bool:
    """Search a column for a better split, and tell whether it varies within the node."""
    n_missing = _move_missing_last(work, state, samples, feature) if state.has_missing else 0
    if n_missing == state.size:
        return False
    if not n_missing and _sorts_in_one_pass(work, state, samples, feature):
        return _search_indicator(work, state, samples, feature)
    if work.mode[feature] != NO_MODE and not pick_off_mode(work, state, samples, feature):
        return False
    n_present = state.size - n_missing
    low, high = gather_ranks(work, state, samples, n_present, feature)
    if low < high:  # Even a column too narrow to split is sorted, which changes later sums.
        _sort_samples(work, state, samples, n_present, feature, low, high)
    if n_missing:
        _search_with_missing(work, state, samples, feature, n_missing)
        return True
    varies = separable(work, state, feature, low, high)
    if varies:
        _search(work, state, feature, state.min_leaf, NONE_MISSING)
    return varies


@helper
def _move_missing_last(work: Workspace, state: State, samples: Pointer, feature: int) -> int:
    """Swap them to the end as ``sort_samples_and_feature_values`` does; return their number."""
    ranks, missing = advance(work.ranks, feature * state.n_rows), work.n_levels[feature] - 1
    if work.levels[work.first_level[feature] + missing] < math.inf:
        return 0
    i, last = 0, state.size - 1
    while i <= last:
        if ranks[samples[last] >> KEY_SHIFT] == missing:
            last -= 1
            continue
        if ranks[samples[i] >> KEY_SHIFT] == missing:
            samples[i], samples[last] = samples[last], samples[i]
            last -= 1
        i += 1
    return int(state.size - 1 - last)


@helper
def _search_with_missing(
    work: Workspace, state: State, samples: Pointer, feature: int, n_missing: int
) -> None:
    """Search sorted samples with their missing ones on the right, and then on the left."""
    ranks, size = advance(work.ranks, feature * state.n_rows), state.size
    for side in range(2):
        for i in range(size):
            row = samples[i] & PAYLOAD
            position = i + side * (n_missing if i < size - n_missing else n_missing - size)
            work.entries[position] = ranks[row] << KEY_SHIFT | row
        _search(work, state, feature, max(state.min_leaf, side * (n_missing + 1)), side)
    _take_order(samples, work.entries, size)


@inlined
def _take_order(samples: Pointer, entries: Pointer, size: int) -> None:
    for i in range(size):
        row = entries[i] & PAYLOAD
        samples[i] = row << KEY_SHIFT | row


@helper
def _sort_samples(
    work: Workspace, state: State, samples: Pointer, size: int, feature: int, low: int, high: int
) -> None:
    """Order the first samples, and ``work.entries``, by the ranks in ``work.keys``."""
    entries = work.entries
    done = state.any_order != 0 or size <= state.max_insertion_sort
    if done or _ties_unlikely(work, state, feature, high - low + 1):
        sort_by_rank(work, samples, size, low, high)
        done = done or not _has_ties(entries, size)
        if not done:
            gather_ranks(work, state, samples, size, feature)
    if not done:
        key_by_rank(work.keys, samples, entries, size)
        introsort(entries, size, state.max_insertion_sort, work.keys, work.spare, work.buckets)
    _take_order(samples, entries, size)


@helper
def _search(work: Workspace, state: State, feature: int, min_left: int, missing_side: int) -> None:
    """Look for a better split among the sorted ``work.entries``.

    Follows ``DensePartitioner.next_p`` and the criterion's ``update``.
    """
    entries, size, min_leaf = work.entries, state.size, state.min_leaf
    for label in range(state.n_values):
        work.left_sums[label] = 0.0
    weight = total = 0.0
    best, best_n_left, previous = state.proxy_improvement, 0, 0
    has_close_values = work.has_close_values[feature]
    for n_left in range(min_left, size - min_leaf + 1):
        below, above = entries[n_left - 1] >> KEY_SHIFT, entries[n_left] >> KEY_SHIFT
        if below == above or (
            has_close_values and not separable(work, state, feature, below, above)
        ):
            continue
        if updates_from_end(previous, n_left, size):
            weight, total = _subtract_right(work, state, entries, n_left)
        else:
            while previous < n_left:
                row = entries[previous] & PAYLOAD
                weight, total = _move(work, state, row, work.weights[row], weight, total)
                previous += 1
        previous = n_left
        proxy_improvement = _proxy_improvement(work, state, weight, total)
        if proxy_improvement > best and satisfies_min_weight(state, weight):
            best, best_n_left = proxy_improvement, n_left
    if best_n_left:
        state.proxy_improvement, state.feature, state.missing_side = best, feature, missing_side
        state.below, state.above = (
            entries[best_n_left - 1] >> KEY_SHIFT,
            entries[best_n_left] >> KEY_SHIFT,
        )


@inlined
def _sorts_in_one_pass(work: Workspace, state: State, samples: Pointer, feature: int) -> bool:
    """Tell whether sorting by this column only swaps its few high rows to the end.

    That holds for an indicator column if scikit-learn's first pivot is the low value.
    """
    if not is_indicator(work, feature) or work.has_close_values[feature]:
        return False
    if state.any_order:
        return True
    bits, size = off_mode_bits(work, state, feature), state.size
    n_high = is_off_mode(bits, samples[0]) + is_off_mode(bits, samples[size >> 1])
    return bool(
        size > state.max_insertion_sort and n_high + is_off_mode(bits, samples[size - 1]) < 2
    )


@helper
def _search_indicator(work: Workspace, state: State, samples: Pointer, feature: int) -> bool:
    """Sort by a column that `_sorts_in_one_pass`, try its one split, and tell whether it varies."""
    bits, size = off_mode_bits(work, state, feature), state.size
    n_left, right_from = 0, size
    while n_left < right_from:
        if is_off_mode(bits, samples[n_left]):
            right_from -= 1
            samples[n_left], samples[right_from] = samples[right_from], samples[n_left]
        else:
            n_left += 1
    if min(n_left, size - n_left) >= state.min_leaf:
        weight, total = sum_left(work, state, samples, n_left)
        keep_if_best_float(work, state, feature, 0, weight, total)
    return bool(0 < n_left < size)


@inlined
def sum_left(work: Workspace, state: State, samples: Pointer, n_left: int) -> tuple[float, float]:
    """Return the left weight and total, and fill ``work.left_sums``, from the nearer end."""
    if updates_from_end(0, n_left, state.size):
        return _subtract_right(work, state, samples, n_left)
    weight, total, _ = _add_up(work, state, samples, n_left, work.left_sums)
    return weight, total


@inlined
def keep_if_best_float(
    work: Workspace, state: State, feature: int, below: int, weight: float, total: float
) -> None:
    """Keep the split after the rank `below`, with these left sums, if it is the best so far."""
    proxy_improvement = _proxy_improvement(work, state, weight, total)
    if proxy_improvement > state.proxy_improvement and satisfies_min_weight(state, weight):
        state.proxy_improvement, state.feature, state.below, state.above = (
            proxy_improvement,
            feature,
            below,
            below + 1,
        )
        state.missing_side = NONE_MISSING


@helper
def partition_float(work: Workspace, state: State, samples: Pointer) -> int:
    """Partition the samples by the best split, compute its impurities, and return its left size.

    The order is that of ``DensePartitioner.partition_samples_final``.
    """
    ranks, below = advance(work.ranks, state.feature * state.n_rows), state.below
    sides = work.spare
    also_left = work.n_levels[state.feature] - 1 if state.missing_side == 1 else below
    for i in range(state.size):
        rank = ranks[samples[i] >> KEY_SHIFT]
        sides[i] = -int((rank > below) & (rank != also_left))  # -1 on the right.
    # A sample of the right side changes places with the last one not yet examined.
    n_left, right_from, origin = 0, state.size, 0
    for _ in range(state.size):
        right = sides[origin]
        right_from += right
        work.entries[n_left + ((right_from - n_left) & right)] = samples[origin]
        n_left += 1 + right
        origin = n_left + ((right_from - n_left) & right)
    for i in range(state.size):
        samples[i] = work.entries[i]
    measure_sides(work, state, samples, n_left)
    return n_left


@inlined
def measure_sides(work: Workspace, state: State, samples: Pointer, n_left: int) -> None:
    """Compute the weight and impurities of both sides of partitioned samples.

    Follows the criterion's ``update`` and ``children_impurity``.
    """
    weight, total, squares = _add_up(work, state, samples, n_left, work.left_sums)
    if updates_from_end(0, n_left, state.size):
        weight, total = _subtract_right(work, state, samples, n_left)
    state.left_weight = weight
    if state.one_target:
        state.left_impurity = variance(squares, total, weight)
        rest = state.weight - weight
        state.right_impurity = variance(state.squares - squares, state.total - total, rest)
    else:
        state.left_impurity, state.right_impurity = _impurities(work, state, weight, squares)


@inlined
def _impurities(
    work: Workspace, state: State, weight: float, squares: float
) -> tuple[float, float]:
    """Return the impurities of the split that ``work.left_sums`` describes."""
    if state.n_outputs > 1:
        return mean_impurities(state, work.sums, work.left_sums, weight, squares)
    return class_impurities(state, work.present, work.sums, work.left_sums, weight)


@inlined
def _proxy_improvement(work: Workspace, state: State, weight: float, total: float) -> float:
    """Follow ``MSE.proxy_impurity_improvement``, or that of the classification criteria."""
    if state.one_target:
        rest = state.total - total
        return float(total * total / weight + rest * rest / (state.weight - weight))
    return _proxy_from_sums(work, state, weight)


@helper
def _proxy_from_sums(work: Workspace, state: State, weight: float) -> float:
    if state.criterion == SQUARED_ERROR:
        on_left = on_right = 0.0
        for output in range(state.n_outputs):
            total, rest = work.left_sums[output], work.sums[output] - work.left_sums[output]
            on_left += total * total
            on_right += rest * rest
        return float(on_left / weight + on_right / (state.weight - weight))
    on_left, on_right = _impurities(work, state, weight, 0.0)
    return class_proxy_improvement(state, weight, on_left, on_right)


@inlined
def _add_up(
    work: Workspace, state: State, samples: Pointer, size: int, by_class: Pointer
) -> tuple[float, float, float]:
    """Return the weight, total and squares of the first samples, and fill `by_class`."""
    one_target = state.one_target
    for label in range(state.n_values):
        by_class[label] = 0.0
    weight = total = squares = 0.0
    for i in range(size):
        row = samples[i] & PAYLOAD
        weight += work.weights[row]
        if one_target:
            amount = work.weights[row] * work.targets[row]
            total += amount
            squares += amount * work.targets[row]
        else:
            squares = _add_to_sums(work, state, row, work.weights[row], by_class, squares)
    return weight, total, squares


@inlined
def updates_from_end(previous: int, n_left: int, size: int) -> bool:
    """Tell whether a criterion's ``update`` subtracts the right side from the node's sums."""
    return n_left - previous > size - n_left


@inlined
def _subtract_right(
    work: Workspace, state: State, samples: Pointer, n_left: int
) -> tuple[float, float]:
    """Return the left weight and total, and fill ``work.left_sums``, by subtraction."""
    for label in range(state.n_values):
        work.left_sums[label] = work.sums[label]
    weight, total = state.weight, state.total
    for i in range(state.size - 1, n_left - 1, -1):
        row = samples[i] & PAYLOAD
        weight, total = _move(work, state, row, -work.weights[row], weight, total)
    return weight, total


@inlined
def _move(
    work: Workspace, state: State, row: int, moved: float, weight: float, total: float
) -> tuple[float, float]:
    """Add a row to the left side's weight and its total or class sums, with the weight `moved`."""
    if state.one_target:
        return weight + moved, total + moved * work.targets[row]
    _add_to_sums(work, state, row, moved, work.left_sums, 0.0)
    return weight + moved, total


@inlined
def _add_to_sums(
    work: Workspace, state: State, row: int, weight: float, sums: Pointer, squares: float
) -> float:
    """Add a row to the sums of its classes or targets; return `squares` with the targets' own."""
    for i in range(row * state.n_outputs, (row + 1) * state.n_outputs):
        amount = weight * work.targets[i]  # The target of a class is one.
        sums[work.labels[i]] += amount
        squares += amount * work.targets[i]
    return squares


@inlined
def _ties_unlikely(work: Workspace, state: State, feature: int, n_ranks: int) -> bool:
    """Guess whether the node's ranks are distinct, in which case any sort gives the same order."""
    share = state.size / state.n_rows
    n_repeats = state.n_rows - work.n_levels[feature]
    return bool(n_ranks >= state.size and n_repeats * share * share < 1.0)


@inlined
def _has_ties(entries: Pointer, size: int) -> bool:
    n_ties = 0
    for i in range(size - 1):
        n_ties += (entries[i] ^ entries[i + 1]) <= PAYLOAD
    return n_ties > 0
