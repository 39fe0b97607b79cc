"""Hands a study's work to the engine, with its cores, its checkpoint and its deadline."""

import math
import os
import time
from dataclasses import dataclass
from pathlib import Path

from sklearn.pipeline import Pipeline

from foldwise._engine import Data, Options
from foldwise._nested.comparison import compare
from foldwise._nested.outer_fold import fit_family
from foldwise._nested.results import Comparison
from foldwise._search.grid import GridSearchCV
from foldwise._utils.typing import Estimator
from foldwise.study._models.budget import Budget
from foldwise.study._models.catalogue import ModelFamily
from foldwise.study._problem.problem import StudyProblem
from foldwise.study._problem.splitter import N_INNER_FOLDS, Split

# A fit_timeout that only moves fits into worker processes. It is part of a checkpoint's keys, so it
# must not vary with the time left.
_NEVER = 1e6


@dataclass
class StudyRunner:
    """How a study's fits are run. `deadline` is on the clock of `time.monotonic`."""

    n_jobs: int | None
    progress: bool
    checkpoint: Path | None
    deadline: float = math.inf
    has_custom_models: bool = False

    @property
    def is_timed(self) -> bool:
        """Tell whether there is a deadline."""
        return self.deadline < math.inf

    def seconds_left(self) -> float:
        """Return the seconds until the deadline."""
        return self.deadline - time.monotonic()

    def search(
        self, family: ModelFamily, problem: StudyProblem, budget: Budget
    ) -> GridSearchCV | Pipeline:
        """Return the family's search, or its pipeline if it has no grid."""
        if not family.grid:
            return family.pipeline
        tuning = budget.tunings[family.name]
        return GridSearchCV(
            family.pipeline,
            {f"model__{name}": values for name, values in family.grid.items()},
            cv=problem.splitter(N_INNER_FOLDS, tuning.n_splits, tuning.max_rows),
            scoring=problem.metric.name,
            progress=False,
            exact=False,
        )

    def compare(
        self,
        estimators: dict[str, Estimator],
        problem: StudyProblem,
        splits: list[Split],
        seconds: float,
    ) -> Comparison:
        """Compare on these splits, within `seconds` if there is a deadline."""
        # In this process, the fit of an unknown estimator could not be stopped at the deadline.
        isolates = self.is_timed and self.has_custom_models and os.name == "posix"
        return compare(
            estimators,
            problem.X,
            problem.y,
            cv=splits,
            groups=problem.strategy.groups,
            sample_weight=problem.weights,
            scoring=problem.metric.name,
            refit=False,
            n_jobs=self.n_jobs,
            progress=self.progress,
            exact=False,
            checkpoint=self.checkpoint,
            fit_timeout=_NEVER if isolates else None,
            max_time=max(round(seconds, 1), 0.1) if self.is_timed else None,
        )

    def fit(self, estimator: Estimator, problem: StudyProblem) -> Estimator:
        """Return a clone of a search or a pipeline, fitted on all the problem's rows."""
        given = {"groups": problem.strategy.groups, "sample_weight": problem.weights}
        params = {name: value for name, value in given.items() if value is not None}
        options = Options(self.n_jobs, exact=False, progress=False, checkpoint=self.checkpoint)
        return fit_family(estimator, Data(problem.X, problem.y, params), options)
