"""`RandomizedSearchCV`'s distributions, as coordinates that Optuna's samplers can explore."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from optuna import distributions
from sklearn.model_selection import ParameterSampler

from foldwise.search.summary import is_number

_SAMPLE = 1000
_EDGE = 1e-9  # The quantile at 0 or 1 may be infinite, or outside a discrete support.
_GRID = "(grid)"


class _Axis(NamedTuple):
    """A coordinate, and the function from it to the parameter's value."""

    distribution: Any
    value: Callable[[Any], Any]


class Space:
    """One dictionary of distributions, or a choice among several.

    A SciPy distribution is explored by its quantiles, so its shape acts as the prior.
    """

    def __init__(self, given: Any, generator: np.random.RandomState) -> None:
        grids = [given] if isinstance(given, Mapping) else list(given)
        native = distributions.BaseDistribution
        for grid in grids:  # scikit-learn's own checks, and its messages.
            ParameterSampler({k: v for k, v in grid.items() if not isinstance(v, native)}, 1)
        if not grids:
            raise ValueError("param_distributions is an empty list: there is nothing to search.")
        self._grids = [{k: _axis(k, v, generator) for k, v in grid.items()} for grid in grids]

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


def _suggest(trial: Any, name: str, axis: Any) -> Any:
    if isinstance(axis, distributions.CategoricalDistribution):
        return trial.suggest_categorical(name, axis.choices)
    whole = isinstance(axis, distributions.IntDistribution)
    suggest = trial.suggest_int if whole else trial.suggest_float
    return suggest(name, axis.low, axis.high, step=axis.step, log=axis.log)


def _axis(name: str, given: Any, generator: np.random.RandomState) -> _Axis:
    if isinstance(given, distributions.BaseDistribution):
        return _Axis(given, lambda value: value)
    if hasattr(given, "ppf"):
        kind = int if hasattr(given, "pmf") else float
        quantiles = distributions.FloatDistribution(_EDGE, 1 - _EDGE)
        return _Axis(quantiles, lambda share: kind(given.ppf(share)))
    if hasattr(given, "rvs"):
        return _listed([given.rvs(random_state=generator) for _ in range(_SAMPLE)])
    if not len(given):
        raise ValueError(f"The list of values for {name!r} is empty.")
    return _listed(given)


def _listed(given: Iterable[Any]) -> _Axis:
    """Explore numbers as a scale, on which neighbours are alike; other values as categories."""
    values = list(given)
    if len(values) > 2 and all(map(is_number, values)):
        return _Axis(distributions.IntDistribution(0, len(values) - 1), sorted(values).__getitem__)
    return _Axis(distributions.CategoricalDistribution(range(len(values))), values.__getitem__)
