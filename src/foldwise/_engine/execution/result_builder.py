"""Reads results off fitted models: scores, predictions and estimators."""

import copy
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from sklearn.base import is_classifier

from foldwise._compat import _num_samples
from foldwise._compat.patching import patched
from foldwise._engine.execution.fold_sources import FoldSource
from foldwise._engine.execution.folds import Fold, ScoredRows
from foldwise._engine.execution.round_spec import RoundSpec
from foldwise._engine.execution.scoring import ResponseCache, ScoreResult, estimator_of
from foldwise._engine.execution.untrusted_step import state_digest
from foldwise._engine.planning.pipeline_steps import StepPath, assemble
from foldwise._engine.request import Data, FitResult, Inspector
from foldwise._utils.typing import Estimator
from foldwise.sharing.rule import Fitted, FittedEstimator, StepAside
from foldwise.sharing.spec import parts_of

# A rough estimate. Up to so many rows times trees, a forest predicts within one of joblib's waits.
_FEW_LEAF_VISITS = 200_000


class ModelBatch(NamedTuple):
    """Models at `path` that were fitted on `fold`. For each: its candidates and its seconds.

    `errors` collects what shortcuts raise while the models are scored. Models that a rule made
    may have parts that are `shared`.
    """

    fitted: Fitted
    model: Estimator
    path: StepPath
    fold: Fold
    candidates: list[list[int]]
    seconds: list[float]
    errors: list[Exception]
    shared: bool = False


