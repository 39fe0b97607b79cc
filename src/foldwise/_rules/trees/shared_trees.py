"""Grows as few trees as will serve a group of candidates.

A tree serves other limits on depth and size in two ways. If they would have sent the same nodes
to be searched, it is exactly their tree. If it is truncated to them, it is a tree that is as
likely as theirs, but not the one that their seed gives.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from foldwise._compat.trees import Tree, tree_arrays, tree_from_arrays
from foldwise._rules.trees.factory import prune_tree
from foldwise._rules.trees.params import Limits, TreeParams
from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import IntArray

# Returns one tree for each seed.
type Grow = Callable[[TreeParams, Sequence[int]], list[Tree]]

# At or below this impurity a node is a leaf whatever the limits.
_PURE = np.finfo(np.float64).eps


class Candidate(NamedTuple):
    """What one spec asks for; `position` is its index in the group."""

    position: int
    params: TreeParams
    n_trees: int
    ccp_alpha: float


class SharedTrees(NamedTuple):
    """Trees of which each candidate uses the first ``n_trees``.

    If `needs_truncation`, each candidate uses them truncated to its own limits.
    """

    trees: list[Tree]
    candidates: list[Candidate]
    needs_truncation: bool = False


def share_trees(
    candidates: Sequence[Candidate],
    seeds: Sequence[int],
    grow: Grow,
    thread_pool: NestedThreadPool,
    may_truncate: bool,
) -> Iterator[SharedTrees]:
    """Yield the trees of all the candidates, growing each lot only when it is asked for."""
    serve = _grow_and_truncate if may_truncate else _grow_exactly
    # Trees can be shared between candidates that differ only in their limits and in pruning.
    for similar in _group_by(candidates, lambda c: c.params.with_limits(Limits(0, 0))):
        yield from serve(similar, seeds, grow, thread_pool)


def _grow_exactly(
    candidates: Sequence[Candidate], seeds: Sequence[int], grow: Grow, thread_pool: NestedThreadPool
) -> Iterator[SharedTrees]:
    """Grow each candidate's own trees, except those that other limits have already given."""
    waiting = {same[0].params.limits: same for same in _group_by(candidates, _limits)}
    n_trees = {limits: _max_trees(same) for limits, same in waiting.items()}
    known: dict[Limits, dict[int, Tree]] = {limits: {} for limits in waiting}
    while waiting:
        limits = min(waiting, key=lambda limits: (limits.min_split, limits.max_depth))
        served, trees = waiting.pop(limits), known.pop(limits)
        params, others = served[0].params, list(waiting)
        needed = [i for i in range(n_trees[limits]) if i not in trees]
        grown = grow(params, [seeds[i] for i in needed])
        for i, tree in zip(needed, grown, strict=True):
            trees[i] = tree
            for other in _limits_with_same_tree(tree, params, others) if others else ():
                known[other][i] = tree
        for other in others:
            if all(known[other].get(i, other) is trees.get(i) for i in range(n_trees[other])):
                served += waiting.pop(other)
                del known[other]
        yield from _prune([trees[i] for i in range(n_trees[limits])], served, thread_pool)
        del grown, trees  # Free these before the next are grown.


def _grow_and_truncate(
    candidates: Sequence[Candidate], seeds: Sequence[int], grow: Grow, thread_pool: NestedThreadPool
) -> Iterator[SharedTrees]:
    """Grow each tree once, under the loosest limits of the candidates that use it."""
    trees: list[Tree] = []
    for n_trees in sorted({candidate.n_trees for candidate in candidates}):
        users = [candidate.params for candidate in candidates if candidate.n_trees >= n_trees]
        loosest = Limits(max(p.max_depth for p in users), min(p.min_split for p in users))
        trees += grow(users[0].with_limits(loosest), seeds[len(trees) : n_trees])
    by_limits = _group_by(candidates, _limits)
    if len(by_limits) == 1:
        yield from _prune(trees, candidates, thread_pool)
        return
    if unpruned := [candidate for candidate in candidates if not candidate.ccp_alpha]:
        yield SharedTrees(trees, unpruned, needs_truncation=True)
    for same in by_limits:
        if pruned := [candidate for candidate in same if candidate.ccp_alpha]:
            limits = same[0].params.limits
            truncated = [truncate_tree(tree, limits) for tree in trees[: _max_trees(pruned)]]
            yield from _prune(truncated, pruned, thread_pool)


