"""Hands a study's work to the engine, with its cores, its checkpoint and its deadline."""

import math
import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sklearn.pipeline import Pipeline

from foldwise import _engine as engine
from foldwise._nested.flat import FlatFamily, compare_flat
from foldwise._nested.outer_fold import fit_family
from foldwise._nested.results import Comparison
from foldwise._nested.run import NestedArguments
from foldwise._nested.verdict import BLEND
from foldwise._search.routing import route_to_estimator
from foldwise.study._models.catalogue import ModelFamily
from foldwise.study._problem.problem import StudyProblem
from foldwise.study._problem.splitter import Split

# A fit_timeout that only moves fits into worker processes.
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

    def compare(
        self,
        families: Iterable[ModelFamily],
        problem: StudyProblem,
        splits: list[Split],
        seconds: float,
    ) -> Comparison:
        """Compare on these splits, within `seconds` if there is a deadline."""
        # In this process, the fit of an unknown estimator could not be stopped at the deadline.
        isolates = self.is_timed and self.has_custom_models and os.name == "posix"
        options = engine.Options(
            self.n_jobs,
            progress=self.progress,
            exact=False,
            checkpoint=self.checkpoint,
            fit_timeout=_NEVER if isolates else None,
            max_time=max(round(seconds, 1), 0.1) if self.is_timed else None,
        )
        arguments = NestedArguments(
            problem.X,
            problem.y,
            cv=splits,
            groups=problem.strategy.groups,
            sample_weight=problem.weights,
            scoring=problem.metric.name,
            options=options,
        )
        flat = {
            f.name: FlatFamily(f.pipeline, list(map(f.pipeline_params, f.candidates)), f.candidates)
            for f in families
        }
        return compare_flat(flat, arguments, blend=not (problem.settings.simple or BLEND in flat))

    def fit(
        self, pipelines: Sequence[Pipeline], problem: StudyProblem, splits: Sequence[Split] = ()
    ) -> list[list[Pipeline]]:
        """Return clones that are fitted on each split's training rows, or else on all rows."""
        given = {"groups": problem.strategy.groups, "sample_weight": problem.weights}
        params = {name: value for name, value in given.items() if value is not None}
        options = engine.Options(self.n_jobs, exact=False, progress=False)
        if len(pipelines) == 1 and not splits:  # Alone, it gets all the cores.
            return [[fit_family(pipelines[0], engine.Data(problem.X, problem.y, params), options)]]
        template = Pipeline([("family", pipelines[0])])
        data = route_to_estimator(template, problem.X, problem.y, params)
        pairs = [engine.Split(*split) for split in splits] or [engine.Split(None, None)]
        with engine.Run(data, engine.RequestedOutputs(estimators=True), options) as run:
            candidates = [{"family": pipeline} for pipeline in pipelines]
            rows: list[list[Any]] = run.evaluate(template, candidates, pairs, len(pairs))
        return [[result.estimator[0] for result in column] for column in zip(*rows, strict=True)]
