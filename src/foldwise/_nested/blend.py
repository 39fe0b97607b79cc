"""A weighted mean of families, by greedy ensemble selection (Caruana et al. 2004)."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import Bunch
from sklearn.utils.class_weight import compute_sample_weight

from foldwise._engine import FitResult
from foldwise._metrics.replay import Responses
from foldwise._nested.outer_fold import outer_fold_result
from foldwise._nested.outer_scores import OuterScorer
from foldwise._out_of_fold.formulas import Scored, formula_for
from foldwise._out_of_fold.scaling import Scaling, capped_sample
from foldwise._search.routing import last_step
from foldwise._utils.typing import Array, Estimator, IntArray

# Weights are multiples of one in so many. Finer ones predicted no better, and kept more members.
_N_STEPS = 10
# Rows times classes. More would not change so few weights.
_MAX_VALUES = 200_000
_CALIBRATION_FOLDS = 3

# The families' pooled responses, given the positions on which any choice in them may be made.
Members = Callable[[IntArray], Mapping[str, Responses]]
Weights = dict[str, float]


@dataclass
class Blender:
    """Chooses weights on out-of-fold predictions, and scores them on other rows."""

    scorer: OuterScorer

    def accepts(self, member: Responses) -> bool:
        """Tell whether a family gives numbers or probabilities, or can be calibrated."""
        if self.scorer.labels is None:
            return member.has("predict") and member.get("predict").ndim == 1
        return member.has("predict_proba") or (
            member.has("decision_function") and self._can_calibrate
        )

    def final_weights(self, members: Members) -> Weights:
        """Return the weights that all the tested rows choose, the largest first."""
        everything = np.arange(len(self._y))
        return self._weights(self._outputs(members, everything), everything)

    def cross_fit(self, members: Members, seconds: float) -> list[FitResult]:
        """Return the blend's result on each split, with weights chosen on its training rows."""
        splits, labels = self.scorer.outer_splits, self.scorer.labels
        blended = np.zeros(len(self._y) if labels is None else (len(self._y), len(labels)))
        chosen = []
        for positions, known in splits.cross_fitting_parts():
            outputs = self._outputs(members, known)
            chosen.append(self._weights(outputs, known))
            blended[positions] = sum(w * outputs[k][positions] for k, w in chosen[-1].items())
        pooled = Responses({"predict": blended}, None)
        if labels is not None:
            by_method = {"predict": labels[blended.argmax(axis=1)], "predict_proba": blended}
            pooled = Responses(by_method, labels)
        n_splits = len(splits.splits)
        return [
            outer_fold_result(pooled.take(splits.fold(i)), chosen[i], seconds / n_splits)
            for i in range(n_splits)
        ]

    def _outputs(self, members: Members, known: IntArray) -> dict[str, Array]:
        """Return each member's numbers or probabilities."""
        outputs = {}
        for name, member in members(known).items():
            if not self.accepts(member):
                continue
            if self.scorer.labels is None or member.has("predict_proba"):
                method = "predict" if self.scorer.labels is None else "predict_proba"
                outputs[name] = member.get(method)
            else:
                scores, weights = member.get("decision_function"), self.scorer.tested.weights
                scaling = Scaling.fit(scores[known], self._y[known], weights[known])
                outputs[name] = scaling.probabilities(scores)
        return outputs

    def _weights(self, outputs: Mapping[str, Array], known: IntArray) -> Weights:
        if not len(known):
            return dict.fromkeys(outputs, 1 / len(outputs))
        width = math.prod(next(iter(outputs.values())).shape[1:])
        rows = known[capped_sample(len(known), _MAX_VALUES // width)]
        parts, loss = [output[rows] for output in outputs.values()], self._loss(rows)
        counts, total = np.zeros(len(parts), dtype=int), np.zeros(parts[0].shape)
        for step in range(1, _N_STEPS + 1):
            losses = np.nan_to_num([loss((total + part) / step) for part in parts], nan=np.inf)
            counts[best := losses.argmin()] += 1
            total += parts[best]
        ranked = sorted(zip(outputs, counts.tolist(), strict=True), key=lambda pair: -pair[1])
        return {name: count / _N_STEPS for name, count in ranked if count}

    def _loss(self, rows: IntArray) -> Callable[[Array], float]:
        """Return the loss on these rows. Squared error is steadier than a metric of classes."""
        y, weights, metric = self._y[rows], self.scorer.tested.weights[rows], self.scorer.metric
        if self.scorer.labels is None:
            if (formula := formula_for(metric)) is None:
                return lambda numbers: float(weights @ (numbers - y) ** 2)
            return lambda numbers: -formula(Scored(y, numbers, weights, None))[0]
        if metric.methods == ("predict",) and not metric.averages_rows:
            weights = weights * compute_sample_weight("balanced", y)  # As F1 and recall do.
        targets = np.eye(len(self.scorer.labels))[y]
        return lambda probabilities: float((weights @ (probabilities - targets) ** 2).sum())

    @cached_property
    def _y(self) -> Array:
        """Each tested row's number, or the position of its class."""
        y, labels = self.scorer.tested.y, self.scorer.labels
        return y.astype(np.float64) if labels is None else np.searchsorted(labels, y)

    @cached_property
    def _can_calibrate(self) -> bool:
        """Whether each class has a row for each fold of the final model's calibration."""
        n_repeats = len(self.scorer.outer_splits.repeats())
        return bool(np.bincount(self._y).min() >= _CALIBRATION_FOLDS * n_repeats)


def as_member(estimator: Estimator, n_classes: int) -> Estimator:
    """Return the estimator; of a classifier without probabilities, a clone that has them."""
    if not is_classifier(estimator) or hasattr(estimator, "predict_proba"):
        return estimator
    member: Estimator = clone(estimator)
    last, prefix = last_step(member)
    method = "sigmoid" if n_classes == 2 else "temperature"
    calibrated = CalibratedClassifierCV(last, method=method, cv=_CALIBRATION_FOLDS, ensemble=False)
    return member.set_params(**{prefix[:-2]: calibrated}) if prefix else calibrated


def voting_of(members: Mapping[str, Estimator], weights: Weights) -> Estimator:
    """Return fitted members as the fitted voting estimator that scikit-learn would make of them."""
    named = {name.replace("__", "_"): members[name] for name in weights}
    unfitted = [(name, clone(member)) for name, member in named.items()]
    first, shares = next(iter(named.values())), list(weights.values())
    if is_classifier(first):
        voting = VotingClassifier(unfitted, voting="soft", weights=shares)
        voting.le_ = LabelEncoder().fit(first.classes_)
        voting.classes_ = voting.le_.classes_
    else:
        voting = VotingRegressor(unfitted, weights=shares)
    voting.estimators_, voting.named_estimators_ = list(named.values()), Bunch(**named)
    return voting  # type: ignore[no-any-return]
