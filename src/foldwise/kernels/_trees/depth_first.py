"""Grows one tree depth first, into scikit-learn's own node records."""

import math
from typing import Any

from foldwise.kernels._jit import entry, helper, inlined
from foldwise.kernels._trees.feature_sampling import close_urn, draw_place, open_urn, set_aside
from foldwise.kernels._trees.impurity import class_impurities, decrease, variance
from foldwise.kernels._trees.intrinsics import advance, as_pointers
from foldwise.kernels._trees.layout import (
    CLASS_SHIFT,
    EPSILON,
    KEY_SHIFT,
    SQUARED_ERROR,
    Pointer,
    State,
    Work,
)
from foldwise.kernels._trees.rng import start_streams
from foldwise.kernels._trees.split_float_weights import (
    examine_summed,
    part_summed,
    sum_node,
)
from foldwise.kernels._trees.split_integer_weights import (
    count_node,
    count_root,
    examine_counted,
    part_counted,
)
from foldwise.kernels._trees.split_random import (
    UNMOVED,
    draw_threshold,
    last_on_left,
    pack_classes,
    part_random,
    try_counted,
    try_summed,
)

RESUME = -1
_NO_CHILD, _UNDEFINED = -1, -2


@entry
def grow(
    arrays: Work, states: Any, pending: Any, nodes: Any, values: Any, seed: int, budget: int
) -> tuple[bool, int, int]:
    """Start a tree from `seed`, or `RESUME` one, for at most about `budget` values.

    It also pauses when `nodes` is full. Return whether the tree is complete, its number of nodes
    and its depth.
    """
    work, state = as_pointers(arrays), states[0]
    if seed != RESUME:
        _plant(work, state, pending[0], seed)
    while budget > 0 and (state.searching or state.n_pending):
        if not state.searching:
            if state.n_nodes == len(nodes):
                break
            state.n_pending -= 1
            waiting, number = pending[state.n_pending], state.n_nodes
            _open(work, state, waiting, nodes[number])
            _link(nodes[waiting.parent], waiting, number)
            for label in range(state.n_values):
                values[number, 0, label] = work.sums[label] / state.weight
            budget -= state.n_values
            continue
        budget = _search(work, state, budget)
        if not state.searching and state.feature >= 0:
            top = state.n_pending
            _split(work, state, nodes[state.n_nodes - 1], pending[top + 1], pending[top])
    return not (state.searching or state.n_pending), state.n_nodes, state.deepest


@helper
def _plant(work: Work, state: State, root: Any, seed: int) -> None:
    """Put the rows that have weight in the root."""
    start_streams(work, state, seed)
    size, tree_weight = 0, 0.0
    for row in range(state.n_rows):
        weight = work.weights[row]
        payload = work.labels[row] << CLASS_SHIFT | int(weight) if state.counted else row
        work.members[size] = row << KEY_SHIFT | payload
        size += weight != 0.0
        tree_weight += weight
    for feature in range(state.n_features):
        work.features[feature] = feature
    if state.counted:
        count_root(work, state, size)
    state.tree_weight, state.n_pending = tree_weight, 1
    state.n_nodes = state.deepest = state.searching = 0
    root.start = root.depth = root.parent = root.n_constant = 0
    root.size = size


@helper
def _open(work: Work, state: State, waiting: Any, node: Any) -> None:
    """Record a node as a leaf, and begin its search unless a limit forbids that."""
    state.start, state.size, state.depth = waiting.start, waiting.size, waiting.depth
    if state.counted:
        count_node(work, state)
    else:
        sum_node(work, state, advance(work.members, state.start))
    n_present = 0
    for label in range(state.n_values):
        work.present[n_present], work.slots[label] = label, n_present
        n_present += work.sums[label] != 0.0
    state.n_present, state.seated = n_present, False
    state.impurity = waiting.impurity if state.depth else _root_impurity(work, state)

    node.left_child = node.right_child = _NO_CHILD
    node.feature = node.threshold = _UNDEFINED
    node.impurity, node.missing_go_to_left = state.impurity, 0
    node.n_node_samples, node.weighted_n_node_samples = state.size, state.weight
    state.n_nodes += 1
    state.deepest = max(state.deepest, state.depth)

    state.searching = not (
        (state.impurity <= EPSILON)
        | (state.depth >= state.max_depth)
        | (state.size < state.min_split)
        | (state.weight < 2 * state.min_weight)
    )
    state.feature, state.merit, state.floor = -1, -math.inf, EPSILON
    open_urn(state, waiting.n_constant)
    state.order = UNMOVED
    if state.at_random & state.counted & state.searching:
        pack_classes(work, state, advance(work.members, state.start))


@inlined
def _root_impurity(work: Work, state: State) -> float:
    """Other nodes take theirs from the split that made them."""
    if state.criterion == SQUARED_ERROR:
        return variance(state.squares, state.total, state.weight)
    return class_impurities(state, work.present, work.sums, work.sums, state.weight)[0]


@inlined
def _link(parent: Any, waiting: Any, number: int) -> None:
    if not waiting.depth:
        return
    if waiting.is_left:
        parent.left_child = number
    else:
        parent.right_child = number


@helper
def _search(work: Work, state: State, budget: int) -> int:
    """Examine columns until the node has had its turns; return what is left of the budget."""
    members = advance(work.members, state.start)
    while budget > 0:
        place = draw_place(work, state)
        if place < 0:
            close_urn(work, state)
            state.searching = False
            budget -= state.n_inherited
            break
        if state.at_random:
            varies = _examine_random(work, state, members, work.features[place])
        elif state.counted:
            varies = examine_counted(work, state, members, work.features[place])
        else:
            varies = examine_summed(work, state, members, work.features[place])
        set_aside(work, state, place, varies)
        budget -= state.size
    return budget


@inlined
def _examine_random(work: Work, state: State, members: Pointer, feature: int) -> bool:
    """Try one random split of a column, and tell whether it varies within the node."""
    state.examined = feature
    varies, threshold = draw_threshold(work, state, members, feature)
    if not varies:
        return False
    if state.counted:
        try_counted(work, state, members, feature, last_on_left(threshold))
    else:
        try_summed(work, state, members, feature, last_on_left(threshold))
    if state.feature == feature:
        state.threshold = threshold
    return True


@helper
def _split(work: Work, state: State, node: Any, left: Any, right: Any) -> None:
    """Turn the node into a split and queue its children, if the best split gains enough."""
    members = advance(work.members, state.start)
    if state.counted:
        n_left = part_counted(work, state, members)
    elif state.at_random:
        n_left = part_random(work, state, members)
    else:
        n_left = part_summed(work, state, members)
    if decrease(state) + EPSILON < state.min_decrease:
        return
    node.feature, node.threshold = state.feature, state.threshold
    if not state.at_random:
        levels = advance(work.levels, work.first_level[state.feature])
        node.threshold = levels[state.below] / 2.0 + levels[state.above] / 2.0
    node.missing_go_to_left = n_left > state.size - n_left

    left.start, left.size, left.impurity = state.start, n_left, state.left_impurity
    right.start, right.size = state.start + n_left, state.size - n_left
    right.impurity, left.is_left, right.is_left = state.right_impurity, True, False
    left.parent = right.parent = state.n_nodes - 1
    left.depth = right.depth = state.depth + 1
    left.n_constant = right.n_constant = state.n_constant
    state.n_pending += 2
