"""What a run remembers of earlier ones: nothing, unless it has a checkpoint."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from foldwise._engine.planning.plan import ExecutionPlan
from foldwise._engine.request import FitResult, Split

# Fits a candidate afresh on the split in hand; None if time ran out.
Recompute = Callable[[int], FitResult | None]


class NoCheckpoint:
    """The memory of a run without a checkpoint, and the interface of one with."""

    def seed(self, fresh: int) -> int:
        """Return the seed that the first run on this data had."""
        return fresh

    def random_state(self, purpose: str, given: Any) -> Any:
        """Return `given` or, for None, what repeats the first run's draws for this purpose."""
        return self._first_run_generator(purpose) if given is None else given

    def splitter(self, cv: Any) -> Any:
        """Return the splitter or, if it is unseeded, a copy that repeats the first run's splits."""
        if getattr(cv, "random_state", 0) is None and (
            generator := self._first_run_generator("splits")
        ):
            cv = copy.copy(cv)
            cv.random_state = generator
        return cv

    def begin_round(self, plan: ExecutionPlan) -> None:
        """Turn to another round's candidates."""

    def load_results(self, index: int, split: Split, recompute: Recompute) -> list[FitResult]:
        """Return the stored cells of a split that can be relied on."""
        return []

    def store(self, fit_results: Sequence[FitResult]) -> None:
        """Keep the cells, of splits that have been through `load_results`."""

    def _first_run_generator(self, purpose: str) -> np.random.RandomState | None:
        """Return a generator in the state that NumPy's global one had; None to use that one."""
        return None
