"""The best family's final tuning and fit, within the time that is left."""

from collections import Counter
from dataclasses import dataclass

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from foldwise._nested.results import NestedResult
from foldwise._utils.typing import Estimator
from foldwise.study._models.budget import Budget
from foldwise.study._models.catalogue import ModelFamily
from foldwise.study._problem.problem import StudyProblem
from foldwise.study._runner import StudyRunner

# If the final fit is estimated to take longer than this, it gets a sample of the rows.
_MAX_FIT_SECONDS = 600.0


@dataclass
class Winner:
    """The best family, its result on `problem`, and its pipeline once that is fitted."""

    family: ModelFamily
    result: NestedResult
    problem: StudyProblem
    budget: Budget
    runner: StudyRunner
    pipeline: Pipeline = None
    search: Estimator | None = None
    fitted_rows: int = 0

    @property
    def fold_seconds(self) -> float:
        """The estimated seconds of one outer fold."""
        return self.budget.fold_seconds(self.family, self.budget.tunings[self.family.name])

    @property
    def measured_fold_seconds(self) -> float:
        """What one outer fold took."""
        return self.result.seconds / len(self.result.splits)

    @property
    def slowdown(self) -> float:
        """Measured over estimated time; 1 without a deadline, so that such a study repeats."""
        return self.measured_fold_seconds / self.fold_seconds if self.runner.is_timed else 1.0

    def rows_within(self, seconds: float, n_rows: int) -> int:
        """Return how many of the rows one fit can take in that time."""
        costs = self.family.cost.seconds, self.family.encode_seconds
        while n_rows > 200 and self.slowdown * sum(cost(n_rows) for cost in costs) > seconds:
            n_rows = int(0.8 * n_rows)
        return n_rows

    def tune(self) -> None:
        """Tune once more on all compared rows; short of time, take what most folds chose."""
        if (
            self.family.grid
            and self.runner.seconds_left() > 2.5 * self.slowdown * self.fold_seconds
        ):
            search = self.runner.search(self.family, self.problem, self.budget)
            self.search = self.runner.fit(search, self.problem)
            self.pipeline, self.fitted_rows = self.search.best_estimator_, len(self.problem.y)
            return
        choices = self.result.chosen_params
        usual = Counter(map(repr, choices)).most_common(1)[0][0]
        chosen = next(choice for choice in choices if repr(choice) == usual)
        self.pipeline = clone(self.family.pipeline).set_params(**chosen)

    def fit_on(self, whole: StudyProblem) -> None:
        """Fit the tuned pipeline on these rows, or on as many as there is time for.

        It never gets fewer rows than it was compared on, or the score would not describe it.
        """
        seconds = min(0.6 * self.runner.seconds_left(), _MAX_FIT_SECONDS)
        n_rows = max(self.rows_within(seconds, len(whole.y)), len(self.problem.y))
        if n_rows > self.fitted_rows:
            rows = whole.sample(n_rows)
            self.pipeline, self.fitted_rows = self.runner.fit(self.pipeline, rows), len(rows.y)
