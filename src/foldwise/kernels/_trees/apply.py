"""Sends rows down a finished tree, and adds up the values of their leaves."""

import numpy as np

from foldwise._utils.typing import Array, FloatArray, IntArray
from foldwise.kernels._jit import entry

# Rows that descend together. Their steps are independent, so the processor overlaps them.
_BLOCK = 128


@entry
def add_leaf_values(
    nodes: Array, values: FloatArray, truncation_map: IntArray, X: FloatArray, sums: FloatArray
) -> None:
    """Add to ``sums[truncation, row]`` the value of the row's leaf in each truncated tree.

    Rows descend as in ``Tree._apply_dense``, for data without missing values.
    ``truncation_map[truncation, node]`` is the leaf that replaces a node; it is empty if the tree
    is used whole.
    """
    reached, active = np.empty(_BLOCK, np.uint64), np.empty(_BLOCK, np.uint64)
    for first in range(0, len(X), _BLOCK):
        size = min(_BLOCK, len(X) - first)
        for i in range(size):
            reached[i], active[i] = 0, i
        n_active = size if len(nodes) > 1 else 0
        while n_active:
            n_stepped, n_active = n_active, 0
            for j in range(n_stepped):
                row = active[j]
                node = nodes[reached[row]]
                right = np.int64(
                    X[np.uint64(first) + row, np.uint64(node.feature)] > node.threshold
                )
                child = np.uint64(node.left_child + (node.right_child - node.left_child & -right))
                reached[row], active[np.uint64(n_active)] = child, row
                n_active += nodes[child].left_child >= 0
        for truncation in range(len(sums)):
            for i in range(size):
                leaf = (
                    np.uint64(truncation_map[truncation, reached[i]])
                    if len(truncation_map)
                    else reached[i]
                )
                for label in range(values.shape[2]):
                    sums[truncation, np.uint64(first + i), 0, label] += values[leaf, 0, label]
