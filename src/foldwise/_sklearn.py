"""Everything that foldwise takes from scikit-learn's private modules."""

from typing import Any

from sklearn.base import _fit_context as fit_context
from sklearn.metrics._pairwise_distances_reduction import ArgKmin, ArgKminClassMode
from sklearn.metrics._scorer import _MultimetricScorer as MultimetricScorer
from sklearn.metrics._scorer import _PassthroughScorer as PassthroughScorer
from sklearn.metrics._scorer import _Scorer as Scorer
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._search_successive_halving import (
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
)
from sklearn.model_selection._split import _yields_constant_splits as yields_constant_splits
from sklearn.model_selection._validation import (
    _aggregate_score_dicts as aggregate_score_dicts,
)
from sklearn.model_selection._validation import (
    _check_groups_routing_disabled as check_groups_routing_disabled,
)
from sklearn.model_selection._validation import _check_is_permutation as is_permutation
from sklearn.model_selection._validation import (
    _enforce_prediction_order as enforce_prediction_order,
)
from sklearn.model_selection._validation import _insert_error_scores as insert_error_scores
from sklearn.model_selection._validation import _shuffle as shuffle_within_groups
from sklearn.model_selection._validation import _translate_train_sizes as translate_train_sizes
from sklearn.model_selection._validation import (
    _warn_or_raise_about_fit_failures as report_fit_failures,
)
from sklearn.utils._array_api import get_namespace_and_device, move_to
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads as openmp_threads
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    StrOptions,
    validate_parameter_constraints,
    validate_params,
)
from sklearn.utils.metaestimators import _safe_split as safe_split
from sklearn.utils.validation import _check_method_params as cut_params
from sklearn.utils.validation import _num_samples as count_rows

__all__ = [
    "ArgKmin",
    "ArgKminClassMode",
    "BaseSearchCV",
    "HalvingGridSearchCV",
    "HalvingRandomSearchCV",
    "HasMethods",
    "Interval",
    "MultimetricScorer",
    "PassthroughScorer",
    "Scorer",
    "StrOptions",
    "aggregate_score_dicts",
    "check_groups_routing_disabled",
    "count_rows",
    "cut_params",
    "enforce_prediction_order",
    "fit_context",
    "get_namespace_and_device",
    "insert_error_scores",
    "is_permutation",
    "move_to",
    "openmp_threads",
    "report_fit_failures",
    "safe_split",
    "shuffle_within_groups",
    "translate_train_sizes",
    "validate_parameter_constraints",
    "validate_params",
    "yields_constant_splits",
]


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
    import numpy as np
    from sklearn.tree import _classes as trees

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
    from sklearn.tree._tree import NODE_DTYPE

    return NODE_DTYPE


def tree_arrays(tree: Any) -> tuple[Any, Any]:
    """Return views of a ``Tree``'s node records and of their values."""
    state = tree.__getstate__()
    return state["nodes"], state["values"]


def tree_from_arrays(n_features: int, n_classes: Any, nodes: Any, values: Any, depth: int) -> Any:
    """Return a ``Tree`` that holds a copy of these node records and values."""
    from sklearn.tree._tree import Tree

    tree = Tree(n_features, n_classes, len(n_classes))
    tree.__setstate__(
        {"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values}
    )
    return tree


def pruned_tree(tree: Any, ccp_alpha: float) -> Any:
    """Return a copy of a ``Tree`` after cost-complexity pruning."""
    from sklearn.tree._tree import Tree, _build_pruned_tree_ccp

    pruned = Tree(tree.n_features, tree.n_classes, tree.n_outputs)
    _build_pruned_tree_ccp(pruned, tree, ccp_alpha)
    return pruned


def tree_row_weights(sample_weight: Any, X: Any, dtype: Any) -> Any:
    """Validate ``sample_weight`` as trees and forests do."""
    from sklearn.utils.validation import _check_sample_weight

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
