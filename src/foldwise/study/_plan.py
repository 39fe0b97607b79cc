"""Settles, before anything is fitted, which families meet on which rows and folds."""

from dataclasses import dataclass

from foldwise.study._holdout import hold_out
from foldwise.study._models.budget import Budget, plan_budget
from foldwise.study._models.catalogue import ModelOption
from foldwise.study._models.choose import choose_models
from foldwise.study._problem.problem import StudyProblem
from foldwise.study._problem.splitter import Rows
from foldwise.tables._errors import InputError, option


@dataclass(frozen=True)
class StudyPlan:
    """The rows of `whole` that are `kept` for choosing, `compared` on, and `held` for a test."""

    whole: StudyProblem
    kept: StudyProblem
    compared: StudyProblem
    held: StudyProblem | None
    splits: list[tuple[Rows, Rows]]
    families: dict[str, ModelOption]
    skipped: dict[str, str]
    effort: Budget
    limits: list[str]


def plan_study(whole: StudyProblem, n_cores: int) -> StudyPlan:
    """Return the plan, or refuse a problem that cannot be validated."""
    settings, limits = whole.settings, []
    kept, held = hold_out(whole, settings.test_size) if settings.test_size else (whole, None)
    families, skipped = choose_models(whole)
    effort = plan_budget(families, len(kept.y), settings.max_time, n_cores)
    if settings.max_time and effort.rows < len(kept.y):
        families, skipped = choose_models(whole, light=True)
        effort = plan_budget(families, len(kept.y), settings.max_time, n_cores)
        limits.append("Forests and boosting have fewer trees and smaller grids, to save time.")
    entered = {family.name: family for family in families if family.name in effort.tunings}
    too_slow = f"too slow for this table in the time; {option('models')} can ask for it"
    skipped |= {family.name: too_slow for family in families if family.name not in entered}
    limits += _describe_effort(effort, len(kept.y), entered)
    compared = kept.sample(effort.rows)
    splits = _outer_splits(compared, effort)
    return StudyPlan(whole, kept, compared, held, splits, entered, skipped, effort, limits)


def _outer_splits(problem: StudyProblem, effort: Budget) -> list[tuple[Rows, Rows]]:
    usable = problem.outer_splits(effort.count)
    if len(usable) < 2:
        remedy = f"Lower {option('gap')}, choose" if problem.settings.gap else "Choose"
        raise InputError(
            f"Split by {problem.split.kind}, too few folds have enough rows of each class on both "
            f"sides. {remedy} another {option('split')} or {option('metric')}, or collect more "
            f"rows."
        )
    return usable


def _describe_effort(effort: Budget, n_rows: int, families: dict[str, ModelOption]) -> list[str]:
    limits = []
    if effort.rows < n_rows:
        limits.append(f"All families were compared on one sample of about {effort.rows:,} rows.")
    for name, tuning in effort.tunings.items():
        if tuning.most_rows and families[name].grid:
            limits.append(f"{name} was tuned on {tuning.most_rows:,} rows of each training fold.")
    return limits
