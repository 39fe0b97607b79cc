"""An estimator that answers a scorer from responses which are already computed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from sklearn.utils import Tags, get_tags

from foldwise._metrics.scorers import METHODS, default_metric
from foldwise._utils.typing import Array, ArrayLike, Estimator, MatrixLike

_UNCHECKED = object()


class ResponseSource(Protocol):
    """One model's responses on one set of rows."""

    @property
    def classes(self) -> Array | None:
        """The classes that the columns stand for, if there are any."""

    def has(self, method: str) -> bool:
        """Tell whether `method` has a response."""

    def get(self, method: str) -> Array:
        """Return the response of `method`."""


class Replay:
    """Takes a fitted model's place in a call of a scorer.

    Parameters
    ----------
    responses : ResponseSource
        What the prediction methods return.
    tags : Tags or callable
        The model's tags, or a function that returns them.
    X : object, optional
        The rows of the responses. If given, a scorer that asks about others gets an error.
    score : callable, optional
        The model's ``score`` method; by default it has none.
    """

    def __init__(
        self,
        responses: ResponseSource,
        tags: Tags | Callable[[], Tags],
        X: MatrixLike = _UNCHECKED,
        score: Callable[..., Any] | None = None,
    ) -> None:
        self._responses, self._tags, self._X = responses, tags, X
        if score is not None:
            self.score = score

    def __sklearn_tags__(self) -> Tags:
        return self._tags() if callable(self._tags) else self._tags

    def __getattr__(self, name: str) -> Any:
        if name == "classes_" and (classes := self._responses.classes) is not None:
            return classes
        if name not in METHODS or not self._responses.has(name):
            raise AttributeError(f"The model has no {name}.")

        def respond(X: MatrixLike) -> Array:
            if self._X is not _UNCHECKED and X is not self._X:
                raise ValueError("Only the test rows' responses were kept.")
            return self._responses.get(name)

        respond.__name__ = name  # scikit-learn tells the kind of response by this.
        return respond


@dataclass(frozen=True)
class Responses:
    """Stored responses by method, and the classes that their columns stand for."""

    by_method: Mapping[str, Array]
    classes: Array | None

    def has(self, method: str) -> bool:
        """Tell whether `method` has a response."""
        return method in self.by_method

    def get(self, method: str) -> Array:
        """Return the response of `method`."""
        return self.by_method[method]

    def take(self, positions: Array | slice) -> "Responses":
        """Return those for some of the rows."""
        taken = {method: response[positions] for method, response in self.by_method.items()}
        return Responses(taken, self.classes)


class _Batch(Protocol):
    """The part of `foldwise.sharing.Fitted` that is used here."""

    stand_in: Estimator | None

    def estimator(self, position: int) -> Estimator: ...


@dataclass(slots=True)
class _MemberResponses:
    """The responses of one member of a batch, computed when a scorer asks for them."""

    model: Estimator
    batch: _Batch
    position: int
    respond: Callable[[str], Array]

    @property
    def classes(self) -> Array | None:
        return getattr(self.batch, "classes", None)

    def has(self, method: str) -> bool:
        return hasattr(self.model, method)

    def get(self, method: str) -> Array:
        return self.respond(method)

    def score(self, X: MatrixLike, *y: ArrayLike, **params: Any) -> Any:
        metric = default_metric(self.model)
        if metric is None:
            model = self.batch.stand_in
            model = self.batch.estimator(self.position) if model is None else model
            return model.score(X, *y, **params)
        return metric(*y, self.respond("predict"), **params)


def replay_member(
    model: Estimator, batch: _Batch, position: int, respond: Callable[[str], Array]
) -> Replay:
    """Return a `Replay` of one member of a batch, with a ``score`` method as well.

    Parameters
    ----------
    model : estimator
        One of the members' class, fitted or not. It supplies the tags and the set of methods.
    batch : Fitted
        The fitted models.
    position : int
        The member's position in `batch`.
    respond : callable
        From a method's name to the member's response, in a copy that the scorer may overwrite.
    """
    responses = _MemberResponses(model, batch, position, respond)
    return Replay(responses, partial(get_tags, model), score=responses.score)
