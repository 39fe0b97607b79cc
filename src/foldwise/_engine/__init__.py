"""Fits and scores candidates on splits. Other packages import the engine from here alone."""

from foldwise._engine.execution.fitting import fit_whole
from foldwise._engine.execution.folds import Fold, cut_fold
from foldwise._engine.execution.round_spec import RoundSpec
from foldwise._engine.execution.scoring import (
    METHODS,
    default_metric,
    is_sklearn_function,
    methods_of,
)
from foldwise._engine.inner_cv import GroupedSplitter, cv_holders, groups_inside
from foldwise._engine.notices import capture_warnings, cause_of, route_warnings
from foldwise._engine.planning.explain import Plan, explain
from foldwise._engine.refit import refit_by_rule, refit_plainly
from foldwise._engine.request import Data, FitResult, Options, RequestedOutputs, Split
from foldwise._engine.run import Candidates, Run, plan_round, warn_left_out
from foldwise._engine.scheduling.placement import ThreadSafety, assess_thread_safety

__all__ = [
    "METHODS",
    "Candidates",
    "Data",
    "FitResult",
    "Fold",
    "GroupedSplitter",
    "Options",
    "Plan",
    "RequestedOutputs",
    "RoundSpec",
    "Run",
    "Split",
    "ThreadSafety",
    "assess_thread_safety",
    "capture_warnings",
    "cause_of",
    "cut_fold",
    "cv_holders",
    "default_metric",
    "explain",
    "fit_whole",
    "groups_inside",
    "is_sklearn_function",
    "methods_of",
    "plan_round",
    "refit_by_rule",
    "refit_plainly",
    "route_warnings",
    "warn_left_out",
]
