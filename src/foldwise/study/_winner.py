"""The best family or blend, and its final fit within the time that is left."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sklearn.pipeline import Pipeline

from foldwise._nested.blend import as_member, voting_of
from foldwise._nested.results import Comparison, NestedResult
from foldwise.study._models.catalogue import ModelFamily
from foldwise.study._problem.problem import StudyProblem
from foldwise.study._problem.splitter import Split
from foldwise.study._runner import StudyRunner

# If the final fit is estimated to take longer than this, it gets a sample of the rows.
_MAX_FIT_SECONDS = 600.0


@dataclass
class Winner:
    """The winner of a comparison of `families` on `problem`, and its pipeline once it is fitted."""

    comparison: Comparison
    families: Mapping[str, ModelFamily]
    problem: StudyProblem
    runner: StudyRunner
    pipeline: Pipeline = None
    fitted_rows: int = 0

    @property
    def result(self) -> NestedResult:
        """Its scores and out-of-fold predictions."""
        return self.comparison.best

    @property
    def members(self) -> list[ModelFamily]:
        """The families in it: one, unless it is a blend."""
        found = self.comparison
        names = found.weights if found.is_blend else [found.best_name]
        return [self.families[name] for name in names]

    @property
    def fold_seconds(self) -> float:
        """The estimated seconds of its families' candidates on one fold."""
        n_rows = len(self.result.splits[-1][0])
        return sum(family.fold_seconds(n_rows) for family in self.members)

    @property
    def measured_fold_seconds(self) -> float:
        """What they took."""
        return self.result.seconds / len(self.result.splits)

    def rows_within(self, seconds: float, n_rows: int) -> int:
        """Return how many of the rows one fit can take in that time."""
        if self.runner.is_timed:  # Otherwise the clock must not count, so that a study repeats.
            seconds *= self.fold_seconds / self.measured_fold_seconds
        while n_rows > 200 and sum(f.fit_seconds(n_rows) for f in self.members) > seconds:
            n_rows = int(0.8 * n_rows)
        return n_rows

    def fit(self, problem: StudyProblem, splits: Sequence[Split] = ()) -> list[Pipeline]:
        """Return it fitted on each split's training rows, or else on all rows."""
        results = self.comparison.results
        pipelines = {f.name: f.configured(results[f.name].best_params) for f in self.members}
        if not self.comparison.is_blend:
            return [one for (one,) in self.runner.fit([*pipelines.values()], problem, splits)]
        members = [as_member(pipeline, len(problem.labels)) for pipeline in pipelines.values()]
        blends = (
            voting_of(dict(zip(pipelines, fitted, strict=True)), self.comparison.weights)
            for fitted in self.runner.fit(members, problem, splits)
        )
        return [Pipeline([("model", blend)]) for blend in blends]

    def fit_on(self, whole: StudyProblem) -> None:
        """Fit `pipeline` on these rows, or on as many as there is time for.

        It never gets fewer rows than it was compared on, or the score would not describe it.
        """
        seconds = min(0.6 * self.runner.seconds_left(), _MAX_FIT_SECONDS)
        n_rows = max(self.rows_within(seconds, len(whole.y)), len(self.problem.y))
        if n_rows > self.fitted_rows:
            rows = whole.sample(n_rows)
            (self.pipeline,), self.fitted_rows = self.fit(rows), len(rows.y)
