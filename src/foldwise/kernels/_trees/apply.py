"""Adds up the leaf values of finished trees for rows to be predicted."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Annotated, Any, NamedTuple

import numpy as np

from foldwise._utils.typing import Array, FloatArray, IntArray
from foldwise.kernels._entries import Doubles, Entry, Int64s, Singles
from foldwise.kernels._trees.layout import ROWS_PER_DESCENT, Nodes

# Rows times trees between checks for cancellation: by a rough estimate, a tenth of a second.
_DESCENTS_PER_CALL = 2_000_000

# A tree's number of nodes, and the addresses of its nodes, its values and its truncation map.
FINISHED_TREE = np.dtype(
    [(name, np.int64) for name in ("n_nodes", "nodes", "values", "truncation_map")]
)


class PredictedRows(NamedTuple):
    """Rows to be predicted, and their sums by truncation, row and value."""

    X: Singles
    n_rows: int
    n_features: int
    sums: Doubles
    n_values: int
    n_maps: int  # Zero if the trees are used whole.
    reached: Int64s  # Scratch, for the rows that descend together: the node of each,
    active: Int64s  # and those that are not yet at a leaf.


add_trees = Entry("apply.add_trees", Annotated[Any, FINISHED_TREE], int, Nodes, PredictedRows)


def add_leaf_values(
    trees: Iterable[tuple[Array, FloatArray, IntArray]],
    X: FloatArray,
    sums: FloatArray,
    check: Callable[[], None],
) -> None:
    """Add trees, in order, to `sums`, which are by truncation, row of `X`, output and class.

    A tree is its nodes, its values and its map: ``truncation_map[truncation, node]`` is the leaf
    that replaces a node. It is empty if the tree is used whole. All are C-contiguous.
    """
    X, scratch = np.require(X, np.float32, ["C", "A"]), np.empty((2, ROWS_PER_DESCENT), np.int64)
    trees, n_per_call = iter(trees), min(1 + _DESCENTS_PER_CALL // (len(X) * len(sums)), 128)
    while some := list(islice(trees, n_per_call)):
        check()
        records = [
            (len(nodes), nodes.ctypes.data, values.ctypes.data, len(leaves) and leaves.ctypes.data)
            for nodes, values, leaves in some
        ]
        nodes, values, leaves = some[0]
        rows = PredictedRows(X, len(X), X.shape[1], sums, values[0].size, len(leaves), *scratch)
        add_trees(np.array(records, FINISHED_TREE), len(some), nodes, rows)
