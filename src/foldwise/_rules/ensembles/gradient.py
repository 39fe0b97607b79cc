"""The sharing rule for GradientBoostingClassifier and GradientBoostingRegressor."""

import copy
import math
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from foldwise._compat.boosting import (
    _fit_stage,
    _loss,
    _rng,
    _update_terminal_regions,
    set_huber_delta,
)
from foldwise._compat.patching import patched
from foldwise._compat.trees import Tree
from foldwise._compat.version import FROM_1_10
from foldwise._rules.common import seed_or_default
from foldwise._rules.ensembles.base import LongestFit, output_from_raw, staged_raw_predictions
from foldwise._rules.ensembles.tree_members import (
    MemberConfig,
    TreeEnsembleRule,
    can_be_template,
    member_data,
)
from foldwise._rules.trees.factory import TreeFactory, copy_tree_estimator
from foldwise._rules.trees.params import TreeParams, resolve_params
from foldwise._utils.typing import (
    Array,
    BoolArray,
    Estimator,
    FloatArray,
    IntArray,
    MatrixLike,
    Params,
)
from foldwise.sharing.rule import StepAside, Terms, Training
from foldwise.sharing.spec import Spec

# The fitted attributes that have an item for each iteration.
_PER_ITERATION = ("estimators_", "oob_improvement_", "oob_scores_", "train_score_")
# A leaf with a smaller Hessian takes no step, as in ``sklearn.ensemble._gb._safe_divide``.
_MIN_HESSIAN = 1e-150


class _GradientBoostingFit(LongestFit):
    def __init__(self, spec: Spec, training: Training, stops: Sequence[int]) -> None:
        seed = seed_or_default(spec.params["random_state"], training)
        self.model = model = spec.build(random_state=seed)
        fitter = _StageFitter(model, spec, training)
        # ``warm_start`` continues from the generator as the last iteration left it.
        self._rng_after: dict[int, np.random.RandomState] = {}
        saved = set(stops) if training.terms.needs_estimators else ()

        def fit_stage(stage: int, *args: Any, **kwargs: Any) -> FloatArray:
            raw = fitter.fit_stage(stage, *args, **kwargs)
            if stage + 1 in saved:
                self._rng_after[stage + 1] = copy.deepcopy(_rng(model))
            return raw

        with patched(model, _fit_stage, fit_stage):
            model.fit(training.X, training.y, **training.fit_params)

    def truncate(self, model: Estimator, n_iter: int) -> None:
        for name in vars(model).keys() & _PER_ITERATION:
            setattr(model, name, getattr(model, name)[:n_iter].copy())
        model.n_estimators_ = len(model.estimators_)
        if hasattr(model, "oob_scores_"):
            model.oob_score_ = model.oob_scores_[-1]
        rng = copy.deepcopy(self._rng_after.get(n_iter, _rng(model)))
        _rng.set(model, rng)
        for index, tree in np.ndenumerate(model.estimators_):
            model.estimators_[index] = copy_tree_estimator(
                tree, max_depth=model.max_depth, random_state=rng
            )

    def staged(self, method: str, X: MatrixLike, stops: Sequence[int]) -> Sequence[Array]:
        raws = staged_raw_predictions(self.model, X, stops)
        return [output_from_raw(self.model, method, raw, operator.ge) for raw in raws]

    def max_reached(self, limit: str) -> float:
        if self.model.ccp_alpha:
            return math.inf  # Pruning hides how deep the trees grew.
        return max(int(tree.tree_.max_depth) for tree in self.model.estimators_.flat)


