"""An estimator described without building it, and when two such descriptions are equal."""

import struct
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, cast

import numpy as np
from sklearn.base import BaseEstimator, clone

_IMMUTABLE = (str, int, float, type(None), np.number, np.bool_)
_HOLDERS = ("init", "remainder", "steps", "transformer_list", "transformers", "transformers_")
_INHERITED = frozenset({"_metadata_request", "_skl_callbacks", "_sklearn_output_config"})


class Spec:
    """A template and the parameters to set on a clone of it.

    Cloning takes longer than reading a cell off a shared fit, so it is put off until `build`.

    Parameters
    ----------
    template : estimator
        Never fitted or changed.
    overrides : mapping, optional
        As for ``set_params``.

    Attributes
    ----------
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

    def __init__(self, template: Any, overrides: Mapping[str, Any] | None = None) -> None:
        self.template = template
        self.overrides = overrides or {}
        self.params: dict[str, Any] = {**template.get_params(deep=False), **self.overrides}
        self._frozen: dict[str, Hashable] | None = None
        self._state: Hashable = None

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        # Frozen values hold object addresses, which mean nothing in another process.
        kept = {name: getattr(self, name) for name in ("overrides", "params", "template")}
        return None, {**kept, "_frozen": None, "_state": None}

    def vary(self, overrides: Mapping[str, Any]) -> "Spec":
        """Return this spec with further overrides: far quicker than making one anew."""
        varied = Spec.__new__(Spec)
        varied.template = self.template
        varied.overrides = {**self.overrides, **overrides}
        varied.params = {**self.params, **overrides}
        varied._frozen = frozen = self._freeze().copy()
        varied._state = self._state
        for name, value in overrides.items():
            frozen[name] = freeze(value)
        return varied

    def build(self, **changes: Any) -> Any:
        """Return a new unfitted estimator, with `changes` set last."""
        return configure(self.template, {**self.overrides, **changes})

    def key(self, without: Collection[str] = ()) -> Hashable:
        """Return a key that is equal for specs that differ at most in the named parameters."""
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


def varied(specs: Sequence[Spec], names: Iterable[str]) -> list[str]:
    """Return those of the named parameters in which the specs differ."""
    return [name for name in names if len({freeze(spec.params.get(name)) for spec in specs}) > 1]


def configure(template: Any, params: Mapping[str, Any]) -> Any:
    """Return a clone of `template` with copies of `params` set on it."""
    names = _plain_parameter_names(cast(Any, type(template)))
    if names and params.keys() <= names and _INHERITED.isdisjoint(vars(template)):
        # Nothing here needs copying or checking, which is where clone and set_params spend time.
        defaults = {name: getattr(template, name) for name in names}
        if all(isinstance(value, _IMMUTABLE) for value in (*defaults.values(), *params.values())):
            estimator = type(template)(**defaults)
            for name, value in params.items():
                setattr(estimator, name, value)
            return estimator
    estimator = clone(template)
    return estimator.set_params(**clone(dict(params), safe=False)) if params else estimator


def is_simple(estimator: Any) -> bool:
    """Tell whether this is scikit-learn's own, with nothing but numbers and names as parameters."""
    kind: Any = type(estimator)
    names = _plain_parameter_names(kind) if library_name(kind)[0] == "sklearn" else ()
    return bool(names) and all(isinstance(getattr(estimator, name), _IMMUTABLE) for name in names)


@lru_cache(maxsize=256)
def _plain_parameter_names(kind: Any) -> frozenset[str]:
    """Return the parameters of a class that handles them as `BaseEstimator` does; else none."""
    methods = "get_params", "set_params", "__sklearn_clone__"
    plain = all(getattr(kind, name, None) is getattr(BaseEstimator, name) for name in methods)
    return frozenset(kind._get_param_names() if plain else ())


def freeze(value: Any) -> Hashable:
    """Return a key that is equal only for values that no estimator could tell apart.

    ``1``, ``1.0`` and ``True`` differ. An object of unknown kind equals only itself.
    """
    kind: Any = type(value)
    if kind is str or kind is int or value is None:
        return cast(Hashable, value)
    if kind is bool:
        return b"true" if value else b"false"
    if kind is float:
        return struct.pack("d", value)
    if isinstance(value, np.generic):
        return value.dtype.str, value.tobytes()
    if kind in (list, tuple):
        return kind, tuple(map(freeze, value))
    if kind is dict:
        return kind, tuple((freeze(key), freeze(item)) for key, item in value.items())
    if isinstance(value, BaseEstimator) and clones_by_parameters(value):
        return _hidden_state(value), freeze(value.get_params(deep=False))
    return kind, id(value)


def parts_of(value: Any) -> Iterator[Any]:
    """Yield an estimator and, fitted or not, the steps and branches inside it."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from parts_of(item)
    elif hasattr(value, "get_params"):
        yield value
        for name in _HOLDERS:
            yield from parts_of(getattr(value, "__dict__", {}).get(name))


def estimators_in(value: Any) -> Iterator[Any]:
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


def all_estimators_in(value: Any) -> list[Any]:
    """Return those of `estimators_in`, and all that they hold at any depth."""
    found = {id(each): each for each in estimators_in(value)}
    pending = list(found.values())
    while pending:
        inner = {id(each): each for each in estimators_in(vars(pending.pop()))}
        pending += [each for key, each in inner.items() if key not in found]
        found |= inner
    return list(found.values())


def clones_differ(estimator: Any) -> bool:
    """Tell whether cloning draws a seed, as XGBoost's ``get_params`` does from a generator."""
    return any(
        library_name(type(part))[0] == "xgboost"
        and isinstance(vars(part).get("random_state"), np.random.RandomState | np.random.Generator)
        for part in all_estimators_in(estimator)
    )


def library_name(kind: Any) -> tuple[str, str]:
    """Return the top-level package of a class or function, and its own name."""
    return (kind.__module__ or "").partition(".")[0], kind.__qualname__


def clones_by_parameters(estimator: Any) -> bool:
    """Tell whether a clone is built from ``get_params``; a frozen estimator's is not."""
    return getattr(type(estimator), "__sklearn_clone__", None) is BaseEstimator.__sklearn_clone__


def _hidden_state(estimator: Any) -> Hashable:
    """Identify what a clone inherits besides its parameters."""
    if not clones_by_parameters(estimator):
        return id(estimator)
    state = vars(estimator)
    output = state.get("_sklearn_output_config")
    kind: Any = type(estimator)
    return kind, output and freeze(output), id(state.get("_metadata_request"))
