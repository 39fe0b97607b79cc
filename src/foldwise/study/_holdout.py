"""Sets rows aside until the very end, in the way in which the study splits."""

import numpy as np
from sklearn.model_selection import train_test_split

from foldwise.study._problem.build import MIN_ROWS
from foldwise.study._problem.problem import StudyProblem
from foldwise.tables._errors import InputError, option_name


def hold_out(problem: StudyProblem, share: float) -> tuple[StudyProblem, StudyProblem]:
    """Return the rows to compare on, and the test rows."""
    split, settings = problem.split, problem.settings
    units = np.arange(len(problem.y)) if split.units is None else split.units
    distinct, first = np.unique(units, return_index=True)
    too_few = InputError(
        f"{option_name('test_size')} {share} leaves too few rows or classes on one side."
    )
    try:
        kept, held = train_test_split(
            distinct,
            test_size=share,
            shuffle=split.kind != "time",
            stratify=problem.strata[first] if split.kind == "random" else None,
            random_state=settings.seed,
        )
    except ValueError:
        raise too_few from None
    kept = kept[: max(len(kept) - settings.gap, 0)]
    train, test = (problem.take(np.flatnonzero(np.isin(units, part))) for part in (kept, held))
    needed = 2 if problem.metric.reads in ("labels", "numbers") else len(problem.labels)
    if len(train.y) < MIN_ROWS or len(np.unique(test.y)) < needed:
        raise too_few
    return train, test
