"""The kernel's main loop: grows one tree depth first, into scikit-learn's own node records."""

import math

from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.pointers import advance
from foldwise.kernels._entries import Pointer, Record
from foldwise.kernels._trees.compiled.feature_sampling import (
    draw_feature,
    finish_feature_draw,
    mark_examined,
    start_feature_draw,
)
from foldwise.kernels._trees.compiled.impurity import (
    class_impurities,
    impurity_improvement,
    mean_impurities,
    variance,
)
from foldwise.kernels._trees.compiled.rng import seed_generators
from foldwise.kernels._trees.compiled.split_float_weights import (
    partition_float,
    search_float,
    sum_node,
)
from foldwise.kernels._trees.compiled.split_integer_weights import (
    count_node,
    count_root,
    partition_integer,
    search_integer,
)
from foldwise.kernels._trees.compiled.split_random import (
    IDENTITY_ORDER,
    draw_threshold,
    last_on_left,
    pack_classes,
    partition_random,
    try_random_float,
    try_random_integer,
)
from foldwise.kernels._trees.layout import (
    CLASS_SHIFT,
    EPSILON,
    KEY_SHIFT,
    NONE_MISSING,
    Nodes,
    Stack,
    State,
    Trees,
    Workspace,
)

_TREE_LEAF, _TREE_UNDEFINED = -1, -2


@helper
def grow(
    work: Workspace, state: State, stack: Stack, trees: Trees, nodes: Nodes, values: Pointer
) -> int:
    """Start or resume the trees in turn, until the budget is spent or `nodes` is too full."""
    budget = state.budget
    while state.n_grown < state.n_trees:
        tree, first = advance(trees, state.n_grown), state.first_node
        if not (state.searching or state.stack_size):
            if budget <= 0 or 2 * first > state.capacity:
                break
            _init_root(work, state, stack, tree.seed)
            budget -= state.n_rows
        own_values = advance(values, first * state.n_values)
        budget = _grow_tree(work, state, stack, advance(nodes, first), own_values, max(budget, 1))
        if state.searching or state.stack_size:
            break
        tree.first_node, tree.n_nodes, tree.depth = first, state.n_nodes, state.deepest
        state.first_node += state.n_nodes
        state.n_grown += 1
    return 0


@inlined
def _grow_tree(
    work: Workspace, state: State, stack: Stack, nodes: Nodes, values: Pointer, budget: int
) -> int:
    """Go on with one tree, as ``DepthFirstTreeBuilder.build``. Return the budget left."""
    while budget > 0 and (state.searching or state.stack_size):
        if not state.searching:
            if state.first_node + state.n_nodes == state.capacity:
                break
            state.stack_size -= 1
            record, node_id = advance(stack, state.stack_size), state.n_nodes
            _add_node(work, state, record, advance(nodes, node_id))
            _link(advance(nodes, record.parent), record, node_id)
            for label in range(state.n_values):
                values[node_id * state.n_values + label] = work.sums[label] / state.weight
            budget -= state.n_values
            continue
        budget = _search(work, state, budget)
        if not state.searching and state.feature >= 0:
            right = advance(stack, state.stack_size)
            _split(work, state, advance(nodes, state.n_nodes - 1), advance(right, 1), right)
    return budget


@helper
def _init_root(work: Workspace, state: State, root: Record, seed: int) -> None:
    """Put the rows with nonzero weight in the root, as ``Splitter.init`` does."""
    seed_generators(work, state, seed)
    size, tree_weight = 0, 0.0
    for row in range(state.n_rows):
        weight = work.weights[row]
        payload = work.labels[row] << CLASS_SHIFT | int(weight) if state.integer_weights else row
        work.samples[size] = row << KEY_SHIFT | payload
        size += weight != 0.0
        tree_weight += weight
    for feature in range(state.n_features):
        work.features[feature] = feature
    if state.integer_weights:
        count_root(work, state, size)
    state.tree_weight, state.stack_size = tree_weight, 1
    state.n_nodes = state.deepest = state.searching = 0
    root.start = root.depth = root.parent = root.n_constant = 0
    root.size = size


