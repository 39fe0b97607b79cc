"""What a grown tree says about the trees under other depth and size limits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foldwise._compat import trees as sklearn_trees
from foldwise._rules.trees.recipe import Limits, Recipe

# At or below this impurity a node is a leaf whatever the limits.
_PURE = np.finfo(np.float64).eps


def also_grown_by(tree: Any, recipe: Recipe, others: Sequence[Limits]) -> list[Limits]:
    """Return those of `others` under which the same seed grows this very tree.

    Searching a node uses up random numbers even if no split comes of it, so the limits must
    send exactly the same nodes to be searched.
    """
    unbound = tree.max_depth < recipe.max_depth
    others = [
        other
        for other in others
        if other.max_depth == recipe.max_depth or (unbound and tree.max_depth < other.max_depth)
    ]
    if all(other.min_split == recipe.min_split for other in others):
        return others
    nodes, _ = sklearn_trees.tree_arrays(tree)
    settled = nodes["impurity"] <= _PURE
    if not unbound:
        settled |= tree.compute_node_depths() > recipe.max_depth
    sizes = nodes["n_node_samples"][~settled]
    searched = sizes >= recipe.min_split
    low, high = sizes[~searched].max(initial=0), sizes[searched].min(initial=2**62)
    return [other for other in others if low < other.min_split <= high]


def stand_ins(tree: Any, cuts: Sequence[Limits]) -> NDArray[np.intp]:
    """For each cut and node, return the node itself, or the leaf that the cut puts in its place."""
    nodes, _ = sklearn_trees.tree_arrays(tree)
    numbers = np.arange(len(nodes))
    # Leaves name -1 as their child, which lands in the spare last place.
    parent_sizes = np.empty(len(nodes) + 1, dtype=np.intp)
    parent_sizes[nodes["left_child"]] = parent_sizes[nodes["right_child"]] = nodes["n_node_samples"]
    max_depths, min_splits = np.array(cuts).T[:, :, None]
    kept = (tree.compute_node_depths() - 1 <= max_depths) & (parent_sizes[:-1] >= min_splits)
    # Nodes are numbered depth first, so those cut away directly follow their new leaf.
    return np.maximum.accumulate(kept * numbers, axis=1)


def cut_tree(tree: Any, limits: Limits) -> Any:
    """Return a copy of a depth-first tree without the nodes that lie beyond the limits."""
    kept = stand_ins(tree, [limits])[0] == np.arange(tree.node_count)
    nodes, values = (array[kept] for array in sklearn_trees.tree_arrays(tree))
    splits = (nodes["left_child"] >= 0) & kept[nodes["left_child"]]
    numbers = np.cumsum(kept) - 1
    for side in ("left_child", "right_child"):
        nodes[side] = np.where(splits, numbers[nodes[side]], -1)
    for field, blank in (("feature", -2), ("threshold", -2), ("missing_go_to_left", 0)):
        nodes[field][~splits] = blank
    depth = tree.compute_node_depths()[kept].max() - 1
    return sklearn_trees.tree_from_arrays(tree.n_features, tree.n_classes, nodes, values, depth)
