"""The types of the public functions' and searches' arguments, and the checks on them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from os import PathLike
from typing import Any, cast

import numpy as np

from foldwise._compat import Interval, validate_params
from foldwise._compat.parameters import _parameter_constraints, _skl_parameter_constraints
from foldwise._engine import route_warnings
from foldwise._utils.docstrings import documented
from foldwise._utils.typing import ArrayLike, Params, Scorer, Splitter

type CheckpointPath = str | PathLike[str] | None
type CVLike = int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]] | None
type Scoring = str | Scorer | None
type MultiScoring = Scoring | Iterable[str] | Mapping[str, str | Scorer]
type Refit = bool | str | Callable[[Mapping[str, Any]], int]
type RandomStateLike = int | np.random.RandomState | None
type ParamSpace = Params | Sequence[Params]  # Values or a distribution for each parameter.
type Constraints = Mapping[str, object]  # As scikit-learn's validate_params takes them.

_SECONDS = [Interval(Real, 0, None, closed="neither"), None]
_RUN_CONSTRAINTS: Constraints = {
    "progress": ["boolean"],
    "exact": ["boolean"],
    "checkpoint": [str, PathLike, None],
    "fit_timeout": _SECONDS,
    "max_time": _SECONDS,
}


def search_constraints(base: type, **own: object) -> dict[str, object]:
    """Return the constraints of the search class `base`, with foldwise's and a subclass's `own`."""
    return {**_parameter_constraints(base), **_RUN_CONSTRAINTS, **own}


def public_function[Public: Callable[..., Any]](
    constraints: Constraints,
) -> Callable[[Public], Public]:
    """Check a function's arguments, route its fits' warnings, and complete its docstring."""
    check = validate_params(
        {**constraints, **_RUN_CONSTRAINTS}, prefer_skip_nested_validation=False
    )

    def decorate(function: Public) -> Public:
        return cast(Public, route_warnings()(check(documented(function))))

    return decorate


def replaces[Public: Callable[..., Any]](
    original: Callable[..., Any],
) -> Callable[[Public], Public]:
    """Apply `public_function` with the constraints of scikit-learn's function `original`."""
    return public_function(_skl_parameter_constraints(original))
