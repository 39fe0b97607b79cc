"""Fits a study into its time: how many folds and rows, and which families.

All times are estimated seconds of one core, from `costs`. The constants and shares here are rough
estimates too; they decide when folds, rows and optional families are given up. Nothing depends on
the machine, so a study gives the same model wherever it runs.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from foldwise.study._models.catalogue import ModelFamily
from foldwise.study._problem.splitter import N_FOLDS

# What starting Python, the workers and the report take, whatever the table.
_OVERHEAD_SECONDS = 5.0
# Of a time limit beyond that, what the comparison is planned to take on one core.
_SHARE_OF_LIMIT = 0.7
# The most that a comparison is planned to take.
_MAX_SECONDS = 140.0
# The seconds to aim for: on any table, and for each row of a target with one output.
_BASE_SECONDS, _SECONDS_PER_ROW = 8.0, 6e-4
# Further families help a regression more than they do a classification.
_FOR_NUMBERS = 1.6
# Repeats make intervals sharper, but not the model better, so they are only for small tables.
_MAX_REPEATED_SECONDS = 7.0
# A smaller sample saves little, and gives rare classes more than their share.
_MIN_SAMPLE_ROWS = 2000
# Every candidate's probabilities are kept: at most so many, of 8 bytes each.
_MAX_KEPT_VALUES = 40_000_000


class Budget(NamedTuple):
    """The folds and rows that all families share, and the names of those that take part."""

    n_splits: int
    n_rows: int
    names: tuple[str, ...] = ()

    def seconds(self, family: ModelFamily) -> float:
        """Estimate what the family takes on all the folds."""
        return self.n_splits * family.fold_seconds(self.n_rows * (1 - 1 / N_FOLDS))


def plan_budget(
    families: list[ModelFamily], n_rows: int, n_classes: int, max_time: float | None
) -> Budget:
    """Return the most thorough plan that fits."""
    # `seconds` is the aim. Rows and folds are given up only to stay within `max_seconds`.
    max_seconds = _MAX_SECONDS
    if max_time is not None:
        max_seconds = min(max_seconds, _SHARE_OF_LIMIT * max(max_time - _OVERHEAD_SECONDS, 1))
    needed = [family for family in families if not family.optional]
    values_per_row = max(n_classes, 1) * sum(len(family.candidates) for family in families)
    for budget in _shrinking_budgets(n_rows):
        required = sum(map(budget.seconds, needed))
        n_kept = values_per_row * budget.n_rows * budget.n_splits / N_FOLDS
        if required <= 0.7 * max_seconds and n_kept <= _MAX_KEPT_VALUES:
            break
    aim = _BASE_SECONDS + _SECONDS_PER_ROW * n_rows * math.sqrt(max(n_classes - 1, 1))
    aim *= 1 if n_classes else _FOR_NUMBERS
    seconds, spent, names = min(max(aim, 1.5 * required), max_seconds), required, []
    for family in families:
        cost = budget.seconds(family) * family.optional
        limit = min(seconds, _BASE_SECONDS) if family.seldom_helps else seconds
        if not cost or spent + cost <= limit:
            spent += cost
            names.append(family.name)
    repeats = budget.n_splits == N_FOLDS and 2 * spent <= min(_MAX_REPEATED_SECONDS, max_seconds)
    return Budget(budget.n_splits * (1 + repeats), budget.n_rows, tuple(names))


def _shrinking_budgets(n_rows: int) -> Iterator[Budget]:
    yield Budget(N_FOLDS, n_rows)
    # A small table keeps all its folds, as fewer would give a useless interval.
    n_splits = N_FOLDS if n_rows < 5000 else 3
    yield Budget(n_splits, n_rows)
    while n_rows > _MIN_SAMPLE_ROWS:
        n_rows = max(int(0.7 * n_rows), _MIN_SAMPLE_ROWS)
        yield Budget(N_FOLDS if n_rows < 5000 else n_splits, n_rows)
