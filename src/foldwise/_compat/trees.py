"""What the tree rules take from scikit-learn's private modules."""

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


def tree_from_arrays(
    n_features: int, n_classes: IntArray, nodes: Array, values: FloatArray, depth: int
) -> Tree:
    """Return a ``Tree`` that holds a copy of these node records and values."""
    tree = Tree(n_features, n_classes, len(n_classes))
    tree.__setstate__(
        {"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values}
    )
    return tree
