"""Runs tasks in this process: on the calling thread alone, or on a crew of threads."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import sklearn

from foldwise.kernels.crew import Cancelled, Crew
from foldwise.runners.budget import limit_threads
from foldwise.runners.protocol import Held, Shared, Supervisor, Task, Work

_POLL_SECONDS = 0.05


class ThreadRunner:
    """Runs tasks on `size` threads.

    Parameters
    ----------
    size : int
        The number of threads; 1 is the caller's alone.
    native_threads : int, optional
        A limit for BLAS and OpenMP.
    crew : Crew, optional
        An enclosing run's threads, to use in place of new ones.
    detach : bool
        Keep the calling thread out of the work, so that it answers Ctrl-C and the clock even
        while a fit is inside native code.
    until : callable, optional
        Asked before each task; once true, the rest are left to another runner.
    """

    def __init__(
        self,
        size: int = 1,
        *,
        native_threads: int | None = None,
        crew: Crew | None = None,
        detach: bool = False,
        until: Callable[[], bool] = lambda: False,
    ) -> None:
        self.size = size
        self._native_threads = native_threads
        self._crew = crew
        self._detach = detach
        self._until = until

    def run(self, work: Work, data: Any, supervisor: Supervisor) -> None:
        """Run one round."""
        config = sklearn.get_config()

        def enter_thread() -> None:
            sklearn.set_config(**config)
            if self._native_threads:
                limit_threads(self._native_threads)

        with ExitStack() as stack:
            if self._native_threads:
                stack.enter_context(limit_threads(self._native_threads))
            crew = self._crew or stack.enter_context(Crew(self.size, enter_thread))
            shift = _Shift(work, data, supervisor, crew, self._until)
            stack.callback(shift.end)
            try:
                if self._detach:
                    _watch([enter_thread, shift.drain], supervisor.out_of_time)
                else:
                    shift.drain()
            except Overdue:
                pass

    def close(self) -> None:
        """Do nothing: threads last for one round."""


class Overdue(Cancelled):
    """Ends a round whose deadline has passed."""


class _Shift:
    """One round's work, and the `Port` of all its tasks."""

    def __init__(
        self, work: Work, data: Any, supervisor: Supervisor, crew: Crew, until: Callable[[], bool]
    ) -> None:
        self.crew = crew
        self.alone = crew.size == 1
        self._work, self._data, self._supervisor, self._until = work, data, supervisor, until
        self._lock = threading.RLock()
        self._starved = False
        self._ended = False

    def drain(self) -> None:
        self.crew.map(self._run, self._tasks())

    def end(self) -> None:
        """Shut out fits that outlive the round, as those stuck in native code do."""
        with self._lock:
            self._ended = True

    def begin(self, suspects: Any, spent: float) -> None:
        self.crew.check()
        if self._supervisor.out_of_time():
            raise Overdue

    def emit(self, event: Any) -> None:
        with self._lock:
            if not self._ended:
                self._supervisor.receive(event)

    def share(self, value: Any) -> Shared:
        return Held(value)

    def _tasks(self) -> Iterator[Task]:
        while True:
            with self._lock:
                task = None if self._ended or self._until() else self._supervisor.take()
                self._starved = task is None
            if task is None:
                return
            yield task

    def _run(self, task: Task) -> None:
        self._work(self._data, task, self)
        with self._lock:
            self._supervisor.settle(task)
            reopen = self._starved
        if reopen:
            # The loop that this task came from has closed, but the task may have made others.
            self.drain()


def _watch(steps: list[Callable[[], None]], out_of_time: Callable[[], bool]) -> None:
    """Take the steps on another thread, and wait for that or for the deadline."""
    errors: list[BaseException] = []
    finished = threading.Event()

    def guarded() -> None:
        try:
            for step in steps:
                step()
        except BaseException as error:
            errors.append(error)
        finished.set()

    threading.Thread(target=guarded, name="foldwise", daemon=True).start()
    while not finished.wait(_POLL_SECONDS):
        if out_of_time():
            raise Overdue
    if errors:
        raise errors[0]
