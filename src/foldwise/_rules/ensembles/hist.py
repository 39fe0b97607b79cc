"""The sharing rule for HistGradientBoostingClassifier and HistGradientBoostingRegressor."""

import copy
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from foldwise._rules.ensembles.rounds import BinnedRule, Ensemble, build_seeded
from foldwise._rules.ensembles.shelf import borrowed
from foldwise._rules.ensembles.stages import from_raw, pick
from foldwise.sharing.rule import StepAside, Terms, Training
from foldwise.sharing.spec import Spec

_AFTER_BINNING = frozenset(
    {"interaction_cst", "l2_regularization", "learning_rate", "max_depth", "max_features"}
    | {"max_iter", "max_leaf_nodes", "min_samples_leaf", "monotonic_cst", "n_iter_no_change"}
    | {"quantile", "scoring", "tol"}
)
_ONCE_A_ROUND = ("gradient", "gradient_hessian")


def _after(check: Callable[[], None], method: Any, *arguments: Any, **keywords: Any) -> Any:
    check()
    return method(*arguments, **keywords)


class _HistEnsemble(Ensemble):
    def __init__(self, spec: Spec, training: Training, wanted: Sequence[int]) -> None:
        self.model = model = build_seeded(spec, training)
        with borrowed(spec, training, _AFTER_BINNING) as box:

            def bin_once(*data: Any, is_training_data: bool) -> Any:
                part = "training" if is_training_data else "validation"
                if part not in box:
                    box[part] = type(model)._bin_data(model, *data, is_training_data)
                    box["mapper"] = model._bin_mapper
                model._bin_mapper = copy.copy(box["mapper"])
                return box[part]

            def interruptible_loss(sample_weight: Any) -> Any:
                loss = type(model)._get_loss(model, sample_weight)
                for name in _ONCE_A_ROUND:
                    setattr(
                        loss,
                        name,
                        partial(
                            _after, training.thread_pool.raise_if_cancelled, getattr(loss, name)
                        ),
                    )
                return loss

            model._bin_data, model._get_loss = bin_once, interruptible_loss
            model.fit(training.X, training.y, **training.fit_params)
            del model._bin_data, model._get_loss
            for name in _ONCE_A_ROUND:
                delattr(model._loss, name)

    def shorten(self, model: Any, n_rounds: int) -> None:
        model._predictors = model._predictors[:n_rounds]
        # Both begin with the score before any round.
        model.train_score_ = model.train_score_[: n_rounds + 1].copy()
        model.validation_score_ = model.validation_score_[: n_rounds + 1].copy()

    def staged(self, method: str, X: Any, stops: Sequence[int]) -> Sequence[Any]:
        totals = pick(self.model._staged_raw_predict(X), stops)
        # ``predict_proba`` keeps them by column, and the order of a row's sum follows that.
        return [from_raw(self.model, method, np.asfortranarray(raw), operator.gt) for raw in totals]

    def reached(self, limit: str) -> float:
        trees = [tree for trees in self.model._predictors for tree in trees]
        if limit == "max_depth":
            return max(int(tree.get_max_depth()) for tree in trees)
        return max(int(tree.get_n_leaf_nodes()) for tree in trees)


class HistBoostingRule(BinnedRule):
    """Histogram boosting: rounds and loose limits share a fit, and all fits share the bins."""

    parameters = _AFTER_BINNING | frozenset(
        {"categorical_features", "class_weight", "early_stopping", "loss", "max_bins"}
        | {"random_state", "validation_fraction", "verbose", "warm_start"}
    )
    ensemble = _HistEnsemble
    after_binning = _AFTER_BINNING
    rounds = "max_iter"
    limits: ClassVar[Mapping[str, int]] = {"max_depth": 10, "max_leaf_nodes": 48}

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all but the rounds and the loose limits."""
        params = spec.params
        if params["verbose"] or callable(params["scoring"]) or not isinstance(params["loss"], str):
            raise StepAside("it is verbose, or has a custom loss or scoring")
        # A shortened model would hold the generator of columns as the longest fit left it.
        draws = terms.needs_estimators and params["max_features"] < 1
        return super().group(spec, terms), draws and params["max_iter"]

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Tell that threads suit it if the histograms outweigh the Python around each node."""
        return shape[0] * shape[1] > 2_000_000

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Guess the time: Python's share of each node, and the histograms."""
        caps = self._caps(spec)
        most = shape[0] / spec.params["min_samples_leaf"]
        leaves = min(caps["max_leaf_nodes"], 2 ** min(caps["max_depth"], 30), most)
        per_tree = leaves * (5e-5 + 2e-6 * shape[1]) + 3e-9 * shape[0] * shape[1]
        return float(5e-3 + spec.params["max_iter"] * per_tree)
