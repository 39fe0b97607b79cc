"""The sharing rule for FixedThresholdClassifier: one fit serves every threshold."""

import copy
from collections.abc import Iterator, Sequence

from sklearn.base import is_classifier
from sklearn.utils import indexable
from sklearn.utils.multiclass import type_of_target

from foldwise._compat.wrappers import (
    _get_response_method,
    _get_response_values,
    _threshold_scores_to_class_labels,
)
from foldwise._metrics.replay import replay_member
from foldwise._rules.wrappers.common import Distinct, copy_input_attributes
from foldwise._utils.recent_rows import RecentRows
from foldwise._utils.typing import Array, ArrayLike, Estimator, MatrixLike
from foldwise.sharing.rule import Fitted, StepAside, Terms, Training
from foldwise.sharing.spec import Spec
from foldwise.sharing.wrapper import WrapperRule, on_rows


class FixedThresholdRule(WrapperRule):
    """Reads every threshold's labels off one set of probabilities or decisions."""

    parameters = frozenset({"estimator", "pos_label", "response_method", "threshold"})
    shares = frozenset({"threshold"})

    def wrapped_terms(self, spec: Spec, terms: Terms) -> Terms:
        """Ask for what labels are made from, besides what the wrapper passes on."""
        methods = terms.methods | {"decision_function", "predict_proba"}
        return Terms(terms.needs_estimators, methods, terms.exact)

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Fit the distinct estimators, and yield each batch with its thresholds."""
        if training.fit_params or type_of_target(training.y) != "binary":
            raise StepAside("fit takes a keyword, or the target is not binary")
        X, y = indexable(training.X, training.y)
        terms = self.wrapped_terms(specs[0], training.terms)
        origin = training.origin if X is training.X else None
        rows = on_rows(training, type(self), X=X, y=y, terms=terms, origin=origin)
        distinct = Distinct.among(self.wrapped(spec)["estimator"] for spec in specs)
        unfitted = specs[0].build()
        for batch in training.fit_wrapped(distinct.wrapped, rows):
            served = [
                (member, position)
                for position, index in enumerate(batch.members)
                for member in distinct.holders[index]
            ]
            responses, step = (
                _Responses(batch, unfitted),
                training.memory.batch_size(2, batch.classes),
            )
            for start in range(0, len(served), step):
                yield _Thresholded(specs, served[start : start + step], responses)
            del batch, responses


class _Responses:
    """A batch of wrapped estimators, each of whose responses is computed once."""

    def __init__(self, batch: Fitted, unfitted: Estimator) -> None:
        self.batch, self.wrapper = batch, unfitted
        self._by_rows = RecentRows(lambda _: {})

    def get(self, method: str, X: MatrixLike) -> ArrayLike:
        known = self._by_rows(X)
        if method not in known:
            known[method] = self.batch.respond(method, X)
        return known[method]

    def positive_scores(self, position: int, X: MatrixLike) -> tuple[Array, str]:
        """Return one member's scores for the positive class, and the method that gave them."""
        wrapper = self.wrapper
        replay = replay_member(
            wrapper.estimator, self.batch, position, lambda method: self.get(method, X)[position]
        )
        method = _get_response_method(wrapper)()
        scores, _, used = _get_response_values(replay, X, method, wrapper.pos_label, True)
        return scores, used


class _Thresholded(Fitted):
    """Candidates, each with the position of its estimator in a batch."""

    def __init__(
        self, specs: Sequence[Spec], served: list[tuple[int, int]], responses: _Responses
    ) -> None:
        self.members = [member for member, _ in served]
        self._served = [(specs[member], position) for member, position in served]
        self._responses = responses

    @property
    def classes(self) -> ArrayLike:
        return self._responses.batch.classes

    def respond(self, method: str, X: MatrixLike) -> list[Array]:
        if method != "predict":
            outputs = self._responses.get(method, X)
            return [outputs[position] for _, position in self._served]
        if len(self.classes) != 2 or not is_classifier(self._responses.wrapper.estimator):
            raise StepAside("what it wraps is not a classifier of two classes")
        positions = {position for _, position in self._served}
        scores = {each: self._responses.positive_scores(each, X) for each in positions}
        return [self._labels(spec, *scores[position]) for spec, position in self._served]

    def estimator(self, position: int) -> Estimator:
        spec, inner = self._served[position]
        model: Estimator = spec.build()
        model.estimator_ = copy.deepcopy(self._responses.batch.estimator(inner))
        copy_input_attributes(model.estimator_, model, ["n_features_in_", "feature_names_in_"])
        return model

    def _labels(self, spec: Spec, scores: Array, method: str) -> Array:
        threshold, positive = spec.params["threshold"], spec.params["pos_label"]
        if isinstance(threshold, str):
            threshold = 0.5 if method == "predict_proba" else 0.0
        labels: Array = _threshold_scores_to_class_labels(scores, threshold, self.classes, positive)
        return labels
