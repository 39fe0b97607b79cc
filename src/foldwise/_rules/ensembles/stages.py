"""Picks stages from a boosted model's running totals, and turns those into predictions."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier


def pick(totals: Iterable[Any], stops: Sequence[int]) -> list[Any]:
    """Return the total after each ascending stop; the last one if the fit ended sooner."""
    picked: list[Any] = []
    for n_rounds, total in enumerate(totals, 1):
        if n_rounds == stops[len(picked)]:
            picked.append(total)
            if len(picked) == len(stops):
                break
    return picked + [total] * (len(stops) - len(picked))


def from_raw(model: Any, method: str, raw: Any, is_positive: Callable[[Any, int], Any]) -> Any:
    """Return what a gradient boosting model's `method` makes of its raw predictions."""
    decision = raw.ravel() if raw.shape[1] == 1 else raw
    if method == "decision_function":
        return decision
    if not is_classifier(model):
        return model._loss.link.inverse(decision)
    if method == "predict":
        return model.classes_[
            is_positive(decision, 0).astype(int) if decision.ndim == 1 else raw.argmax(axis=1)
        ]
    chances = model._loss.predict_proba(decision)
    return chances if method == "predict_proba" else np.log(chances)
