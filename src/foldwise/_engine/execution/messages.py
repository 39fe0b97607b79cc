"""What the schedule asks of a task, and the events that the task sends back."""

from collections.abc import Sequence
from typing import NamedTuple

from foldwise._engine.planning.explain import FitsCounted
from foldwise._engine.request import FitResult, Split
from foldwise._runners.protocol import SharedValue
from foldwise._utils.diagnostics import Crash

# The candidates that are still to be computed; None for all.
Wanted = frozenset[int] | None


class PlainFit(NamedTuple):
    """A plain fit of one of a node's specs or, from scratch, of one `whole` candidate of it."""

    slot: int
    whole: int | None = None

    def candidates(self, served: list[list[int]]) -> list[int]:
        """Return the candidates that this fit is for, given those of each of the node's specs."""
        return served[self.slot] if self.whole is None else [self.whole]


class TaskSpec(NamedTuple):
    """Run these nodes of the plan, and what lies below them, on one split; or one `plain` fit."""

    number: int
    split_index: int
    split: Split
    nodes: tuple[int, ...]
    wanted: Wanted
    plain: PlainFit | None = None


class RunningFit(NamedTuple):
    """Which candidates are at fault if the running fit crashes or times out.

    Either `candidates`, all of which need that very fit, or some of the specs of a rule's `node`.
    """

    candidates: tuple[int, ...] = ()
    node: int | None = None


class StepOutputReady(NamedTuple):
    """A step's output, which several nodes need: they become tasks of their own."""

    task: int
    node: int
    slot: int
    fold: SharedValue
    nbytes: int


class PlainFitsRequested(NamedTuple):
    """Work at a node that becomes tasks of its own, on `fold` or the split's own rows.

    Each of `fits` is a plain fit, or None for all of the node's work. See `Task` for `isolated`.
    """

    task: int
    node: int
    fits: Sequence[PlainFit | None]
    fold: SharedValue | None
    isolated: bool = False


class SteppedAside(NamedTuple):
    """Work that was planned as shared got plain fits."""

    reason: str


class RuleCrashed(NamedTuple):
    """A shortcut raised an error on these candidates, which then took the plain path.

    If that fails for any of them too, the data or the parameters are at fault. If not, it crashed.
    """

    crash: Crash
    candidates: tuple[int, ...]
    split: int


class UsedRandomness:
    """Some fit used random numbers that no seed of the user's fixes."""


ResultEvent = list[FitResult] | FitsCounted | SteppedAside | RuleCrashed | UsedRandomness
Event = ResultEvent | StepOutputReady | PlainFitsRequested
