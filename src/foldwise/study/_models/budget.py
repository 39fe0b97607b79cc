"""Fits a study into its time: how many folds and rows, and how finely each family is tuned.

All times are estimated seconds of one core, from `costs`. The constants and shares here are rough
estimates too; they decide when folds, rows and optional families are given up.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from foldwise.study._models.catalogue import ModelFamily
from foldwise.study._problem.splitter import N_FOLDS, N_INNER_FOLDS

# What starting Python, the workers and the report take, whatever the table.
_OVERHEAD_SECONDS = 5.0
# The most that a comparison is planned to take.
_MAX_SECONDS = 140.0
# For fewer than so many rows: the seconds to aim for.
_AIMED_SECONDS = ((1000, 6.0), (10_000, 55.0), (math.inf, math.inf))
# A smaller sample saves little, and gives rare classes more than their share.
_MIN_SAMPLE_ROWS = 2000


@dataclass(frozen=True)
class Tuning:
    """A family's inner validation: `n_splits` folds, training on at most `max_rows`."""

    n_splits: int
    max_rows: int | None = None


@dataclass
class Budget:
    """The outer folds and rows that all families share, and each family's tuning."""

    n_splits: int
    n_rows: int
    tunings: dict[str, Tuning] = field(default_factory=dict)

    @property
    def n_training_rows(self) -> float:
        """Return how many rows an outer fold trains on."""
        return self.n_rows * (1 - 1 / N_FOLDS)

    def fold_seconds(self, family: ModelFamily, tuning: Tuning) -> float:
        """Estimate what tuning, fitting and scoring the family takes on one outer fold."""
        inner = min(self.n_training_rows * (1 - 1 / N_INNER_FOLDS), tuning.max_rows or math.inf)
        cost = family.cost
        search = family.encode_seconds(inner) + cost.fits_per_grid * cost.seconds(inner)
        # The fitted model then predicts its training rows and, in several ways, its test rows.
        fit = 2.5 * family.encode_seconds(self.n_training_rows)
        return tuning.n_splits * search + fit + 1.3 * cost.seconds(self.n_training_rows)

    def seconds(self, family: ModelFamily, tuning: Tuning) -> float:
        """Estimate what the family takes on all outer folds."""
        return self.n_splits * self.fold_seconds(family, tuning)


def plan_budget(
    families: list[ModelFamily], n_rows: int, max_time: float | None, n_cores: int
) -> Budget:
    """Return the most thorough plan that fits. Families without a tuning in it are skipped."""
    # `seconds` is the aim. Rows and folds are given up only to stay within `max_seconds`.
    max_seconds = _MAX_SECONDS
    if max_time is not None:
        available = 0.45 * max(max_time - _OVERHEAD_SECONDS, 1) * min(n_cores, N_FOLDS)
        max_seconds = min(max_seconds, available)
    seconds = min(max_seconds, next(aim for rows, aim in _AIMED_SECONDS if n_rows < rows))
    needed = [family for family in families if not family.optional]
    for budget in _shrinking_budgets(n_rows):
        cheapest = _tuning_levels(budget.n_training_rows)[0]
        required = sum(budget.seconds(family, cheapest) for family in needed)
        if required <= (0.3 * seconds if budget.n_splits > N_FOLDS else 0.7 * max_seconds):
            break
    seconds = min(max(seconds, 1.5 * required), max_seconds)
    # An optional family is skipped if it would take half of the time.
    affordable = [
        f for f in families if not f.optional or budget.seconds(f, cheapest) < seconds / 2
    ]
    budget.tunings = _allocate(affordable, budget, seconds - required)
    return budget


def _allocate(families: list[ModelFamily], budget: Budget, spare: float) -> dict[str, Tuning]:
    """Spend the `spare` seconds on optional families, and then on finer tuning."""
    levels = _tuning_levels(budget.n_training_rows)
    level_of = {family.name: 0 for family in families if not family.optional}
    for family in families:
        cost = budget.seconds(family, levels[0])
        if family.optional and cost <= spare:
            level_of[family.name], spare = 0, spare - cost

    def next_cost(family: ModelFamily) -> float:
        current, finer = levels[level_of[family.name] :][:2]
        return budget.seconds(family, finer) - budget.seconds(family, current)

    # The cheapest refinement comes first, for as long as there is time.
    while refinable := [f for f in families if level_of.get(f.name, math.inf) < len(levels) - 1]:
        family = min(refinable, key=next_cost)
        if (spare := spare - next_cost(family)) < 0:
            break
        level_of[family.name] += 1
    return {f.name: levels[level_of[f.name]] for f in families if f.name in level_of}


def _shrinking_budgets(n_rows: int) -> Iterator[Budget]:
    if n_rows < 10_000:
        yield Budget(2 * N_FOLDS, n_rows)
    yield Budget(N_FOLDS, n_rows)
    # A small table keeps all its folds, as fewer would give a useless interval.
    n_splits = N_FOLDS if n_rows < 5000 else 3
    yield Budget(n_splits, n_rows)
    while n_rows > _MIN_SAMPLE_ROWS:
        n_rows = max(int(0.7 * n_rows), _MIN_SAMPLE_ROWS)
        yield Budget(N_FOLDS if n_rows < 5000 else n_splits, n_rows)


def _tuning_levels(n_rows: float) -> list[Tuning]:
    """Return ways to tune, from the cheapest."""
    samples = (2000 * 2**power for power in range(20))
    sampled = [Tuning(1, rows) for rows in samples if rows < n_rows / 2]
    return [*sampled, Tuning(1), Tuning(2), Tuning(N_INNER_FOLDS)]
