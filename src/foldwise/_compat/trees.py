"""What the tree rules take from scikit-learn's private modules."""

from typing import Any

import numpy as np
from sklearn.tree import _classes as trees
from sklearn.tree._tree import NODE_DTYPE, Tree, _build_pruned_tree_ccp
from sklearn.utils.validation import _check_sample_weight


def run_tree_builder(
    X: Any,
    y: Any,
    weights: Any,
    *,
    n_classes: Any,
    missing: Any,
    monotonic: Any,
    recipe: Any,
    min_weight_leaf: float,
    random_state: Any,
) -> Any:
    """Grow a ``Tree`` from validated arrays, without an estimator around it.

    `n_classes` is None for regression, and `recipe` holds the resolved parameters.
    """
    n_rows, n_outputs = y.shape
    if n_classes is None:
        criterion = trees.CRITERIA_REG[recipe.criterion](n_outputs, n_rows)
        n_classes = np.ones(n_outputs, dtype=np.intp)
    else:
        criterion = trees.CRITERIA_CLF[recipe.criterion](n_outputs, n_classes)
    splitters = trees.DENSE_SPLITTERS if isinstance(X, np.ndarray) else trees.SPARSE_SPLITTERS
    leaf = recipe.min_leaf, min_weight_leaf
    splitter = splitters[recipe.splitter](
        criterion, recipe.max_features, *leaf, random_state, monotonic
    )
    common = splitter, recipe.min_split, *leaf, recipe.max_depth
    if recipe.max_leaves is None:
        builder = trees.DepthFirstTreeBuilder(*common, recipe.min_decrease)
    else:
        builder = trees.BestFirstTreeBuilder(*common, recipe.max_leaves, recipe.min_decrease)
    tree = trees.Tree(X.shape[1], n_classes, n_outputs)
    builder.build(tree, X, y, weights, missing)
    return tree


def tree_node_dtype() -> Any:
    """Return the record type of a ``Tree``'s nodes."""
    return NODE_DTYPE


def tree_arrays(tree: Any) -> tuple[Any, Any]:
    """Return views of a ``Tree``'s node records and of their values."""
    state = tree.__getstate__()
    return state["nodes"], state["values"]


def tree_from_arrays(n_features: int, n_classes: Any, nodes: Any, values: Any, depth: int) -> Any:
    """Return a ``Tree`` that holds a copy of these node records and values."""
    tree = Tree(n_features, n_classes, len(n_classes))
    tree.__setstate__(
        {"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values}
    )
    return tree


def pruned_tree(tree: Any, ccp_alpha: float) -> Any:
    """Return a copy of a ``Tree`` after cost-complexity pruning."""
    pruned = Tree(tree.n_features, tree.n_classes, tree.n_outputs)
    _build_pruned_tree_ccp(pruned, tree, ccp_alpha)
    return pruned


def tree_row_weights(sample_weight: Any, X: Any, dtype: Any) -> Any:
    """Validate ``sample_weight`` as trees and forests do."""
    return _check_sample_weight(sample_weight, X, dtype=dtype)


def tree_prediction_input(estimator: Any, X: Any) -> Any:
    """Validate `X` as a fitted tree's or forest's ``predict`` does."""
    if hasattr(estimator, "estimators_"):
        return estimator._validate_X_predict(X)
    return estimator._validate_X_predict(X, check_input=True)


def forest_sampling(forest: Any) -> tuple[int | None, bool, Any]:
    """Return a fitted forest's draws per tree, whether it draws by weight, and those weights.

    From scikit-learn 1.9, weights set the odds of being drawn; before, they scale the counts.
    """
    state = vars(forest)
    return state["_n_samples_bootstrap"], "_sample_weight" in state, state.get("_sample_weight")


def score_out_of_bag(forest: Any, X: Any, y: Any) -> None:
    """Set a single-output forest's ``oob_`` attributes from its validated training data."""
    n_classes = getattr(forest, "n_classes_", None)
    if n_classes is not None:
        forest.n_classes_ = [n_classes]  # Its form at that point of ``fit``.
    forest._set_oob_score_and_attributes(X, y)
    if n_classes is not None:
        forest.n_classes_ = n_classes
