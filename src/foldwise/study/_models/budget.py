"""Fits a study into its time: how many folds and rows, and how finely each family is tuned."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from foldwise.study._models.catalogue import ModelOption
from foldwise.study._problem.splitter import N_FOLDS, N_INNER_FOLDS

# What starting Python, the workers and the report take, whatever the table.
_OVERHEAD_SECONDS = 5.0
_MOST_SECONDS = 140.0
# A smaller sample saves little, and gives rare classes more than their share.
_FEWEST_SAMPLED = 2000


@dataclass(frozen=True)
class Tuning:
    """A family's inner validation: `count` folds, training on at most `most_rows`."""

    count: int
    most_rows: int | None = None


@dataclass
class Budget:
    """The outer folds and rows that all families share, and each family's tuning."""

    count: int
    rows: int
    tunings: dict[str, Tuning] = field(default_factory=dict)

    @property
    def trained_rows(self) -> float:
        """Return how many rows an outer fold trains on."""
        return self.rows * (1 - 1 / N_FOLDS)

    def fold_seconds(self, family: ModelOption, tuning: Tuning) -> float:
        """Guess what tuning, fitting and scoring the family takes on one outer fold."""
        inner = min(self.trained_rows * (1 - 1 / N_INNER_FOLDS), tuning.most_rows or math.inf)
        search = family.encode_seconds(inner) + family.grid_fits * family.fit_seconds(inner)
        # The fitted model then predicts its training rows and, in several ways, its test rows.
        fit = 2.5 * family.encode_seconds(self.trained_rows)
        return tuning.count * search + fit + 1.3 * family.fit_seconds(self.trained_rows)

    def seconds(self, family: ModelOption, tuning: Tuning) -> float:
        """Guess what the family takes on all outer folds."""
        return self.count * self.fold_seconds(family, tuning)


def plan_budget(
    families: list[ModelOption], n_rows: int, max_time: float | None, n_cores: int
) -> Budget:
    """Return the most thorough plan that fits. Families without a tuning in it are skipped."""
    # Both are seconds of one core. Rows and folds are given up only to stay within `most`.
    most = _MOST_SECONDS
    if max_time is not None:
        most = min(most, 0.45 * max(max_time - _OVERHEAD_SECONDS, 1) * min(n_cores, N_FOLDS))
    seconds = min(most, 6.0 if n_rows < 1000 else 55.0 if n_rows < 10_000 else most)
    needed = [family for family in families if not family.optional]
    for effort in _shrinking(n_rows):
        cheapest = _tunings(effort.trained_rows)[0]
        spent = sum(effort.seconds(family, cheapest) for family in needed)
        if spent <= (0.3 * seconds if effort.count > N_FOLDS else 0.7 * most):
            break
    seconds = min(max(seconds, 1.5 * spent), most)
    # No family that could be spared gets half of the time.
    fair = [f for f in families if not f.optional or effort.seconds(f, cheapest) < seconds / 2]
    effort.tunings = _share_out(fair, effort, seconds - spent)
    return effort


def _share_out(families: list[ModelOption], effort: Budget, spare: float) -> dict[str, Tuning]:
    """Spend the `spare` seconds on optional families, and then on finer tuning."""
    ladder = _tunings(effort.trained_rows)
    steps = {family.name: 0 for family in families if not family.optional}
    for family in families:
        cost = effort.seconds(family, ladder[0])
        if family.optional and cost <= spare:
            steps[family.name], spare = 0, spare - cost

    def next_cost(family: ModelOption) -> float:
        now, then = ladder[steps[family.name] :][:2]
        return effort.seconds(family, then) - effort.seconds(family, now)

    # The cheapest refinement comes first, for as long as there is time.
    while open_to := [f for f in families if steps.get(f.name, math.inf) < len(ladder) - 1]:
        family = min(open_to, key=next_cost)
        if (spare := spare - next_cost(family)) < 0:
            break
        steps[family.name] += 1
    return {f.name: ladder[steps[f.name]] for f in families if f.name in steps}


def _shrinking(n_rows: int) -> Iterator[Budget]:
    if n_rows < 10_000:
        yield Budget(2 * N_FOLDS, n_rows)
    yield Budget(N_FOLDS, n_rows)
    # Fewer folds of few rows would say next to nothing.
    count = N_FOLDS if n_rows < 5000 else 3
    yield Budget(count, n_rows)
    while n_rows > _FEWEST_SAMPLED:
        n_rows = max(int(0.7 * n_rows), _FEWEST_SAMPLED)
        yield Budget(N_FOLDS if n_rows < 5000 else count, n_rows)


def _tunings(n_rows: float) -> list[Tuning]:
    """Return ways to tune, from the cheapest."""
    samples = (2000 * 2**power for power in range(20))
    sampled = [Tuning(1, rows) for rows in samples if rows < n_rows / 2]
    return [*sampled, Tuning(1), Tuning(2), Tuning(N_INNER_FOLDS)]
