"""The sharing rule for SelectFromModel: one fit serves every threshold and count."""

import copy
from collections.abc import Hashable, Iterator, Sequence

from foldwise._compat.wrappers import (
    _check_feature_names,
    _check_max_features,
    _get_feature_importances,
)
from foldwise._rules.wrappers.common import Distinct, whole_models
from foldwise._utils.typing import Array, Estimator, MatrixLike
from foldwise.sharing.rule import Fitted, FittedEstimator, StepAside, Terms, Training
from foldwise.sharing.spec import Spec
from foldwise.sharing.wrapper import WrapperRule, on_rows, refuse_routing


class FromModelRule(WrapperRule):
    """Reads every selection off one model's importances."""

    parameters = frozenset(
        {"estimator", "importance_getter", "max_features", "norm_order", "prefit", "threshold"}
    )
    transforms = True
    shares = frozenset({"max_features", "norm_order", "threshold"})

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by how the importances are read."""
        params = spec.params
        if params["prefit"] or callable(params["importance_getter"]):
            raise StepAside("it is prefit, or its importance_getter is a function")
        return super().group(spec, terms)

    def wrapped_terms(self, spec: Spec, terms: Terms) -> Terms:
        """Ask for whole models."""
        return whole_models(terms)

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Fit the distinct estimators, and give each to the selectors that hold it."""
        refuse_routing(training)
        rows = on_rows(training, type(self), terms=whole_models(training.terms))
        distinct = Distinct.among(self.wrapped(spec)["estimator"] for spec in specs)
        for batch in training.fit_wrapped(distinct.wrapped, rows):
            for position, index in enumerate(batch.members):
                model = batch.estimator(position)
                importances = _get_feature_importances(model, specs[0].params["importance_getter"])
                for member in distinct.holders[index]:
                    yield _FittedSelector(member, specs[member], model, importances, training.X)


class _FittedSelector(FittedEstimator):
    """A selector with its importances at hand: a forest works them out anew for each call."""

    def __init__(
        self, member: int, spec: Spec, model: Estimator, importances: Array, X: MatrixLike
    ) -> None:
        selector = spec.build()
        _check_max_features(selector)(X)
        selector.estimator_ = model
        if hasattr(model, "feature_names_in_"):
            selector.feature_names_in_ = model.feature_names_in_
        else:
            _check_feature_names(selector, X, reset=True)
        quick = copy.copy(selector)
        quick.importance_getter = lambda _: importances
        super().__init__(member, quick, quick.transform(X))
        self._selector: Estimator = selector

    def estimator(self, position: int) -> Estimator:
        return self._selector
