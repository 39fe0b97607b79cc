"""From a family's outer folds to its score and interval, and to its difference from another's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit
from sklearn.utils import _safe_indexing, get_tags

from foldwise._engine import FitResult
from foldwise._metrics.replay import Responses
from foldwise._nested.outer_fold import ModelScorer, OuterFoldResult
from foldwise._out_of_fold.influence import PredictionScorer, Rescore, score_or_nan
from foldwise._out_of_fold.pooling import pool, take_scored_rows
from foldwise._utils.typing import Estimator, FloatArray
from foldwise.stats import corrected_interval, selection_bias
from foldwise.stats.corrected import Difference, corrected_difference
from foldwise.stats.influence import Influence
from foldwise.stats.multiplicity import bias_of_maximum

# Fewer folds than this, of a run that was cut short, may agree by chance.
_FEW_FOLDS = 4


@dataclass(frozen=True)
class FamilyScore:
    """A family's score, and what shows how sure it is.

    Attributes
    ----------
    influence : Influence or None
        The units' influences, if they give the interval. If not, `fold_scores` do.
    row_error : float or None
        Then the standard error that the tested rows alone would give, if that is known.
    """

    score: float
    influence: Influence | None
    fold_scores: FloatArray
    responses: Responses
    row_error: float | None = None


@dataclass
class OuterScorer(PredictionScorer):
    """Scores families by one metric.

    With `replays`, it is computed here from the stored responses. Otherwise the worker computed it
    from the model. A run that is `cut_short` has only some of the splits that were drawn.
    """

    replays: bool = True
    cut_short: bool = False

    def score(
        self, family: Estimator, results: Sequence[FitResult], first: FamilyScore | None = None
    ) -> FamilyScore:
        """Return a family's score, given its result on each split.

        Only the first metric has training scores, so a further one is given that `first` score.
        """
        tags, splits = get_tags(family), self.outer_splits
        kept: list[OuterFoldResult] = [result.inspection for result in results]
        folds = [Responses(fold["responses"], fold["classes"]) for fold in kept]
        pooled = pool(folds, self.labels)
        scores = np.array([result.test for result in results], dtype=float)
        for i, split in enumerate(splits.splits if self.replays else ()):
            replay, rows = self.replayer(folds[i], tags, split.test), slice(None)
            scores[i] = score_or_nan(replay, rows) if self.small_folds else replay(rows)
        influence = None
        if len(results) == 1 and not self.replays:
            influence = self.by_jackknife(self._rescorer(results[0].estimator))
        elif self.small_folds or np.isfinite(scores).all():
            influence = self.influence(pooled, tags, scores)
        if influence is None:
            self._check_folds(scores)
            return FamilyScore(float(scores.mean()), None, scores, pooled)
        if splits.gap is None or len(results) == 1 or self.small_folds:
            if first is None:
                gain = self.gain(influence, float(np.mean([fold["train_score"] for fold in kept])))
            else:
                gain = first.influence.gain if first.influence else self.gain(influence)
            return FamilyScore(influence.score, replace(influence, gain=gain), scores, pooled)
        # Rows say nothing of drift, which the differences between forward folds include.
        row_error = math.sqrt(influence.least or influence.variance)
        return FamilyScore(float(scores.mean()), None, scores, pooled, row_error)

    def interval(self, scored: FamilyScore, bias: float = 0.0) -> tuple[float, float]:
        """Return the 95% interval around the score, once that is lowered by `bias`."""
        score, bounds, influence = scored.score - bias, self.metric.bounds, scored.influence
        if self._is_constant_ranking(scored):
            return 0.5, 0.5
        if influence is not None:
            return replace(influence, score=score).interval(bounds, self.n_rows)
        n_folds = len(scored.fold_scores)
        if self.cut_short and n_folds < _FEW_FOLDS and scored.row_error is None:
            return bounds
        low, high = corrected_interval(
            scored.fold_scores - bias,
            *self.outer_splits.sizes,
            bounds=bounds,
            n_rows=self.n_rows,
            credit_repeats=False,
        )
        least = float(stdtrit(n_folds - 1, 0.975)) * (scored.row_error or 0.0)
        return max(min(low, score - least), bounds[0]), min(max(high, score + least), bounds[1])

    def difference(self, a: FamilyScore, b: FamilyScore) -> Difference:
        """Return one family's score less another's."""
        if a.influence and b.influence and a.influence.values.shape == b.influence.values.shape:
            return a.influence.less(b.influence)
        folds, mean = (a.fold_scores, b.fold_scores), a.score - b.score
        if (
            len(a.fold_scores) < (_FEW_FOLDS if self.cut_short else 2)
            or not np.isfinite(folds).all()
        ):
            return Difference(mean, math.inf, 1)
        return corrected_difference(*folds, *self.outer_splits.sizes)

    def selection_bias(self, compared: Sequence[FamilyScore]) -> float:
        """Estimate what picking the best of these families adds to its score."""
        influences = [each.influence for each in compared if each.influence]
        if len(influences) == len(compared) and len({len(each.values) for each in influences}) == 1:
            deviations = np.array([each.deviations for each in influences], np.float64)
            return bias_of_maximum(np.array([each.score for each in compared]), deviations)
        folds = [each.fold_scores for each in compared if np.isfinite(each.fold_scores).all()]
        return (
            selection_bias(folds, *self.outer_splits.sizes)
            if np.ndim(folds) == 2 and len(folds[0]) > 1
            else 0.0
        )

    def _is_constant_ranking(self, scored: FamilyScore) -> bool:
        """Tell whether each model gives all rows one score, so that its AUC is a half exactly."""
        method = next(filter(scored.responses.has, self.metric.methods), None)
        if self.metric.function != "roc_auc_score" or method is None:
            return False
        tests = (
            [self.outer_splits.tested]
            if self.small_folds
            else [s.test for s in self.outer_splits.splits]
        )
        folds = np.split(scored.responses.get(method), np.cumsum(list(map(len, tests)))[:-1])
        return not any(np.ptp(fold, axis=0).any() for fold in folds)

    def _check_folds(self, scores: FloatArray) -> None:
        if not np.isfinite(scores).all():
            raise ValueError(
                f"{self.metric.name} is not finite on outer fold "
                f"{np.isfinite(scores).argmin()}. Use larger folds or another metric."
            )
        if len(scores) == 1:
            raise ValueError(
                "There are too few test rows or groups to tell how sure the score is. "
                "Use several folds, or a larger test set."
            )

    def _rescorer(self, estimator: Estimator) -> Rescore:
        """Return a function that scores the hold-out's own model on some of its test rows."""
        ((train, test, *_),) = self.outer_splits.splits

        def score(positions: Any) -> float:
            part = take_scored_rows(self.data, test[positions])
            pairwise = get_tags(estimator).input_tags.pairwise
            X = _safe_indexing(part.X, train, axis=1) if pairwise else part.X
            return ModelScorer(self.metric)(estimator, X, part.y, **part.score_params)

        return score
