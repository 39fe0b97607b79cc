"""The winner's out-of-fold predictions, on which its calibration, threshold and errors rest."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.metrics import get_scorer

from foldwise._engine import Split
from foldwise._metrics.replay import Responses
from foldwise._metrics.scorers import Metric
from foldwise._nested.outer_fold import outer_fold_result
from foldwise._nested.outer_scores import OuterScorer
from foldwise._nested.results import MetricScore, NestedResult
from foldwise._out_of_fold.splits import OuterSplits
from foldwise._splitters import group_codes
from foldwise._utils.typing import Array, IntArray
from foldwise.study._problem.problem import StudyProblem


class HeldOutPredictions:
    """A result on `problem`. Each array here has the test rows of one fold after another."""

    def __init__(self, result: NestedResult, problem: StudyProblem) -> None:
        groups = problem.strategy.groups
        codes = None if groups is None else group_codes(groups)
        self.splits = OuterSplits([Split(*pair) for pair in result.splits], len(problem.y), codes)
        self.problem, self._result = problem, result
        rows = self.splits.tested
        self.y = problem.y[rows]
        self.weights = np.ones(len(rows)) if problem.weights is None else problem.weights[rows]
        self._parts = list(self.splits.cross_fitting_parts())

    def get(self, name: str) -> Array | None:
        """Return the ``predictions``, ``probabilities`` or ``decisions``, if the model has them."""
        parts = []
        for repeat, folds in zip(self._result.repeats, self.splits.repeats(), strict=True):
            if (values := getattr(repeat, name)) is None:
                return None
            rows = self.splits.tested[self.splits.positions(folds)]
            parts.append(values[np.searchsorted(repeat.rows, rows)])
        return np.concatenate(parts)

    def cross_fitted(self, predict: Callable[[IntArray, IntArray], Array]) -> Array:
        """Join ``predict(positions, known)`` over the folds. `known` has its training rows."""
        return np.concatenate([predict(*part) for part in self._parts])

    @property
    def informed(self) -> IntArray:
        """The positions in folds that have known rows: all but the first, forward in time."""
        is_informed = self.cross_fitted(lambda part, known: np.full(len(part), len(known) > 0))
        return np.flatnonzero(is_informed)

    def by_row(self, values: Array) -> Array:
        """Return the values in the order of the result's ``rows``."""
        return np.asarray(values[np.unique(self.splits.tested, return_index=True)[1]])

    def score_labels(self, metric: str, labels: Array) -> MetricScore | None:
        """Score predictions of two classes on the `informed` folds, if there are enough."""
        folds, classes = [i for i, part in enumerate(self._parts) if len(part[1])], np.arange(2)
        data, responses = self.problem.scored_rows(), Responses({"predict": labels}, classes)
        scorer = OuterScorer(
            data, Metric(get_scorer(metric), metric), self.splits.only(folds), classes
        )
        results = [outer_fold_result(responses.take(self.splits.fold(i)), {}) for i in folds]
        with suppress(ValueError):
            scored = scorer.score(DummyClassifier(), results)
            return MetricScore(scored.score, scorer.interval(scored))
        return None
