"""A model's score from its out-of-fold predictions, with each unit's influence on it."""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.stats import rankdata
from sklearn.utils import Tags

from foldwise._engine import Data
from foldwise._metrics.replay import Replay, Responses
from foldwise._metrics.scorers import Metric
from foldwise._out_of_fold.formulas import Formula, Scored, formula_for
from foldwise._out_of_fold.pooling import take_scored_rows
from foldwise._out_of_fold.splits import OuterSplits
from foldwise._utils.typing import Array, FloatArray, IntArray
from foldwise.stats.influence import Influence

# Scores the tested rows at some positions.
Rescore = Callable[[Any], float]

_JACKKNIFE_BLOCKS, _TIME_BLOCKS = 50, 20
# On fewer rows than this, R² is mostly the accident of the fold's own variance.
_FEW_TEST_ROWS = 10
# Without repeats to show what refitting adds to the variance, it is taken to add so many times
# the rows' own part if all are tested. Forward in time it adds more. Both come from simulation.
_UNSEEN_VARIANCE, _UNSEEN_VARIANCE_IN_TIME = 0.75, 2.0
# In standard errors, the most that is allowed for the rows that the final model has besides.
_MAX_GAIN = 1.5
# In standard errors, a gap between training and test scores that goes with a level learning curve.
_USUAL_GAP = 3.0
# These compare rows with one another, and two folds' models need not score on one scale.
_RANKING = ("roc_auc_score", "average_precision_score")


