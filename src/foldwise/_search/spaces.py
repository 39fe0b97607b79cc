"""A Bayesian search's space, as coordinates that Optuna's samplers can explore."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from optuna import distributions
from sklearn.model_selection import ParameterSampler

from foldwise._search.summary import is_number

_SAMPLE = 1000
_EDGE = 1e-9  # The quantile at 0 or 1 may be infinite, or outside a discrete support.
_GRID = "(grid)"
_PRIORS = ("uniform", "log-uniform")


class _Axis(NamedTuple):
    """A coordinate, the function from it to the parameter's value, and the range of the values."""

    distribution: Any
    value: Callable[[Any], Any]
    values: Any


class Space:
    """One dictionary of distributions, or a choice among several.

    A SciPy distribution is explored by its quantiles, so its shape acts as the prior. Lists of
    numbers are explored by position, unless the sampler needs them `by_value`.
    """

    def __init__(self, given: Any, generator: np.random.RandomState, by_value: bool) -> None:
        grids = [given] if isinstance(given, Mapping) else list(given)
        native = distributions.BaseDistribution
        for grid in grids:  # scikit-learn's own checks, and its messages.
            ParameterSampler({k: v for k, v in grid.items() if not isinstance(v, native)}, 1)
        if not grids:
            raise ValueError("param_distributions is an empty list: there is nothing to search.")
        self._grids = [
            {name: _axis(name, each, generator, by_value) for name, each in grid.items()}
            for grid in grids
        ]

    def suggest(self, trial: Any) -> dict[str, Any]:
        """Return the candidate that the trial's sampler proposes."""
        several = len(self._grids) > 1
        at = trial.suggest_categorical(_GRID, range(len(self._grids))) if several else 0
        return {
            name: axis.value(
                _suggest(trial, f"{name} {at}" if several else name, axis.distribution)
            )
            for name, axis in self._grids[at].items()
        }

    def ranges(self, trial: Any) -> dict[str, Any]:
        """Return, for each parameter of a trial's candidate, the distribution of its values."""
        return {k: axis.values for k, axis in self._grids[trial.params.get(_GRID, 0)].items()}


def _suggest(trial: Any, name: str, axis: Any) -> Any:
    if isinstance(axis, distributions.CategoricalDistribution):
        return trial.suggest_categorical(name, axis.choices)
    whole = isinstance(axis, distributions.IntDistribution)
    suggest = trial.suggest_int if whole else trial.suggest_float
    return suggest(name, axis.low, axis.high, step=axis.step, log=axis.log)


def _axis(name: str, given: Any, generator: np.random.RandomState, by_value: bool) -> _Axis:
    if type(given).__module__.startswith("skopt."):
        is_listed = hasattr(given, "categories")
        given = list(given.categories) if is_listed else (given.low, given.high, given.prior)
    if _is_range(given):
        given = _range(name, *given[:3])
    if isinstance(given, distributions.BaseDistribution):
        return _Axis(given, lambda value: value, given)
    if hasattr(given, "ppf"):
        return _by_quantile(given)
    if hasattr(given, "rvs"):
        return _listed([given.rvs(random_state=generator) for _ in range(_SAMPLE)], by_value)
    if not len(given):
        raise ValueError(f"The list of values for {name!r} is empty.")
    return _listed(given, by_value)


def _is_range(given: Any) -> bool:
    """Recognise scikit-optimize's ``(low, high)``, which may go on with a prior and a base."""
    if not (isinstance(given, tuple) and 2 <= len(given) <= 4 and all(map(is_number, given[:2]))):
        return False
    return len(given) == 2 or (isinstance(given[2], str) and "uniform" in given[2])


def _range(name: str, low: Any, high: Any, prior: str = "uniform") -> Any:
    log = prior == "log-uniform"
    if prior not in _PRIORS or not low < high or (log and low <= 0):
        raise ValueError(
            f"The range for {name!r} must be (low, high), (low, high, 'uniform') or, above zero, "
            f"(low, high, 'log-uniform'). For these very values, pass the list [{low}, {high}]."
        )
    whole = isinstance(low, Integral) and isinstance(high, Integral)
    kind = distributions.IntDistribution if whole else distributions.FloatDistribution
    return kind(low, high, log=log)


def _by_quantile(given: Any) -> _Axis:
    listed = getattr(getattr(given, "dist", given), "xk", None)  # As in rv_discrete(values=...).
    whole = hasattr(given, "pmf") and (listed is None or np.asarray(listed).dtype.kind in "iu")
    whole = whole and float(given.ppf(0.5)).is_integer()

    def value(share: float) -> float:
        return int(given.ppf(share)) if whole else float(given.ppf(share))

    kind = distributions.IntDistribution if whole else distributions.FloatDistribution
    quantiles = distributions.FloatDistribution(_EDGE, 1 - _EDGE)
    return _Axis(quantiles, value, kind(value(_EDGE), value(1 - _EDGE)))


def _listed(given: Iterable[Any], by_value: bool) -> _Axis:
    """Explore numbers as a scale, on which neighbours are alike; other values as categories."""
    values = list(given)
    shown = _categories(values)
    if by_value:
        return _Axis(shown, lambda value: value, shown)
    if len(values) > 2 and all(map(is_number, values)):
        positions = distributions.IntDistribution(0, len(values) - 1)
        return _Axis(positions, sorted(values).__getitem__, shown)
    return _Axis(_categories(range(len(values))), values.__getitem__, shown)


def _categories(values: Sequence[Any]) -> Any:
    """Return a distribution of any values; Optuna warns of those that a database cannot hold."""
    categories = distributions.CategoricalDistribution([None])
    categories.choices = tuple(values)
    return categories