class ResultBuilder:
    """Makes the results of one split."""

    def __init__(self, round_spec: RoundSpec, data: Data, split_index: int) -> None:
        self._plan, self._requested = round_spec.plan, round_spec.requested
        self._scorer, self._split = round_spec.worker_cache(data).batch_scorer, split_index

    def failed(self, candidates: list[int], error: str, fit_time: float) -> list[FitResult]:
        """Return the results of candidates that could not be fitted."""
        results = [FitResult(candidate, self._split, fit_error=error) for candidate in candidates]
        for result in results:
            result.test, result.fit_time = self._scorer.error_scores(), fit_time
            result.train = self._scorer.error_scores() if self._requested.train_scores else None
        return results

    def build(self, batch: ModelBatch, raw: FoldSource | None) -> list[FitResult]:
        """Return a batch's results. A scorer of whole pipelines gets its rows from `raw`."""
        by_model = [self._timed_results(batch, i) for i in range(len(batch.candidates))]
        needs_whole = self._scorer.needs_whole
        if not needs_whole:
            self._fill(by_model, batch)
        for i, results in enumerate(by_model if self._plan.terms.needs_estimators else ()):
            # What is shared, such as a step or a forest's trees, is out of a scorer's reach.
            whole = self._assemble(batch, i, copied=needs_whole and raw is not None)
            if needs_whole:
                fold = batch.fold if raw is None else raw.take(private=True)[0]
                self._score_whole(results, whole, fold, fitted_on_it=raw is None)
            for result in results if self._requested.estimators else ():
                result.estimator = whole
        if self._requested.inspector is not None:
            ((result,),) = by_model
            self._inspect(result, self._requested.inspector, batch)
        return [result for results in by_model for result in results]

    def _timed_results(self, batch: ModelBatch, position: int) -> list[FitResult]:
        candidates, costs = batch.candidates[position], batch.fold.step_costs
        times = costs.fit_time + batch.seconds[position] / len(candidates), costs.score_time
        return [FitResult(candidate, self._split, None, None, *times) for candidate in candidates]

    def _inspect(self, result: FitResult, inspector: Inspector, batch: ModelBatch) -> None:
        start, parts = time.perf_counter(), filter(None, (batch.fold.train, batch.fold.test))
        train, test = (Data(rows.X, rows.y, score_params=rows.score_params) for rows in parts)
        with self._as_score_error(result):
            result.inspection = inspector(batch.model, train, test)
        result.score_time += time.perf_counter() - start

    @contextmanager
    def _as_score_error(self, result: FitResult) -> Iterator[None]:
        """Let an error fail this one result, unless errors are to be raised."""
        try:
            yield
        except Exception:
            if self._requested.error_score == "raise":
                raise
            result.score_error = result.score_error or traceback.format_exc()

    def _score_whole(
        self, results: list[FitResult], whole: Estimator, fold: Fold, fitted_on_it: bool
    ) -> None:
        """Call the user's scorer. Raise `StepAside` if a model fitted on `fold` might differ."""
        watched = None if fitted_on_it or fold.train is None else (fold.train.X, fold.train.y)
        before = state_digest(watched)
        batch = ModelBatch(FittedEstimator(0, whole), whole, (), fold, [], [], [])
        with _small_forests_on_one_job(whole, fold):
            self._fill([results], batch)
        if state_digest(watched) != before:  # Nearest neighbours keep those very arrays.
            raise StepAside("the scorer writes into the training rows")

    def _assemble(self, batch: ModelBatch, position: int, copied: bool) -> Estimator:
        steps, model = batch.fold.steps, estimator_of(batch.fitted, position)
        if copied:
            steps, model = copy.deepcopy(steps), copy.deepcopy(model) if batch.shared else model
        params = self._plan.candidates[batch.candidates[position][0]]
        whole: Estimator = assemble(self._plan.estimator, params, [*steps, (batch.path, model)])
        return whole

    def _fill(self, by_model: list[list[FitResult]], batch: ModelBatch) -> None:
        fold = batch.fold
        if fold.test is None:
            return
        start = time.perf_counter()
        responses, tests = self._score(batch, fold.test)
        share = (time.perf_counter() - start) / sum(map(len, by_model))
        kept = responses.by_member(self._requested.response_bytes)
        train_rows = fold.train if self._requested.train_scores else None
        trains = self._score(batch, train_rows)[1] if train_rows else tests
        for i, (results, test, train) in enumerate(zip(by_model, tests, trains, strict=True)):
            for result in results:
                result.responses = kept[i] if kept else None
                result.test, result.unscored = test.score, test.unscored
                result.score_error = test.error or train.error
                result.score_time += share
                if train_rows:
                    result.train = train.score
                if self._requested.predictions:
                    with self._as_score_error(result):
                        result.predictions = self._predict(responses, i)

    def _score(
        self, batch: ModelBatch, rows: ScoredRows
    ) -> tuple[ResponseCache, list[ScoreResult]]:
        responses = ResponseCache(batch.fitted, batch.model, rows.X, batch.errors)
        if self._requested.scorer is None:
            return responses, [ScoreResult(None)] * len(batch.fitted.members)
        if self._scorer.needs_whole:
            return responses, [self._scorer.score_estimator(batch.model, rows)]
        return responses, self._scorer.score_batch(responses, rows, bool(batch.path))

    def _predict(self, responses: ResponseCache, position: int) -> dict[str, Any]:
        first, *optional = self._requested.predictions
        methods = [first, *(method for method in optional if hasattr(responses.model, method))]
        try:
            found = {method: responses.get(method)[position] for method in methods}
        except Exception:
            if responses.is_plain:
                raise
            model = estimator_of(responses.fitted, position)
            found = {method: getattr(model, method)(responses.X) for method in methods}
        if methods != ["predict"] and (is_classifier(responses.model) or first != "predict"):
            found["classes"] = getattr(responses.fitted, "classes", None)
        return found


@contextmanager
def _small_forests_on_one_job(model: Estimator, fold: Fold) -> Iterator[None]:
    """Keep a scorer from starting threads, whose results joblib looks for only every 10 ms."""
    with ExitStack() as stack:
        for part in parts_of(model):
            is_forest = type(part).__module__ == "sklearn.ensemble._forest"
            if is_forest and part.n_jobs not in (None, 1):
                rows = fold.train or fold.test
                if rows and _num_samples(rows.X) * part.n_estimators <= _FEW_LEAF_VISITS:
                    stack.enter_context(patched(part, "n_jobs", 1))
        yield
