"""The interface of a checkpoint, and what a run without one uses in its place."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from foldwise._engine.planning.plan import ExecutionPlan
from foldwise._engine.request import FitResult, Split
from foldwise._utils.typing import Splitter

# Fits a candidate again on the split that is being loaded. Returns None if time ran out.
Recompute = Callable[[int], FitResult | None]


class BaseCheckpoint:
    """Stores and loads nothing. A real checkpoint overrides these methods.

    Besides results, a checkpoint keeps the random state of the first run on the data, so that a
    resumed run without a seed gets the same candidates and splits.
    """

    def seed(self, fresh: int) -> int:
        """Return the seed of the first run on this data; `fresh` if this is that run."""
        return fresh

    def random_state(self, purpose: str, given: Any) -> Any:
        """Return `given` or, if it is None, a generator that repeats the first run's draws."""
        return self._first_run_generator(purpose) if given is None else given

    def splitter(self, cv: Splitter) -> Splitter:
        """Return the splitter or, if it is unseeded, a copy that repeats the first run's splits."""
        unseeded = getattr(cv, "random_state", 0) is None
        if unseeded and (generator := self._first_run_generator("splits")):
            seeded: Any = copy.copy(cv)
            seeded.random_state = generator
            cv = seeded
        return cv

    def begin_round(self, plan: ExecutionPlan) -> None:
        """Start a round: candidates' numbers now refer to those of `plan`."""

    def load_results(self, index: int, split: Split, recompute: Recompute) -> list[FitResult]:
        """Return the valid stored results of the round's split number `index`."""
        return []

    def store(self, fit_results: Sequence[FitResult]) -> None:
        """Store results. `load_results` must have been called for their splits."""

    def _first_run_generator(self, purpose: str) -> np.random.RandomState | None:
        """Return a copy of NumPy's global generator in the first run; None to use the current."""
        return None
