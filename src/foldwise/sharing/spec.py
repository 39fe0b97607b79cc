"""An estimator described without building it, and when two such descriptions are equal."""

import struct
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.base import BaseEstimator, clone

from foldwise._compat.sharing import (
    _get_param_names,
    _metadata_request,
    _skl_callbacks,
    _sklearn_output_config,
)
from foldwise._utils.typing import Estimator, Params

_IMMUTABLE = (str, int, float, type(None), np.number, np.bool_)
# The attributes in which pipelines, composites and boosters hold other estimators.
_HOLDERS = ("init", "remainder", "steps", "transformer_list", "transformers", "transformers_")
_INHERITED = frozenset({_metadata_request.name, _skl_callbacks.name, _sklearn_output_config.name})


class Spec:
    """A template and the parameters to set on a clone of it.

    Cloning can take longer than a candidate's share of a shared fit, so it waits until `build`.

    Parameters
    ----------
    template : estimator
        Never fitted or changed.
    overrides : mapping, optional
        As for ``set_params``.

    Attributes
    ----------
    template : estimator
        As given.
    overrides : mapping
        As given, or empty.
    params : dict
        The template's parameters with the overrides applied. Shared: do not modify its values.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> spec = Spec(SVC(kernel="linear"), {"C": 10})
    >>> spec.params["C"], spec.build()
    (10, SVC(C=10, kernel='linear'))
    """

    __slots__ = ("_frozen", "_state", "overrides", "params", "template")

    def __init__(self, template: Estimator, overrides: Params | None = None) -> None:
        self.template: Any = template  # Rules use its concrete class, which no protocol describes.
        self.overrides = overrides or {}
        self.params: dict[str, Any] = {**template.get_params(deep=False), **self.overrides}
        self._frozen: dict[str, Hashable] | None = None
        self._state: Hashable = None

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        # Frozen values hold object addresses, which mean nothing in another process.
        kept = {name: getattr(self, name) for name in ("overrides", "params", "template")}
        return None, {**kept, "_frozen": None, "_state": None}

    def vary(self, overrides: Params) -> "Spec":
        """Return this spec with further overrides: far quicker than making one anew.

        Parameters
        ----------
        overrides : mapping
            They take precedence over this spec's.

        Returns
        -------
        Spec
            A new spec on the same template.
        """
        new: Spec = Spec.__new__(Spec)
        new.template = self.template
        new.overrides = {**self.overrides, **overrides}
        new.params = {**self.params, **overrides}
        new._frozen = frozen = self._freeze().copy()
        new._state = self._state
        for name, value in overrides.items():
            frozen[name] = freeze(value)
        return new

    def build(self, **changes: Any) -> Estimator:
        """Return a new unfitted estimator with this spec's parameters.

        Parameters
        ----------
        **changes
            Parameters to set after the overrides.

        Returns
        -------
        estimator
            A clone of the template.
        """
        return configure(self.template, {**self.overrides, **changes})

    def key(self, without: Collection[str] = ()) -> Hashable:
        """Return a key that is equal for specs that differ at most in the named parameters.

        Parameters
        ----------
        without : collection of str, default=()
            The parameters to leave out of the key.

        Returns
        -------
        hashable
            It is valid only in this process.
        """
        frozen = self._freeze()
        if without:
            frozen = frozen.copy()
            for name in without:
                frozen.pop(name, None)
        return self._state, *frozen, *frozen.values()

    def _freeze(self) -> dict[str, Hashable]:
        if self._frozen is None:
            self._state = _hidden_state(self.template)
            self._frozen = {name: freeze(value) for name, value in self.params.items()}
        return self._frozen


class Wrapped(NamedTuple):
    """The estimator inside a wrapper, for one candidate.

    Attributes
    ----------
    template : estimator
        Never fitted or changed. It may be a pipeline, or another wrapper.
    overrides : mapping
        As for ``set_params``.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> Wrapped(SVC(), {"C": 10}).build()
    SVC(C=10)
    """

    template: Estimator
    overrides: Params

    def build(self) -> Estimator:
        """Return a new unfitted estimator.

        Returns
        -------
        estimator
            A clone of the template, with the overrides set.
        """
        return configure(self.template, self.overrides)

    def key(self) -> Hashable:
        """Return a key that is equal only for equal overrides of the same template.

        Returns
        -------
        hashable
            It is valid only in this process, while the template exists.
        """
        return id(self.template), *self.overrides, *map(freeze, self.overrides.values())


def varied(specs: Sequence[Spec], names: Iterable[str]) -> list[str]:
    """Return those of the named parameters in which the specs differ."""
    return [name for name in names if len({freeze(spec.params.get(name)) for spec in specs}) > 1]


