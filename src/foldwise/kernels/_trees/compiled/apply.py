"""Sends rows down a finished tree, and adds up the values of their leaves."""

from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.pointers import advance
from foldwise.kernels._entries import Pointer
from foldwise.kernels._trees.apply import PredictedRows
from foldwise.kernels._trees.layout import ROWS_PER_DESCENT, Nodes


@helper
def add_leaf_values(
    nodes: Nodes,
    n_nodes: int,
    values: Pointer,
    truncation_map: Pointer,
    n_maps: int,
    rows: PredictedRows,
) -> int:
    """Do the work of `LeafValueAdder.add`."""
    first = 0
    while first < rows.n_rows:
        size = min(ROWS_PER_DESCENT, rows.n_rows - first)
        _descend(nodes, rows, advance(rows.X, first * rows.n_features), size)
        for truncation in range(max(n_maps, 1)):
            sums = advance(rows.sums, (truncation * rows.n_rows + first) * rows.n_values)
            for i in range(size):
                leaf = rows.reached[i]
                if n_maps:
                    leaf = truncation_map[truncation * n_nodes + leaf]
                for value in range(rows.n_values):
                    sums[i * rows.n_values + value] += values[leaf * rows.n_values + value]
        first += size
    return 0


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
            right = int(X[row * rows.n_features + node.feature] > node.threshold)
            child = node.left_child + (node.right_child - node.left_child & -right)
            reached[row], active[n_active] = child, row
            n_active += advance(nodes, child).left_child >= 0
