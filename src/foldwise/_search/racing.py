"""Racing: a grid whose candidates drop out once they are clearly behind."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from scipy.stats import rankdata
from sklearn.model_selection import ParameterGrid

from foldwise._compat import Interval
from foldwise._engine import FitResult, Split
from foldwise._search.choice import real_scores
from foldwise._search.cv_results import metric_names
from foldwise._search.grid import GridSearchCV
from foldwise._search.keywords import (
    CheckpointPath,
    CVLike,
    MultiScoring,
    ParamSpace,
    Refit,
    search_constraints,
)
from foldwise._search.rounds import Rounds
from foldwise._utils.docstrings import documented
from foldwise._utils.typing import BoolArray, Estimator, FloatArray, IntArray, Params
from foldwise.stats.futility import clearly_behind

# Multiples of this, modulo 1, are spread evenly however many are taken.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


@documented
class RacingSearchCV(GridSearchCV):
    """Search a grid fold by fold, dropping the candidates that are clearly behind.

    After each fold, a one-sided paired t-test compares each candidate with the leader. If the
    leaders fail on a later fold, the dropped candidates race again. Every score that is computed
    is the one that `GridSearchCV` computes.

    Parameters
    ----------
    {estimator}
    {param_grid}
    min_folds : int, default=2
        How many folds every candidate gets; at least 2.
    alpha : float, default=0.05
        The level of the test, above 0 and up to 0.5. A lower one drops fewer candidates.
    {multimetric_scoring}
    {n_jobs}
    {adaptive_refit}
    cv : int, splitter or iterable of splits, default=10
        {about_cv}
        The more folds, the more racing saves.
    {verbose}
    {search_error_score}
    {return_train_score}
    {run_keywords}

    Attributes
    ----------
    {cv_results}
        - ``n_folds`` is how many folds each candidate had, and ``partial_score`` its mean over
          them. A dropped candidate has NaN for the other folds and for its mean score, and ranks
          below those that had more folds.
    n_cells_ : int
        How many pairs of candidate and fold were scored.
    {search_attributes}

    See Also
    --------
    GridSearchCV : Gives every candidate every fold.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> search = RacingSearchCV(SVC(), {"C": [0.01, 1], "gamma": [0.1, 100, 1000]})
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'C': 1, 'gamma': 0.1}
    >>> search.n_cells_ < 60
    True
    """

    _parameter_constraints: ClassVar = search_constraints(
        GridSearchCV,
        min_folds=[Interval(Integral, 2, None, closed="left")],
        alpha=[Interval(Real, 0, 0.5, closed="right")],
    )

    def __init__(
        self,
        estimator: Estimator,
        param_grid: ParamSpace,
        *,
        min_folds: int = 2,
        alpha: float = 0.05,
        scoring: MultiScoring = None,
        n_jobs: int | None = None,
        refit: Refit = True,
        cv: CVLike = 10,
        verbose: int = 0,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        progress: bool = True,
        exact: bool = True,
        checkpoint: CheckpointPath = None,
        fit_timeout: float | None = None,
        max_time: float | None = None,
    ) -> None:
        self._keep_arguments(locals())
        self.pre_dispatch = "2*n_jobs"

    def _count_candidates(self) -> None:
        return None

    def _first_round(self) -> list[Params]:
        return list(ParameterGrid(self.param_grid))

    def _run_search(self, rounds: Rounds) -> None:
        race = _Race(self, rounds, *rounds.prepare_round(ParameterGrid(self.param_grid)))
        try:
            race.run()
        finally:
            race.record()
            self.n_cells_ = race.n_scored
        if 0 < (n_done := max(map(len, race.table))) < len(race.splits) and rounds.run.out_of_time:
            message = f"max_time={self.max_time} seconds ran out after {n_done} of the folds."
            warnings.warn(message, UserWarning, stacklevel=4)


class _Race:
    """One race. `table` has each candidate's fits so far, in the order in which folds are run."""

    def __init__(
        self, search: RacingSearchCV, rounds: Rounds, candidates: list[Params], splits: list[Split]
    ) -> None:
        self.candidates, self.splits, self.n_scored = candidates, splits, 0
        self.table: list[list[FitResult]] = [[] for _ in candidates]
        self._search, self._rounds = search, rounds
        # Distant folds first: in sorted or time-ordered rows, adjacent folds are much alike.
        self._order = np.argsort(np.arange(len(splits)) * _GOLDEN_RATIO % 1).argsort().tolist()

    def run(self) -> None:
        """Race until a candidate without failures has had every fold, or none is left."""
        active, n_done = list(range(len(self.candidates))), 0
        while active and n_done < len(self.splits):
            n_done = self._next_fold_count(len(active), n_done)
            if not self._advance(active, n_done):
                return
            active = self._without_failures(active)
            if not active:  # The leaders have failed, so the dropped candidates race again.
                active, n_done = self._without_failures(range(len(self.candidates))), 0
            elif n_done < len(self.splits):
                scores = self._scores([self.table[i][:n_done] for i in active])
                behind = clearly_behind(scores, len(self.splits), self._search.alpha)
                active = np.array(active)[~behind].tolist()

    def record(self) -> None:
        """Enter the table, whose rows differ in length, as the search's results."""
        # scikit-learn formats only full rows, so each is padded here and corrected afterwards.
        padded = [_pad(row, len(self.splits)) for row in self.table]
        self._rounds.record(self.candidates, self.splits, padded, report=False)
        rows = [row for row in self.table if row]
        if not rows:
            return
        self._rounds.report([fit_result for row in rows for fit_result in row], self.candidates)
        results = self._rounds.results
        _remove_padding(results, rows, len(self.splits))
        results["partial_score"] = np.array([self._scores([row]).mean() for row in rows])

    def _next_fold_count(self, n_active: int, n_done: int) -> int:
        """Return how many folds the active candidates should have had at the next test."""
        if n_active == 1:
            return len(self.splits)
        return min(n_done + 1 if n_done else self._search.min_folds, len(self.splits))

    def _advance(self, active: list[int], n_folds: int) -> bool:
        """Bring these candidates up to `n_folds`, and tell whether any time is left."""
        n_done = min(len(self.table[i]) for i in active)
        pending = [i for i in active if len(self.table[i]) < n_folds]
        if not pending:
            return True
        folds = self._order[n_done:n_folds]
        rows = self._rounds.evaluate(
            [self.candidates[i] for i in pending], [self.splits[fold] for fold in folds]
        )
        self.n_scored += sum(fit_result is not None for row in rows for fit_result in row)
        finished = all(map(all, rows))
        # If time ran out, the candidates are compared on the folds that all of them have had.
        for i, row in zip(pending, rows, strict=True):
            if finished or (all(row) and not n_done):
                self.table[i][n_done:] = [
                    replace(fit_result, candidate=i, split=fold)
                    for fit_result, fold in zip(filter(None, row), folds, strict=True)
                ]
        return finished and not self._rounds.run.out_of_time

    def _without_failures(self, candidates: Iterable[int]) -> list[int]:
        return [i for i in candidates if np.isfinite(self._scores([self.table[i]])).all()]

    def _scores(self, rows: Sequence[Sequence[FitResult]]) -> FloatArray:
        return real_scores(self._search.refit, rows)


