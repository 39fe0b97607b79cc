"""Puts grown trees inside ordinary scikit-learn estimators."""

import copy
from collections.abc import Sequence
from typing import Any

from foldwise._compat import trees as sklearn_trees
from foldwise._rules.trees.fold import Fold
from foldwise._rules.trees.recipe import features_per_split
from foldwise.sharing.spec import Spec


def assemble(spec: Spec, fold: Fold, trees: Sequence[Any], seeds: Sequence[int]) -> Any:
    """Return the estimator that fitting `spec` on `fold` gives, around its finished trees."""
    estimator = spec.build()
    for name, value in vars(fold.shell).items():
        if name not in vars(estimator):
            setattr(estimator, name, copy.copy(value) if name != "tree_" else None)
    max_features = features_per_split(estimator.max_features, fold.shape[1])
    if not fold.is_forest:
        estimator.max_features_, estimator.tree_ = max_features, trees[0]
        return estimator

    model = fold.shell.estimators_[0]
    state = vars(model) | {name: getattr(estimator, name) for name in estimator.estimator_params}
    state["max_features_"] = max_features
    estimator.estimator_ = estimator.estimator
    estimator.estimators_ = [
        _member(type(model), state, tree, seed) for tree, seed in zip(trees, seeds, strict=False)
    ]
    if estimator.oob_score:
        sklearn_trees.score_out_of_bag(estimator, fold.X, fold.y)
    return estimator


def _member(kind: Any, state: dict[str, Any], tree: Any, seed: int) -> Any:
    """Make one of a forest's estimators; cloning would take as long as growing its tree."""
    member = object.__new__(kind)
    vars(member).update(state, random_state=seed, tree_=tree)
    if "classes_" in state:
        member.classes_ = copy.copy(state["classes_"])
    return member
