"""Decides, before anything is fitted, which families are compared on which rows and splits."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.model_selection import train_test_split

from foldwise.study._models.budget import plan_budget
from foldwise.study._models.catalogue import BUILT_IN, ModelFamily
from foldwise.study._models.choose import choose_families
from foldwise.study._models.profile import Profile
from foldwise.study._problem.build import MIN_ROWS
from foldwise.study._problem.problem import StudyProblem
from foldwise.study._problem.splitter import Split
from foldwise.tables._errors import InputError, option, option_name

_ROUGH_ROWS = 2000
NO_TIME = "there was no time for it"


@dataclass(frozen=True)
class StudyPlan:
    """What a study will run.

    Attributes
    ----------
    whole : StudyProblem
        All usable rows. The saved model is fitted on them.
    kept, held : StudyProblem
        Those rows divided into training rows and a final test set; `held` is None without one.
    compared : StudyProblem
        The rows of `kept` that the families are compared on: all, or a sample.
    splits : list
        The outer splits of `compared`.
    families, skipped : dict
        The families that take part, and why each other one does not.
    limits : list of str
        Sentences for the report on where time was saved.
    """

    whole: StudyProblem
    kept: StudyProblem
    compared: StudyProblem
    held: StudyProblem | None
    splits: list[Split]
    families: dict[str, ModelFamily]
    skipped: dict[str, str]
    limits: list[str]


def plan_study(whole: StudyProblem) -> StudyPlan:
    """Return the plan, or refuse a problem that cannot be validated."""
    settings, limits = whole.settings, []
    kept, held = hold_out(whole, settings.test_size) if settings.test_size else (whole, None)
    families, skipped = choose_families(whole)
    size = len(kept.y), len(whole.labels)
    budget = plan_budget(families, *size, settings.max_time)
    if settings.max_time and budget.n_rows < len(kept.y):
        families, skipped = choose_families(whole, light=True)
        budget = plan_budget(families, *size, settings.max_time)
        limits.append("Forests and boosting have fewer trees and smaller grids, to save time.")
    entered = {family.name: family for family in families if family.name in budget.names}
    too_slow = f"{NO_TIME} on this table; {option('models')} can ask for it"
    skipped |= {family.name: too_slow for family in families if family.name not in entered}
    if budget.n_rows < len(kept.y):
        limits.append(f"All families were compared on one sample of about {budget.n_rows:,} rows.")
    compared = kept.sample(budget.n_rows)
    splits = _outer_splits(compared, budget.n_splits)
    return StudyPlan(whole, kept, compared, held, splits, entered, skipped, limits)


def plan_rough_study(plan: StudyPlan) -> StudyPlan:
    """Return a plan of a second or two, for when time ran out before anything was scored."""
    built_in = (name for name, family in plan.families.items() if not family.is_custom)
    family = BUILT_IN[next(built_in, "linear")](Profile(plan.whole, light=True))
    compared = plan.kept.sample(_ROUGH_ROWS)
    late = {name: NO_TIME for name in plan.families if name != family.name}
    limit = f"Time ran out, so a light {family.name} was scored on {len(compared.y):,} rows alone."
    return replace(
        plan,
        compared=compared,
        splits=_outer_splits(compared, 3),
        families={family.name: family},
        skipped=plan.skipped | late,
        limits=[limit],
    )


def _outer_splits(problem: StudyProblem, n_splits: int) -> list[Split]:
    usable = problem.splits(n_splits)
    if len(usable) < 2:
        remedy = f"Lower {option('gap')}, choose" if problem.settings.gap else "Choose"
        raise InputError(
            f"Split by {problem.strategy.kind}, too few folds have enough rows of each class on "
            f"both sides. {remedy} another {option('split')} or {option('metric')}, or collect "
            "more rows."
        )
    return usable


def hold_out(problem: StudyProblem, share: float) -> tuple[StudyProblem, StudyProblem]:
    """Return the rows to compare on and the test rows, divided by the problem's strategy."""
    strategy, settings = problem.strategy, problem.settings
    groups = np.arange(len(problem.y)) if strategy.groups is None else strategy.groups
    distinct, first = np.unique(groups, return_index=True)
    too_few = InputError(
        f"{option_name('test_size')} {share} leaves too few rows or classes on one side."
    )
    try:
        kept, held = train_test_split(
            distinct,
            test_size=share,
            shuffle=strategy.kind != "time",
            stratify=problem.strata[first] if strategy.kind == "random" else None,
            random_state=settings.seed,
        )
    except ValueError:
        raise too_few from None
    kept = kept[: max(len(kept) - settings.gap, 0)]
    train, test = (problem.take(np.flatnonzero(np.isin(groups, part))) for part in (kept, held))
    needed = 2 if problem.metric.reads in ("labels", "numbers") else len(problem.labels)
    if len(train.y) < MIN_ROWS or len(np.unique(test.y)) < needed:
        raise too_few
    return train, test
