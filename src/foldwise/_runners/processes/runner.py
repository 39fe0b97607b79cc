"""Runs tasks in worker processes, each of which can die or be stopped without the others."""

import os
import pickle
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from typing import Any

import cloudpickle

from foldwise._runners.processes import pool
from foldwise._runners.processes.shared_memory import MappedPickle, pack
from foldwise._runners.protocol import Task, TaskFailure, TaskFunction, TaskSource, WorkerTraceback
from foldwise._runners.thread_limits import worker_thread_limits

_POLL_SECONDS = 0.05
# A pooled worker may exit rather than join a run. If its replacements do too, none can start.
_MAX_FAILED_JOINS_PER_WORKER = 3


@dataclass(eq=False)
class _WorkerSlot:
    """A worker, and what it is doing.

    Attributes
    ----------
    sent : dict
        The data and the task function that the worker has been sent.
    joined : bool
        Whether it has confirmed that it takes part in this run. A worker from the pool may exit
        instead, if its code is out of date.
    running_fit : object
        As last given to `TaskChannel.begin_fit`; None outside a fit.
    fit_start : float
        When that fit began, by `time.monotonic`.
    """

    process: pool.WorkerProcess
    sent: dict[str, MappedPickle] = field(default_factory=dict)
    joined: bool = False
    task: Task | None = None
    running_fit: object = None
    fit_start: float = 0.0


@dataclass
class _SingleTaskSource:
    """The `TaskSource` of a single task."""

    task: Task | None
    listener: Callable[[object], None]
    raise_if_cancelled: Callable[[], None]
    failure: TaskFailure | None = None

    def next_task(self) -> Task | None:
        task, self.task = self.task, None
        return task

    def receive(self, event: object) -> None:
        self.listener(event)

    def task_done(self, task: Task, failure: TaskFailure | None = None) -> None:
        self.failure = failure

    def out_of_time(self) -> bool:
        self.raise_if_cancelled()
        return False


