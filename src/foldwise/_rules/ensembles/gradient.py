"""The sharing rule for GradientBoostingClassifier and GradientBoostingRegressor."""

import copy
import math
import operator
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from foldwise._rules.ensembles.descent import Descent
from foldwise._rules.ensembles.grown import GrownRule
from foldwise._rules.ensembles.rounds import Ensemble, build_seeded
from foldwise._rules.ensembles.soil import recast
from foldwise._rules.ensembles.stages import from_raw, pick
from foldwise._rules.trees.recipe import Recipe, resolve
from foldwise.sharing.rule import StepAside, Terms, Training
from foldwise.sharing.spec import Spec

_BY_ROUND = ("estimators_", "oob_improvement_", "oob_scores_", "train_score_")


class _GradientEnsemble(Ensemble):
    def __init__(self, spec: Spec, training: Training, wanted: Sequence[int]) -> None:
        self.model = model = build_seeded(spec, training)
        descent = Descent(model, spec, training)
        # ``warm_start`` goes on from the generator as the last round left it.
        self._generators: dict[int, Any] = {}
        noted = set(wanted) if training.terms.needs_estimators else ()

        def fit_stage(stage: int, *data: Any, **sparse: Any) -> Any:
            raw = descent.step(stage, *data, **sparse)
            if stage + 1 in noted:
                self._generators[stage + 1] = copy.deepcopy(model._rng)
            return raw

        model._fit_stage = fit_stage
        model.fit(training.X, training.y, **training.fit_params)
        del model._fit_stage

    def shorten(self, model: Any, n_rounds: int) -> None:
        for name in vars(model).keys() & _BY_ROUND:
            setattr(model, name, getattr(model, name)[:n_rounds].copy())
        model.n_estimators_ = len(model.estimators_)
        if hasattr(model, "oob_scores_"):
            model.oob_score_ = model.oob_scores_[-1]
        model._rng = copy.deepcopy(self._generators.get(n_rounds, model._rng))
        for at, tree in np.ndenumerate(model.estimators_):
            model.estimators_[at] = recast(tree, max_depth=model.max_depth, random_state=model._rng)

    def staged(self, method: str, X: Any, stops: Sequence[int]) -> Sequence[Any]:
        totals = pick(self.model._staged_raw_predict(X), stops)
        return [from_raw(self.model, method, raw, operator.ge) for raw in totals]

    def reached(self, limit: str) -> float:
        if self.model.ccp_alpha:
            return math.inf  # Pruning hides how deep the trees grew.
        return max(int(tree.tree_.max_depth) for tree in self.model.estimators_.flat)


class GradientBoostingRule(GrownRule):
    """Gradient boosting: rounds and loose depths share a fit, on columns ranked once."""

    parameters = frozenset(
        {"alpha", "ccp_alpha", "criterion", "init", "learning_rate", "loss", "max_depth"}
        | {"max_features", "max_leaf_nodes", "min_impurity_decrease", "min_samples_leaf"}
        | {"min_samples_split", "min_weight_fraction_leaf", "n_estimators", "n_iter_no_change"}
        | {"random_state", "subsample", "tol", "validation_fraction", "verbose", "warm_start"}
    )
    ensemble = _GradientEnsemble
    limits: ClassVar[Mapping[str, int]] = {"max_depth": 16}

    def inert(self, spec: Spec) -> Sequence[str]:
        """Name ``min_samples_split`` where ``min_samples_leaf`` asks for more."""
        split, leaf = spec.params["min_samples_split"], spec.params["min_samples_leaf"]
        covered = type(split) is type(leaf) is int and split <= 2 * leaf
        return ("min_samples_split",) * covered

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all but the rounds and a loose depth."""
        if spec.params["verbose"] or not isinstance(spec.params["init"], str | None):
            raise StepAside("it is verbose, or starts from another estimator")
        if self.inert(spec) and not terms.needs_estimators:
            spec = spec.vary({"min_samples_split": 2})
        return super().group(spec, terms)

    def _recipe(self, spec: Spec, shape: tuple[int, int]) -> Recipe:
        recipe = resolve(spec, shape)
        return recipe._replace(criterion=recipe.criterion.replace("deprecated", "squared_error"))

    def _trial(self, spec: Spec) -> dict[str, Any]:
        return {"loss": spec.params["loss"], "max_features": 2, "subsample": 0.9}
