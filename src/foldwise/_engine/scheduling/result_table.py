"""A round's results by candidate and split, as they arrive."""

from collections import defaultdict
from collections.abc import Callable, Sequence, Set

from foldwise._engine.execution.messages import (
    ResultEvent,
    RuleCrashed,
    SteppedAside,
    UsedRandomness,
)
from foldwise._engine.execution.result_builder import ResultBuilder
from foldwise._engine.execution.round_spec import RoundSpec
from foldwise._engine.planning.explain import FitsCounted
from foldwise._engine.request import Data, FitResult
from foldwise._utils.diagnostics import Crash

Listener = Callable[[Sequence[FitResult]], None]


class ResultTable:
    """The results so far, of which each of the `listeners` is told.

    Attributes
    ----------
    n_splits : int
        How many splits have been seen.
    used_randomness : bool
        Whether some fit used unseeded random numbers.
    fits : list of FitsCounted
        What was fitted.
    n_stored : int
        How many results were read from a checkpoint.
    """

    def __init__(
        self,
        round_spec: RoundSpec,
        data: Data,
        listeners: Sequence[Listener] = (),
        n_splits: int = 0,
    ) -> None:
        self.n_splits, self.n_stored = n_splits, 0
        self.used_randomness = False
        self.fits: list[FitsCounted] = []
        self._round_spec, self._data, self._listeners = round_spec, data, listeners
        self._reasons: dict[str, None] = {}
        self._errors: list[RuleCrashed] = []
        self._by_split: defaultdict[int, dict[int, FitResult]] = defaultdict(dict)

    def receive(self, event: ResultEvent) -> None:
        """Take in a list of results, or some other event."""
        if isinstance(event, FitsCounted):
            self.fits.append(event)
        elif isinstance(event, UsedRandomness):
            self.used_randomness = True
        elif isinstance(event, SteppedAside):
            self._reasons[event.reason] = None
        elif isinstance(event, RuleCrashed):
            self._errors.append(event)
        else:
            for result in event:
                self._by_split[result.split][result.candidate] = result
            for listener in self._listeners:
                listener(event)

    def stepped_aside(self) -> list[str]:
        """Return the reasons, crashes aside, for which shared work got plain fits."""
        met = (event.crash for event in self._errors if not self._plain_fits_succeeded(event))
        return [*self._reasons, *(f"{c.source}: it met a {type(c.error).__name__}" for c in met)]

    def crashes(self) -> list[Crash]:
        """Return the errors that shortcuts raised where plain fits met none."""
        return [event.crash for event in self._errors if self._plain_fits_succeeded(event)]

    def _plain_fits_succeeded(self, event: RuleCrashed) -> bool:
        results = map(self._by_split[event.split].get, event.candidates)
        return all(result and not result.error for result in results)

    def fail(self, candidates: list[int], split: int, error: Exception) -> None:
        """Record that these candidates' fit on this split crashed or timed out."""
        params = dict(self._round_spec.plan.candidates[candidates[0]])
        error.args = (f"{error}\nIt was fitting {params or 'the estimator'} on split {split}.",)
        if self._round_spec.requested.error_score == "raise":
            raise error
        builder = ResultBuilder(self._round_spec, self._data, split)
        self.receive(builder.failed(candidates, f"{type(error).__name__}: {error}\n", 0.0))

    def finished(self, split: int) -> Set[int]:
        """Return the candidates that have a result on this split."""
        return self._by_split[split].keys()

    def rows(self) -> list[list[FitResult | None]]:
        """Return the results by candidate and split; None where one is missing."""
        columns = [self._by_split[split] for split in range(self.n_splits)]
        candidates = range(len(self._round_spec.plan.candidates))
        return [[column.get(candidate) for column in columns] for candidate in candidates]