class ProcessRunner:
    """Runs tasks in `size` processes, and stops any fit that lasts over `fit_timeout` seconds.

    Parameters
    ----------
    size : int
        The number of workers.
    fit_timeout : float, optional
        The seconds after which a fit's worker is killed and replaced.
    share_outputs : bool
        Whether a task may pass a step's output to later tasks. False if those will not run here.
    variables : dict, optional
        The environment variables that limit each worker's threads; by default, to its share of
        the cores.
    """

    def __init__(
        self,
        size: int,
        fit_timeout: float | None = None,
        share_outputs: bool = True,
        variables: dict[str, str] | None = None,
    ) -> None:
        self.size = size
        self._share_outputs = share_outputs
        self._fit_timeout = fit_timeout
        self._variables = variables or worker_thread_limits(size)
        self._slots: list[_WorkerSlot] = []
        self._folder: str | None = None
        self._pickles: dict[str, MappedPickle] = {}
        self._waiting: list[Task] = []
        self._n_failed_joins = 0

    def start(self, count: int | None = None) -> list[bool]:
        """Start `count` workers, or all, without waiting for them. Tell which are ready."""
        if (missing := (self.size if count is None else count) - len(self._slots)) > 0:
            self._slots += map(_WorkerSlot, pool.acquire(missing, self._variables))
        return [slot.process.ready or slot.process.connection.poll() for slot in self._slots]

    def run(self, work: TaskFunction, data: object, source: TaskSource) -> None:
        """Run one round."""
        self._waiting = list(filter(None, [source.next_task()]))
        if not self._waiting:
            return
        try:
            self.start()
            self._pickle_inputs(work, data)
            while not source.out_of_time():
                self._dispatch(source)
                if not self._waiting and all(slot.task is None for slot in self._slots):
                    return
                self._receive_messages(source)
                self._stop_overdue(source)
        except KeyboardInterrupt:
            self._kill_workers(self._slots)
            raise
        finally:
            self._kill_workers([slot for slot in self._slots if slot.task is not None])

    def run_one(
        self,
        work: TaskFunction,
        data: object,
        task: Task,
        listener: Callable[[object], None],
        raise_if_cancelled: Callable[[], None] = lambda: None,
    ) -> TaskFailure | None:
        """Run a single task, whose events go to `listener`, and close. Return its failure."""
        source = _SingleTaskSource(task, listener, raise_if_cancelled)
        with closing(self):
            self.run(work, data, source)
        return source.failure

    def close(self) -> None:
        """Return the workers to the pool, and delete the run's files."""
        for slot in self._slots:
            if slot.sent:
                slot.process.send("close")
        pool.release([slot.process for slot in self._slots])
        self._slots = []
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _pickle_inputs(self, work: TaskFunction, data: object) -> None:
        """Pickle the round's task function and, in the first round, the data."""
        values = {"work": work} if self._pickles else {"data": data, "work": work}
        if self._folder is None:
            with suppress(OSError):  # Without a folder, each worker is sent its own copy.
                parent = os.environ.get("JOBLIB_TEMP_FOLDER")
                self._folder = tempfile.mkdtemp(prefix="foldwise-", dir=parent)
        try:
            self._pickles.update(
                {name: pack(value, self._folder) for name, value in values.items()}
            )
        except (TypeError, pickle.PicklingError) as error:
            raise pickle.PicklingError(
                f"The estimator, scorer or data cannot be sent to worker processes: {error}. Pass "
                'n_jobs=None, or use threads with joblib.parallel_config(backend="threading").'
            ) from error

    def _dispatch(self, source: TaskSource) -> None:
        """Give tasks to the idle workers. One may be left waiting for a worker to start."""
        for slot in self._slots:
            if slot.task is None and not self._waiting:
                self._waiting += filter(None, [source.next_task()])
            if slot.task is None and self._waiting and slot.process.ready:
                self._assign(slot, self._waiting.pop())

    def _assign(self, slot: _WorkerSlot, task: Task) -> None:
        if not slot.sent:
            context = os.getcwd(), sys.path, {**os.environ, **self._variables}
            slot.process.send("open", self._folder, self._share_outputs, *context)
        for name, pickled in self._pickles.items():
            if slot.sent.get(name) is not pickled:
                slot.process.send("set_input", name, pickled)
                slot.sent[name] = pickled
        slot.task, slot.running_fit = task, None
        slot.process.send("run", cloudpickle.dumps(task))

    def _receive_messages(self, source: TaskSource) -> None:
        readable = wait([slot.process.connection for slot in self._slots], _POLL_SECONDS)
        for slot in [slot for slot in self._slots if slot.process.connection in readable]:
            try:
                received = slot.process.connection.recv_bytes()
            except EOFError, ConnectionError:
                self._on_worker_exit(slot, source)
            else:
                for kind, content in pickle.loads(received):
                    self._handle_message(slot, kind, content, source)

    def _handle_message(
        self, slot: _WorkerSlot, kind: str, content: Any, source: TaskSource
    ) -> None:
        if kind == "ready":
            slot.process.ready = True
        elif kind == "joined":
            slot.joined = True
        elif kind == "begin":
            slot.running_fit, elapsed = content
            slot.fit_start = time.monotonic() - elapsed
        elif kind == "event":
            source.receive(content)
        else:  # "done" or "error"
            task, slot.task, slot.running_fit = slot.task, None, None
            assert task is not None
            if kind == "error":
                error, text = content
                raise error from WorkerTraceback(text)
            source.task_done(task)

    def _on_worker_exit(self, slot: _WorkerSlot, source: TaskSource) -> None:
        """Replace a worker that has exited, and report its task; raise if workers cannot start."""
        code = slot.process.kill()
        cause = f"{signal.strsignal(-code)}, signal {-code}" if code < 0 else f"exit code {code}"
        self._n_failed_joins += not slot.joined
        if (
            not slot.process.ready
            or self._n_failed_joins > _MAX_FAILED_JOINS_PER_WORKER * self.size
        ):
            self._slots.remove(slot)
            raise RuntimeError(
                f"A worker process could not start ({cause}); its own error is printed above. "
                "Pass n_jobs=None to run in this process."
            )
        if not slot.joined and slot.task is not None:
            # It had been idle too long, or had imported code that was since edited. No fit failed.
            self._waiting.append(slot.task)
            slot.task = None
        killed = code == -signal.SIGKILL
        hint = " The system does that when memory runs out: try a lower n_jobs." if killed else ""
        error = RuntimeError(f"The worker process died ({cause}).{hint}")
        self._replace(slot, TaskFailure(slot.running_fit, error, certain=not killed), source)

    def _stop_overdue(self, source: TaskSource) -> None:
        if self._fit_timeout is None:
            return
        for slot in list(self._slots):
            overdue = time.monotonic() - slot.fit_start > self._fit_timeout
            if slot.running_fit is not None and overdue and not slot.process.connection.poll():
                slot.process.kill()
                error = TimeoutError(f"The fit timed out at fit_timeout={self._fit_timeout} s.")
                self._replace(slot, TaskFailure(slot.running_fit, error, certain=True), source)

    def _replace(self, slot: _WorkerSlot, failure: TaskFailure, source: TaskSource) -> None:
        self._slots[self._slots.index(slot)] = _WorkerSlot(pool.WorkerProcess(self._variables))
        if slot.task is not None:
            source.task_done(slot.task, failure)

    def _kill_workers(self, slots: list[_WorkerSlot]) -> None:
        for slot in slots:
            slot.process.kill()
        self._slots = [slot for slot in self._slots if slot not in slots]
