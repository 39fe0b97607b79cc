"""The sharing rule for AdaBoostClassifier and AdaBoostRegressor."""

import copy
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from foldwise._rules.ensembles.members import MembersRule, as_rows, ask, fit_with_saplings
from foldwise._rules.ensembles.rounds import Ensemble, build_seeded
from foldwise._rules.ensembles.stages import pick
from foldwise.sharing.rule import StepAside, Training
from foldwise.sharing.spec import Spec


class _AdaEnsemble(Ensemble):
    def __init__(self, spec: Spec, training: Training, wanted: Sequence[int]) -> None:
        self.model = build_seeded(spec, training)
        fit_with_saplings(self.model, spec, training)

    def shorten(self, model: Any, n_rounds: int) -> None:
        model.estimators_ = model.estimators_[:n_rounds]
        model.estimator_weights_ = model.estimator_weights_[:n_rounds].copy()
        model.estimator_errors_ = model.estimator_errors_[:n_rounds].copy()
        if model.estimator is not None:
            model.estimator_ = model.estimator

    def staged(self, method: str, X: Any, stops: Sequence[int]) -> Sequence[Any]:
        model = self.model
        X = model._check_X(X)
        rows = as_rows(X)
        answers = (ask(member, "predict", X, rows) for member in model.estimators_[: stops[-1]])
        if not is_classifier(model):
            return self._medians(list(answers), X, stops)
        if model.n_classes_ == 1:
            raise StepAside("there is only one class")
        totals = pick(self._votes(answers), stops)
        # Not a running sum of the weights, which would round otherwise than ``predict`` does.
        return [
            self._from_votes(method, total / model.estimator_weights_[:stop].sum())
            for total, stop in zip(totals, stops, strict=True)
        ]

    def _medians(self, answers: list[Any], X: Any, stops: Sequence[int]) -> list[Any]:
        model = copy.copy(self.model)
        model.estimators_ = [SimpleNamespace(predict=lambda _, y=y: y) for y in answers]
        return [model._get_median_predict(X, stop) for stop in stops]

    def _votes(self, answers: Iterator[Any]) -> Iterator[Any]:
        """Yield the running vote for each row and class, stored by class."""
        classes, total = self.model.classes_[:, None], 0
        against = -1 / (len(classes) - 1)
        for answer, weight in zip(answers, self.model.estimator_weights_, strict=False):
            total = total + np.where(answer == classes, weight, against * weight).T
            yield total

    def _from_votes(self, method: str, votes: Any) -> Any:
        model, binary = self.model, self.model.n_classes_ == 2
        decision = votes[:, 1] - votes[:, 0] if binary else votes
        if method == "decision_function":
            return decision
        if method == "predict":
            return model.classes_.take(decision > 0 if binary else decision.argmax(axis=1))
        chances = model._compute_proba_from_decision(decision, model.n_classes_)
        return chances if method == "predict_proba" else np.log(chances)


class AdaBoostRule(MembersRule):
    """AdaBoost: the longest fit serves every ``n_estimators``."""

    parameters = frozenset({"estimator", "learning_rate", "loss", "n_estimators", "random_state"})
    ensemble = _AdaEnsemble

    def _default_member(self, classifies: bool) -> Any:
        if classifies:
            return DecisionTreeClassifier(max_depth=1)
        return DecisionTreeRegressor(max_depth=3)
