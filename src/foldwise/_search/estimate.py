"""A search's score on new data from its own folds, corrected for the pick of the winner.

As in the bootstrap bias correction of Tsamardinos, Greasidou and Borboudakis (2018), the winner is
picked on one resample of the out-of-fold predictions and scored on what that left out. Here the
resamples are drawn from the normal distribution that the rows' influences give. They are perturbed
half as much as a bootstrap's, which picks worse than the search did, and so corrects too far.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import get_tags

from foldwise._engine import Data, FitResult, Split
from foldwise._metrics.replay import Responses
from foldwise._metrics.scorers import Metric
from foldwise._out_of_fold.influence import PredictionScorer
from foldwise._out_of_fold.pooling import pool
from foldwise._out_of_fold.splits import OuterSplits
from foldwise._search.choice import real_scores
from foldwise._search.own_metric import own_metric
from foldwise._splitters import group_codes, has_one_class_a_row
from foldwise._utils.text import with_interval
from foldwise.stats.influence import Influence
from foldwise.stats.multiplicity import bias_of_maximum

# More units than this are resampled in random blocks, which have the same covariance.
_MAX_UNITS = 500
# With fewer rows or groups, or rows of a class, there is no interval.
_FEW_UNITS, _FEW_OF_A_CLASS = 30, 10
# In the winner's standard errors: a candidate further behind is never picked.
_MAX_GAP = 6.0


@dataclass(frozen=True, repr=False)
class Estimate:
    """What to expect of a search's choice on new data. Print it for a summary.

    Attributes
    ----------
    score : float
        The winner's out-of-fold score, less the bias of having picked it.
    interval : (float, float) or None
        The 95% interval for the score of ``best_estimator_`` on new data, if one can be trusted.
    metric : str
        What was scored. Greater is better.
    bias : float
        What was subtracted.
    doubt : str
        Why there is no interval; empty if there is one.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from foldwise import GridSearchCV
    >>> search = GridSearchCV(SVC(), {"C": [0.1, 1, 10]}).fit(*load_iris(return_X_y=True))
    >>> bool(search.estimate().score < search.best_score_)
    True
    """

    score: float
    interval: tuple[float, float] | None
    metric: str
    bias: float
    doubt: str = ""

    def __repr__(self) -> str:
        if self.interval is None:
            return (
                f"Expect {self.metric} of roughly {self.score:.3g} on new data. There is no "
                f"interval, because {self.doubt}. nested_cv gives one."
            )
        return f"Expect {self.metric} {with_interval(self.score, self.interval)} on new data."


class KeptFolds(NamedTuple):
    """A search's results with their responses, and all that they were scored against."""

    rows: list[list[FitResult]]
    splits: list[Split]
    data: Data

    @classmethod
    def of(cls, rows: list[list[FitResult]], splits: list[Split], data: Data) -> "KeptFolds | None":
        """Return them without the features; None if some fit's responses were not kept."""
        if not all(fit.responses or fit.error for row in rows for fit in row):
            return None
        return cls(rows, splits, replace(data, X=np.broadcast_to(0, data.shape), fit_params={}))


def estimate(search: Any, kept: KeptFolds, is_adaptive: bool) -> Estimate:
    """Return the estimate for a fitted search. An adaptive one chose candidates by their scores."""
    metric = own_metric(search)
    if metric is None or not hasattr(search, "best_index_"):
        raise ValueError("The search has chosen by no one metric. Set refit to the name of one.")
    scorer, fold_scores = _scorer(search, kept, metric), real_scores(search.refit, kept.rows)
    tags, means = get_tags(search.estimator), fold_scores.mean(axis=1)

    def influence(candidate: int) -> Influence | None:
        folds: list[Responses] = [fit.responses for fit in kept.rows[candidate] if fit.responses]
        if len(folds) < len(kept.splits):
            return None
        return scorer.influence(pool(folds, scorer.labels), tags, fold_scores[candidate])

    best, own_score = influence(search.best_index_), means[search.best_index_]
    if best is None:
        raise ValueError(
            f"{metric.name} cannot be computed from the winner's pooled predictions. Use nested_cv."
        )
    near = np.flatnonzero(means >= own_score - _MAX_GAP * math.sqrt(best.variance))
    found = (best if i == search.best_index_ else influence(i) for i in near.tolist())
    rivals = [each for each in found if each and each.values.shape == best.values.shape]
    bias = max(best.score - max(each.score for each in rivals) + _bias_of_picking(rivals), 0.0)
    doubt = _doubt(scorer, is_adaptive, own_score < np.nanmax(means))
    # Forward in time, later folds need not be like earlier ones, and so are not pooled.
    score = float(best.score if scorer.outer_splits.gap is None else own_score)
    lowest, _ = bounds = metric.bounds
    corrected = max(score - bias, lowest)
    if doubt:
        return Estimate(corrected, None, metric.name, bias, doubt)
    best = replace(best, gain=scorer.gain(best))
    low, _ = replace(best, score=corrected).interval(bounds, scorer.n_rows)
    _, high = replace(best, score=(score + corrected) / 2).interval(bounds, scorer.n_rows)
    return Estimate(corrected, (low, high), metric.name, bias)


def _scorer(search: Any, kept: KeptFolds, metric: Metric) -> PredictionScorer:
    data, everything = kept.data, np.arange(len(kept.data.X))
    splits = [Split(everything[split.train], everything[split.test]) for split in kept.splits]
    groups = None if data.groups is None else group_codes(data.groups)
    single = has_one_class_a_row(search, data.y)
    labels = np.unique(np.ravel(data.y)) if single else None
    return PredictionScorer(data, metric, OuterSplits(splits, len(everything), groups), labels)


def _bias_of_picking(candidates: list[Influence]) -> float:
    """Return what picking the best of these adds to its score."""
    influences = np.array([each.means for each in candidates], np.float64).T
    if (n_units := len(influences)) > _MAX_UNITS:
        starts = np.arange(_MAX_UNITS) * n_units // _MAX_UNITS
        influences = np.add.reduceat(np.random.default_rng(0).permutation(influences), starts)
    return bias_of_maximum(np.array([each.score for each in candidates]), influences.T)


def _doubt(scorer: PredictionScorer, is_adaptive: bool, has_own_choice: bool) -> str:
    """Return why an interval could not be trusted, or nothing."""
    splits = scorer.outer_splits
    rarest = math.inf
    if scorer.labels is not None and not scorer.metric.averages_rows:
        rarest = int(np.unique(np.ravel(scorer.data.y), return_counts=True)[1].min())
    groups = np.arange(splits.n_rows) if splits.groups is None else splits.groups
    reasons = {
        "the splits go forward in time, and rows say nothing of drift": splits.gap is not None
        and len(splits.splits) > 1,
        "later candidates were chosen by earlier ones' scores on the same folds": is_adaptive,
        "the candidate that was chosen is not the one with the best score": has_own_choice,
        "the splits have the same rows or groups in training and in test": any(
            np.isin(groups[split.test], groups[split.train]).any() for split in splits.splits
        ),
        f"fewer than {_FEW_UNITS} rows or groups were tested": splits.units().max() + 1
        < _FEW_UNITS,
        f"a class has fewer than {_FEW_OF_A_CLASS} rows": rarest < _FEW_OF_A_CLASS,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")
