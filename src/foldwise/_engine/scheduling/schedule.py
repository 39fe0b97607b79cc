"""Decides which task runs next, and what becomes of a task that is lost."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from foldwise._engine.planning.plan import ExecutionPlan, Node
from foldwise._engine.request import Split
from foldwise._engine.scheduling.messages import (
    PlainFit,
    PlainFitsRequested,
    RunningFit,
    StepOutputReady,
    TaskSpec,
    Wanted,
)
from foldwise._engine.scheduling.result_table import ResultTable
from foldwise._runners.protocol import Shared, Task, TaskFailure
from foldwise.sharing.memory import count_bytes

# Candidates finish early if all their splits are open together, but that holds memory.
_OPEN_SPLITS = 64
_OPEN_BYTES = 32 << 20


@dataclass(eq=False)
class _Branch:
    """Sibling nodes that wait for the same rows: a split's own, or a step's output."""

    split_index: int
    split: Split
    nodes: deque[Node]
    wanted: Wanted
    fold: Shared | None = None
    nbytes: int = 0
    running: int = 0


@dataclass
class _Running:
    branch: _Branch
    order: TaskSpec
    guess: float
    began: float = field(default_factory=time.monotonic)
    forked: set[int] = field(default_factory=set)


class Schedule:
    """The `Supervisor` of one pass over the splits.

    Tasks go out longest first, the same node on every open split before the next node. Once the
    steps' outputs outgrow their allowance, those in hand are used up before any other is made.

    Attributes
    ----------
    batch_seconds : float
        Quick nodes are bundled into tasks of about this long, to cover a runner's overhead.
    """

    def __init__(
        self,
        tree: ExecutionPlan,
        splits: Iterator[tuple[int, Split, Wanted]],
        result_table: ResultTable,
        deadline: float | None = None,
        check: Callable[[], None] | None = None,
    ) -> None:
        self._check = check
        self.batch_seconds = 0.0
        self._tree, self._splits, self._result_table, self._deadline = (
            tree,
            splits,
            result_table,
            deadline,
        )
        self._branches: list[_Branch] = []
        self._running: dict[int, _Running] = {}
        self._issued: deque[Task] = deque()
        self._strikes: Counter[tuple[int, int]] = Counter()
        self._numbers = count()
        self._pace = float("inf")  # Seconds taken per second guessed.

    def out_of_time(self) -> bool:
        """Tell whether the deadline has passed. `check` raises if an enclosing run has ended."""
        if self._check is not None:
            self._check()
        return self._deadline is not None and time.monotonic() >= self._deadline

    def take(self) -> Task | None:
        """Return the next task."""
        if self._issued:
            return self._issued.popleft()
        waiting = self._open_splits()
        if not waiting:
            return None
        in_hand = [branch for branch in waiting if branch.fold is not None]
        if in_hand and sum(branch.nbytes for branch in self._branches if branch.fold) > _OPEN_BYTES:
            branch = in_hand[-1]
        else:
            branch = min(waiting, key=lambda branch: branch.nodes[0].index)
        return self._issue(branch, self._bundle(branch.nodes), branch.wanted)

    def receive(self, event: Any) -> None:
        """Take in a task's event."""
        if not isinstance(event, StepOutputReady | PlainFitsRequested):
            self._result_table.receive(event)
            return
        running, node = self._running[event.order], self._tree.nodes[event.node]
        order = running.order
        branch = _Branch(order.split_index, order.split, deque(), order.wanted, event.fold)
        self._branches.append(branch)
        if isinstance(event, StepOutputReady):
            running.forked.update(node.served[event.slot])
            branch.nodes, branch.nbytes = (
                _needed(node.below[event.slot], order.wanted),
                event.nbytes,
            )
            return
        for plain in event.fits:
            served = frozenset(node.candidates if plain is None else plain.candidates(node.served))
            running.forked.update(served)
            wanted = served if order.wanted is None else served & order.wanted
            self._issued.append(self._issue(branch, [node], wanted, plain))
            self._issued[-1].isolated = event.isolated

    def settle(self, task: Task, loss: TaskFailure | None = None) -> None:
        """Note that a task ended; if it was lost, fail the culprit and run the rest again."""
        running = self._running.pop(task.order.number)
        branch = running.branch
        if loss is not None:
            self._recover(running, loss)
        elif running.guess and not running.forked and running.order.plain is None:
            self._pace = (time.monotonic() - running.began) / running.guess
        branch.running -= 1
        if not branch.running and not branch.nodes:
            self._branches.remove(branch)
            if branch.fold is not None:
                branch.fold.release()

    def _open_splits(self) -> list[_Branch]:
        """Open as many splits as is useful, and return the branches that have nodes to give."""
        waiting = [branch for branch in self._branches if branch.nodes]
        most = _OPEN_SPLITS if len(self._tree.nodes) > 1 else 1
        held = sum(branch.nbytes for branch in self._branches if branch.fold is None)
        while not waiting or (len(waiting) < most and held < _OPEN_BYTES):
            index, split, wanted = next(self._splits, (0, None, None))
            if split is None:
                break
            if nodes := _needed(self._tree.roots, wanted):
                size = sum(map(count_bytes, split))
                waiting.append(_Branch(index, split, nodes, wanted, nbytes=size))
                self._branches.append(waiting[-1])
                held += size
        return waiting

    def _bundle(self, nodes: deque[Node]) -> list[Node]:
        bundle = [nodes.popleft()]
        seconds, most = bundle[0].seconds, len(nodes) // 2
        while len(bundle) < most and nodes[0].final and seconds * self._pace < self.batch_seconds:
            bundle.append(nodes.popleft())
            seconds += bundle[-1].seconds
        return bundle

    def _issue(
        self, branch: _Branch, nodes: list[Node], wanted: Wanted, plain: PlainFit | None = None
    ) -> Task:
        if wanted is not None and plain is None:
            wanted = wanted.intersection(each for node in nodes for each in node.candidates)
        indices = tuple(node.index for node in nodes)
        order = TaskSpec(
            next(self._numbers), branch.split_index, branch.split, indices, wanted, plain
        )
        self._running[order.number] = _Running(branch, order, sum(node.seconds for node in nodes))
        branch.running += 1
        return Task(order, branch.fold)

    def _recover(self, running: _Running, loss: TaskFailure) -> None:
        order = running.order
        nodes = [self._tree.nodes[index] for index in order.nodes]
        asked = order.wanted or {each for node in nodes for each in node.candidates}
        pending = frozenset(asked - running.forked - self._result_table.finished(order.split_index))
        groups = self._suspect_groups(loss.suspects, pending)
        if len(groups) == 1:
            strike = order.split_index, min(groups[0])
            self._strikes[strike] += 1
            if (loss.certain and loss.suspects is not None) or self._strikes[strike] > 1:
                self._result_table.fail(sorted(groups[0]), order.split_index, loss.error)
                pending -= groups.pop()
        for group in filter(None, [*groups, pending.difference(*groups)]):
            needed = list(_needed(nodes, group))
            self._issued.append(self._issue(running.branch, needed, group, order.plain))

    def _suspect_groups(
        self, suspects: RunningFit | None, pending: frozenset[int]
    ) -> list[frozenset[int]]:
        """Return sets of candidates to be run apart, one of which caused the loss."""
        parts: Sequence[Sequence[int]]
        if suspects is None:
            ordered = sorted(pending)
            parts = ordered[: len(ordered) // 2], ordered[len(ordered) // 2 :]
        elif suspects.node is None:
            parts = [suspects.candidates]
        else:
            parts = self._tree.nodes[suspects.node].served
        return [group for part in parts if (group := pending.intersection(part))]


def _needed(nodes: Sequence[Node], wanted: Wanted) -> deque[Node]:
    if wanted is None:
        return deque(nodes)
    return deque(node for node in nodes if not wanted.isdisjoint(node.candidates))