@helper
def _add_node(work: Workspace, state: State, record: Record, node: Record) -> None:
    """Record a node as a leaf, and begin its search unless a limit forbids that."""
    state.start, state.size, state.depth = record.start, record.size, record.depth
    if state.integer_weights:
        count_node(work, state)
    else:
        sum_node(work, state, advance(work.samples, state.start))
    n_present = 0
    for label in range(state.n_values):
        work.present[n_present], work.slots[label] = label, n_present
        n_present += work.sums[label] != 0.0
    state.n_present, state.has_positions = n_present, False
    state.impurity = record.impurity if state.depth else _root_impurity(work, state)

    node.left_child = node.right_child = _TREE_LEAF
    node.feature = node.threshold = _TREE_UNDEFINED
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
    state.feature, state.proxy_improvement, state.min_score = -1, -math.inf, EPSILON
    state.missing_side = NONE_MISSING
    start_feature_draw(state, record.n_constant)
    state.order = IDENTITY_ORDER
    if state.random_splits & state.integer_weights & state.searching:
        pack_classes(work, state, advance(work.samples, state.start))


@inlined
def _root_impurity(work: Workspace, state: State) -> float:
    """Return the root's impurity. Other nodes get theirs from the split that made them."""
    if state.one_target:
        return variance(state.squares, state.total, state.weight)
    if state.n_outputs > 1:
        return mean_impurities(state, work.sums, work.sums, state.weight, state.squares)[0]
    return class_impurities(state, work.present, work.sums, work.sums, state.weight)[0]


@inlined
def _link(parent: Record, record: Record, node_id: int) -> None:
    if not record.depth:
        return
    if record.is_left:
        parent.left_child = node_id
    else:
        parent.right_child = node_id


@helper
def _search(work: Workspace, state: State, budget: int) -> int:
    """Examine the node's drawn features, and return what is left of the budget.

    This is the outer loop of ``node_split_best`` and ``node_split_random``.
    """
    samples = advance(work.samples, state.start)
    while budget > 0:
        position = draw_feature(work, state)
        if position < 0:
            finish_feature_draw(work, state)
            state.searching = False
            budget -= state.n_inherited
            break
        if state.random_splits:
            varies = _search_random(work, state, samples, work.features[position])
        elif state.integer_weights:
            varies = search_integer(work, state, samples, work.features[position])
        else:
            varies = search_float(work, state, samples, work.features[position])
        mark_examined(work, state, position, varies)
        budget -= state.size
    return budget


@inlined
def _search_random(work: Workspace, state: State, samples: Pointer, feature: int) -> bool:
    """Try one random split of a column, and tell whether it varies within the node."""
    state.examined = feature
    varies, threshold = draw_threshold(work, state, samples, feature)
    if not varies:
        return False
    if state.integer_weights:
        try_random_integer(work, state, samples, feature, last_on_left(threshold))
    else:
        try_random_float(work, state, samples, feature, last_on_left(threshold))
    if state.feature == feature:
        state.threshold = threshold
    return True


@helper
def _split(work: Workspace, state: State, node: Record, left: Record, right: Record) -> None:
    """Turn the node into a split and push its children, if the best split gains enough."""
    samples = advance(work.samples, state.start)
    if state.integer_weights:
        n_left = partition_integer(work, state, samples)
    elif state.random_splits:
        n_left = partition_random(work, state, samples)
    else:
        n_left = partition_float(work, state, samples)
    if impurity_improvement(state) + EPSILON < state.min_decrease:
        return
    node.feature, node.threshold = state.feature, state.threshold
    if not state.random_splits:
        levels = advance(work.levels, work.first_level[state.feature])
        node.threshold = levels[state.below] / 2.0 + levels[state.above] / 2.0
    node.missing_go_to_left = n_left > state.size - n_left
    if state.missing_side != NONE_MISSING:
        node.missing_go_to_left = state.missing_side

    left.start, left.size, left.impurity = state.start, n_left, state.left_impurity
    right.start, right.size = state.start + n_left, state.size - n_left
    right.impurity, left.is_left, right.is_left = state.right_impurity, True, False
    left.parent = right.parent = state.n_nodes - 1
    left.depth = right.depth = state.depth + 1
    left.n_constant = right.n_constant = state.n_constant
    state.stack_size += 2
