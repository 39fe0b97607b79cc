"""Runs tasks in this process: on the calling thread alone, or on a pool of threads."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress

import sklearn

from foldwise._compat.runners import _target
from foldwise._runners.processes.runner import ProcessRunner
from foldwise._runners.protocol import (
    InMemory,
    SharedValue,
    Task,
    TaskFailure,
    TaskFunction,
    TaskSource,
)
from foldwise._runners.thread_limits import current_variables, set_thread_limits, thread_limits
from foldwise._utils.process_state import OBSERVER_THREAD
from foldwise._utils.threads import Cancelled, NestedThreadPool

# The threads of a serial run, which are idle whenever its estimators and scorers run.
LOOP_THREAD = "foldwise-loops"
# The modules whose background threads, like `OBSERVER_THREAD`, never run the user's code.
_SERVICE_MODULES = (
    "ipykernel.control",
    "ipykernel.heartbeat",
    "ipykernel.iostream",
    "ipykernel.parentpoller",
    "ipykernel.shellchannel",
    "IPython.core.history",
    "joblib.externals.loky.",
    "tqdm.",
    "zmq.",
)


class ThreadRunner:
    """Runs tasks on `size` threads, all of which have ended when `run` returns.

    Parameters
    ----------
    size : int
        The number of threads; 1 is the caller's alone.
    limits : mapping, optional
        Variables such as ``OMP_NUM_THREADS``, for BLAS and OpenMP to follow meanwhile.
    thread_pool : NestedThreadPool, optional
        An enclosing run's threads, to use in place of new ones.
    alone : bool
        Whether an enclosing fit is known to have the process to itself.
    serial : bool
        Whether the tasks all run on the calling thread, and only their loops on the others.
    until : callable, optional
        Asked before each task; once true, the rest are left to another runner.
    """

    def __init__(
        self,
        size: int = 1,
        *,
        limits: Mapping[str, str] | None = None,
        thread_pool: NestedThreadPool | None = None,
        alone: bool = False,
        serial: bool = False,
        until: Callable[[], bool] = lambda: False,
    ) -> None:
        self.size = size
        self._limits, self._thread_pool = limits, thread_pool
        self._alone, self._serial, self._until = alone, serial, until

    def run(self, work: TaskFunction, data: object, source: TaskSource) -> None:
        """Run one round."""
        config = sklearn.get_config()

        def enter_thread() -> None:
            sklearn.set_config(**config)
            if self._limits:
                set_thread_limits(self._limits)

        def interrupt() -> None:
            if source.out_of_time():
                raise DeadlineExceeded

        try:
            with ExitStack() as stack:
                if self._limits:
                    stack.enter_context(thread_limits(self._limits))
                thread_pool = self._thread_pool or stack.enter_context(
                    NestedThreadPool(
                        self.size,
                        enter_thread,
                        interrupt,
                        LOOP_THREAD if self._serial else "foldwise",
                    )
                )
                _ThreadRound(
                    work, data, source, thread_pool, self._alone, self._serial, self._until
                ).run_available()
        except DeadlineExceeded:
            if not source.out_of_time():
                raise  # The deadline is an enclosing run's.

    def close(self) -> None:
        """Do nothing: threads last for one round."""


class DeadlineExceeded(Cancelled):
    """Ends a round whose deadline has passed."""


class _ThreadRound:
    """Runs one round's tasks on a thread pool, and is the `TaskChannel` of them all."""

    isolates = True

    def __init__(
        self,
        work: TaskFunction,
        data: object,
        source: TaskSource,
        thread_pool: NestedThreadPool,
        alone: bool,
        serial: bool,
        until: Callable[[], bool],
    ) -> None:
        self.thread_pool = thread_pool
        self._work, self._data, self._source = work, data, source
        self._alone, self._until = alone, until
        self._serial = serial or thread_pool.size == 1
        self._lock = threading.RLock()
        self._exhausted = False

    @property
    def alone(self) -> bool:
        return self._serial and (self._alone or _is_only_thread())

    def run_available(self) -> None:
        """Run tasks until the source has none to give."""
        if self._serial:
            for task in self._tasks():
                self._run(task)
        else:
            self.thread_pool.map(self._run, self._tasks())

    def begin_fit(self, running_fit: object, elapsed: float) -> None:
        self.thread_pool.raise_if_cancelled()

    def emit(self, event: object) -> None:
        with self._lock:
            self._source.receive(event)

    def share(self, value: object) -> SharedValue:
        return InMemory(value)

    def _tasks(self) -> Iterator[Task]:
        while True:
            with self._lock:
                task = None if self._until() else self._source.next_task()
                self._exhausted = task is None
            if task is None:
                return
            yield task

    def _run(self, task: Task) -> None:
        failure = self._execute(task)
        with self._lock:
            self._source.task_done(task, failure)
            was_exhausted = self._exhausted
        if was_exhausted:
            # The `map` that ran this task takes no more, but the task may have created some.
            self.run_available()

    def _execute(self, task: Task) -> TaskFailure | None:
        if task.isolated:
            # If no worker can take it, as when the data cannot be pickled, it runs in this thread.
            with suppress(Exception):
                runner = ProcessRunner(1, variables=current_variables(), share_outputs=False)
                return runner.run_one(
                    self._work, self._data, task, self.emit, self.thread_pool.raise_if_cancelled
                )
        self._work(self._data, task, self)
        return None


def _is_only_thread() -> bool:
    """Tell whether no other thread could notice a temporary change to a global variable."""
    current = threading.current_thread()
    return all(thread is current or _is_service(thread) for thread in threading.enumerate())


def _is_service(thread: threading.Thread) -> bool:
    code = _target(thread, None) or type(thread)
    module = getattr(code, "__module__", None) or ""
    return thread.name in (OBSERVER_THREAD, LOOP_THREAD) or module.startswith(_SERVICE_MODULES)
