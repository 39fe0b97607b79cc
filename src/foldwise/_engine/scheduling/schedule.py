"""Decides which task runs next, and what becomes of a task that is lost."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from foldwise._engine.execution.fold_sources import OPEN_SPLITS
from foldwise._engine.execution.messages import (
    Event,
    PlainFit,
    PlainFitsRequested,
    RunningFit,
    StepOutputReady,
    TaskSpec,
    Wanted,
)
from foldwise._engine.planning.plan import ExecutionPlan, Node
from foldwise._engine.request import Split
from foldwise._engine.scheduling.result_table import ResultTable
from foldwise._runners.protocol import SharedValue, Task, TaskFailure
from foldwise.sharing.memory import count_bytes

# Candidates finish early if all their splits are open together, but that holds memory.
_OPEN_BYTES = 32 << 20


class PendingSplit(NamedTuple):
    """A split, and the candidates that are still to be fitted on it."""

    number: int
    split: Split
    wanted: Wanted = None


@dataclass(eq=False)
class _PendingNodes:
    """Sibling nodes that wait for the same rows: a split's own, or a step's output."""

    split_index: int
    split: Split
    nodes: deque[Node]
    wanted: Wanted
    fold: SharedValue | None = None
    nbytes: int = 0
    running: int = 0


@dataclass
class _RunningTask:
    siblings: _PendingNodes
    task_spec: TaskSpec
    guess: float
    began: float = field(default_factory=time.monotonic)
    handed_on: set[int] = field(default_factory=set)


class Schedule:
    """The `TaskSource` of one pass over the splits.

    Tasks go out longest first, the same node on every open split before the next node. Once the
    steps' outputs pass `_OPEN_BYTES`, those that exist are used up before any other is made.

    Attributes
    ----------
    bundle_seconds : float
        Quick nodes are bundled into tasks of about this long, to cover a runner's overhead.
    """

    def __init__(
        self,
        plan: ExecutionPlan,
        splits: Iterator[PendingSplit],
        table: ResultTable,
        deadline: float | None = None,
        raise_if_cancelled: Callable[[], None] | None = None,
    ) -> None:
        self._raise_if_cancelled = raise_if_cancelled
        self.bundle_seconds = 0.0
        self._plan, self._splits, self._table = plan, splits, table
        self._deadline = deadline
        self._pending_nodes: list[_PendingNodes] = []
        self._running: dict[int, _RunningTask] = {}
        self._queued: deque[Task] = deque()
        self._n_failures: Counter[tuple[int, int]] = Counter()
        self._numbers = count()
        self._slowdown = float("inf")  # Seconds taken per second guessed.

    def out_of_time(self) -> bool:
        """Tell whether the deadline has passed. Raise if the parent run has been abandoned."""
        if self._raise_if_cancelled is not None:
            self._raise_if_cancelled()
        return self._deadline is not None and time.monotonic() >= self._deadline

    def next_task(self) -> Task | None:
        """Return the next task."""
        if self._queued:
            return self._queued.popleft()
        waiting = self._open_splits()
        if not waiting:
            return None
        with_output = [siblings for siblings in waiting if siblings.fold is not None]
        if (
            with_output
            and sum(siblings.nbytes for siblings in self._pending_nodes if siblings.fold)
            > _OPEN_BYTES
        ):
            siblings = with_output[-1]
        else:
            siblings = min(waiting, key=lambda siblings: siblings.nodes[0].index)
        return self._issue(siblings, self._bundle(siblings.nodes), siblings.wanted)

    def receive(self, event: Event) -> None:
        """Take in a task's event."""
        if not isinstance(event, StepOutputReady | PlainFitsRequested):
            self._table.receive(event)
            return
        running, node = self._running[event.task], self._plan.nodes[event.node]
        task_spec = running.task_spec
        siblings = _PendingNodes(
            task_spec.split_index, task_spec.split, deque(), task_spec.wanted, event.fold
        )
        self._pending_nodes.append(siblings)
        if isinstance(event, StepOutputReady):
            running.handed_on.update(node.served[event.slot])
            siblings.nodes, siblings.nbytes = (
                _needed(node.children[event.slot], task_spec.wanted),
                event.nbytes,
            )
            return
        for plain in event.fits:
            served = frozenset(node.candidates if plain is None else plain.candidates(node.served))
            running.handed_on.update(served)
            wanted = served if task_spec.wanted is None else served & task_spec.wanted
            self._queued.append(self._issue(siblings, [node], wanted, plain))
            self._queued[-1].isolated = event.isolated

    def task_done(self, task: Task, failure: TaskFailure | None = None) -> None:
        """Note that a task ended; if it was lost, fail the fit at fault and run the rest again."""
        running = self._running.pop(task.spec.number)
        siblings = running.siblings
        if failure is not None:
            self._recover(running, failure)
        elif running.guess and not running.handed_on and running.task_spec.plain is None:
            self._slowdown = (time.monotonic() - running.began) / running.guess
        siblings.running -= 1
        if not siblings.running and not siblings.nodes:
            self._pending_nodes.remove(siblings)
            if siblings.fold is not None:
                siblings.fold.release()

    def _open_splits(self) -> list[_PendingNodes]:
        """Open as many splits as is useful, and return the siblings that have nodes left."""
        waiting = [siblings for siblings in self._pending_nodes if siblings.nodes]
        most = OPEN_SPLITS if len(self._plan.nodes) > 1 else 1
        held = sum(siblings.nbytes for siblings in self._pending_nodes if siblings.fold is None)
        while not waiting or (len(waiting) < most and held < _OPEN_BYTES):
            index, split, wanted = next(self._splits, (0, None, None))
            if split is None:
                break
            if nodes := _needed(self._plan.roots, wanted):
                size = sum(map(count_bytes, split))
                waiting.append(_PendingNodes(index, split, nodes, wanted, nbytes=size))
                self._pending_nodes.append(waiting[-1])
                held += size
        return waiting

    def _bundle(self, nodes: deque[Node]) -> list[Node]:
        bundle = [nodes.popleft()]
        seconds, most = bundle[0].seconds, len(nodes) // 2
        while (
            len(bundle) < most and nodes[0].final and seconds * self._slowdown < self.bundle_seconds
        ):
            bundle.append(nodes.popleft())
            seconds += bundle[-1].seconds
        return bundle

    def _issue(
        self,
        siblings: _PendingNodes,
        nodes: list[Node],
        wanted: Wanted,
        plain: PlainFit | None = None,
    ) -> Task:
        if wanted is not None and plain is None:
            wanted = wanted.intersection(
                candidate for node in nodes for candidate in node.candidates
            )
        indices = tuple(node.index for node in nodes)
        task_spec = TaskSpec(
            next(self._numbers), siblings.split_index, siblings.split, indices, wanted, plain
        )
        self._running[task_spec.number] = _RunningTask(
            siblings, task_spec, sum(node.seconds for node in nodes)
        )
        siblings.running += 1
        return Task(task_spec, siblings.fold)

    def _recover(self, running: _RunningTask, failure: TaskFailure) -> None:
        task_spec = running.task_spec
        nodes = [self._plan.nodes[index] for index in task_spec.nodes]
        asked = task_spec.wanted or {candidate for node in nodes for candidate in node.candidates}
        pending = frozenset(asked - running.handed_on - self._table.finished(task_spec.split_index))
        suspected = self._suspected_sets(failure.running_fit, pending)
        if len(suspected) == 1:
            fit = task_spec.split_index, min(suspected[0])
            self._n_failures[fit] += 1
            if (failure.certain and failure.running_fit is not None) or self._n_failures[fit] > 1:
                self._table.fail(sorted(suspected[0]), task_spec.split_index, failure.error)
                pending -= suspected.pop()
        for wanted in filter(None, [*suspected, pending.difference(*suspected)]):
            needed = list(_needed(nodes, wanted))
            self._queued.append(self._issue(running.siblings, needed, wanted, task_spec.plain))

    def _suspected_sets(
        self, running_fit: RunningFit | None, pending: frozenset[int]
    ) -> list[frozenset[int]]:
        """Return sets of candidates to be run apart, one of which caused the failure."""
        parts: Sequence[Sequence[int]]
        if running_fit is None:
            ordered = sorted(pending)
            parts = ordered[: len(ordered) // 2], ordered[len(ordered) // 2 :]
        elif running_fit.node is None:
            parts = [running_fit.candidates]
        else:
            parts = self._plan.nodes[running_fit.node].served
        return [common for part in parts if (common := pending.intersection(part))]


def batches_within_deadline(plan: ExecutionPlan, deadline: float) -> Iterator[frozenset[int]]:
    """Yield sets of candidates, the cheapest first, each expected to fill half the time left.

    Each set gets all the splits before the next begins, and shares work within itself alone.
    Given ample time, the second is the last.
    """
    pending = [
        (guess, served)
        for node in plan.nodes
        if node.final
        for guess, served in zip(node.estimated_seconds, node.served, strict=True)
    ]
    pending.sort(reverse=True)
    affordable = 0.0
    while pending and (start := time.monotonic()) < deadline:
        guess, served = pending.pop()
        batch = list(served)
        while pending and guess + pending[-1][0] <= affordable:
            seconds, served = pending.pop()
            guess += seconds
            batch += served
        yield frozenset(batch)
        now = time.monotonic()
        affordable = guess * (deadline - now) / 2 / max(now - start, 1e-6)


def _needed(nodes: Sequence[Node], wanted: Wanted) -> deque[Node]:
    if wanted is None:
        return deque(nodes)
    return deque(node for node in nodes if not wanted.isdisjoint(node.candidates))