@dataclass
class PredictionScorer:
    """Scores models on the same splits. `labels` are the classes, if each row has exactly one."""

    data: Data
    metric: Metric
    outer_splits: OuterSplits
    labels: Array | None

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

    @property
    def pools_folds(self) -> bool:
        """Whether influences are those of the pooled predictions, not of each fold by itself."""
        return self.small_folds or self.metric.function != "roc_auc_score"

    @property
    def ranks_within_folds(self) -> bool:
        """Whether ranks are pooled: on a fold's few positives, average precision is too high."""
        return self.metric.function == "average_precision_score" and not self.small_folds

    @cached_property
    def n_rows(self) -> int:
        """How many rows a perfect score is as good as."""
        rows = np.unique(self.outer_splits.tested)
        if self.labels is None or len(self.labels) != 2 or self.metric.averages_rows:
            return len(rows)
        # Recall, F1 and AUC are only as sure as the rarer class allows.
        n_first = int((np.ravel(self.data.y)[rows] == self.labels[0]).sum())
        return 2 * max(min(n_first, len(rows) - n_first), 1)

    def influence(self, pooled: Responses, tags: Tags, fold_scores: FloatArray) -> Influence | None:
        """Return a model's score and influences; None if only the folds' scores can be used."""
        if (found := self._by_formula(pooled)) is not None:
            return found
        is_one_set = self.small_folds or len(fold_scores) == 1
        if not is_one_set and (self.metric.function in _RANKING or not self.metric.methods):
            return None
        found = self.by_jackknife(self.replayer(pooled, tags, self.outer_splits.tested))
        if found is None or is_one_set:
            return found
        # A total or a maximum grows with the rows, and so cannot be pooled.
        near = abs(found.score - fold_scores.mean()) <= fold_scores.std() + 1e-9 * abs(found.score)
        return found if near and self.metric.function != "max_error" else None

    def gain(self, influence: Influence, train_score: float = math.nan) -> float:
        """Estimate `Influence.gain` from the score on the training rows, if that is known."""
        gap = (train_score - influence.score) / (math.sqrt(influence.variance) or math.inf)
        return gain_from_more_rows(gap, self.data.shape[1], *self.outer_splits.sizes)

    def replayer(self, responses: Responses, tags: Tags, rows: Array) -> Rescore:
        """Return a function that scores `responses`, which are for `rows`, at some positions."""

        def score(positions: Any) -> float:
            part = take_scored_rows(self.data, rows[positions], with_X=not self.metric.methods)
            replay = Replay(responses.take(positions), tags, part.X)
            return float(self.metric.scorer(replay, part.X, part.y, **part.score_params))

        return score

    def by_jackknife(self, rescore: Rescore) -> Influence | None:
        """Leave out one block of units at a time. Return None if too few scores are defined."""
        splits = self.outer_splits
        units = splits.units(_JACKKNIFE_BLOCKS if splits.gap is None else _TIME_BLOCKS)
        n_units, scores, columns = int(units.max()) + 1, [], []
        for folds in splits.passes:
            rows = np.arange(len(units))[splits.positions(folds)]
            scores.append(score_or_nan(rescore, rows))
            if not math.isfinite(scores[-1]):
                return None
            without = np.array(
                [score_or_nan(rescore, rows[units[rows] != g]) for g in range(n_units)]
            )
            if (defined := np.isfinite(without)).sum() < 2:
                return None
            falls = np.where(defined, without[defined].mean() - without, 0.0)
            columns.append(falls * math.sqrt(1 - 1 / n_units))
        return Influence(
            float(np.mean(scores)),
            np.column_stack(columns),
            self._unseen_variance,
            optimism=self._optimism,
        )

    def _by_formula(self, pooled: Responses) -> Influence | None:
        formula, method = self._formula, next(filter(pooled.has, self.metric.methods), None)
        if formula is None or method is None:
            return None
        response, y = pooled.get(method), self.tested.y
        if method == "predict" and response.shape == (len(y), 1):
            response = response[:, 0]
        if method == "predict" and response.shape != y.shape:
            return None
        if self.ranks_within_folds:
            response = self._ranks(response)
        rows = self.tested._replace(response=response, classes=pooled.classes)
        try:
            with np.errstate(all="ignore"):
                scores, by_row = zip(
                    *map(self._scorer_of_passes(formula, rows), self.outer_splits.passes),
                    strict=True,
                )
        except ValueError, IndexError:  # These responses are not of the formula's kind.
            return None
        values = np.concatenate(by_row)
        if not (np.isfinite(scores).all() and np.isfinite(values).all()):
            return None
        by_unit, alone = (self._sum(values, units) for units in (self._units, self._row_units))
        if len(by_unit) < 2:
            return None
        least = float((alone.mean(axis=1) ** 2).sum())
        return Influence(
            float(np.mean(scores)),
            by_unit,
            self._unseen_variance,
            least,
            optimism=self._optimism,
            fold_shifts=self._fold_shifts(values),
        )

    def _fold_shifts(self, values: FloatArray) -> FloatArray | None:
        """Return `Influence.fold_shifts`, given each tested row's influence."""
        splits, rows = self.outer_splits, self._row_units
        n_folds, *others = map(len, splits.passes)
        if set(others) != {n_folds} or not self.pools_folds:  # Or each fold's would sum to zero.
            return None
        shifts = values - (np.bincount(rows, values) / len(splits.passes))[rows]
        folds = map(splits.fold, range(len(splits.splits)))
        return n_folds * np.reshape([shifts[fold].sum() for fold in folds], (-1, n_folds)).T

    def _ranks(self, response: Array) -> FloatArray:
        """Put the folds' scores on one scale."""
        parts = (response[self.outer_splits.fold(i)] for i in range(len(self.outer_splits.splits)))
        return np.concatenate([rankdata(part, axis=0) / (len(part) + 1) for part in parts])

    def _scorer_of_passes(
        self, formula: Formula, rows: Scored
    ) -> Callable[[range], tuple[float, FloatArray]]:
        """Return a function that pools a pass's folds or, for an AUC, averages them."""

        def score(folds: range) -> tuple[float, FloatArray]:
            parts = [folds] if self.pools_folds else [range(i, i + 1) for i in folds]
            found = [formula(rows.take(self.outer_splits.positions(part))) for part in parts]
            scores, influences = zip(*found, strict=True)
            return float(np.mean(scores)), np.concatenate(influences) / len(parts)

        return score

    def _sum(self, values: FloatArray, units: IntArray) -> FloatArray:
        """Sum the rows' influences by unit and pass, allowing for a unit's part in the mean."""
        columns = []
        for positions in map(self.outer_splits.positions, self.outer_splits.passes):
            shares = np.bincount(units[positions]) / len(units[positions])
            totals = np.bincount(units[positions], values[positions])
            columns.append(totals / np.sqrt(np.maximum(1 - shares, 1e-12)))
        return np.column_stack(columns)

    @cached_property
    def _formula(self) -> Formula | None:
        y = self.data.y
        one_target = not (y is None or issparse(y)) and np.asarray(y).size == len(y)
        only_weights = self.data.score_params.keys() <= {"sample_weight"}
        return formula_for(self.metric) if one_target and only_weights else None

    @cached_property
    def tested(self) -> Scored:
        """The targets and weights of `OuterSplits.tested`, as yet without a response."""
        rows, weights = self.outer_splits.tested, self.data.score_params.get("sample_weight")
        weights = np.ones(len(rows)) if weights is None else np.asarray(weights, float)[rows]
        return Scored(np.ravel(self.data.y)[rows], np.empty(0), weights, None)

    @cached_property
    def _units(self) -> IntArray:
        return self.outer_splits.units(None if self.outer_splits.gap is None else _TIME_BLOCKS)

    @cached_property
    def _row_units(self) -> IntArray:
        return np.asarray(np.unique(self.outer_splits.tested, return_inverse=True)[1])

    @property
    def _optimism(self) -> float:
        """Stratified test folds share the sample's luck in its classes, which models learn."""
        if self.labels is None or self.metric.bounds[0] == -math.inf:
            return 0.0
        return (len(self.labels) - 2) / 2 / self.outer_splits.n_rows * (len(self.labels) > 2)

    @cached_property
    def _unseen_variance(self) -> float:
        splits = self.outer_splits
        if splits.gap is not None and len(splits.splits) > 1:
            return _UNSEEN_VARIANCE_IN_TIME
        return _UNSEEN_VARIANCE * (int(self._row_units.max()) + 1) / splits.n_rows


def gain_from_more_rows(gap: float, n_columns: int, n_train: float, n_test: float) -> float:
    """Estimate what the test rows would add, from how much better the training rows score.

    Both are in standard errors. The learning curve is steep where there are about as many columns
    as rows, and where the gap is very wide.
    """
    gap = max(gap, 0) if math.isfinite(gap) else _USUAL_GAP
    steep = max(gap * min(n_columns / n_train, 1), gap - _USUAL_GAP)
    return _MAX_GAIN * min(steep * n_test / (n_train + n_test), 1)


def score_or_nan(score: Rescore, positions: Any) -> float:
    """Return the score of rows that may be too few for it, or NaN."""
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        return score(positions)
    return math.nan
