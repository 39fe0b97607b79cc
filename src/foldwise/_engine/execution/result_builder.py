"""Reads cells off fitted models: scores, predictions and estimators."""

import copy
import time
from typing import Any, NamedTuple

from sklearn.base import is_classifier

from foldwise._engine.execution.fold_sources import FoldSource
from foldwise._engine.execution.folds import Fold, ScoredRows
from foldwise._engine.execution.round_spec import RoundSpec
from foldwise._engine.execution.scoring import BatchScorer, ResponseCache, ScoreResult, estimator_of
from foldwise._engine.execution.untrusted_step import state_digest
from foldwise._engine.planning.pipeline_steps import Path, assemble
from foldwise._engine.request import FitResult
from foldwise.sharing.rule import Fitted, FittedEstimator, StepAside


class ModelBatch(NamedTuple):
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


class ResultBuilder:
    """Makes the cells of one split."""

    def __init__(self, round_spec: RoundSpec, batch_scorer: BatchScorer, split_index: int) -> None:
        self._tree, self._requested = round_spec.tree, round_spec.requested
        self._batch_scorer, self._split = batch_scorer, split_index

    def failed(self, candidates: list[int], error: str, fit_time: float) -> list[FitResult]:
        """Return the cells of candidates that could not be fitted."""
        failed, trained = self._batch_scorer.failed, self._requested.train_scores
        return [
            FitResult(
                each,
                self._split,
                failed(),
                failed() if trained else None,
                fit_time,
                fit_error=error,
            )
            for each in candidates
        ]

    def read(self, batch: ModelBatch, raw: FoldSource | None) -> list[FitResult]:
        """Return a batch's cells. A scorer that takes whole estimators gets its rows from `raw`."""
        step_costs = batch.fold.step_costs
        fit_results = [
            [
                FitResult(
                    each,
                    self._split,
                    None,
                    None,
                    step_costs.fit_time + seconds / len(served),
                    step_costs.score_time,
                )
                for each in served
            ]
            for served, seconds in zip(batch.candidates, batch.seconds, strict=True)
        ]
        if not self._batch_scorer.needs_whole:
            self._fill(fit_results, batch)
        for at, same in enumerate(fit_results if self._tree.terms.needs_estimators else ()):
            # What is shared, such as a step or a forest's trees, is out of a scorer's reach.
            whole = self._whole(
                batch, at, copied=self._batch_scorer.needs_whole and raw is not None
            )
            if self._batch_scorer.needs_whole:
                fold = batch.fold if raw is None else raw.take(private=True)[0]
                self._score_whole(same, whole, fold, fitted_on_it=raw is None)
            for fit_result in same if self._requested.estimators else ():
                fit_result.estimator = whole
        return [fit_result for same in fit_results for fit_result in same]

    def _score_whole(
        self, fit_results: list[FitResult], whole: Any, fold: Fold, fitted_on_it: bool
    ) -> None:
        """Call the user's scorer. Raise `StepAside` if a model fitted on `fold` might differ."""
        watched = None if fitted_on_it or fold.train is None else (fold.train.X, fold.train.y)
        before = state_digest(watched)
        self._fill(
            [fit_results], ModelBatch(FittedEstimator(0, whole), whole, (), fold, [], [], [])
        )
        if state_digest(watched) != before:  # Nearest neighbours keep those very arrays.
            raise StepAside("the scorer writes into the training rows")

    def _whole(self, batch: ModelBatch, at: int, copied: bool) -> Any:
        steps, model = batch.fold.steps, estimator_of(batch.fitted, at)
        if copied:
            steps, model = copy.deepcopy(steps), copy.deepcopy(model) if batch.shared else model
        params = self._tree.candidates[batch.candidates[at][0]]
        return assemble(self._tree.estimator, params, [*steps, (batch.path, model)])

    def _fill(self, fit_results: list[list[FitResult]], batch: ModelBatch) -> None:
        fitted, model, fold, piped = batch.fitted, batch.model, batch.fold, bool(batch.path)
        if fold.test is None:
            return
        start = time.perf_counter()
        responses_cache = ResponseCache(fitted, model, fold.test.X, batch.errors)
        tests = trains = self._score(responses_cache, fold.test, piped)
        share = (time.perf_counter() - start) / sum(map(len, fit_results))
        if fold.train is not None:
            trains = self._score(
                ResponseCache(fitted, model, fold.train.X, batch.errors), fold.train, piped
            )
        for at, (same, test, train) in enumerate(zip(fit_results, tests, trains, strict=True)):
            for fit_result in same:
                fit_result.test, fit_result.unscored = test.score, test.unscored
                fit_result.score_error = test.error or train.error
                fit_result.score_time += share
                if fold.train is not None:
                    fit_result.train = train.score
                if self._requested.predictions:
                    fit_result.predictions = self._predict(responses_cache, at)

    def _score(
        self, responses_cache: ResponseCache, rows: ScoredRows, piped: bool
    ) -> list[ScoreResult]:
        if self._requested.scorer is None:
            return [ScoreResult(None)] * len(responses_cache.fitted.members)
        if self._batch_scorer.needs_whole:
            return [self._batch_scorer.score_estimator(responses_cache.model, rows)]
        return self._batch_scorer.score_batch(responses_cache, rows, piped)

    def _predict(self, responses_cache: ResponseCache, at: int) -> dict[str, Any]:
        first, *optional = self._requested.predictions
        methods = [
            first,
            *(method for method in optional if hasattr(responses_cache.model, method)),
        ]
        try:
            found = {method: responses_cache.get(method)[at] for method in methods}
        except Exception:
            if responses_cache.is_plain:
                raise
            found = {
                name: getattr(estimator_of(responses_cache.fitted, at), name)(responses_cache.X)
                for name in methods
            }
        if methods != ["predict"] and (is_classifier(responses_cache.model) or first != "predict"):
            found["classes"] = getattr(responses_cache.fitted, "classes", None)
        return found
