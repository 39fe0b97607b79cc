"""From one family's cells to its score, and to the sample from which its error is judged."""

import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing, get_tags

from foldwise._compat import _check_method_params
from foldwise._engine import Data, FitResult
from foldwise._metrics.replay import Replay, Responses
from foldwise._metrics.scorers import Metric
from foldwise._nested.outer_fold import ModelScorer
from foldwise._nested.outer_splits import OuterSplits
from foldwise._nested.responses import pool
from foldwise.stats import corrected_interval

_BLOCKS = 20
# The jackknife sees the test rows vary, but not the models. In simulation, that needed this many
# times its variance to be added.
_POOLED_EXCESS = 2
# On fewer rows than this, R² is mostly the accident of the fold's own variance.
_FEW_TEST_ROWS = 10


@dataclass(frozen=True)
class ScoreSample:
    """A family's score, and how sure it is.

    Attributes
    ----------
    sample : ndarray
        Values whose mean is the score and whose spread gives its error: the folds' scores or,
        for one hold-out or pooled predictions, the jackknife's pseudo-values.
    sizes : (float, float)
        The ``n_train`` and ``n_test`` that go with `sample` into `foldwise.stats`.
    """

    score: float
    sample: NDArray[np.float64]
    sizes: tuple[float, float]
    fold_scores: NDArray[np.float64]
    pooled: bool
    responses: Responses


@dataclass
class OuterScorer:
    """Scores families on one design. `labels` are the classes, if each row has exactly one."""

    data: Data
    metric: Metric
    outer_splits: OuterSplits
    labels: NDArray[Any] | None
    replays: bool

    @cached_property
    def small_folds(self) -> bool:
        """Whether some test fold has too few rows or classes for the metric."""
        if self.metric.averages_rows or self.data.y is None or len(self.outer_splits.splits) == 1:
            return False
        tests = [split.test for split in self.outer_splits.splits]
        if self.labels is None:
            return min(map(len, tests)) < _FEW_TEST_ROWS
        y = np.ravel(self.data.y)
        return any(len(np.unique(y[test])) < len(self.labels) for test in tests)

    def examine(self, family: Any, fit_results: Sequence[FitResult]) -> ScoreSample:
        """Return the evidence in a family's cells, one for each split."""
        tags, outer_splits = get_tags(family), self.outer_splits
        folds = [Responses.of(account_in(fit_result)) for fit_result in fit_results]
        pooled = pool(folds, self.labels)
        scores = np.array([fit_result.test for fit_result in fit_results], dtype=float)
        for at, split in enumerate(outer_splits.splits if self.replays else ()):
            replay = self._replayer(folds[at], tags, split.test)
            scores[at] = _quietly(replay, slice(None)) if self.small_folds else replay(slice(None))
        rescore = self._replayer(pooled, tags, outer_splits.tested)
        if self.small_folds:
            whole = rescore(slice(None)) if self.replays else _quietly(rescore, slice(None))
            if math.isfinite(whole):
                sample = self._jackknife(rescore, whole)
                return ScoreSample(
                    whole, sample, (len(sample), _POOLED_EXCESS), scores, True, pooled
                )
        if not np.isfinite(scores).all():
            raise ValueError(
                f"{self.metric.name} is not finite on outer fold "
                f"{np.isfinite(scores).argmin()}. Use larger folds or another metric."
            )
        if len(fit_results) > 1:
            return ScoreSample(
                float(scores.mean()), scores, outer_splits.sizes, scores, False, pooled
            )
        rescore = rescore if self.replays else self._rescorer(fit_results[0].estimator)
        sample = self._jackknife(rescore, scores[0])
        # The correction for one split: the final model is not quite the one that was tested.
        sizes = outer_splits.sizes[0], outer_splits.sizes[1] / len(sample)
        return ScoreSample(float(scores[0]), sample, sizes, scores, False, pooled)

    def interval(self, evidence: ScoreSample, less: float = 0.0) -> tuple[float, float]:
        """Return the 95% interval around the score, once that is lowered by `less`."""
        rows = np.unique(self.outer_splits.tested)
        n_rows = len(rows)
        if self.labels is not None and len(self.labels) == 2 and not self.metric.averages_rows:
            # Recall, F1 and AUC are only as sure as the rarer class allows.
            n_first = int((np.ravel(self.data.y)[rows] == self.labels[0]).sum())
            n_rows = 2 * max(min(n_first, n_rows - n_first), 1)
        return corrected_interval(
            evidence.sample - less,
            *evidence.sizes,
            bounds=self.metric.bounds,
            n_rows=n_rows,
            credit_repeats=evidence.pooled or len(self.outer_splits.splits) == 1,
        )

    def _replayer(self, responses: Responses, tags: Any, rows: Any) -> Callable[[Any], float]:
        """Return a function that scores `responses`, which are for `rows`, at some positions."""

        def score(positions: Any) -> float:
            X, y, params = self._cut(rows[positions], with_X=not self.replays)
            return float(
                self.metric.scorer(Replay(responses.take(positions), tags, X), X, y, **params)
            )

        return score

    def _rescorer(self, outer_estimator: Any) -> Callable[[Any], float]:
        """Return a function that scores the hold-out's own model on some of its test rows."""
        ((train, test, _),) = self.outer_splits.splits

        def score(positions: Any) -> float:
            X, y, params = self._cut(test[positions], with_X=True)
            X = (
                _safe_indexing(X, train, axis=1)
                if get_tags(outer_estimator).input_tags.pairwise
                else X
            )
            return ModelScorer(self.metric)(outer_estimator, X, y, **params)

        return score

    def _cut(self, rows: Any, with_X: bool) -> tuple[Any, Any, Any]:
        X, y, params = self.data.X, self.data.y, self.data.score_params
        return (
            _safe_indexing(X, rows) if with_X else None,
            None if y is None else _safe_indexing(y, rows),
            _check_method_params(X, params, rows) if params else {},
        )

    def _jackknife(self, rescore: Callable[[Any], float], score: float) -> NDArray[np.float64]:
        """Return pseudo-values, centred on `score`, from leaving out one block at a time."""
        blocks = self.outer_splits.blocks(_BLOCKS)
        n_blocks = int(blocks.max()) + 1
        without = np.array([_quietly(rescore, blocks != block) for block in range(n_blocks)])
        defined = np.isfinite(without)
        if defined.sum() < 2:
            raise ValueError(
                "There are too few test rows or groups to tell how sure the score is. "
                "Use several folds, or a larger test set."
            )
        deviations = np.where(defined, without[defined].mean() - without, 0.0)
        return np.asarray(score + (n_blocks - 1) * deviations)


def account_in(fit_result: FitResult) -> Any:
    """Return what the `Entrant` said of a fold."""
    assert fit_result.predictions is not None
    return fit_result.predictions["account"]


def _quietly(score: Callable[[Any], float], positions: Any) -> float:
    """Return the score of rows that may be too few for it, or NaN."""
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        return score(positions)
    return math.nan
