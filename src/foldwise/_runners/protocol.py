"""The interface between the engine and a runner.

A `Runner` takes each `Task` from a `TaskSource` and calls a `TaskFunction` on it, wherever its
workers are. The function reports back through a `TaskChannel`. Runners never look inside the
data, a task's description or an event.
"""

from dataclasses import dataclass
from typing import Any, Protocol

from foldwise._utils.threads import NestedThreadPool


class WorkerTraceback(Exception):
    """The traceback of an error that was raised in another process."""


class SharedValue(Protocol):
    """A value that one task made and that later tasks read, wherever they run."""

    def get(self) -> Any:
        """Return the value, which must not be modified."""

    def release(self) -> None:
        """Free the storage; no task will read it again."""


@dataclass(frozen=True)
class InMemory:
    """A `SharedValue` kept in memory."""

    value: Any

    def get(self) -> Any:
        """Return the value."""
        return self.value

    def release(self) -> None:
        """Leave it to the garbage collector."""


@dataclass(eq=False)
class Task:
    """A unit of work for one worker.

    Attributes
    ----------
    spec : object
        The engine's description of the work.
    input : SharedValue or None
        The output of an earlier task, if the work starts from one.
    isolated : bool
        Whether the work cannot be interrupted, and so needs a process that can be killed.
    """

    spec: Any
    input: SharedValue | None = None
    isolated: bool = False


class TaskChannel(Protocol):
    """What a running task uses to communicate with its runner.

    Attributes
    ----------
    thread_pool : NestedThreadPool
        The threads that the task may spread its loops over.
    isolates : bool
        Whether the task runs in the user's process, out of which `isolated` tasks are moved.
    """

    thread_pool: NestedThreadPool
    isolates: bool

    @property
    def alone(self) -> bool:
        """Whether no other thread of this process runs a task or the user's code meanwhile."""

    def begin_fit(self, running_fit: object, elapsed: float) -> None:
        """Announce a fit. A crash or a timeout from now on is attributed to `running_fit`.

        The `elapsed` seconds of earlier pipeline steps count towards the fit's timeout.
        """

    def emit(self, event: object) -> None:
        """Send `event` to the `TaskSource`."""

    def share(self, value: object) -> SharedValue | None:
        """Make `value` readable by other tasks, or return None if it cannot be sent to them."""


class TaskFunction(Protocol):
    """Runs a task. It is sent to each worker once per round, and the data once per run."""

    def __call__(self, data: Any, task: Task, channel: TaskChannel) -> None:
        """Run `task`. An exception ends the whole run."""


@dataclass(frozen=True)
class TaskFailure:
    """Why a task did not finish: its worker died, or a fit timed out.

    Attributes
    ----------
    running_fit : object
        As last given to `TaskChannel.begin_fit`; None if the task had begun no fit.
    error : Exception
        What to tell the user.
    certain : bool
        Whether the running fit is surely the cause; the system may kill an innocent process.
    """

    running_fit: Any
    error: Exception
    certain: bool


class TaskSource(Protocol):
    """Provides tasks and receives their results. Called by one thread at a time."""

    def next_task(self) -> Task | None:
        """Return a task, or None if there is none until a running one reports."""

    def receive(self, event: Any) -> None:
        """Handle an event that a task emitted."""

    def task_done(self, task: Task, failure: TaskFailure | None = None) -> None:
        """Record that a task has finished or, given a `failure`, that it never will."""

    def out_of_time(self) -> bool:
        """Tell whether running tasks should be abandoned."""


class Runner(Protocol):
    """Runs tasks, at most `size` at a time, until their source has no more."""

    size: int

    def run(self, work: TaskFunction, data: object, source: TaskSource) -> None:
        """Run one round."""

    def close(self) -> None:
        """Release whatever was kept between rounds."""
