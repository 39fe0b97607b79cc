"""Adds up the leaf values of finished trees for rows to be predicted."""

from typing import NamedTuple

import numpy as np

from foldwise._utils.typing import Array, FloatArray, IntArray
from foldwise.kernels._entries import Doubles, Entry, Int64s, Singles
from foldwise.kernels._trees.layout import ROWS_PER_DESCENT, Nodes


class PredictedRows(NamedTuple):
    """Rows without missing values, and their sums by truncation, row and value."""

    X: Singles
    n_rows: int
    n_features: int
    sums: Doubles
    n_values: int
    reached: Int64s  # Scratch, for the rows that descend together: the node of each,
    active: Int64s  # and those that are not yet at a leaf.


add_leaf_values = Entry("apply.add_leaf_values", Nodes, int, Doubles, Int64s, int, PredictedRows)


class LeafValueAdder:
    """Adds trees to `sums`, which are by truncation, row of `X`, output and class."""

    def __init__(self, X: FloatArray, sums: FloatArray) -> None:
        X, scratch = (
            np.require(X, requirements=["C", "A"]),
            np.empty((2, ROWS_PER_DESCENT), np.int64),
        )
        self._rows = PredictedRows(X, X.shape[0], X.shape[1], sums, sums[0, 0].size, *scratch)

    def add(self, nodes: Array, values: FloatArray, truncation_map: IntArray) -> None:
        """Add a tree. ``truncation_map[truncation, node]`` is the leaf that replaces a node.

        The map is empty if the tree is used whole.
        """
        add_leaf_values(nodes, len(nodes), values, truncation_map, len(truncation_map), self._rows)
