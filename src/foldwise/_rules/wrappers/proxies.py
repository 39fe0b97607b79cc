"""Proxies of a wrapper's estimators, whose fits and responses a group's candidates share.

In one group, the n-th fit of the estimator with a given name is on the same rows for every
candidate. The first candidate to make it has the engine begin on all the others' estimators too.
"""

import copy
import zlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.utils import Tags, get_tags

from foldwise._metrics.scorers import METHODS, default_metric
from foldwise._utils.typing import ArrayLike, Estimator, MatrixLike, Params
from foldwise.sharing.rule import Fitted, StepAside, Training
from foldwise.sharing.spec import Wrapped
from foldwise.sharing.wrapper import on_rows

_INPUT_ATTRIBUTES = ("feature_names_in_", "n_features_in_")


@dataclass
class _Member:
    """One model of a batch, with the batch's responses by method and id of the rows."""

    batch: Fitted
    position: int
    known_rows: list[MatrixLike]
    responses: dict[tuple[str, int], ArrayLike]

    def respond(self, method: str, X: MatrixLike) -> ArrayLike:
        known = next((rows for rows in self.known_rows if _are_same(rows, X)), None)
        if known is None:
            self.known_rows.append(known := X)
        if (method, id(known)) not in self.responses:
            self.responses[method, id(known)] = self.batch.respond(method, known)
        return copy.deepcopy(self.responses[method, id(known)][self.position])

    @cached_property
    def estimator(self) -> Estimator:
        return self.batch.estimator(self.position)


class _FitsOnRows:
    """The estimators of one name on one training set: fitted on demand, held until released."""

    def __init__(self, wrapped: dict[int, Wrapped], training: Training) -> None:
        self.X, self.y = training.X, training.y
        self.held: dict[int, _Member] = {}
        self._indices, self._n_left = list(wrapped), len(wrapped)
        self._known_rows: list[MatrixLike] = training.per_fold(_FitsOnRows, list)
        self._batches: Iterator[Fitted] = training.fit_wrapped(list(wrapped.values()), training)

    def get(self, index: int) -> _Member:
        while index not in self.held:
            batch, responses = next(self._batches), {}  # type: ignore[var-annotated]
            for position, member in enumerate(batch.members):
                found = _Member(batch, position, self._known_rows, responses)
                self.held[self._indices[member]] = found
            self._n_left -= len(batch.members)
            if not self._n_left:
                self._batches = iter(())  # This frees what the rule was holding.
        return self.held[index]


@dataclass
class SharedFits:
    """All the fits of the estimators that a group wraps under one name.

    Attributes
    ----------
    key : hashable or None
        Equal for other groups whose n-th fits are on the same rows. With None, nothing is kept.
    uses : Counter
        How many more candidates need each of `wrapped`, by index.
    errors : list of Exception
        What the proxies raised, which a wrapper's own code may swallow.
    """

    name: str
    wrapped: Sequence[Wrapped]
    uses: Counter[int]
    training: Training
    key: Hashable
    errors: list[Exception]
    _by_number: list[_FitsOnRows] = field(default_factory=list)
    _unfitted: dict[int, tuple[Estimator, Tags]] = field(default_factory=dict)
    _n_fits: int = 0

    def proxy(self, index: int) -> "Proxy":
        """Return a proxy for the next candidate, whose fits are counted from zero."""
        self._n_fits = 0
        if index not in self._unfitted:
            model = self.wrapped[index].build()
            self._unfitted[index] = model, get_tags(model)
        return Proxy(self, index, *self._unfitted[index])

    def holds(self, index: int) -> bool:
        """Tell whether this estimator has been fitted, and is waiting to be used."""
        return bool(self._by_number) and index in self._by_number[0].held

    def release(self, index: int) -> None:
        """Note that a candidate is done with an estimator."""
        self.uses[index] -= 1
        for fits in () if self.uses[index] else self._by_number:
            fits.held.pop(index, None)

    def fit(self, index: int, X: MatrixLike, y: ArrayLike, params: Params) -> _Member:
        """Make the candidate's next fit, unless it has been made for another."""
        number, self._n_fits = self._n_fits, self._n_fits + 1
        if number == len(self._by_number) or self.key is None:
            fits = self._begin(index, number, X, y, params)
            if self.key is None:
                return fits.get(index)
            self._by_number.append(fits)
        fits = self._by_number[number]
        if not (_are_same(fits.X, X) and _are_same(fits.y, y)):
            raise StepAside("its candidates fit on different rows")
        return fits.get(index)

    def _begin(
        self, index: int, number: int, X: MatrixLike, y: ArrayLike, params: Params
    ) -> _FitsOnRows:
        shared = self.key is not None
        indices = [each for each, n in self.uses.items() if n] if shared else [index]
        seed = zlib.crc32(f"{self.training.seed} {self.name} {number}".encode()) >> 1
        key = (self.key, self.name, number) if shared else None
        training = on_rows(self.training, key, X=X, y=y, fit_params=params, seed=seed)
        return _FitsOnRows({each: self.wrapped[each] for each in indices}, training)