class GradientBoostingRule(TreeEnsembleRule):
    """Gradient boosting: iterations and loose depths share a fit, on columns ranked once."""

    parameters = frozenset(
        {"alpha", "ccp_alpha", "criterion", "init", "learning_rate", "loss", "max_depth"}
        | {"max_features", "max_leaf_nodes", "min_impurity_decrease", "min_samples_leaf"}
        | {"min_samples_split", "min_weight_fraction_leaf", "n_estimators", "n_iter_no_change"}
        | {"random_state", "subsample", "tol", "validation_fraction", "verbose", "warm_start"}
    )
    longest_fit = _GradientBoostingFit
    loose_from: ClassVar[Mapping[str, int]] = {"max_depth": 16}

    def inert(self, spec: Spec) -> Sequence[str]:
        """Name ``min_samples_split`` where ``min_samples_leaf`` asks for more."""
        split, leaf = spec.params["min_samples_split"], spec.params["min_samples_leaf"]
        covered = type(split) is type(leaf) is int and split <= 2 * leaf
        return ("min_samples_split",) * covered

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all but the iterations and a loose depth."""
        if spec.params["verbose"] or not isinstance(spec.params["init"], str | None):
            raise StepAside("it is verbose, or starts from another estimator")
        if self.inert(spec) and not terms.needs_estimators:
            spec = spec.vary({"min_samples_split": 2})
        return super().group(spec, terms)

    def _tree_params(self, spec: Spec, shape: tuple[int, int]) -> TreeParams:
        params = resolve_params(spec, shape)
        return params._replace(criterion=params.criterion.replace("deprecated", "squared_error"))

    def _self_check_params(self, spec: Spec) -> Params:
        return {"loss": spec.params["loss"], "max_features": 2, "subsample": 0.9}


class _StageFitter:
    """Fits one iteration's trees, with scikit-learn's arithmetic and little of its overhead.

    Follows ``sklearn.ensemble._gb.BaseGradientBoosting._fit_stage``. That method still fits the
    first iteration, and all of them if the data or the trees are not supported.
    """

    def __init__(self, model: Estimator, spec: Spec, training: Training) -> None:
        self._model, self._spec, self._training = model, spec, training
        self._plain_fit_stage: Callable[..., FloatArray] = _fit_stage(model)
        self._fast_path: tuple[MemberConfig, TreeFactory] | None = None

    def fit_stage(
        self, stage: int, X: MatrixLike, y: FloatArray, raw: FloatArray, *args: Any, **kwargs: Any
    ) -> FloatArray:
        """Take the arguments of ``_fit_stage``, and return the updated raw predictions."""
        if self._fast_path is not None:
            self._fit_trees(*self._fast_path, stage, y, raw, *args)
            return raw
        training = self._training
        training.thread_pool.raise_if_cancelled()
        raw = self._plain_fit_stage(stage, X, y, raw, *args, **kwargs)
        first_tree, weights = self._model.estimators_[stage, 0], args[0]
        usual_weights = weights.dtype == np.float64 and weights.min() >= 0
        if isinstance(X, np.ndarray) and can_be_template(first_tree) and usual_weights:
            factory = TreeFactory(member_data(first_tree, X, y), training.thread_pool)
            self._fast_path = MemberConfig(first_tree, factory, self._spec, training), factory
        return raw

    def _fit_trees(
        self,
        config: MemberConfig,
        factory: TreeFactory,
        stage: int,
        y: FloatArray,
        raw: FloatArray,
        weights: FloatArray,
        in_bag: BoolArray,
        rng: np.random.RandomState,
    ) -> None:
        model, loss, X = self._model, _loss(self._model), factory.data.X
        if model.loss == "huber":
            set_huber_delta(loss, y, raw, weights)
        neg_gradients = -loss.gradient(y_true=y, raw_prediction=raw).reshape(len(y), -1)
        weights = weights * in_bag
        if not weights.any():
            raise ValueError("No row of the subsample has any weight.")
        for k, neg_gradient in enumerate(neg_gradients.T):
            factory.data.y[:, 0] = neg_gradient
            model.estimators_[stage, k] = member = config.fit_member(factory, weights, rng, rng)
            tree, rate = member.tree_, model.learning_rate
            is_newton = model.loss in ("exponential", "log_loss")
            needs_line_search = not is_newton and model.loss != "squared_error"
            # From 1.10, scikit-learn's own Newton step takes all the leaves at once.
            if needs_line_search or (is_newton and FROM_1_10):
                target = (y == k).astype(np.float64) if loss.is_multiclass else y
                _update_terminal_regions(
                    loss, tree, X, target, neg_gradient, raw, weights, in_bag, rate, k
                )
                continue
            leaves, values = tree.apply(X), tree.value[:, 0, 0]
            if is_newton:
                addends = np.array([neg_gradient, self._hessian(neg_gradient, y, k), weights])
                addends[:2] *= weights
                if model.subsample < 1:
                    _newton_step(tree, leaves[in_bag], addends.compress(in_bag, 1), raw.shape[1])
                else:
                    _newton_step(tree, leaves, addends, raw.shape[1])
            raw[:, k] += (rate * values).take(leaves)

    def _hessian(self, neg_gradient: FloatArray, y: FloatArray, k: int) -> FloatArray:
        if self._model.loss == "exponential":
            return np.where(y == 0, -neg_gradient, neg_gradient)
        proba: FloatArray = ((y == k) if _loss(self._model).is_multiclass else y) - neg_gradient
        return proba * (1 - proba)


def _newton_step(tree: Tree, leaves: IntArray, addends: FloatArray, n_trees: int) -> None:
    """Set each leaf to its mean negative gradient over its mean Hessian.

    Follows ``sklearn.ensemble._gb._update_terminal_regions``, for all leaves at once. `addends`
    holds each row's weighted negative gradient, its weighted Hessian and its weight.
    """
    is_leaf = tree.children_left < 0
    neg_gradient, hessian, weight = sum_by_group(addends, leaves, len(is_leaf))[:, is_leaf]
    neg_gradient, hessian = neg_gradient / weight, hessian / weight
    if n_trees > 1:
        neg_gradient *= (n_trees - 1) / n_trees
    steps = np.zeros(len(hessian))
    np.divide(neg_gradient, hessian, steps, where=~(abs(hessian) < _MIN_HESSIAN))
    tree.value[is_leaf, 0, 0] = steps


def sum_by_group(addends: FloatArray, groups: IntArray, n_groups: int) -> FloatArray:
    """Sum each row of `addends` within each group, rounding as ``np.sum`` of the group would.

    ``np.sum`` adds a pairwise sum to zero, and ``reduceat`` adds one to the first element. So
    a zero is put at the start of each group.
    """
    narrow = np.min_scalar_type(n_groups)  # Short keys get a radix sort.
    keys = np.concatenate([np.arange(n_groups), groups], dtype=narrow, casting="unsafe")
    order = keys.argsort(kind="stable")
    padded = np.concatenate([np.zeros((len(addends), n_groups)), addends], axis=1)
    return np.add.reduceat(padded.take(order, axis=1), np.flatnonzero(order < n_groups), axis=1)
