"""Grows an ensemble's trees without the validation, cloning and seeding around each of them."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from foldwise import _sklearn
from foldwise.kernels.crew import Crew
from foldwise.sharing.spec import Spec
from foldwise.sharing.trees.builders import kernel_follows
from foldwise.sharing.trees.recipe import resolve

# A splitter's own generator starts from one draw below this.
SEED_BOUND = 2**31 - 1
_MAX_KERNEL_ROWS = 2**23 - 1


def is_plain(tree: Any) -> bool:
    """Tell whether `Soil` can grow trees with this estimator's parameters."""
    criteria = ("entropy", "friedman_mse", "gini", "log_loss", "squared_error")
    unweighted = getattr(tree, "class_weight", None) is None
    return unweighted and tree.criterion in criteria and tree.monotonic_cst is None


class Soil:
    """Rows on which trees like `mould` grow.

    Parameters
    ----------
    mould : DecisionTreeClassifier or DecisionTreeRegressor
        Fitted by scikit-learn, on as many columns and classes. It `is_plain`.
    X : ndarray of float32
        Finite.
    y : ndarray
        Targets, or classes numbered from zero.
    crew : Crew
        Tells when to stop.
    compiled : bool
        Whether the tree kernel is ready.
    whole_total : float
        A bound on each tree's total weight if all weights will be whole numbers, else infinity.
    """

    def __init__(
        self, mould: Any, X: Any, y: Any, crew: Crew, compiled: bool, whole_total: float = np.inf
    ) -> None:
        self.X, self._mould, self._crew = X, mould, crew
        self._recipe = resolve(Spec(mould), X.shape)
        self._n_classes = mould.tree_.n_classes if is_classifier(mould) else None
        self._grower = None
        self.targets = np.array(y, np.float64)  # May be overwritten between trees.
        if compiled and kernel_follows(self._recipe) and len(X) <= _MAX_KERNEL_ROWS:
            from foldwise.sharing.ensembles.compiled import DrawnGrower

            n_classes = None if self._n_classes is None else int(self._n_classes[0])
            self._grower = DrawnGrower(X, y, n_classes, whole_total, self._recipe, crew)
            self.targets = self._grower.targets

    def grow(self, weights: Any, generator: np.random.RandomState, random_state: Any) -> Any:
        """Return a fitted tree estimator that draws from `generator` and shows `random_state`.

        The `weights` are contiguous doubles, none negative.
        """
        self._crew.check()
        mould, fraction = self._mould, self._recipe.min_weight_fraction
        min_weight = fraction * weights.sum() if fraction else 0.0
        if self._grower is None:
            tree = _sklearn.run_tree_builder(
                self.X,
                self.targets[:, None],
                weights,
                n_classes=self._n_classes,
                missing=None,
                monotonic=None,
                recipe=self._recipe,
                min_weight_leaf=min_weight,
                random_state=generator,
            )
        else:
            draw = generator.randint(0, SEED_BOUND)
            arrays = self._grower.grow_drawn(draw, weights, min_weight, self._crew.check)
            tree = _sklearn.tree_from_arrays(self.X.shape[1], mould.tree_.n_classes, *arrays)
        if mould.ccp_alpha:
            tree = _sklearn.pruned_tree(tree, mould.ccp_alpha)
        return recast(mould, tree_=tree, random_state=random_state)


def recast(tree: Any, **changes: Any) -> Any:
    """Return a shallow copy of a tree estimator, with changes; far quicker than ``copy.copy``."""
    other = object.__new__(type(tree))
    vars(other).update(vars(tree), **changes)
    return other
