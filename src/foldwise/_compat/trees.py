"""What the tree rules take from scikit-learn's private modules."""

import numpy as np
from sklearn.tree._classes import CRITERIA_CLF, CRITERIA_REG, DENSE_SPLITTERS, SPARSE_SPLITTERS
from sklearn.tree._tree import (
    NODE_DTYPE,
    BestFirstTreeBuilder,
    DepthFirstTreeBuilder,
    Tree,
    _build_pruned_tree_ccp,
)
from sklearn.utils.validation import _check_sample_weight

from foldwise._compat.attributes import PrivateAttribute
from foldwise._compat.version import FROM_1_10
from foldwise._utils.typing import Array, FloatArray, IntArray

__all__ = [
    "CRITERIA_CLF",
    "CRITERIA_REG",
    "DENSE_SPLITTERS",
    "NODE_DTYPE",
    "SPARSE_SPLITTERS",
    "BestFirstTreeBuilder",
    "DepthFirstTreeBuilder",
    "Tree",
    "_build_pruned_tree_ccp",
    "_check_sample_weight",
    "_n_samples_bootstrap",
    "_sample_weight",
    "_set_oob_score_and_attributes",
    "_validate_X_predict",
    "empty_tree",
    "tree_arrays",
    "tree_from_arrays",
]

_FOREST = "sklearn.ensemble.RandomForestClassifier"

_n_samples_bootstrap = PrivateAttribute(_FOREST, "_n_samples_bootstrap")
_sample_weight = PrivateAttribute(_FOREST, "_sample_weight", since="1.9")
_set_oob_score_and_attributes = PrivateAttribute(_FOREST, "_set_oob_score_and_attributes")
_validate_X_predict = PrivateAttribute(_FOREST, "_validate_X_predict")
# A single tree has a method of that name too, which also takes ``check_input``.
PrivateAttribute("sklearn.tree.DecisionTreeClassifier", "_validate_X_predict")


def tree_arrays(tree: Tree) -> tuple[Array, FloatArray]:
    """Return views of a ``Tree``'s node records and of their values, from its pickled state."""
    state = tree.__getstate__()
    return state["nodes"], state["values"]


def empty_tree(n_features: int, n_classes: IntArray) -> Tree:
    """Return a ``Tree`` without nodes, for features of which none is categorical."""
    n_categories = [np.full(n_features, -1, np.intp)] if FROM_1_10 else []
    return Tree(n_features, n_classes, len(n_classes), *n_categories)


def tree_from_arrays(
    n_features: int, n_classes: IntArray, nodes: Array, values: FloatArray, depth: int
) -> Tree:
    """Return a ``Tree`` that holds a copy of these node records and values."""
    tree = empty_tree(n_features, n_classes)
    if FROM_1_10:
        nodes["split_kind"] = np.minimum(nodes["left_child"], 0)  # -1 at a leaf, 0 for a threshold.
    tree.__setstate__(
        {"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values}
    )
    return tree
