"""The sharing rule for HistGradientBoostingClassifier and HistGradientBoostingRegressor."""

import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, ClassVar

import numpy as np

from foldwise._compat.boosting import _get_loss, _predictors
from foldwise._compat.patching import patched
from foldwise._rules.common import seed_or_default
from foldwise._rules.ensembles.base import (
    LongestFit,
    output_from_raw,
    staged_raw_predictions,
)
from foldwise._rules.ensembles.histogram import HistogramRule
from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import Array, Estimator, MatrixLike
from foldwise.sharing.rule import StepAside, Terms, Training
from foldwise.sharing.spec import Spec

# One of these methods of the loss is called in each iteration, which is where a run can stop.
_GRADIENT_METHODS = ("gradient", "gradient_hessian")


class _HistBoostingFit(LongestFit):
    def __init__(self, spec: Spec, training: Training, stops: Sequence[int]) -> None:
        seed = seed_or_default(spec.params["random_state"], training)
        self.model = model = spec.build(random_state=seed)
        with _cancellable(model, training.thread_pool):
            model.fit(training.X, training.y, **training.fit_params)

    def truncate(self, model: Estimator, n_iter: int) -> None:
        _predictors.set(model, _predictors(model)[:n_iter])
        # Both begin with the score before any iteration.
        model.train_score_ = model.train_score_[: n_iter + 1].copy()
        model.validation_score_ = model.validation_score_[: n_iter + 1].copy()

    def staged(self, method: str, X: MatrixLike, stops: Sequence[int]) -> Sequence[Array]:
        # ``predict_proba`` keeps them by column, and the order of a row's sum follows that.
        raws = map(np.asfortranarray, staged_raw_predictions(self.model, X, stops))
        return [output_from_raw(self.model, method, raw, operator.gt) for raw in raws]

    def max_reached(self, limit: str) -> float:
        trees = [tree for trees in _predictors(self.model) for tree in trees]
        if limit == "max_depth":
            return max(int(tree.get_max_depth()) for tree in trees)
        return max(int(tree.get_n_leaf_nodes()) for tree in trees)


@contextmanager
def _cancellable(model: Estimator, thread_pool: NestedThreadPool) -> Iterator[None]:
    """Make the model check for cancellation in each iteration."""
    get_loss = _get_loss(model)

    def check_then_call(method: Callable[..., object], *args: Any, **kwargs: Any) -> object:
        thread_pool.raise_if_cancelled()
        return method(*args, **kwargs)

    def get_cancellable_loss(sample_weight: Array | None) -> object:
        loss = get_loss(sample_weight)
        for name in _GRADIENT_METHODS:
            checked = partial(check_then_call, getattr(loss, name))
            patches.enter_context(patched(loss, name, checked))
        return loss

    with ExitStack() as patches, patched(model, _get_loss, get_cancellable_loss):
        yield


class HistBoostingRule(HistogramRule):
    """Histogram boosting: iterations and loose limits share a fit."""

    parameters = frozenset(
        {"interaction_cst", "l2_regularization", "learning_rate", "max_depth", "max_features"}
        | {"max_iter", "max_leaf_nodes", "min_samples_leaf", "monotonic_cst", "n_iter_no_change"}
        | {"quantile", "scoring", "tol"}
        | {"categorical_features", "class_weight", "early_stopping", "loss", "max_bins"}
        | {"random_state", "validation_fraction", "verbose", "warm_start"}
    )
    longest_fit = _HistBoostingFit
    iterations_param = "max_iter"
    loose_from: ClassVar[Mapping[str, int]] = {"max_depth": 10, "max_leaf_nodes": 48}

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all but the iterations and the loose limits."""
        params = spec.params
        if params["verbose"] or callable(params["scoring"]) or not isinstance(params["loss"], str):
            raise StepAside("it is verbose, or has a custom loss or scoring")
        # A truncated model would hold the generator that draws features as the longest fit left it.
        draws = terms.needs_estimators and params["max_features"] < 1
        return super().group(spec, terms), draws and params["max_iter"]

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Use threads if, by a rough estimate, histograms outweigh the Python around each node."""
        return shape[0] * shape[1] > 2_000_000

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Guess the time from rough estimates: the Python around each node, and the histograms."""
        limits = self._limits(spec)
        max_by_rows = shape[0] / spec.params["min_samples_leaf"]
        leaves = min(limits["max_leaf_nodes"], 2 ** min(limits["max_depth"], 30), max_by_rows)
        per_tree = leaves * (5e-5 + 2e-6 * shape[1]) + 3e-9 * shape[0] * shape[1]
        return float(5e-3 + spec.params["max_iter"] * per_tree)