class Proxy:
    """Takes an estimator's place in a wrapper. A deep copy of it is the real estimator."""

    def __init__(self, fits: SharedFits, index: int, unfitted: Estimator, tags: Tags) -> None:
        self._fits, self._index, self._unfitted, self._tags = fits, index, unfitted, tags
        self._member: _Member | None = None

    def __sklearn_clone__(self) -> "Proxy":
        return Proxy(self._fits, self._index, self._unfitted, self._tags)

    def __sklearn_tags__(self) -> Tags:
        return self._tags

    def __sklearn_is_fitted__(self) -> bool:
        return self._member is not None

    def __deepcopy__(self, memo: dict[int, Any]) -> Estimator:
        return copy.deepcopy(self._unfitted if self._member is None else self._member.estimator)

    def __getattr__(self, name: str) -> Any:
        member = self._member
        if name == "fit":  # Wrappers look for sample_weight in its signature.
            return wraps(self._unfitted.fit)(self._noting_errors(self._fit))
        if member is None or name.startswith("_"):
            return getattr(self._unfitted, name)
        if name in (*METHODS, "score"):
            return self._method(name, member)
        if name == "classes_":
            return member.batch.classes
        if name in _INPUT_ATTRIBUTES and not self._fits.training.terms.needs_estimators:
            raise AttributeError(name)  # They change no score, and need the real estimator.
        return getattr(member.estimator, name)

    def _fit(self, X: MatrixLike, y: ArrayLike = None, **params: Any) -> Self:
        self._member = self._fits.fit(self._index, X, y, params)
        return self

    def _method(self, name: str, member: _Member) -> Callable[..., Any]:
        if not member.batch.has(name, self._unfitted):
            raise AttributeError(f"{type(self._unfitted).__name__} has no {name}")

        def call(X: MatrixLike, *y: ArrayLike) -> Any:
            if name != "score":
                return member.respond(name, X)
            metric = default_metric(self._unfitted)
            if metric is None:
                return member.estimator.score(X, *y)
            return metric(*y, member.respond("predict", X))

        noting = self._noting_errors(call)
        noting.__name__ = name  # scikit-learn tells the kind of response by this.
        return noting

    def _noting_errors(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                return function(*args, **kwargs)
            except Exception as error:
                self._fits.errors.append(error)
                raise

        return call


def _are_same(one: Any, other: Any) -> bool:
    """Tell whether two sets of rows are known to be equal. A digest would take much longer."""
    if one is other or type(one) is not type(other):
        return one is other
    if isinstance(one, np.ndarray):
        alike = (one.shape, one.dtype, one.strides) == (other.shape, other.dtype, other.strides)
        return alike and one.tobytes() == other.tobytes()
    if scipy.sparse.issparse(one):
        parts = ("data", "indices", "indptr")
        is_compressed = one.format in ("csr", "csc") and one.shape == other.shape
        return is_compressed and all(_are_same(getattr(one, n), getattr(other, n)) for n in parts)
    if isinstance(one, list):
        return list(map(id, one)) == list(map(id, other))
    return hasattr(one, "equals") and bool(one.equals(other))