def configure(template: Estimator, params: Params) -> Estimator:
    """Return a clone of `template` with copies of `params` set on it."""
    names = _plain_parameter_names(cast(Any, type(template)))
    if names and params.keys() <= names and _INHERITED.isdisjoint(vars(template)):
        # Nothing here needs copying or checking, which is where clone and set_params spend time.
        defaults = {name: getattr(template, name) for name in names}
        if all(isinstance(value, _IMMUTABLE) for value in (*defaults.values(), *params.values())):
            estimator: Estimator = type(template)(**defaults)
            for name, value in params.items():
                setattr(estimator, name, value)
            return estimator
    estimator = clone(template)
    return estimator.set_params(**clone(dict(params), safe=False)) if params else estimator


def is_simple(estimator: Estimator) -> bool:
    """Tell whether this is scikit-learn's own, with nothing but numbers and names as parameters."""
    cls: Any = type(estimator)
    names = _plain_parameter_names(cls) if library_name(cls)[0] == "sklearn" else ()
    return bool(names) and all(isinstance(getattr(estimator, name), _IMMUTABLE) for name in names)


@lru_cache(maxsize=256)
def _plain_parameter_names(cls: Any) -> frozenset[str]:
    """Return the parameters of a class that handles them as `BaseEstimator` does; else none."""
    methods = "get_params", "set_params", "__sklearn_clone__"
    plain = all(getattr(cls, name, None) is getattr(BaseEstimator, name) for name in methods)
    return frozenset(_get_param_names(cls)() if plain else ())


def freeze(value: Any) -> Hashable:
    """Return a key that is equal only for values that no estimator could tell apart.

    ``1``, ``1.0`` and ``True`` differ. An object of unknown type equals only itself.
    """
    cls: Any = type(value)
    if cls is str or cls is int or value is None:
        return cast(Hashable, value)
    if cls is bool:
        return b"true" if value else b"false"
    if cls is float:
        return struct.pack("d", value)
    if isinstance(value, np.generic):
        return value.dtype.str, value.tobytes()
    if cls in (list, tuple):
        return cls, tuple(map(freeze, value))
    if cls is dict:
        return cls, tuple((freeze(key), freeze(item)) for key, item in value.items())
    if isinstance(value, BaseEstimator) and clones_by_parameters(value):
        return _hidden_state(value), freeze(value.get_params(deep=False))
    return cls, id(value)


def parts_of(value: Any) -> Iterator[Estimator]:
    """Yield an estimator and, fitted or not, the steps and branches inside it."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from parts_of(item)
    elif hasattr(value, "get_params"):
        yield value
        for name in _HOLDERS:
            yield from parts_of(getattr(value, "__dict__", {}).get(name))


def estimators_in(value: Any) -> Iterator[Estimator]:
    """Yield the outermost estimators in a value, and scikit-learn's helpers that may hold some.

    A frozen estimator is passed over: it is never fitted again, and must not be changed.
    """
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from estimators_in(item)
    elif hasattr(value, "__dict__") and not isinstance(value, type):
        library, name = library_name(type(value))
        if name != "FrozenEstimator" and (library == "sklearn" or hasattr(value, "get_params")):
            yield value


def all_estimators_in(value: Any) -> list[Estimator]:
    """Return those of `estimators_in`, and all that they hold at any depth."""
    found = {id(estimator): estimator for estimator in estimators_in(value)}
    pending = list(found.values())
    while pending:
        inner = {id(estimator): estimator for estimator in estimators_in(vars(pending.pop()))}
        pending += [estimator for key, estimator in inner.items() if key not in found]
        found |= inner
    return list(found.values())


def clones_differ(estimator: Estimator) -> bool:
    """Tell whether cloning draws a seed, as XGBoost's ``get_params`` does from a generator."""
    return any(
        library_name(type(part))[0] == "xgboost"
        and isinstance(vars(part).get("random_state"), np.random.RandomState | np.random.Generator)
        for part in all_estimators_in(estimator)
    )


def library_name(cls: Any) -> tuple[str, str]:
    """Return the top-level package of a class or function, and its own name."""
    return (cls.__module__ or "").partition(".")[0], cls.__qualname__


def clones_by_parameters(estimator: Estimator) -> bool:
    """Tell whether a clone is built from ``get_params``; a frozen estimator's is not."""
    return getattr(type(estimator), "__sklearn_clone__", None) is BaseEstimator.__sklearn_clone__


def _hidden_state(estimator: Estimator) -> Hashable:
    """Identify what a clone inherits besides its parameters."""
    if not clones_by_parameters(estimator):
        return id(estimator)
    state = vars(estimator)
    output = state.get(_sklearn_output_config.name)
    cls: Any = type(estimator)
    return cls, output and freeze(output), id(state.get(_metadata_request.name))
