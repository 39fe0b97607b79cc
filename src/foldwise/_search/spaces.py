"""A Bayesian search's space, as coordinates that Optuna's samplers can explore."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from optuna import Trial, distributions
from optuna.distributions import BaseDistribution
from sklearn.model_selection import ParameterSampler

from foldwise._search.keywords import ParamSpace
from foldwise._search.summary import is_number

_N_DRAWS = 1000  # A distribution without quantiles is replaced by a list of this many draws.
_MIN_QUANTILE = 1e-9  # The quantile at 0 or 1 may be infinite, or outside a discrete support.
_GRID_KEY = "(grid)"
_PRIORS = ("uniform", "log-uniform")


class _Axis(NamedTuple):
    """A coordinate, the function from it to the parameter's value, and the range of the values."""

    distribution: BaseDistribution
    value: Callable[[Any], Any]
    values: BaseDistribution


class Space:
    """One dictionary of distributions, or a choice among several.

    A SciPy distribution is explored by its quantiles, so its shape acts as the prior. Lists of
    numbers are explored by position, unless the sampler needs them `by_value`.
    """

    def __init__(self, given: ParamSpace, generator: np.random.RandomState, by_value: bool) -> None:
        grids = [given] if isinstance(given, Mapping) else list(given)
        for grid in grids:  # scikit-learn's own checks, and its messages.
            ParameterSampler(
                {k: v for k, v in grid.items() if not isinstance(v, BaseDistribution)}, 1
            )
        if not grids:
            raise ValueError("param_distributions is an empty list: there is nothing to search.")
        self._grids = [
            {name: _axis(name, spec, generator, by_value) for name, spec in grid.items()}
            for grid in grids
        ]

    def suggest(self, trial: Trial) -> dict[str, Any]:
        """Return the candidate that the trial's sampler proposes."""
        several = len(self._grids) > 1
        i = trial.suggest_categorical(_GRID_KEY, range(len(self._grids))) if several else 0
        return {
            name: axis.value(_suggest(trial, f"{name} {i}" if several else name, axis.distribution))
            for name, axis in self._grids[i].items()
        }

    def ranges(self, trial: Trial) -> dict[str, BaseDistribution]:
        """Return, for each parameter of a trial's candidate, the distribution of its values."""
        return {k: axis.values for k, axis in self._grids[trial.params.get(_GRID_KEY, 0)].items()}


def _suggest(trial: Trial, name: str, axis: BaseDistribution) -> Any:
    if isinstance(axis, distributions.CategoricalDistribution):
        return trial.suggest_categorical(name, axis.choices)
    integral = isinstance(axis, distributions.IntDistribution)
    suggest = trial.suggest_int if integral else trial.suggest_float
    return suggest(name, axis.low, axis.high, step=axis.step, log=axis.log)


def _axis(name: str, given: Any, generator: np.random.RandomState, by_value: bool) -> _Axis:
    if type(given).__module__.startswith("skopt."):
        is_listed = hasattr(given, "categories")
        given = list(given.categories) if is_listed else (given.low, given.high, given.prior)
    if _is_range(given):
        given = _range(name, *given[:3])
    if isinstance(given, BaseDistribution):
        return _Axis(given, lambda value: value, given)
    if hasattr(given, "ppf"):
        return _quantile_axis(given)
    if hasattr(given, "rvs"):
        return _list_axis([given.rvs(random_state=generator) for _ in range(_N_DRAWS)], by_value)
    if not len(given):
        raise ValueError(f"The list of values for {name!r} is empty.")
    return _list_axis(given, by_value)


def _is_range(given: Any) -> bool:
    """Recognise scikit-optimize's ``(low, high)``, which may go on with a prior and a base."""
    if not (isinstance(given, tuple) and 2 <= len(given) <= 4 and all(map(is_number, given[:2]))):
        return False
    return len(given) == 2 or (isinstance(given[2], str) and "uniform" in given[2])


def _range(name: str, low: float, high: float, prior: str = "uniform") -> BaseDistribution:
    log = prior == "log-uniform"
    if prior not in _PRIORS or not low < high or (log and low <= 0):
        raise ValueError(
            f"The range for {name!r} must be (low, high), (low, high, 'uniform') or, above zero, "
            f"(low, high, 'log-uniform'). For these very values, pass the list [{low}, {high}]."
        )
    integral = isinstance(low, Integral) and isinstance(high, Integral)
    cls = distributions.IntDistribution if integral else distributions.FloatDistribution
    return cls(low, high, log=log)


def _quantile_axis(given: Any) -> _Axis:
    listed = getattr(getattr(given, "dist", given), "xk", None)  # As in rv_discrete(values=...).
    integral = hasattr(given, "pmf") and (listed is None or np.asarray(listed).dtype.kind in "iu")
    integral = integral and float(given.ppf(0.5)).is_integer()

    def value(quantile: float) -> float:
        return int(given.ppf(quantile)) if integral else float(given.ppf(quantile))

    cls = distributions.IntDistribution if integral else distributions.FloatDistribution
    quantiles = distributions.FloatDistribution(_MIN_QUANTILE, 1 - _MIN_QUANTILE)
    return _Axis(quantiles, value, cls(value(_MIN_QUANTILE), value(1 - _MIN_QUANTILE)))


def _list_axis(given: Iterable[Any], by_value: bool) -> _Axis:
    """Explore numbers as a scale, on which neighbours are alike; other values as categories."""
    values = list(given)
    categories = _categories(values)
    if by_value:
        return _Axis(categories, lambda value: value, categories)
    if len(values) > 2 and all(map(is_number, values)):
        positions = distributions.IntDistribution(0, len(values) - 1)
        return _Axis(positions, sorted(values).__getitem__, categories)
    return _Axis(_categories(range(len(values))), values.__getitem__, categories)


def _categories(values: Sequence[Any]) -> BaseDistribution:
    """Return a distribution of any values; Optuna warns of those that a database cannot hold."""
    categories = distributions.CategoricalDistribution([None])
    categories.choices = tuple(values)
    return categories