def _pad(row: list[FitResult], n_splits: int) -> list[FitResult | None]:
    """Return the fits in the order of the splits, with the last one in place of those missing."""
    by_split = {fit_result.split: fit_result for fit_result in row}
    return [by_split.get(split, row[-1] if row else None) for split in range(n_splits)]


def _remove_padding(results: dict[str, Any], rows: list[list[FitResult]], n_splits: int) -> None:
    """Recompute the scores and times from the folds that were run, and add ``n_folds``."""
    missed = np.ones((len(rows), n_splits), dtype=bool)
    for i, row in enumerate(rows):
        missed[i, [fit_result.split for fit_result in row]] = False
    n_folds = (~missed).sum(axis=1)
    for part in ("test", "train"):
        for metric in metric_names(results, part):
            _rewrite_scores(results, f"{part}_{metric}", missed, n_folds)
    for name in ("fit_time", "score_time"):
        times = [[getattr(fit_result, name) for fit_result in row] for row in rows]
        results[f"mean_{name}"] = np.array([np.mean(row) for row in times])
        results[f"std_{name}"] = np.array([np.std(row) for row in times])
    results["n_folds"] = n_folds


def _rewrite_scores(
    results: dict[str, Any], name: str, missed: BoolArray, n_folds: IntArray
) -> None:
    """Rewrite the columns that end in `name`. Candidates rank by folds run, and then by score."""
    keys = [f"split{split}_{name}" for split in range(missed.shape[1])]
    scores = np.ma.array(np.column_stack([results[key] for key in keys]), mask=missed)
    results.update(zip(keys, scores.filled(np.nan).T, strict=True))
    real = [row.compressed() for row in scores]
    means, finished = np.array([row.mean() for row in real]), n_folds == n_folds.max()
    results[f"mean_{name}"] = np.where(finished, means, np.nan)
    results[f"std_{name}"] = np.where(finished, [row.std() for row in real], np.nan)
    if f"rank_{name}" in results:
        by_score = rankdata(np.nan_to_num(means, nan=-np.inf), method="dense")
        sort_key = np.where(np.isnan(means), 0, n_folds * (len(real) + 1) + by_score)
        results[f"rank_{name}"] = rankdata(-sort_key, method="min").astype(np.int32)
