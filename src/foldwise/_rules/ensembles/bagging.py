"""The sharing rule for BaggingClassifier and BaggingRegressor."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from foldwise._rules.ensembles.members import TREES, MembersRule, as_rows, ask, fit_with_saplings
from foldwise._rules.ensembles.rounds import Ensemble, build_seeded
from foldwise._rules.ensembles.stages import pick
from foldwise.sharing.rule import StepAside, Terms, Training
from foldwise.sharing.spec import Spec


class _Bag(Ensemble):
    def __init__(self, spec: Spec, training: Training, wanted: Sequence[int]) -> None:
        self._spec = spec
        self._serial = spec.params["n_jobs"] in (None, 1)
        self.model = model = build_seeded(spec, training, **{"n_jobs": 1} if self._serial else {})
        self._scored_on: list[Any] = []
        if not self._serial:
            model.fit(training.X, training.y, **training.fit_params)
            return
        # Each number of members has its own out-of-bag score, which only an estimator shows.
        model._set_oob_score = lambda *data: self._scored_on.extend(data)
        fit_with_saplings(model, spec, training)
        del model._set_oob_score

    def shorten(self, model: Any, n_rounds: int) -> None:
        model.estimators_ = model.estimators_[:n_rounds]
        model.estimators_features_ = model.estimators_features_[:n_rounds]
        model._seeds = model._seeds[:n_rounds].copy()
        if model.estimator is not None:
            model.estimator_ = model.estimator
        if model.oob_score:
            model._set_oob_score(*self._scored_on)

    def staged(self, method: str, X: Any, stops: Sequence[int]) -> Sequence[Any]:
        model, classifies = self.model, is_classifier(self.model)
        asked = "predict_proba" if classifies else "predict"
        # With several jobs, members are added up in as many parts, which depend on their number.
        summed = self._serial and method in ("predict", asked)
        if not (summed and hasattr(model.estimators_[0], asked)):
            return [getattr(self._first(stop), method)(X) for stop in stops]
        X = validate_data(
            model, X, accept_sparse=["csr", "csc"], dtype=None, ensure_all_finite=False, reset=False
        )
        totals = pick(self._sums(asked, X), stops)
        means = [total / stop for total, stop in zip(totals, stops, strict=True)]
        if classifies and method == "predict":
            return [model.classes_.take(mean.argmax(axis=1)) for mean in means]
        return means

    def _first(self, n_members: int) -> Any:
        return self.estimator(
            self._spec.vary({"n_estimators": n_members, "oob_score": False}), n_members
        )

    def _sums(self, method: str, X: Any) -> Iterator[Any]:
        model = self.model
        rows = as_rows(X) if type(model.estimator_) in TREES else None
        total: Any = 0
        for member, columns in zip(model.estimators_, model.estimators_features_, strict=True):
            part = (X if rows is None else rows)[:, columns]
            answer = ask(member, method, part, None if rows is None else part)
            if method == "predict_proba":
                chances, answer = answer, np.zeros((len(answer), model.n_classes_))
                answer[:, member.classes_] = chances
            total = total + answer
            yield total


class BaggingRule(MembersRule):
    """Bagging: the largest bag serves every ``n_estimators``."""

    parameters = frozenset(
        {"bootstrap", "bootstrap_features", "estimator", "max_features", "max_samples"}
        | {"n_estimators", "n_jobs", "oob_score", "random_state", "verbose", "warm_start"}
    )
    ensemble = _Bag

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all but the number of members."""
        params = spec.params
        if params["verbose"] or (params["oob_score"] and params["n_jobs"] not in (None, 1)):
            raise StepAside("it is verbose, or scores out of bag with several jobs")
        return super().group(spec, terms)

    def inexact_gain(self, spec: Spec) -> str:
        """Promise nothing for a classifier, whose trees add whole numbers."""
        return "" if is_classifier(spec.template) else super().inexact_gain(spec)
