"""A round's table of cells as it fills, and all who are told of each."""

from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from typing import Any

from foldwise._engine.execution.result_builder import ResultBuilder
from foldwise._engine.execution.round_spec import RoundSpec
from foldwise._engine.execution.scoring import BatchScorer
from foldwise._engine.request import FitResult
from foldwise._engine.scheduling.messages import (
    FitsCounted,
    RuleCrashed,
    SteppedAside,
    UsedRandomness,
)
from foldwise._utils.diagnostics import Crash

Listener = Callable[[Sequence[FitResult]], None]


class ResultTable:
    """The cells so far.

    Attributes
    ----------
    n_splits : int
        How many splits have been seen.
    drew : bool
        Whether some fit used unseeded random numbers.
    fits : list of Fits
        What was fitted.
    n_stored : int
        How many cells were read from a checkpoint.
    """

    def __init__(
        self, round_spec: RoundSpec, batch_scorer: BatchScorer, listeners: Sequence[Listener]
    ) -> None:
        self.n_splits = self.n_stored = 0
        self.drew = False
        self.fits: list[FitsCounted] = []
        self._reasons: dict[str, None] = {}
        self._raised: list[RuleCrashed] = []
        self._round_spec, self._batch_scorer, self._listeners = round_spec, batch_scorer, listeners
        self._fit_results: defaultdict[int, dict[int, FitResult]] = defaultdict(dict)

    def receive(self, event: Any) -> None:
        """Take in a list of cells, or some other event."""
        if isinstance(event, FitsCounted):
            self.fits.append(event)
        elif isinstance(event, UsedRandomness):
            self.drew = True
        elif isinstance(event, SteppedAside):
            self._reasons[event.reason] = None
        elif isinstance(event, RuleCrashed):
            self._raised.append(event)
        else:
            for fit_result in event:
                self._fit_results[fit_result.split][fit_result.candidate] = fit_result
            for listener in self._listeners:
                listener(event)

    def stepped_aside(self) -> list[str]:
        """Return the reasons, crashes aside, for which shared work got plain fits."""
        excused = (each.crash for each in self._raised if not self._plain_path_succeeded(each))
        return [
            *self._reasons,
            *(f"{c.source}: it met a {type(c.error).__name__}" for c in excused),
        ]

    def crashes(self) -> list[Crash]:
        """Return the errors that shortcuts raised where the plain path met none."""
        return [each.crash for each in self._raised if self._plain_path_succeeded(each)]

    def _plain_path_succeeded(self, raised: RuleCrashed) -> bool:
        fit_results = map(self._fit_results[raised.split].get, raised.candidates)
        return all(
            fit_result and not (fit_result.fit_error or fit_result.score_error)
            for fit_result in fit_results
        )

    def fail(self, candidates: list[int], split: int, error: Exception) -> None:
        """Record that these candidates' fit was lost on this split."""
        params = dict(self._round_spec.tree.candidates[candidates[0]])
        error.args = (f"{error}\nIt was fitting {params or 'the estimator'} on split {split}.",)
        if self._round_spec.requested.error_score == "raise":
            raise error
        text = f"{type(error).__name__}: {error}\n"
        self.receive(
            ResultBuilder(self._round_spec, self._batch_scorer, split).failed(candidates, text, 0.0)
        )

    def finished(self, split: int) -> Set[int]:
        """Return the candidates that have a cell on this split."""
        return self._fit_results[split].keys()

    def rows(self) -> list[list[FitResult | None]]:
        """Return the table, by candidate and split; None where a cell is missing."""
        columns = [self._fit_results[split] for split in range(self.n_splits)]
        candidates = range(len(self._round_spec.tree.candidates))
        return [[column.get(candidate) for column in columns] for candidate in candidates]