def _prune(
    trees: list[Tree], candidates: Sequence[Candidate], thread_pool: NestedThreadPool
) -> Iterator[SharedTrees]:
    """Divide the candidates by ``ccp_alpha``, and prune copies of the trees for each value."""
    for same in _group_by(candidates, lambda candidate: candidate.ccp_alpha):
        used = trees[: _max_trees(same)]
        if alpha := same[0].ccp_alpha:
            used = thread_pool.map(partial(prune_tree, ccp_alpha=alpha), used)
        yield SharedTrees(used, same)


def _limits_with_same_tree(tree: Tree, params: TreeParams, others: list[Limits]) -> list[Limits]:
    """Return those of `others` under which the same seed grows exactly this tree.

    Searching a node uses up random numbers even if no split comes of it, so the limits must
    send exactly the same nodes to be searched.
    """
    depth_binds = tree.max_depth >= params.max_depth
    others = [
        other
        for other in others
        if other.max_depth == params.max_depth
        or (not depth_binds and tree.max_depth < other.max_depth)
    ]
    if all(other.min_split == params.min_split for other in others):
        return others
    nodes, _ = tree_arrays(tree)
    leaf_at_any_size = nodes["impurity"] <= _PURE
    if depth_binds:
        leaf_at_any_size |= tree.compute_node_depths() > params.max_depth
    sizes = nodes["n_node_samples"][~leaf_at_any_size]
    searched = sizes >= params.min_split
    low, high = sizes[~searched].max(initial=0), sizes[searched].min(initial=2**62)
    return [other for other in others if low < other.min_split <= high]


def truncation_map(tree: Tree, all_limits: Sequence[Limits]) -> IntArray:
    """For each of the limits and each node, return the node itself or the leaf that replaces it."""
    nodes, _ = tree_arrays(tree)
    # Leaves have -1 as their children, which indexes the spare last item.
    parent_sizes = np.empty(len(nodes) + 1, dtype=np.intp)
    parent_sizes[nodes["left_child"]] = parent_sizes[nodes["right_child"]] = nodes["n_node_samples"]
    max_depths, min_splits = np.array(all_limits).T[:, :, None]
    kept = (tree.compute_node_depths() - 1 <= max_depths) & (parent_sizes[:-1] >= min_splits)
    # Nodes are numbered depth first, so those that are dropped directly follow their new leaf.
    return np.maximum.accumulate(kept * np.arange(len(nodes)), axis=1)


def truncate_tree(tree: Tree, limits: Limits) -> Tree:
    """Return a copy of a depth-first tree without the nodes that lie beyond the limits."""
    kept = truncation_map(tree, [limits])[0] == np.arange(tree.node_count)
    nodes, values = (array[kept] for array in tree_arrays(tree))
    is_split = (nodes["left_child"] >= 0) & kept[nodes["left_child"]]
    new_ids = np.cumsum(kept) - 1
    for side in ("left_child", "right_child"):
        nodes[side] = np.where(is_split, new_ids[nodes[side]], -1)
    for field, undefined in (("feature", -2), ("threshold", -2), ("missing_go_to_left", 0)):
        nodes[field][~is_split] = undefined
    depth = tree.compute_node_depths()[kept].max() - 1
    return tree_from_arrays(tree.n_features, tree.n_classes, nodes, values, depth)


def _limits(candidate: Candidate) -> Limits:
    return candidate.params.limits


def _max_trees(candidates: Sequence[Candidate]) -> int:
    return max(candidate.n_trees for candidate in candidates)


def _group_by(
    candidates: Sequence[Candidate], key: Callable[[Candidate], Hashable]
) -> list[list[Candidate]]:
    groups = defaultdict(list)
    for candidate in candidates:
        groups[key(candidate)].append(candidate)
    return list(groups.values())
