"""Grows an ensemble's trees without the validation, cloning and seeding around each of them."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from foldwise._compat import trees as sklearn_trees
from foldwise._rules.trees.builders import MAX_ROWS, kernel_follows, sums_are_exact
from foldwise._rules.trees.nursery import KERNELS, WORTH_ANY_ORDER
from foldwise._rules.trees.recipe import plain_seconds, resolve
from foldwise.sharing.rule import Training
from foldwise.sharing.spec import Spec

# A splitter's own generator starts from one draw below this.
SEED_BOUND = 2**31 - 1
# Plain seconds in one fit from which ``exact=False`` waits for the kernel.
_WORTH_INEXACT = 0.05


def is_plain(tree: Any) -> bool:
    """Tell whether `Soil` can grow trees with this estimator's parameters."""
    criteria = ("entropy", "friedman_mse", "gini", "log_loss", "squared_error")
    unweighted = getattr(tree, "class_weight", None) is None
    return unweighted and tree.criterion in criteria and tree.monotonic_cst is None


class Planting:
    """How the trees of one ensemble are grown.

    Parameters
    ----------
    mould : DecisionTreeClassifier or DecisionTreeRegressor
        The ensemble's first tree, which scikit-learn fitted. It `is_plain`.
    shape : tuple of int
        That of each tree's rows.
    spec : Spec
        The ensemble.
    training : Training
        Its fold.

    Attributes
    ----------
    compiled : bool
        Whether the kernel grows them.
    any_order : bool
        Whether it adds tied rows as they come. That is several times quicker, but rounding may
        then choose another of several equally good splits than scikit-learn does.
    """

    def __init__(self, mould: Any, shape: tuple[int, int], spec: Spec, training: Training) -> None:
        self.mould, self.thread_pool = mould, training.thread_pool
        self.recipe = resolve(Spec(mould), shape)
        self.n_classes = mould.tree_.n_classes if is_classifier(mould) else None
        seconds = spec.params["n_estimators"] * plain_seconds(self.recipe, shape[0])
        suits = kernel_follows(self.recipe) and shape[0] <= MAX_ROWS
        # This changes the trees, so it hangs on the size of the job alone, never on `ready`.
        self.any_order = suits and seconds >= _reorder_from(spec, training) and KERNELS.load()
        self.compiled = suits and KERNELS.ready(seconds / 2)


def _reorder_from(spec: Spec, training: Training) -> float:
    seeded, terms = spec.params["random_state"] is not None, training.terms
    if seeded and (terms.exact or terms.needs_estimators):  # A model's seed must reproduce it.
        return math.inf
    return WORTH_ANY_ORDER if terms.exact else _WORTH_INEXACT


class Soil:
    """Rows on which trees grow.

    Parameters
    ----------
    planting : Planting
        The kind of tree.
    X : ndarray of float32
        Finite.
    y : ndarray
        Targets, or classes numbered from zero.
    whole_total : float
        Each tree's total weight if all weights will be whole numbers and the targets stay as
        they are, else infinity.

    Attributes
    ----------
    targets : ndarray
        What the next regression tree is fitted to; it may be overwritten.
    """

    def __init__(self, planting: Planting, X: Any, y: Any, whole_total: float = math.inf) -> None:
        self.X, self._planting = X, planting
        self.targets = np.array(y, np.float64)
        self._grower = None
        if planting.compiled:
            from foldwise._rules.ensembles.compiled import DrawnGrower

            sampling = SimpleNamespace(whole_total=whole_total)
            fold: Any = SimpleNamespace(
                y=self.targets, n_classes=planting.n_classes, sampling=sampling
            )
            any_order = planting.any_order or sums_are_exact(fold)
            self._grower = DrawnGrower(planting, X, y, whole_total, any_order)
            self.targets = self._grower.targets

    def grow(self, weights: Any, generator: np.random.RandomState, random_state: Any) -> Any:
        """Return a fitted tree estimator that draws from `generator` and shows `random_state`.

        The `weights` are contiguous doubles, none negative.
        """
        planting = self._planting
        planting.thread_pool.raise_if_cancelled()
        mould, fraction = planting.mould, planting.recipe.min_weight_fraction
        min_weight = fraction * weights.sum() if fraction else 0.0
        if self._grower is None:
            tree = sklearn_trees.run_tree_builder(
                self.X,
                self.targets[:, None],
                weights,
                n_classes=planting.n_classes,
                missing=None,
                monotonic=None,
                recipe=planting.recipe,
                min_weight_leaf=min_weight,
                random_state=generator,
            )
        else:
            draw = generator.randint(0, SEED_BOUND)
            arrays = self._grower.grow_drawn(
                draw, weights, min_weight, planting.thread_pool.raise_if_cancelled
            )
            tree = sklearn_trees.tree_from_arrays(self.X.shape[1], mould.tree_.n_classes, *arrays)
        if mould.ccp_alpha:
            tree = sklearn_trees.pruned_tree(tree, mould.ccp_alpha)
        return recast(mould, tree_=tree, random_state=random_state)


def recast(tree: Any, **changes: Any) -> Any:
    """Return a shallow copy of a tree estimator, with changes; far quicker than ``copy.copy``."""
    other = object.__new__(type(tree))
    vars(other).update(vars(tree), **changes)
    return other
