"""Fits and scores candidates on splits. Other packages import the engine from here alone.

A client opens a `Run` on its `Data`, says in `RequestedOutputs` what to keep of each fit, and calls
`Run.evaluate` for each round and `Run.refit` for the winner.
"""

from foldwise._engine.context import current_parent_fit
from foldwise._engine.execution.fitting import fit_with_groups
from foldwise._engine.execution.folds import Fold
from foldwise._engine.inner_cv import GroupedSplitter, cv_holders
from foldwise._engine.notices import capture_warnings, cause_of, route_warnings
from foldwise._engine.planning.explain import Plan
from foldwise._engine.preparation import explain_round
from foldwise._engine.request import Candidates, Data, FitResult, Options, RequestedOutputs, Split
from foldwise._engine.run import Run, warn_left_out

__all__ = [
    "Candidates",
    "Data",
    "FitResult",
    "Fold",
    "GroupedSplitter",
    "Options",
    "Plan",
    "RequestedOutputs",
    "Run",
    "Split",
    "capture_warnings",
    "cause_of",
    "current_parent_fit",
    "cv_holders",
    "explain_round",
    "fit_with_groups",
    "route_warnings",
    "warn_left_out",
]
