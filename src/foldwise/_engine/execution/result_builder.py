"""Reads cells off fitted models: scores, predictions and estimators."""

import copy
import time
from typing import Any, NamedTuple

from sklearn.base import is_classifier

from foldwise._engine.execution.fold_sources import Supply
from foldwise._engine.execution.folds import Fold, Rows
from foldwise._engine.execution.round_spec import Job
from foldwise._engine.execution.scoring import Answers, Judge, Outcome, estimator_of
from foldwise._engine.execution.untrusted_step import state_digest
from foldwise._engine.planning.pipeline_steps import Path, assemble
from foldwise._engine.request import Cell
from foldwise.sharing.rule import Fitted, FittedEstimator, StepAside


class Batch(NamedTuple):
    """Models at `path` that were fitted on `fold`. For each: its candidates and its seconds.

    `errors` collects what shortcuts raise while the models are scored. Models that a rule made
    may have parts that are `shared`.
    """

    fitted: Fitted
    model: Any
    path: Path
    fold: Fold
    candidates: list[list[int]]
    seconds: list[float]
    errors: list[Exception]
    shared: bool = False


class Reader:
    """Makes the cells of one split."""

    def __init__(self, job: Job, judge: Judge, split_index: int) -> None:
        self._tree, self._measure = job.tree, job.measure
        self._judge, self._split = judge, split_index

    def failed(self, candidates: list[int], error: str, fit_time: float) -> list[Cell]:
        """Return the cells of candidates that could not be fitted."""
        failed, trained = self._judge.failed, self._measure.train_scores
        return [
            Cell(
                each,
                self._split,
                failed(),
                failed() if trained else None,
                fit_time,
                fit_error=error,
            )
            for each in candidates
        ]

    def read(self, batch: Batch, raw: Supply | None) -> list[Cell]:
        """Return a batch's cells. A scorer that takes whole estimators gets its rows from `raw`."""
        spent = batch.fold.spent
        cells = [
            [
                Cell(
                    each,
                    self._split,
                    None,
                    None,
                    spent.fit_time + seconds / len(served),
                    spent.score_time,
                )
                for each in served
            ]
            for served, seconds in zip(batch.candidates, batch.seconds, strict=True)
        ]
        if not self._judge.needs_whole:
            self._fill(cells, batch)
        for at, same in enumerate(cells if self._tree.terms.needs_estimators else ()):
            # What is shared, such as a step or a forest's trees, is out of a scorer's reach.
            whole = self._whole(batch, at, copied=self._judge.needs_whole and raw is not None)
            if self._judge.needs_whole:
                fold = batch.fold if raw is None else raw.take(private=True)[0]
                self._score_whole(same, whole, fold, fitted_on_it=raw is None)
            for cell in same if self._measure.estimators else ():
                cell.estimator = whole
        return [cell for same in cells for cell in same]

    def _score_whole(self, cells: list[Cell], whole: Any, fold: Fold, fitted_on_it: bool) -> None:
        """Call the user's scorer. Raise `StepAside` if a model fitted on `fold` might differ."""
        watched = None if fitted_on_it or fold.train is None else (fold.train.X, fold.train.y)
        before = state_digest(watched)
        self._fill([cells], Batch(FittedEstimator(0, whole), whole, (), fold, [], [], []))
        if state_digest(watched) != before:  # Nearest neighbours keep those very arrays.
            raise StepAside("the scorer writes into the training rows")

    def _whole(self, batch: Batch, at: int, copied: bool) -> Any:
        steps, model = batch.fold.steps, estimator_of(batch.fitted, at)
        if copied:
            steps, model = copy.deepcopy(steps), copy.deepcopy(model) if batch.shared else model
        params = self._tree.candidates[batch.candidates[at][0]]
        return assemble(self._tree.estimator, params, [*steps, (batch.path, model)])

    def _fill(self, cells: list[list[Cell]], batch: Batch) -> None:
        fitted, model, fold, piped = batch.fitted, batch.model, batch.fold, bool(batch.path)
        if fold.test is None:
            return
        start = time.perf_counter()
        answers = Answers(fitted, model, fold.test.X, batch.errors)
        tests = trains = self._score(answers, fold.test, piped)
        share = (time.perf_counter() - start) / sum(map(len, cells))
        if fold.train is not None:
            trains = self._score(
                Answers(fitted, model, fold.train.X, batch.errors), fold.train, piped
            )
        for at, (same, test, train) in enumerate(zip(cells, tests, trains, strict=True)):
            for cell in same:
                cell.test, cell.unscored = test.score, test.unscored
                cell.score_error = test.error or train.error
                cell.score_time += share
                if fold.train is not None:
                    cell.train = train.score
                if self._measure.predictions:
                    cell.predictions = self._predict(answers, at)

    def _score(self, answers: Answers, rows: Rows, piped: bool) -> list[Outcome]:
        if self._measure.scorer is None:
            return [Outcome(None)] * len(answers.fitted.members)
        if self._judge.needs_whole:
            return [self._judge.score_estimator(answers.model, rows)]
        return self._judge.score_batch(answers, rows, piped)

    def _predict(self, answers: Answers, at: int) -> dict[str, Any]:
        first, *optional = self._measure.predictions
        methods = [first, *(method for method in optional if hasattr(answers.model, method))]
        try:
            found = {method: answers.get(method)[at] for method in methods}
        except Exception:
            if answers.is_plain:
                raise
            found = {
                name: getattr(estimator_of(answers.fitted, at), name)(answers.X) for name in methods
            }
        if methods != ["predict"] and (is_classifier(answers.model) or first != "predict"):
            found["classes"] = getattr(answers.fitted, "classes", None)
        return found
