"""Sends rows down a finished tree, and adds up the values of their leaves."""

from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.pointers import advance, at_address
from foldwise.kernels._entries import Pointer, Record
from foldwise.kernels._trees.apply import PredictedRows
from foldwise.kernels._trees.layout import ROWS_PER_DESCENT, Nodes


@helper
def add_trees(trees: Record, n_trees: int, first_nodes: Nodes, rows: PredictedRows) -> int:
    """Do the work of `add_leaf_values`. `first_nodes` only gives the type of the nodes."""
    for i in range(n_trees):
        tree = advance(trees, i)
        nodes, values = at_address(first_nodes, tree.nodes), at_address(rows.sums, tree.values)
        _add_tree(nodes, tree.n_nodes, values, at_address(rows.reached, tree.truncation_map), rows)
    return 0


@inlined
def _add_tree(
    nodes: Nodes, n_nodes: int, values: Pointer, truncation_map: Pointer, rows: PredictedRows
) -> None:
    first = 0
    while first < rows.n_rows:
        size = min(ROWS_PER_DESCENT, rows.n_rows - first)
        _descend(nodes, rows, advance(rows.X, first * rows.n_features), size)
        for truncation in range(max(rows.n_maps, 1)):
            sums = advance(rows.sums, (truncation * rows.n_rows + first) * rows.n_values)
            for i in range(size):
                leaf = rows.reached[i]
                if rows.n_maps:
                    leaf = truncation_map[truncation * n_nodes + leaf]
                for value in range(rows.n_values):
                    sums[i * rows.n_values + value] += values[leaf * rows.n_values + value]
        first += size


@inlined
def _descend(nodes: Nodes, rows: PredictedRows, X: Pointer, size: int) -> None:
    """Fill ``rows.reached`` with the leaves of the first rows of `X`, as ``Tree._apply_dense``."""
    reached, active = rows.reached, rows.active
    for i in range(size):
        reached[i], active[i] = 0, i
    n_active = size if nodes.left_child >= 0 else 0
    while n_active:
        n_stepped, n_active = n_active, 0
        for j in range(n_stepped):
            row = active[j]
            node = advance(nodes, reached[row])
            value = X[row * rows.n_features + node.feature]
            right = int(
                (value > node.threshold) | ((value != value) & (node.missing_go_to_left == 0))
            )
            child = node.left_child + (node.right_child - node.left_child & -right)
            reached[row], active[n_active] = child, row
            n_active += advance(nodes, child).left_child >= 0
