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
from foldwise._runners.processes.shared_memory import Parcel, pack
from foldwise._runners.protocol import Loss, Supervisor, Task, Work
from foldwise._runners.thread_limits import worker_variables

_POLL_SECONDS = 0.05


class WorkerTraceback(Exception):
    """The traceback of an error that was raised in another process."""


@dataclass(eq=False)
class _Seat:
    """A worker, and what it is doing. It has `joined` once it agrees to take part in this run."""

    process: pool.Process
    holds: dict[str, Parcel] = field(default_factory=dict)
    joined: bool = False
    task: Any = None
    suspects: Any = None
    began: float = 0.0


@dataclass
class _OneTask:
    """The `Supervisor` of a single task."""

    task: Task | None
    listener: Callable[[Any], None]
    check: Callable[[], None]
    loss: Loss | None = None

    def take(self) -> Task | None:
        task, self.task = self.task, None
        return task

    def receive(self, event: Any) -> None:
        self.listener(event)

    def settle(self, task: Task, loss: Loss | None = None) -> None:
        self.loss = loss

    def out_of_time(self) -> bool:
        self.check()
        return False


class ProcessRunner:
    """Runs tasks in `size` processes, and stops any fit that lasts over `fit_timeout` seconds.

    Unless it `shares`, tasks pass nothing on to others, as when those run on other machines.
    `variables` are the workers' thread limits, by default their share of the cores.
    """

    def __init__(
        self,
        size: int,
        fit_timeout: float | None = None,
        shares: bool = True,
        variables: dict[str, str] | None = None,
    ) -> None:
        self.size = size
        self._shares = shares
        self._fit_timeout = fit_timeout
        self._variables = variables or worker_variables(size)
        self._seats: list[_Seat] = []
        self._folder: str | None = None
        self._parcels: dict[str, Parcel] = {}
        self._waiting: list[Task] = []
        self._n_declined = 0

    @property
    def started(self) -> bool:
        """Whether this runner has workers, ready or not."""
        return bool(self._seats)

    def start(self) -> bool:
        """Start the workers, without waiting for them. Tell whether one is ready."""
        if not self._seats:
            self._seats = [_Seat(process) for process in pool.borrow(self.size, self._variables)]
        return any(seat.process.ready or seat.process.connection.poll() for seat in self._seats)

    def run(self, work: Work, data: Any, supervisor: Supervisor) -> None:
        """Run one round."""
        self._waiting = list(filter(None, [supervisor.take()]))
        if not self._waiting:
            return
        try:
            self.start()
            self._pack(work, data)
            while not supervisor.out_of_time():
                self._dispatch(supervisor)
                if not self._waiting and all(seat.task is None for seat in self._seats):
                    return
                self._listen(supervisor)
                self._stop_overdue(supervisor)
        except KeyboardInterrupt:
            self._dismiss(self._seats)
            raise
        finally:
            self._dismiss([seat for seat in self._seats if seat.task is not None])

    def run_one(
        self,
        work: Work,
        data: Any,
        task: Task,
        listener: Callable[[Any], None],
        check: Callable[[], None] = lambda: None,
    ) -> Loss | None:
        """Run a single task, whose events go to `listener`, and close. `check` may raise."""
        supervisor = _OneTask(task, listener, check)
        with closing(self):
            self.run(work, data, supervisor)
        return supervisor.loss

    def close(self) -> None:
        """Hand the workers back, and delete the run's files."""
        for seat in self._seats:
            if seat.holds:
                seat.process.send("close")
        pool.give_back([seat.process for seat in self._seats])
        self._seats = []
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _pack(self, work: Work, data: Any) -> None:
        values = {"work": work} if self._parcels else {"data": data, "work": work}
        if self._folder is None:
            with suppress(OSError):  # Without a folder, each worker is sent its own copy.
                parent = os.environ.get("JOBLIB_TEMP_FOLDER")
                self._folder = tempfile.mkdtemp(prefix="foldwise-", dir=parent)
        try:
            self._parcels.update({name: pack(each, self._folder) for name, each in values.items()})
        except (TypeError, pickle.PicklingError) as error:
            raise pickle.PicklingError(
                f"The estimator, scorer or data cannot be sent to worker processes: {error}. Pass "
                'n_jobs=None, or use threads with joblib.parallel_config(backend="threading").'
            ) from error

    def _dispatch(self, supervisor: Supervisor) -> None:
        """Give tasks to the idle workers. One may be left waiting for a worker to start."""
        for seat in self._seats:
            if seat.task is None and not self._waiting:
                self._waiting += filter(None, [supervisor.take()])
            if seat.task is None and self._waiting and seat.process.ready:
                self._assign(seat, self._waiting.pop())

    def _assign(self, seat: _Seat, task: Task) -> None:
        if not seat.holds:
            surroundings = os.getcwd(), sys.path, {**os.environ, **self._variables}
            seat.process.send("open", self._folder, self._shares, *surroundings)
        for name, parcel in self._parcels.items():
            if seat.holds.get(name) is not parcel:
                seat.process.send("hold", name, parcel)
                seat.holds[name] = parcel
        seat.task, seat.suspects = task, None
        seat.process.send("run", cloudpickle.dumps(task))

    def _listen(self, supervisor: Supervisor) -> None:
        talking = wait([seat.process.connection for seat in self._seats], _POLL_SECONDS)
        for seat in [seat for seat in self._seats if seat.process.connection in talking]:
            try:
                received = seat.process.connection.recv_bytes()
            except (EOFError, ConnectionError):
                self._mourn(seat, supervisor)
            else:
                for kind, content in pickle.loads(received):
                    self._handle(seat, kind, content, supervisor)

    def _handle(self, seat: _Seat, kind: str, content: Any, supervisor: Supervisor) -> None:
        if kind == "ready":
            seat.process.ready = True
        elif kind == "joined":
            seat.joined = True
        elif kind == "begin":
            seat.suspects, spent = content
            seat.began = time.monotonic() - spent
        elif kind == "event":
            supervisor.receive(content)
        else:
            task, seat.task, seat.suspects = seat.task, None, None
            if kind == "error":
                error, text = content
                raise error from WorkerTraceback(text)
            supervisor.settle(task)

    def _mourn(self, seat: _Seat, supervisor: Supervisor) -> None:
        code = seat.process.kill()
        ending = f"{signal.strsignal(-code)}, signal {-code}" if code < 0 else f"exit code {code}"
        self._n_declined += not seat.joined
        if not seat.process.ready or self._n_declined > 3 * self.size:
            self._seats.remove(seat)
            raise RuntimeError(
                f"A worker process could not start ({ending}); its own error is printed above. "
                "Pass n_jobs=None to run in this process."
            )
        if not seat.joined and seat.task is not None:
            # It had been idle too long, or held code that has been edited. No fit is to blame.
            self._waiting.append(seat.task)
            seat.task = None
        killed = code == -signal.SIGKILL
        hint = " The system does that when memory runs out: try a lower n_jobs." if killed else ""
        error = RuntimeError(f"The worker process died ({ending}).{hint}")
        self._replace(seat, Loss(seat.suspects, error, certain=not killed), supervisor)

    def _stop_overdue(self, supervisor: Supervisor) -> None:
        if self._fit_timeout is None:
            return
        for seat in list(self._seats):
            overdue = time.monotonic() - seat.began > self._fit_timeout
            if seat.suspects is not None and overdue and not seat.process.connection.poll():
                seat.process.kill()
                error = TimeoutError(f"The fit timed out at fit_timeout={self._fit_timeout} s.")
                self._replace(seat, Loss(seat.suspects, error, certain=True), supervisor)

    def _replace(self, seat: _Seat, loss: Loss, supervisor: Supervisor) -> None:
        self._seats[self._seats.index(seat)] = _Seat(pool.Process(self._variables))
        if seat.task is not None:
            supervisor.settle(seat.task, loss)

    def _dismiss(self, seats: list[_Seat]) -> None:
        for seat in seats:
            seat.process.kill()
        self._seats = [seat for seat in self._seats if seat not in seats]
