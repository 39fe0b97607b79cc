"""Ensembles of scikit-learn's own trees, which `TreeFactory` grows.

An ensemble's first tree is a plain fit. The others are copies of it around a new ``Tree``, which
saves the validation, cloning and seeding of each.
"""

import math
from abc import abstractmethod
from collections.abc import Hashable, Sequence

import numpy as np
from sklearn.base import is_classifier

from foldwise._rules.ensembles.base import EnsembleRule
from foldwise._rules.trees.data import TreeData
from foldwise._rules.trees.factory import (
    ANY_ORDER_SECONDS,
    KERNELS,
    Builder,
    TreeFactory,
    copy_tree_estimator,
    kernel_supports,
    prune_tree,
)
from foldwise._rules.trees.params import TreeParams, resolve_params
from foldwise._utils.typing import Array, Estimator, FloatArray
from foldwise.sharing.rule import Training
from foldwise.sharing.spec import Spec

# Rough estimates, in seconds of plain fitting.
# What scikit-learn spends on each member besides growing it. It orders tasks.
_MEMBER_OVERHEAD_SECONDS = 8e-4
# From this long a tree, the Python between trees no longer keeps threads waiting.
_THREADED_SECONDS = 2e-4
# From this long a fit, ``exact=False`` waits for the kernel and sums ties in any order.
_INEXACT_ANY_ORDER_SECONDS = 0.05


class TreeEnsembleRule(EnsembleRule):
    """An ensemble whose members may be decision trees."""

    @abstractmethod
    def _tree_params(self, spec: Spec, shape: tuple[int, int]) -> TreeParams | None:
        """Return the parameters of the members, if they are trees."""

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Guess the time of a plain fit."""
        params = self._tree_params(spec, shape)
        member = 1e-8 * shape[0] * shape[1] if params is None else params.plain_seconds(shape[0])
        return self._n_iter(spec) * (_MEMBER_OVERHEAD_SECONDS + member)

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Load the kernel if the work repays it. Both builders release the GIL."""
        longest = max(specs, key=self._n_iter)
        params = self._tree_params(longest, shape)
        if params is None:
            return False
        per_tree = params.plain_seconds(shape[0])
        if _may_use_kernel(params):
            KERNELS.ready(n_folds * self._n_iter(longest) * per_tree)
        return per_tree > _THREADED_SECONDS

    def depends_on_threads(self, specs: Sequence[Spec], shape: tuple[int, int]) -> bool:
        """Return false: trees use neither."""
        return False

    def inexact_gain(self, spec: Spec) -> str:
        """Say what ``exact=False`` adds."""
        if spec.params.get("criterion") == "friedman_mse":  # The kernel does not support it.
            return ""
        return "trees grow sooner if rounding may choose among equally good splits"

    def _self_check_key(self) -> Hashable:
        return KERNELS.ready()


class MemberConfig:
    """How the trees of one ensemble are fitted, after its first.

    Parameters
    ----------
    first_tree : DecisionTreeClassifier or DecisionTreeRegressor
        The ensemble's first tree, which scikit-learn fitted. It `can_be_template`.
    factory : TreeFactory
        On the rows of any one member; all members' rows have the same shape.
    spec : Spec
        The ensemble.
    training : Training
        Its fold.

    Attributes
    ----------
    builder : Builder
        Chosen once for the whole ensemble.
    """

    def __init__(
        self, first_tree: Estimator, factory: TreeFactory, spec: Spec, training: Training
    ) -> None:
        self._first_tree = first_tree
        self._params = params = resolve_params(Spec(first_tree), factory.data.shape)
        self.builder = Builder.SKLEARN
        if _may_use_kernel(params):
            n_trees = spec.params["n_estimators"]
            self.builder = factory.choose_builder(params, n_trees, _any_order_from(spec, training))

    def fit_member(
        self,
        factory: TreeFactory,
        weights: FloatArray,
        rng: np.random.RandomState,
        random_state: int | np.random.RandomState,
    ) -> Estimator:
        """Return a fitted tree estimator that drew from `rng`, and has this `random_state`.

        The `weights` are contiguous float64, and none is negative.
        """
        tree = factory.grow_tree(self._params, self.builder, weights, rng)
        if self._first_tree.ccp_alpha:
            tree = prune_tree(tree, self._first_tree.ccp_alpha)
        return copy_tree_estimator(self._first_tree, tree_=tree, random_state=random_state)


def can_be_template(tree: Estimator) -> bool:
    """Tell whether `MemberConfig` can fit trees with this estimator's parameters."""
    criteria = ("entropy", "friedman_mse", "gini", "log_loss", "squared_error")
    unweighted = getattr(tree, "class_weight", None) is None
    numeric = getattr(tree, "categorical_features", None) is None
    return unweighted and numeric and tree.criterion in criteria and tree.monotonic_cst is None


def member_data(
    first_tree: Estimator, X: FloatArray, y: Array, max_total_weight: float = math.inf
) -> TreeData:
    """Return the data for trees like `first_tree`: finite float32 rows, and a copy of `y`."""
    n_classes = first_tree.tree_.n_classes if is_classifier(first_tree) else None
    return TreeData(X, np.array(y, np.float64)[:, None], n_classes, max_total_weight)


def _may_use_kernel(params: TreeParams) -> bool:
    return params.splitter == "best" and kernel_supports(params)


def _any_order_from(spec: Spec, training: Training) -> float:
    seeded, terms = spec.params["random_state"] is not None, training.terms
    if seeded and (terms.exact or terms.needs_estimators):  # A model's seed must reproduce it.
        return math.inf
    return ANY_ORDER_SECONDS if terms.exact else _INEXACT_ANY_ORDER_SECONDS
