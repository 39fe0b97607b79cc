"""What is done with the winner: its final fit, a second score, importances, a learning curve."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.utils import get_tags

from foldwise._metrics.replay import Replay, Responses
from foldwise._nested.results import NestedResult
from foldwise._runners.thread_limits import joblib_on_this_machine
from foldwise.study._models.budget import Budget
from foldwise.study._models.catalogue import ModelFamily
from foldwise.study._problem.problem import StudyProblem
from foldwise.study._problem.splitter import N_FOLDS, sample_rows
from foldwise.study._runner import StudyRunner

_SHUFFLES = 3
_MAX_SHUFFLED_COLUMNS = 100
_MAX_SHUFFLED_ROWS = 30_000
_CURVE_SHARES = (0.125, 0.25, 0.5, 1.0)
# One fit may be planned to take this long; a table that needs more is sampled.
_FINAL_SECONDS = 600.0
_EXTRA_SECONDS = 5.0


@dataclass
class Winner:
    """The best family, its result on `problem`, and its pipeline once that is fitted."""

    family: ModelFamily
    result: NestedResult
    problem: StudyProblem
    budget: Budget
    runner: StudyRunner
    pipeline: Any = None
    search: Any = None
    fitted_rows: int = 0

    @property
    def _fold_seconds(self) -> float:
        return self.budget.fold_seconds(self.family, self.budget.tunings[self.family.name])

    @property
    def pace(self) -> float:
        """Return how much slower than guessed the family was, where there is a clock to beat."""
        measured = self.result.seconds / len(self.result.splits)
        return measured / self._fold_seconds if self.runner.is_timed else 1.0

    def _rows_within(self, seconds: float, n_rows: int) -> int:
        """Return how many of the rows one fit can take in that time."""
        guesses = self.family.fit_seconds, self.family.encode_seconds
        while n_rows > 200 and self.pace * sum(guess(n_rows) for guess in guesses) > seconds:
            n_rows = int(0.8 * n_rows)
        return n_rows

    def tune(self) -> None:
        """Tune once more on all compared rows; short of time, take the folds' usual choice."""
        if self.family.grid and self.runner.seconds_left() > 2.5 * self.pace * self._fold_seconds:
            search = self.runner.search(self.family, self.problem, self.budget)
            self.search = self.runner.fit(search, self.problem)
            self.pipeline, self.fitted_rows = self.search.best_estimator_, len(self.problem.y)
            return
        choices = self.result.chosen_params
        usual = Counter(map(repr, choices)).most_common(1)[0][0]
        chosen = next(choice for choice in choices if repr(choice) == usual)
        self.pipeline = clone(self.family.pipeline).set_params(**chosen)

    def fit_on(self, whole: StudyProblem) -> None:
        """Fit the tuned pipeline on these rows, or on as many as there is time for."""
        n_rows = self._rows_within(
            min(0.6 * self.runner.seconds_left(), _FINAL_SECONDS), len(whole.y)
        )
        if n_rows > self.fitted_rows:
            rows = whole.sample(n_rows)
            self.pipeline, self.fitted_rows = self.runner.fit(self.pipeline, rows), len(rows.y)

    def other_score(self) -> NestedResult | None:
        """Tune and score the family under the other way to split, if there is one."""
        if (other := self.problem.other_strategy) is None:
            return None
        problem = replace(self.problem, split=other)
        if other.kind == "time":
            problem = problem.take(other.rows_in_order())
        search = self.runner.search(self.family, problem, self.budget)
        return self._validate(
            search, problem, problem.outer_splits(min(self.budget.n_splits, N_FOLDS))
        )

    def learning_curve(self) -> pd.DataFrame | None:
        """Score the tuned pipeline on growing samples of an outer fold's training rows."""
        rng = np.random.default_rng(self.problem.settings.seed)
        most = self._rows_within(
            min(self.runner.seconds_left() / 4, 3 * _EXTRA_SECONDS), len(self.problem.y)
        )
        chosen = self.result.splits[-2:] if self._fold_seconds < 2 else self.result.splits[-1:]
        splits = [
            (train[sample_rows(self.problem.strata[train], size, rng)], test)
            for train, test in chosen
            for share in _CURVE_SHARES
            if (size := int(share * min(len(train), most))) >= self._fewest_rows()
        ]
        if len(splits) <= len(chosen) or len(splits) % len(chosen):
            return None
        result = self._validate(self.pipeline, self.problem, splits)
        if result is None or len(result.splits) < len(splits):
            return None
        sizes = [len(train) for train, _ in splits]
        columns = {"rows": sizes, "train": result.train_scores, "test": result.outer_scores}
        step = np.arange(len(splits)) % (len(splits) // len(chosen))
        return pd.DataFrame(columns).groupby(step).mean().dropna()

    def _fewest_rows(self) -> int:
        return max(int(getattr(self.pipeline[-1], "n_neighbors", 0)) + 1, 10)

    def _validate(
        self, model: Any, problem: StudyProblem, splits: list[Any]
    ) -> NestedResult | None:
        if len(splits) > 1 and self.runner.seconds_left() > 0.5:
            with suppress(TimeoutError, ValueError):
                name, seconds = self.family.name, 0.6 * self.runner.seconds_left()
                return self.runner.compare({name: model}, problem, splits, seconds).best
        return None

    def importances(self) -> pd.Series | None:
        """Return how far the score on held-out rows falls when each column is shuffled."""
        problem, left = self.problem, self.runner.seconds_left()
        train, test = self.result.splits[-1]
        if len(problem.features) > _MAX_SHUFFLED_COLUMNS or left < 1:
            return None
        n_rows = self._rows_within(min(left / 4, _EXTRA_SECONDS), len(train))
        pipeline = self.runner.fit(self.pipeline, problem.take(train).sample(n_rows))
        # Predicting a row takes some models as long as fitting on one.
        affordable = min(_MAX_SHUFFLED_ROWS, 4 * self._rows_within(left / 8, _MAX_SHUFFLED_ROWS))
        held = problem.take(test).sample(max(affordable // _SHUFFLES // len(problem.features), 50))
        rng = np.random.default_rng(problem.settings.seed)
        copies = [held.X]
        for column in problem.features * _SHUFFLES:
            names = [each.name for each in problem.inputs if each.column == column]
            shuffled = held.X[names].iloc[rng.permutation(len(held.y))].set_axis(held.X.index)
            copies.append(pd.concat([held.X.drop(columns=names), shuffled], axis=1)[held.X.columns])
        intact, *scores = score_copies(pipeline, copies, held)
        falls = intact - np.reshape(scores, (_SHUFFLES, -1)).mean(axis=0)
        return pd.Series(falls, problem.features).dropna().sort_values(ascending=False)


def score_copies(pipeline: Any, copies: list[pd.DataFrame], problem: StudyProblem) -> list[float]:
    """Score versions of the problem's rows in one call of the pipeline, as each is slow."""
    wanted = {"scores": ("decision_function", "predict_proba"), "probabilities": ("predict_proba",)}
    methods = wanted.get(problem.metric.reads, ("predict",))
    method = next(name for name in methods if hasattr(pipeline, name))
    with joblib_on_this_machine():
        answers = getattr(pipeline, method)(pd.concat(copies))
    scorer, tags = get_scorer(problem.metric.name), get_tags(pipeline)
    classes = pipeline.classes_ if problem.labels else None
    replays = (
        Replay(Responses({method: part}, classes), tags, None)
        for part in np.split(answers, len(copies))
    )
    return [float(scorer(each, None, problem.y, sample_weight=problem.weights)) for each in replays]
