"""One round of gradient boosting, with scikit-learn's arithmetic and little of its overhead."""

from typing import Any

import numpy as np

from foldwise._compat.boosting import _update_terminal_regions, set_huber_delta
from foldwise._rules.ensembles.soil import Planting, Soil, is_plain
from foldwise.sharing.rule import Training
from foldwise.sharing.spec import Spec

# A leaf with less curvature than this takes no step.
_FLAT = 1e-150


class Descent:
    """Stands in for a model's ``_fit_stage``, which still fits the first round."""

    def __init__(self, model: Any, spec: Spec, training: Training) -> None:
        self._model, self._spec, self._training = model, spec, training
        self._soil: Soil | None = None

    def step(self, stage: int, X: Any, y: Any, raw: Any, *rest: Any, **sparse: Any) -> Any:
        """Fit a round's trees, and return the updated raw predictions."""
        model = self._model
        if self._soil is not None:
            self._grow(self._soil, stage, y, raw, *rest)
            return raw
        self._training.thread_pool.raise_if_cancelled()
        raw = type(model)._fit_stage(model, stage, X, y, raw, *rest, **sparse)
        mould, weights = model.estimators_[stage, 0], rest[0]
        usual_weights = weights.dtype == np.float64 and weights.min() >= 0
        if isinstance(X, np.ndarray) and is_plain(mould) and usual_weights:
            self._soil = Soil(Planting(mould, X.shape, self._spec, self._training), X, y)
        return raw

    def _grow(
        self, soil: Soil, stage: int, y: Any, raw: Any, weights: Any, in_bag: Any, generator: Any
    ) -> None:
        model, loss = self._model, self._model._loss
        if model.loss == "huber":
            set_huber_delta(loss, y, raw, weights)
        slopes = -loss.gradient(y_true=y, raw_prediction=raw).reshape(len(y), -1)
        weights = weights * in_bag
        if not weights.any():
            raise ValueError("No row of the subsample has any weight.")
        for k, slope in enumerate(slopes.T):
            soil.targets[:] = slope
            model.estimators_[stage, k] = member = soil.grow(weights, generator, generator)
            tree, rate = member.tree_, model.learning_rate
            if model.loss in ("absolute_error", "huber", "quantile"):
                _update_terminal_regions(
                    loss, tree, soil.X, y, slope, raw, weights, in_bag, rate, k
                )
                continue
            leaves, values = tree.apply(soil.X), tree.value[:, 0, 0]
            if model.loss != "squared_error":
                terms = np.array([slope, self._curvature(slope, y, k), weights])
                terms[:2] *= weights
                if model.subsample < 1:
                    _newton_step(tree, leaves[in_bag], terms.compress(in_bag, 1), slopes.shape[1])
                else:
                    _newton_step(tree, leaves, terms, slopes.shape[1])
            raw[:, k] += (rate * values).take(leaves)

    def _curvature(self, slope: Any, y: Any, k: int) -> Any:
        if self._model.loss == "exponential":
            return np.where(y == 0, -slope, slope)
        chance = ((y == k) if self._model._loss.is_multiclass else y) - slope
        return chance * (1 - chance)


def _newton_step(tree: Any, leaves: Any, terms: Any, n_trees: int) -> None:
    """Set each leaf to its mean slope over its mean curvature.

    `terms` holds each row's weighted slope, its weighted curvature and its weight.
    """
    is_leaf = tree.children_left < 0
    slope, curvature, weight = sum_by_group(terms, leaves, len(is_leaf))[:, is_leaf]
    slope, curvature = slope / weight, curvature / weight
    if n_trees > 1:
        slope *= (n_trees - 1) / n_trees
    steps = np.divide(slope, curvature, np.zeros(len(slope)), where=~(abs(curvature) < _FLAT))
    tree.value[is_leaf, 0, 0] = steps


def sum_by_group(terms: Any, groups: Any, n_groups: int) -> Any:
    """Sum each row of `terms` within each group, rounding as ``np.sum`` of the group would.

    ``np.sum`` adds a pairwise sum to zero, and ``reduceat`` adds one to the first element. So
    each group is led by a zero.
    """
    narrow = np.min_scalar_type(n_groups)  # Short keys get a radix sort.
    keys = np.concatenate([np.arange(n_groups), groups], dtype=narrow, casting="unsafe")
    order = keys.argsort(kind="stable")
    padded = np.concatenate([np.zeros((len(terms), n_groups)), terms], axis=1)
    return np.add.reduceat(padded.take(order, axis=1), np.flatnonzero(order < n_groups), axis=1)
