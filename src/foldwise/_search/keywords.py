"""The keywords that foldwise adds to scikit-learn's: their limits and their documentation."""

import inspect
from collections.abc import Callable
from numbers import Real
from os import PathLike
from typing import Any, TypeVar, cast

from foldwise._compat import Interval, validate_params
from foldwise._engine import route_warnings

Public = TypeVar("Public", bound=Callable[..., Any])
CheckpointPath = str | PathLike[str] | None

_SECONDS = [Interval(Real, 0, None, closed="neither"), None]
CONSTRAINTS: dict[str, Any] = {
    "progress": ["boolean"],
    "exact": ["boolean"],
    "checkpoint": [str, PathLike, None],
    "fit_timeout": _SECONDS,
    "max_time": _SECONDS,
}

_PASSAGES = {
    "{run_keywords}": """\
progress : bool, default=True
    Show a progress bar in terminals and notebooks once the run has lasted two seconds.
exact : bool, default=True
    If false, a model may be reached by a quicker route than scikit-learn's: to at least the
    estimator's tolerance, or from the same distribution.
checkpoint : str or path, optional
    A file that keeps each score as it is computed. Running again computes only what is missing.
fit_timeout : float, optional
    Seconds after which one fit, with its scoring, is stopped and counts as failed.
max_time : float, optional
    Seconds after which the run ends with what it has; a refit comes on top.""",
    "{search_attributes}": """\
plan_ : Plan
    What was shared, and what was not and why.
failures_, warnings_ : list of Notice
    What went wrong in the fits, by cause, with counts and an example candidate.
n_left_out_ : int
    How many candidates ``max_time`` or Ctrl-C left out of ``cv_results_``.""",
}


def documented(public: Public) -> Public:
    """Fill the passages that many docstrings share into this one."""
    text = inspect.cleandoc(public.__doc__ or "")
    for mark, passage in _PASSAGES.items():
        text = text.replace(mark, passage)
    public.__doc__ = text
    return public


def replaces(original: Any) -> Callable[[Public], Public]:
    """Check a function's arguments as scikit-learn's `original` does, and ours as well."""
    constraints = {**original._skl_parameter_constraints, **CONSTRAINTS}
    check = validate_params(constraints, prefer_skip_nested_validation=False)

    def decorate(function: Public) -> Public:
        return cast(Public, route_warnings()(check(documented(function))))

    return decorate
