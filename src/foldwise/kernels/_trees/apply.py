"""Sends rows down a finished tree."""

from typing import Any

import numpy as np

from foldwise.kernels._jit import entry

# Rows that descend together. Their steps are independent, so the processor overlaps them.
_BLOCK = 128


@entry
def add_leaf_values(nodes: Any, values: Any, stand_ins: Any, X: Any, sums: Any) -> None:
    """Add to ``sums[cut, row]`` the value of the leaf that the row reaches under each cut.

    `stand_ins` maps each node to its stand-in, by cut. It is empty if the tree is taken whole.
    """
    reached, walking = np.empty(_BLOCK, np.uint64), np.empty(_BLOCK, np.uint64)
    for first in range(0, len(X), _BLOCK):
        size = min(_BLOCK, len(X) - first)
        for at in range(size):
            reached[at], walking[at] = 0, at
        n_walking = size if len(nodes) > 1 else 0
        while n_walking:
            n_stepped, n_walking = n_walking, 0
            for turn in range(n_stepped):
                row = walking[turn]
                node = nodes[reached[row]]
                right = np.int64(
                    X[np.uint64(first) + row, np.uint64(node.feature)] > node.threshold
                )
                child = np.uint64(node.left_child + (node.right_child - node.left_child & -right))
                reached[row], walking[np.uint64(n_walking)] = child, row
                n_walking += nodes[child].left_child >= 0
        for cut in range(len(sums)):
            for at in range(size):
                leaf = np.uint64(stand_ins[cut, reached[at]]) if len(stand_ins) else reached[at]
                for label in range(values.shape[2]):
                    sums[cut, np.uint64(first + at), 0, label] += values[leaf, 0, label]
