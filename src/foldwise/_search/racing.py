"""Racing: a grid whose candidates drop out once they are clearly behind."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.model_selection import ParameterGrid

from foldwise._compat import Interval
from foldwise._engine import FitResult
from foldwise._search.adaptive import steering_scores
from foldwise._search.grid import GridSearchCV
from foldwise._search.keywords import CheckpointPath, search_constraints
from foldwise._search.rounds import Rounds
from foldwise._utils.docstrings import documented
from foldwise.stats.futility import clearly_behind

_GOLDEN = (5**0.5 - 1) / 2


@documented
class RacingSearchCV(GridSearchCV):
    """Search a grid fold by fold, dropping the candidates that are clearly behind.

    Every score that it computes is the one that `GridSearchCV` computes. The parameters and
    attributes not listed here are that class's.

    Parameters
    ----------
    cv : int, splitter or iterable, default=10
        The more folds, the more racing saves.
    min_folds : int, default=2
        How many folds every candidate gets.
    alpha : float, default=0.05
        The level of the test by which a candidate is dropped; lower is more careful.
    {run_keywords}

    Attributes
    ----------
    cv_results_ : dict
        A dropped candidate has NaN for the folds that it missed and for its mean score, and
        ranks below those that outlasted it. ``n_folds`` tells how many folds each had, and
        ``partial_score`` its mean over them.
    n_cells_ : int
        How many pairs of candidate and fold were scored.
    {search_attributes}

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
        estimator: Any,
        param_grid: Any,
        *,
        min_folds: int = 2,
        alpha: float = 0.05,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = 10,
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

    def _first_round(self) -> list[Mapping[str, Any]]:
        return list(ParameterGrid(self.param_grid))

    def _run_search(self, rounds: Rounds) -> None:
        race = _Race(self, rounds, *rounds.pose(ParameterGrid(self.param_grid)))
        try:
            race.run()
        finally:
            _record(rounds, self.refit, race.candidates, race.splits, race.table)
            self.n_cells_ = race.n_cells
        if 0 < (n_done := max(map(len, race.table))) < len(race.splits) and rounds.run.out_of_time:
            message = f"max_time={self.max_time} seconds ran out after {n_done} of the folds."
            warnings.warn(message, UserWarning, stacklevel=4)


class _Race:
    """The cells so far, by candidate and in the order in which the folds are run."""

    def __init__(
        self, search: RacingSearchCV, rounds: Rounds, candidates: Any, splits: Any
    ) -> None:
        self.candidates, self.splits, self.n_cells = candidates, splits, 0
        self.table: list[list[FitResult]] = [[] for _ in candidates]
        self._search, self._rounds = search, rounds
        # Far-apart folds first: in sorted or timed rows, neighbours are much alike.
        self._order = np.argsort(np.arange(len(splits)) * _GOLDEN % 1).argsort().tolist()

    def run(self) -> None:
        """Race until a candidate without failures has had every fold, or none is left."""
        alive, n_done = list(range(len(self.candidates))), 0
        while alive and n_done < len(self.splits):
            step = len(self.splits) if len(alive) == 1 else 1 if n_done else self._search.min_folds
            n_done = min(n_done + step, len(self.splits))
            if not self._advance(alive, n_done):
                return
            alive = self._sound(alive)
            if not alive:  # The leaders have failed, so those that they outran get another chance.
                alive, n_done = self._sound(range(len(self.candidates))), 0
            elif n_done < len(self.splits):
                scores = self._scores([self.table[at][:n_done] for at in alive])
                behind = clearly_behind(scores, len(self.splits), self._search.alpha)
                alive = np.array(alive)[~behind].tolist()

    def _advance(self, alive: list[int], n_folds: int) -> bool:
        """Bring these candidates up to `n_folds`. Tell whether there was time to."""
        had = min(len(self.table[at]) for at in alive)
        lacking = [at for at in alive if len(self.table[at]) < n_folds]
        if not lacking:
            return True
        folds = self._order[had:n_folds]
        rows = self._rounds.evaluate(
            [self.candidates[at] for at in lacking], [self.splits[fold] for fold in folds]
        )
        self.n_cells += sum(fit_result is not None for row in rows for fit_result in row)
        finished = all(map(all, rows))
        # Out of time, the survivors are judged on the folds that all of them have had.
        for at, row in zip(lacking, rows, strict=True):
            if finished or (all(row) and not had):
                fit_results = zip(filter(None, row), folds, strict=True)
                self.table[at][had:] = [
                    replace(c, candidate=at, split=fold) for c, fold in fit_results
                ]
        return finished and not self._rounds.run.out_of_time

    def _sound(self, among: Iterable[int]) -> list[int]:
        return [at for at in among if np.isfinite(self._scores([self.table[at]])).all()]

    def _scores(self, rows: Sequence[Sequence[FitResult]]) -> NDArray[np.float64]:
        return steering_scores(self._search.refit, rows)


def _record(
    rounds: Rounds, refit: Any, candidates: Any, splits: Any, table: Sequence[list[FitResult]]
) -> None:
    """Enter a ragged table as results."""
    # The results are laid out for a full table, whose filling is then blanked.
    by_fold = [{fit_result.split: fit_result for fit_result in row} for row in table]
    folds = range(len(splits))
    filled = [
        [had.get(fold, row[-1] if row else None) for fold in folds]
        for had, row in zip(by_fold, table, strict=True)
    ]
    rounds.record(candidates, splits, filled, report=False)
    rows = [row for row in table if row]
    if not rows:
        return
    rounds.report([fit_result for row in rows for fit_result in row], candidates)
    missed = np.array([[fold not in had for fold in folds] for had in by_fold if had])
    results, n_folds = rounds.results, (~missed).sum(axis=1)
    for name in [key[5:] for key in results if key.startswith(("mean_test_", "mean_train_"))]:
        scores = np.column_stack([results[f"split{fold}_{name}"] for fold in folds])
        _blank(results, name, np.ma.array(scores, mask=missed), n_folds)
    for name in ("fit_time", "score_time"):
        times = [[getattr(fit_result, name) for fit_result in row] for row in rows]
        results[f"mean_{name}"] = np.array([np.mean(each) for each in times])
        results[f"std_{name}"] = np.array([np.std(each) for each in times])
    results["n_folds"] = n_folds
    results["partial_score"] = np.array([steering_scores(refit, [row]).mean() for row in rows])


def _blank(results: dict[str, Any], name: str, scores: Any, n_folds: Any) -> None:
    """Rewrite one metric's columns from the folds that were really run."""
    for fold, column in enumerate(scores.filled(np.nan).T):
        results[f"split{fold}_{name}"] = column
    had = [row.compressed() for row in scores]
    partial, lasted = np.array([each.mean() for each in had]), n_folds == n_folds.max()
    results[f"mean_{name}"] = np.where(lasted, partial, np.nan)
    results[f"std_{name}"] = np.where(lasted, [each.std() for each in had], np.nan)
    if f"rank_{name}" in results:
        by_score = rankdata(np.nan_to_num(partial, nan=-np.inf), method="dense")
        standing = np.where(np.isnan(partial), 0, n_folds * (len(had) + 1) + by_score)
        results[f"rank_{name}"] = rankdata(-standing, method="min").astype(np.int32)
