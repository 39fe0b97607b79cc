"""Checks that the kernel reproduces the installed scikit-learn on this processor."""

from typing import Any

import numpy as np
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

from foldwise._compat import trees as sklearn_trees
from foldwise._rules.trees.builders import RankedFold
from foldwise._rules.trees.fold import Fold
from foldwise._rules.trees.recipe import resolve
from foldwise._utils.threads import NestedThreadPool
from foldwise.sharing.rule import Training
from foldwise.sharing.spec import Spec


def kernel_is_exact() -> bool:
    """Grow a few trees both ways, on data full of ties, and compare every bit of them."""
    from foldwise.kernels._trees import NODE

    if sklearn_trees.tree_node_dtype() != NODE:
        return False
    random = np.random.RandomState(0)
    X = random.randint(0, [2, 3, 9, 60, 10**6, 1, 30], size=(300, 7)) * [1, 1, 1, 1, 1, 1, 6e-8]
    targets, labels = random.normal(size=300), random.randint(0, 4, 300)
    common = {"n_estimators": 1, "max_features": 3, "random_state": 0}
    cases = [
        (RandomForestClassifier(**common), labels),
        (RandomForestClassifier(criterion="entropy", **common), labels),
        (RandomForestClassifier(class_weight="balanced_subsample", **common), labels),
        (RandomForestRegressor(**common), targets),
        (ExtraTreesClassifier(**common), labels),
        (ExtraTreesRegressor(**common), targets),
    ]
    return all(_grows_alike(forest, X, y) for forest, y in cases)


def _grows_alike(forest: Any, X: Any, y: Any) -> bool:
    spec = Spec(forest)
    theirs = spec.build().fit(X, y).estimators_[0]
    recipe = resolve(spec, X.shape)
    ranked = RankedFold(Fold(spec, Training(X, y)), NestedThreadPool(), recipe.splitter)
    (ours,) = ranked.grow(recipe, [theirs.random_state], lambda: None)
    return all(
        map(
            np.array_equal, sklearn_trees.tree_arrays(ours), sklearn_trees.tree_arrays(theirs.tree_)
        )
    )
