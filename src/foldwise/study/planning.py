"""Settles, before anything is fitted, which families meet on which rows and folds."""

from dataclasses import dataclass

from foldwise.study.effort import Effort, plan_effort
from foldwise.study.families import Family
from foldwise.study.folds import Rows
from foldwise.study.holdout import hold_out
from foldwise.study.lineup import line_up
from foldwise.study.problem import Problem
from foldwise.tables.options import InputError


@dataclass(frozen=True)
class StudyPlan:
    """The rows of `whole` that are `kept` for choosing, `compared` on, and `held` for a test."""

    whole: Problem
    kept: Problem
    compared: Problem
    held: Problem | None
    splits: list[tuple[Rows, Rows]]
    families: dict[str, Family]
    skipped: dict[str, str]
    effort: Effort
    limits: list[str]


def plan_study(whole: Problem, n_cores: int) -> StudyPlan:
    """Return the plan, or refuse a problem that cannot be validated."""
    settings, limits = whole.settings, []
    kept, held = hold_out(whole, settings.test_size) if settings.test_size else (whole, None)
    families, skipped = line_up(whole)
    effort = plan_effort(families, len(kept.y), settings.max_time, n_cores)
    if settings.max_time and effort.rows < len(kept.y):
        families, skipped = line_up(whole, light=True)
        effort = plan_effort(families, len(kept.y), settings.max_time, n_cores)
        limits.append("Forests and boosting have fewer trees and smaller grids, to save time.")
    entered = {family.name: family for family in families if family.name in effort.tunings}
    too_slow = "too slow for this table in the time; --models can ask for it"
    skipped |= {family.name: too_slow for family in families if family.name not in entered}
    limits += _describe_effort(effort, len(kept.y), entered)
    compared = kept.sample(effort.rows)
    splits = _outer_splits(compared, effort)
    return StudyPlan(whole, kept, compared, held, splits, entered, skipped, effort, limits)


def _outer_splits(problem: Problem, effort: Effort) -> list[tuple[Rows, Rows]]:
    usable = problem.outer_splits(effort.count)
    if len(usable) < 2:
        remedy = "Lower --gap, choose" if problem.settings.gap else "Choose"
        raise InputError(
            f"Split by {problem.split.kind}, too few folds have enough rows of each class on both "
            f"sides. {remedy} another --split or --metric, or collect more rows."
        )
    return usable


def _describe_effort(effort: Effort, n_rows: int, families: dict[str, Family]) -> list[str]:
    limits = []
    if effort.rows < n_rows:
        limits.append(f"All families were compared on one sample of about {effort.rows:,} rows.")
    for name, tuning in effort.tunings.items():
        if tuning.most_rows and families[name].grid:
            limits.append(f"{name} was tuned on {tuning.most_rows:,} rows of each training fold.")
    return limits
