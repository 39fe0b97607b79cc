"""The sharing rule for TunedThresholdClassifierCV."""

import copy
from collections.abc import Hashable
from numbers import Integral
from typing import Any

import numpy as np

from foldwise._compat.metrics import _get_pos_label, _kwargs, _response_method, _score_func, _sign
from foldwise._compat.patching import patched
from foldwise._compat.wrappers import (
    _get_curve_scorer,
    _get_response_values,
    _threshold_scores_to_class_labels,
)
from foldwise._metrics.scorers import is_sklearn_function
from foldwise._metrics.vectorised import ValidatedTarget, find_metric
from foldwise._rules.wrappers.common import count_splits, require_repeating_splits
from foldwise._rules.wrappers.proxy_rule import ProxyRule
from foldwise._utils.typing import Array, ArrayLike, Estimator, MatrixLike
from foldwise.sharing.rule import Fitted, StepAside, Terms, Training
from foldwise.sharing.spec import Spec

# The most labels, of all thresholds together, that are scored at once.
_MAX_LABELS = 1 << 20


class TunedThresholdRule(ProxyRule):
    """Tunes on shared held-out predictions, and scores all the thresholds at once."""

    parameters = frozenset(
        {"cv", "estimator", "n_jobs", "random_state", "refit", "response_method", "scoring"}
        | {"store_cv_results", "thresholds"}
    )
    shares = frozenset({"response_method", "scoring", "store_cv_results", "thresholds"})

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by the splits."""
        if not isinstance(spec.params["cv"], float):
            require_repeating_splits(spec)
        elif not isinstance(spec.params["random_state"], Integral):
            raise StepAside("its split is unseeded")
        return super().group(spec, terms)

    def count_wrapped_fits(self, spec: Spec, shape: tuple[int, int]) -> int:
        """Count the splits, and the final fit."""
        return count_splits(spec) + 1

    def fit_wrapper(self, member: int, spec: Spec, model: Estimator, training: Training) -> Fitted:
        """Fit the wrapper with a quicker curve scorer."""
        make_scorer, thresholds = _get_curve_scorer(model), model.thresholds
        with patched(
            model, _get_curve_scorer, lambda: _BatchCurveScorer(make_scorer(), thresholds)
        ):
            return super().fit_wrapper(member, spec, model, training)


class _BatchCurveScorer:
    """Stands in for scikit-learn's ``_CurveScorer``, which calls its metric for each threshold."""

    def __init__(self, scorer: Any, thresholds: Any) -> None:
        self._scorer, self._thresholds = scorer, thresholds

    def __getattr__(self, name: str) -> Any:
        return getattr(self._scorer, name)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self._scorer, memo)

    def __call__(self, model: Estimator, X: MatrixLike, y: ArrayLike) -> Any:
        scorer, target = self._scorer, ValidatedTarget(y, None)
        function, positive = _score_func(scorer), _get_pos_label(scorer)()
        metric = is_sklearn_function(function) and find_metric(function, _kwargs(scorer), "predict")
        if not (metric and target.usable and len(model.classes_) == 2):
            return scorer(model, X, y)
        values, _ = _get_response_values(model, X, _response_method(scorer), pos_label=positive)
        thresholds = self._spread(values)
        parts, step = [], max(_MAX_LABELS // len(values), 1)
        for some in np.split(thresholds, range(step, len(thresholds), step)):
            labels = _threshold_scores_to_class_labels(
                values, some[:, None], model.classes_, positive
            )
            with np.errstate(all="ignore"):
                parts.append(np.broadcast_to(metric(target, labels, model.classes_), len(some)))
        scores = _sign(scorer) * np.concatenate(parts)
        return (scores, thresholds) if np.isfinite(scores).all() else scorer(model, X, y)

    def _spread(self, values: Array) -> Array:
        if isinstance(self._thresholds, Integral):
            return np.linspace(values.min(), values.max(), int(self._thresholds))
        return np.asarray(self._thresholds)
