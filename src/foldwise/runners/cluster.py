"""Runs tasks on a Dask cluster, through its client.

joblib's own Dask back end sends the data again with every call, and misses arrays inside
objects. Here the data reaches each worker once, and a step's output once to each that needs it.
"""

import pickle
import queue
import uuid
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
from distributed import KilledWorker

from foldwise.runners.backends import Collector
from foldwise.runners.processes import ProcessRunner
from foldwise.runners.protocol import Loss, Shared, Supervisor, Task, Work

_POLL_SECONDS = 0.05
_RESTART_SECONDS = 120
_TASKS_PER_THREAD = 2  # One running, one on its way.


@dataclass
class _Box:
    """Hides a value from Dask, which would look into lists and dictionaries for task keys."""

    value: Any


@dataclass(eq=False)
class _Pickled:
    """A step's output, on its way through the client to the workers that need it."""

    content: bytes
    future: Any = None

    def get(self) -> Any:
        return pickle.loads(self.content)

    def release(self) -> None:
        self.future = None


@dataclass
class _ClusterPort(Collector):
    def share(self, value: Any) -> Shared | None:
        try:
            return _Pickled(cloudpickle.dumps(value))
        except Exception:
            return None


@dataclass
class _OneTask:
    """The `Supervisor` of a single task, for a process under a cluster's worker."""

    task: Task | None
    events: list[Any] = field(default_factory=list)
    loss: Loss | None = None

    def take(self) -> Task | None:
        task, self.task = self.task, None
        return task

    def receive(self, event: Any) -> None:
        self.events.append(event)

    def settle(self, task: Task, loss: Loss | None = None) -> None:
        self.loss = loss

    def out_of_time(self) -> bool:
        return False


def _run_task(
    work: _Box, data: _Box, order: _Box, given: _Pickled | None, alone: bool, timeout: float | None
) -> bytes:
    task = Task(order.value, given)
    if timeout is None:
        port = _ClusterPort(alone=alone)
        work.value(data.value, task, port)
        return bytes(cloudpickle.dumps((port.events, None)))
    # Dask cannot stop a running task, so the fits run in a process that can be killed.
    supervisor = _OneTask(task)
    with closing(ProcessRunner(1, timeout, shares=False)) as runner:
        runner.run(work.value, data.value, supervisor)
    return bytes(cloudpickle.dumps((supervisor.events, supervisor.loss)))


class DaskRunner:
    """Runs tasks on the workers of `client`."""

    def __init__(self, client: Any, fit_timeout: float | None = None) -> None:
        self._client, self._fit_timeout = client, fit_timeout
        self._scattered: dict[int, tuple[_Box, Any]] = {}
        self._count_threads()

    def run(self, work: Work, data: Any, supervisor: Supervisor) -> None:
        """Run one round."""
        self._scattered = {key: kept for key, kept in self._scattered.items() if key == id(data)}
        running: dict[str, tuple[Any, Task]] = {}
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        try:
            while not supervisor.out_of_time():
                while len(running) < _TASKS_PER_THREAD * self.size and (task := supervisor.take()):
                    future = self._submit(work, data, task)
                    running[future.key] = future, task
                    future.add_done_callback(finished.put)
                if not running:
                    return
                with suppress(queue.Empty):
                    future, task = running.pop(finished.get(timeout=_POLL_SECONDS).key)
                    self._collect(future, task, supervisor)
        finally:
            if running:
                self._client.cancel([future for future, _ in running.values()])

    def close(self) -> None:
        """Let the cluster forget the data."""
        self._scattered = {}

    def _count_threads(self) -> None:
        threads = self._client.nthreads()
        self.size = max(sum(threads.values()), 1)
        local = all(address.startswith("inproc") for address in threads)
        self._alone = not local and set(threads.values()) == {1}

    def _submit(self, work: Work, data: Any, task: Task) -> Any:
        arguments = (
            self._everywhere(work),
            self._everywhere(data),
            _Box(task.order),
            self._input(task),
        )
        key = f"foldwise-{uuid.uuid4().hex}"
        return self._client.submit(_run_task, *arguments, self._alone, self._fit_timeout, key=key)

    def _everywhere(self, value: Any) -> Any:
        """Return a future of `value`, sent to all workers unless they still have it."""
        box, future = self._scattered.get(id(value), (_Box(value), None))
        if future is None or future.status != "finished":
            future = self._client.scatter(box, broadcast=True, hash=False)
            self._scattered[id(value)] = box, future
        return future

    def _input(self, task: Task) -> Any:
        given = task.input
        if not isinstance(given, _Pickled):
            return given
        if given.future is None or given.future.status != "finished":
            given.future = self._client.scatter(_Pickled(given.content), hash=False)
        return given.future

    def _collect(self, future: Any, task: Task, supervisor: Supervisor) -> None:
        try:
            events, loss = pickle.loads(future.result())
        except KilledWorker:
            events, loss = [], Loss(None, RuntimeError("The cluster's worker died."), certain=True)
        except CancelledError:
            # The worker that held the task's input is gone, and may have been killed by it.
            self._client.wait_for_workers(1, timeout=_RESTART_SECONDS)
            self._count_threads()
            events, loss = [], Loss(None, RuntimeError("The cluster's worker died."), certain=False)
        for event in events:
            supervisor.receive(event)
        supervisor.settle(task, loss)
