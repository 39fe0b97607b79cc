"""From a family's outer folds to its score, and the sample that gives its standard error."""

import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import Tags, _safe_indexing, get_tags

from foldwise._engine import Data, FitResult
from foldwise._metrics.replay import Replay, Responses
from foldwise._metrics.scorers import RESPONSES, Metric
from foldwise._nested.outer_fold import ModelScorer, OuterFoldResult, take_scored_rows
from foldwise._nested.outer_splits import OuterSplits
from foldwise._utils.typing import Array, Estimator, FloatArray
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
    sample: FloatArray
    sizes: tuple[float, float]
    fold_scores: FloatArray
    pooled: bool
    responses: Responses


@dataclass
class OuterScorer:
    """Scores families on the same splits.

    `labels` are the classes, if each row has exactly one. With `replays`, the metric is computed
    here from the stored responses; otherwise it was computed from the model, by the worker.
    """

    data: Data
    metric: Metric
    outer_splits: OuterSplits
    labels: Array | None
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

    def score(self, family: Estimator, results: Sequence[FitResult]) -> ScoreSample:
        """Return a family's score, given its result on each split."""
        tags, outer_splits = get_tags(family), self.outer_splits
        kept: list[OuterFoldResult] = [result.inspection for result in results]
        folds = [Responses(fold["responses"], fold["classes"]) for fold in kept]
        pooled = _pool(folds, self.labels)
        scores = np.array([result.test for result in results], dtype=float)
        for i, split in enumerate(outer_splits.splits if self.replays else ()):
            replay = self._replayer(folds[i], tags, split.test)
            scores[i] = (
                _score_or_nan(replay, slice(None)) if self.small_folds else replay(slice(None))
            )
        rescore = self._replayer(pooled, tags, outer_splits.tested)
        if self.small_folds:
            whole = rescore(slice(None)) if self.replays else _score_or_nan(rescore, slice(None))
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
        if len(results) > 1:
            return ScoreSample(
                float(scores.mean()), scores, outer_splits.sizes, scores, False, pooled
            )
        rescore = rescore if self.replays else self._rescorer(results[0].estimator)
        sample = self._jackknife(rescore, scores[0])
        # The correction for one split: the final model is not quite the one that was tested.
        sizes = outer_splits.sizes[0], outer_splits.sizes[1] / len(sample)
        return ScoreSample(float(scores[0]), sample, sizes, scores, False, pooled)

    def interval(self, scored: ScoreSample, bias: float = 0.0) -> tuple[float, float]:
        """Return the 95% interval around the score, once that is lowered by `bias`."""
        rows = np.unique(self.outer_splits.tested)
        n_rows = len(rows)
        if self.labels is not None and len(self.labels) == 2 and not self.metric.averages_rows:
            # Recall, F1 and AUC are only as sure as the rarer class allows.
            n_first = int((np.ravel(self.data.y)[rows] == self.labels[0]).sum())
            n_rows = 2 * max(min(n_first, n_rows - n_first), 1)
        return corrected_interval(
            scored.sample - bias,
            *scored.sizes,
            bounds=self.metric.bounds,
            n_rows=n_rows,
            credit_repeats=scored.pooled or len(self.outer_splits.splits) == 1,
        )

    def _replayer(self, responses: Responses, tags: Tags, rows: Array) -> Callable[[Any], float]:
        """Return a function that scores `responses`, which are for `rows`, at some positions."""

        def score(positions: Any) -> float:
            part = take_scored_rows(self.data, rows[positions], with_X=not self.replays)
            replay = Replay(responses.take(positions), tags, part.X)
            return float(self.metric.scorer(replay, part.X, part.y, **part.score_params))

        return score

    def _rescorer(self, estimator: Estimator) -> Callable[[Any], float]:
        """Return a function that scores the hold-out's own model on some of its test rows."""
        ((train, test, *_),) = self.outer_splits.splits

        def score(positions: Any) -> float:
            part = take_scored_rows(self.data, test[positions])
            pairwise = get_tags(estimator).input_tags.pairwise
            X = _safe_indexing(part.X, train, axis=1) if pairwise else part.X
            return ModelScorer(self.metric)(estimator, X, part.y, **part.score_params)

        return score

    def _jackknife(self, rescore: Callable[[Any], float], score: float) -> FloatArray:
        """Return pseudo-values, centred on `score`, from leaving out one block at a time."""
        blocks = self.outer_splits.blocks(_BLOCKS)
        n_blocks = int(blocks.max()) + 1
        without = np.array([_score_or_nan(rescore, blocks != block) for block in range(n_blocks)])
        defined = np.isfinite(without)
        if defined.sum() < 2:
            raise ValueError(
                "There are too few test rows or groups to tell how sure the score is. "
                "Use several folds, or a larger test set."
            )
        deviations = np.where(defined, without[defined].mean() - without, 0.0)
        return np.asarray(score + (n_blocks - 1) * deviations)


def _score_or_nan(score: Callable[[Any], float], positions: Any) -> float:
    """Return the score of rows that may be too few for it, or NaN."""
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        return score(positions)
    return math.nan


def _pool(folds: Sequence[Responses], labels: Array | None) -> Responses:
    """Join the folds' responses, for each method that all of them have in the same shape."""
    pooled = {}
    for method in RESPONSES:
        parts = [_pad_classes(fold, method, labels) for fold in folds]
        found = [part for part in parts if part is not None]
        if len(found) == len(folds) and len({part.shape[1:] for part in found}) == 1:
            pooled[method] = np.concatenate(found)
    return Responses(pooled, folds[0].classes if labels is None else labels)


def _pad_classes(fold: Responses, method: str, labels: Array | None) -> Array | None:
    """Give probability zero to the classes that a fold never saw.

    Decision values have no such neutral value, so they are dropped. `cross_val_predict` pads
    differently, because it must warn, raise and fill in as scikit-learn's does.
    """
    response = fold.by_method.get(method)
    if response is None or method == "predict" or labels is None or fold.classes is None:
        return response
    if len(fold.classes) == len(labels):
        return response
    if method == "decision_function":
        return None
    padded = np.zeros((len(response), len(labels)))
    padded[:, np.searchsorted(labels, fold.classes)] = response
    return padded
