"""What passes between the engine and a runner. Orders and events are opaque to runners."""

from dataclasses import dataclass
from typing import Any, Protocol

from foldwise._utils.threads import NestedThreadPool


class Shared(Protocol):
    """A value that one task made and that later tasks read, wherever they run."""

    def get(self) -> Any:
        """Return the value, which must not be modified."""

    def release(self) -> None:
        """Give up the storage; no task will read it again."""


@dataclass(frozen=True)
class InMemory:
    """A `Shared` value kept in memory."""

    value: Any

    def get(self) -> Any:
        """Return the value."""
        return self.value

    def release(self) -> None:
        """Leave it to the garbage collector."""


@dataclass(eq=False)
class Task:
    """What to do, and an earlier task's result to do it on.

    An `isolated` task asks for a process that can be killed, since it cannot be interrupted.
    """

    order: Any
    input: Shared | None = None
    isolated: bool = False


class TaskChannel(Protocol):
    """A running task's line back to its runner.

    Attributes
    ----------
    thread_pool : NestedThreadPool
        The threads that the task may spread its loops over.
    isolates : bool
        Whether the task runs in the user's process, whence an `isolated` one would be moved.
    """

    thread_pool: NestedThreadPool
    isolates: bool

    @property
    def alone(self) -> bool:
        """Whether no other thread of this process runs a task or the user's code meanwhile."""

    def begin(self, suspects: Any, elapsed: float) -> None:
        """Announce a fit, `elapsed` seconds old. A crash or a timeout is blamed on `suspects`."""

    def emit(self, event: Any) -> None:
        """Send `event` to the supervisor."""

    def share(self, value: Any) -> Shared | None:
        """Make `value` readable by other tasks, or return None if it cannot travel."""


class TaskFunction(Protocol):
    """What runs a task. It reaches each worker once per round, and the data once per run."""

    def __call__(self, data: Any, task: Task, channel: TaskChannel) -> None:
        """Run `task`. An exception ends the whole run."""


@dataclass(frozen=True)
class TaskFailure:
    """Why a task did not come to its end.

    Attributes
    ----------
    suspects : object
        As last given to `TaskChannel.begin`; None if the task had begun no fit.
    error : Exception
        What to tell the user.
    certain : bool
        Whether the running fit is surely the cause; the system may kill an innocent process.
    """

    suspects: Any
    error: Exception
    certain: bool


class TaskSource(Protocol):
    """Hands out tasks and takes in what becomes of them. Called by one thread at a time."""

    def take(self) -> Task | None:
        """Return a task, or None if there is none until a running one reports."""

    def receive(self, event: Any) -> None:
        """Take in what a task emitted."""

    def settle(self, task: Task, failure: TaskFailure | None = None) -> None:
        """Note that a task ended, or was lost."""

    def out_of_time(self) -> bool:
        """Tell whether running tasks should be abandoned."""


class Runner(Protocol):
    """Runs tasks, at most `size` at a time, until the supervisor has no more."""

    size: int

    def run(self, work: TaskFunction, data: Any, source: TaskSource) -> None:
        """Run one round."""

    def close(self) -> None:
        """Give up whatever was kept between rounds."""
