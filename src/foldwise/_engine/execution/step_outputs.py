"""The folds that come out of fitted pipeline steps."""

import time
from typing import Any

from foldwise._engine.execution.folds import Fold, ScoredRows, StepCosts
from foldwise._engine.planning.pipeline_steps import StepPath
from foldwise._engine.request import CapturedWarning
from foldwise._utils.typing import ArrayLike, MatrixLike
from foldwise.sharing.rule import Fitted


class StepOutputs:
    """What a batch of steps at `path`, fitted on `fold`, pass on.

    Parameters
    ----------
    scores_stages : bool
        Whether the rows to be scored go through the steps here, not in a whole pipeline later.
    keeps_steps : bool
        Whether the fitted steps themselves are passed on.
    """

    def __init__(
        self, fitted: Fitted, path: StepPath, fold: Fold, scores_stages: bool, keeps_steps: bool
    ) -> None:
        self._fitted, self._path, self._fold = fitted, path, fold
        self._scores_stages, self._keeps_steps = scores_stages, keeps_steps
        self._transformed: list[Any] = []

    def fold(self, position: int, X: MatrixLike, y: ArrayLike, resampled: bool = False) -> Fold:
        """Return the fold after one member, which made `X` and `y` of the training rows."""
        before, start = self._fold, time.perf_counter()
        after = Fold(X, y, before.fit_params, steps=before.steps)
        after.groups = (
            before.groups[:0] if resampled and before.groups is not None else before.groups
        )
        if self._scores_stages:
            after.test, after.train = (
                (before.test, before.train) if resampled else self._rows(position)
            )
        if self._keeps_steps:
            after.steps += ((self._path, self._fitted.estimator(position)),)
        after.step_costs = StepCosts(score_time=time.perf_counter() - start)
        return after

    def charge(
        self, after: Fold, elapsed: float, own: float, n_sharing: int, warned: list[CapturedWarning]
    ) -> None:
        """Add a member's `own` part of the `elapsed` seconds, divided among its candidates."""
        before = self._fold.step_costs
        after.step_costs = StepCosts(
            before.elapsed + elapsed,
            before.fit_time + own / n_sharing,
            before.score_time + after.step_costs.score_time / n_sharing,
            (*before.warnings, *warned),
        )

    def _rows(self, position: int) -> list[ScoredRows | None]:
        parts = self._fold.test, self._fold.train
        if not self._transformed:
            self._transformed = [
                rows and self._fitted.respond("transform", rows.X) for rows in parts
            ]
        return [
            rows and rows.with_X(X[position])
            for rows, X in zip(parts, self._transformed, strict=True)
        ]
