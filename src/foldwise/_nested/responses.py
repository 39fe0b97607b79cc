"""Out-of-fold responses: put together from the folds, and replayed to a scorer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foldwise._nested.metric import RESPONSES


@dataclass(frozen=True)
class Responses:
    """What a model said about some rows, by method, and the classes that its columns stand for."""

    by_method: Mapping[str, NDArray[Any]]
    classes: NDArray[Any] | None

    @classmethod
    def of(cls, account: Mapping[str, Any]) -> "Responses":
        """Return those in one fold's account."""
        return cls({m: account[m] for m in RESPONSES if m in account}, account["classes"])

    def take(self, positions: Any) -> "Responses":
        """Return those for some of the rows."""
        return Responses({m: each[positions] for m, each in self.by_method.items()}, self.classes)


def pool(folds: Sequence[Responses], labels: NDArray[Any] | None) -> Responses:
    """Join the folds' responses. A class that a fold never saw has probability zero there."""
    pooled = {}
    for method in RESPONSES:
        parts = [_widen(fold, method, labels) for fold in folds]
        found = [part for part in parts if part is not None]
        if len(found) == len(folds) and len({part.shape[1:] for part in found}) == 1:
            pooled[method] = np.concatenate(found)
    return Responses(pooled, folds[0].classes if labels is None else labels)


def _widen(fold: Responses, method: str, labels: NDArray[Any] | None) -> NDArray[Any] | None:
    response = fold.by_method.get(method)
    if response is None or method == "predict" or labels is None or fold.classes is None:
        return response
    if len(fold.classes) == len(labels):
        return response
    if method == "decision_function":
        return None
    wide = np.zeros((len(response), len(labels)))
    wide[:, np.searchsorted(labels, fold.classes)] = response
    return wide


class Replay:
    """Plays a model with these `tags` before a scorer that asks for its responses on `X`."""

    def __init__(self, responses: Responses, tags: Any, X: Any) -> None:
        self._responses, self._tags, self._X = responses, tags, X
        if responses.classes is not None:
            self.classes_ = responses.classes

    def __sklearn_tags__(self) -> Any:
        return self._tags

    def __getattr__(self, method: str) -> Callable[[Any], Any]:
        if method not in RESPONSES or method not in self._responses.by_method:
            raise AttributeError(f"The model has no {method}.")

        def respond(X: Any) -> Any:
            if X is not self._X:
                raise ValueError("Only the test rows' responses were kept.")
            return self._responses.by_method[method]

        respond.__name__ = method
        return respond
