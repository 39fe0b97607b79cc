"""Grows as few trees as will serve a group of candidates."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from foldwise._compat import trees as sklearn_trees
from foldwise._rules.trees.limits import also_grown_by, cut_tree
from foldwise._rules.trees.nursery import Nursery
from foldwise._rules.trees.recipe import Limits, Recipe

_ANY_LIMITS = Limits(0, 0)


class Candidate(NamedTuple):
    """What one spec asks for; `position` is its place in the group."""

    position: int
    recipe: Recipe
    n_trees: int
    ccp_alpha: float


class Grove(NamedTuple):
    """Trees of which each candidate takes the first so many.

    If `uncut`, candidates see the trees cut back to their own limits.
    """

    trees: list[Any]
    candidates: list[Candidate]
    uncut: bool = False


def families(candidates: Sequence[Candidate]) -> list[list[Candidate]]:
    """Gather the candidates whose trees differ only in their limits and in pruning."""
    return _gather(candidates, lambda candidate: candidate.recipe.within(_ANY_LIMITS))


def grow_exactly(
    family: Sequence[Candidate], seeds: Sequence[int], nursery: Nursery
) -> Iterator[Grove]:
    """Grow each candidate's own trees, except those that other limits have already given."""
    waiting = {same[0].recipe.limits: same for same in _gather(family, lambda c: c.recipe.limits)}
    n_trees = {limits: _most_trees(same) for limits, same in waiting.items()}
    known: dict[Limits, dict[int, Any]] = {limits: {} for limits in waiting}
    while waiting:
        limits = min(waiting, key=lambda limits: (limits.min_split, limits.max_depth))
        served, trees = waiting.pop(limits), known.pop(limits)
        recipe, others = served[0].recipe, list(waiting)
        needed = [index for index in range(n_trees[limits]) if index not in trees]
        grown = nursery.grow(recipe, [seeds[index] for index in needed])
        for index, tree in zip(needed, grown, strict=True):
            trees[index] = tree
            for other in also_grown_by(tree, recipe, others) if others else ():
                known[other][index] = tree
        for other in others:
            if all(known[other].get(i, other) is trees.get(i) for i in range(n_trees[other])):
                served += waiting.pop(other)
                del known[other]
        yield from _prune(Grove([trees[i] for i in range(n_trees[limits])], served), nursery)
        del grown, trees  # Free these before the next are grown.


def grow_and_cut(
    family: Sequence[Candidate], seeds: Sequence[int], nursery: Nursery
) -> Iterator[Grove]:
    """Grow each tree once, under the loosest limits of the candidates that use it."""
    trees: list[Any] = []
    for n_trees in sorted({candidate.n_trees for candidate in family}):
        recipes = [candidate.recipe for candidate in family if candidate.n_trees >= n_trees]
        loosest = Limits(max(r.max_depth for r in recipes), min(r.min_split for r in recipes))
        trees += nursery.grow(recipes[0].within(loosest), seeds[len(trees) : n_trees])
    by_limits = _gather(family, lambda candidate: candidate.recipe.limits)
    if len(by_limits) == 1:
        yield from _prune(Grove(trees, list(family)), nursery)
        return
    if unpruned := [candidate for candidate in family if not candidate.ccp_alpha]:
        yield Grove(trees, unpruned, uncut=True)
    for same in by_limits:
        if pruned := [candidate for candidate in same if candidate.ccp_alpha]:
            cut = [cut_tree(tree, same[0].recipe.limits) for tree in trees[: _most_trees(pruned)]]
            yield from _prune(Grove(cut, pruned), nursery)


def _prune(grove: Grove, nursery: Nursery) -> Iterator[Grove]:
    """Divide a grove by ``ccp_alpha``, pruning copies of its trees."""
    for same in _gather(grove.candidates, lambda candidate: candidate.ccp_alpha):
        trees = grove.trees[: _most_trees(same)]
        if alpha := same[0].ccp_alpha:
            trees = nursery.thread_pool.map(
                partial(sklearn_trees.pruned_tree, ccp_alpha=alpha), trees
            )
        yield Grove(trees, same)


def _most_trees(candidates: Sequence[Candidate]) -> int:
    return max(candidate.n_trees for candidate in candidates)


def _gather(
    candidates: Sequence[Candidate], key: Callable[[Candidate], object]
) -> list[list[Candidate]]:
    gathered = defaultdict(list)
    for candidate in candidates:
        gathered[key(candidate)].append(candidate)
    return list(gathered.values())
