"""Reads a LogisticRegression's penalty from its several spellings."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from foldwise._compat.linear import _check_solver
from foldwise._rules.linear.family import blank
from foldwise.sharing.rule import StepAside
from foldwise.sharing.spec import Spec


class Penalty(NamedTuple):
    """The ``C`` that takes effect, infinite for no penalty, and the L1 share."""

    C: Any
    l1_ratio: float


def read_penalty(params: Mapping[str, Any]) -> Penalty:
    """Return the penalty, or raise `StepAside` if ``fit`` would refuse the parameters."""
    name, ratio = params["penalty"], params["l1_ratio"]
    if name == "deprecated":
        name = {0: "l2", 1: "l1"}.get(ratio or 0, "elasticnet") if params["C"] < np.inf else None
    ratio = {"l1": 1.0, "elasticnet": ratio}.get(name, 0.0)
    try:
        _check_solver(params["solver"], name, params["dual"])
    except ValueError:
        raise StepAside("its solver does not take this penalty") from None
    if ratio is None or (params["dual"] and ratio):
        raise StepAside("l1_ratio is missing, or does not go with dual")
    return Penalty(np.inf if name is None else params["C"], float(ratio))


def warn_of_spelling(spec: Spec) -> None:
    """Issue the warnings that ``fit`` has for the parameters, by letting it run up to the data."""
    params = spec.params
    usual = params["penalty"] == "deprecated" and params["n_jobs"] is None
    if not usual or params["l1_ratio"] is None or params["C"] == np.inf:
        with suppress(_ReachedData):
            blank(spec).fit(_Tripwire(), [0])


class _ReachedData(Exception):
    """``fit`` has done with its parameters."""


class _Tripwire:
    def __array__(self, *args: Any, **keywords: Any) -> Any:
        raise _ReachedData
