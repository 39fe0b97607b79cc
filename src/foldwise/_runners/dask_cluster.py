"""Runs tasks on a Dask cluster, through its client.

joblib's own Dask back end sends the data again with every call, and misses arrays inside
objects. Here the data reaches each worker once, and a step's output once to each that needs it.
"""

import os
import pickle
import queue
import uuid
from collections import Counter
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import cloudpickle
from distributed import Client, Future, KilledWorker

from foldwise._runners.joblib_backend import BufferedChannel
from foldwise._runners.processes.runner import ProcessRunner
from foldwise._runners.protocol import SharedValue, Task, TaskFailure, TaskFunction, TaskSource

_POLL_SECONDS = 0.05
_RESTART_SECONDS = 120
_TASKS_PER_THREAD = 2  # One running, one on its way.
# Tasks submitted before the first worker died are not isolated, and may kill more workers.
_MAX_RETRIES = 8


@dataclass
class _Opaque:
    """Hides a value from Dask, which would look into lists and dictionaries for task keys."""

    value: Any


@dataclass(eq=False)
class _PickledOutput:
    """A step's output, on its way through the client to the workers that need it."""

    content: bytes
    future: Future | None = None

    def get(self) -> Any:
        return pickle.loads(self.content)

    def release(self) -> None:
        self.future = None


@dataclass
class _ClusterChannel(BufferedChannel):
    """A `BufferedChannel` that can share a step's output, by way of the client."""

    def share(self, value: object) -> SharedValue | None:
        try:
            return _PickledOutput(cloudpickle.dumps(value))
        except Exception:
            return None


class _Submitted(NamedTuple):
    """A task that is on the cluster, and the worker that it was meant for."""

    future: Future
    task: Task
    worker: str | None
    n_retries: int


def _run_task(
    work: _Opaque,
    data: _Opaque,
    spec: _Opaque,
    step_output: _PickledOutput | None,
    alone: bool,
    isolated: bool,
    timeout: float | None,
) -> bytes:
    """Run a task on a Dask worker. Return its events and its failure, if any, pickled."""
    task, channel, failure = Task(spec.value, step_output), _ClusterChannel(alone=alone), None
    if isolated:
        runner = ProcessRunner(1, timeout, share_outputs=False)
        failure = runner.run_one(work.value, data.value, task, channel.emit)
    else:
        work.value(data.value, task, channel)
    return bytes(cloudpickle.dumps((channel.events, failure)))


class DaskRunner:
    """Runs tasks on the workers of `client`.

    Dask cannot stop a task, and blames a dead worker on every task that it held. So under
    `fit_timeout`, and after a worker has died, the fits run in a child process of the worker.
    """

    def __init__(self, client: Client, fit_timeout: float | None = None) -> None:
        self._client, self._fit_timeout = client, fit_timeout
        self._isolated = fit_timeout is not None
        self._scattered: dict[int, tuple[_Opaque, Future]] = {}
        self._running: dict[str, _Submitted] = {}
        self._finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self._refresh_workers()

    def run(self, work: TaskFunction, data: object, source: TaskSource) -> None:
        """Run one round."""
        self._scattered = {key: entry for key, entry in self._scattered.items() if key == id(data)}
        running = self._running = {}
        self._finished = queue.SimpleQueue()
        try:
            while not source.out_of_time():
                while len(running) < _TASKS_PER_THREAD * self.size and (task := source.next_task()):
                    self._submit(work, data, task)
                if not running:
                    return
                with suppress(queue.Empty):
                    done = running.pop(self._finished.get(timeout=_POLL_SECONDS).key)
                    self._collect(done, work, data, source)
        finally:
            if running:
                self._client.cancel([submitted.future for submitted in running.values()])

    def close(self) -> None:
        """Release the data that the cluster holds."""
        self._scattered, self._running = {}, {}

    def _refresh_workers(self) -> None:
        self._threads: dict[str, int] = self._client.nthreads()
        self.size = max(sum(self._threads.values()), 1)
        in_process = all(address.startswith("inproc") for address in self._threads)
        self._alone = not in_process and set(self._threads.values()) == {1}

    def _submit(self, work: TaskFunction, data: object, task: Task, n_retries: int = 0) -> None:
        inputs = (
            self._scatter(work),
            self._scatter(data),
            _Opaque(task.spec),
            self._scatter_input(task),
        )
        # Left to itself, the scheduler would queue every task where the data first landed.
        load = Counter(submitted.worker for submitted in self._running.values())
        worker = min(self._threads, key=lambda w: load[w] / self._threads[w], default=None)
        future = self._client.submit(
            _run_task,
            *inputs,
            self._alone,
            self._isolated,
            self._fit_timeout,
            key=f"foldwise-{uuid.uuid4().hex}",
            workers=worker,
            allow_other_workers=worker is not None,
        )
        self._running[future.key] = _Submitted(future, task, worker, n_retries)
        future.add_done_callback(self._finished.put)

    def _scatter(self, value: object) -> Future:
        """Return a future of `value`, sent to one worker unless the cluster still has it.

        The others fetch it from there. A broadcast would race with Dask's memory manager.
        """
        wrapped, future = self._scattered.get(id(value), (_Opaque(value), None))
        if future is None or future.status != "finished":
            future = self._client.scatter(wrapped, hash=False)
            self._scattered[id(value)] = wrapped, future
        return future

    def _scatter_input(self, task: Task) -> Future | None:
        step_output = task.input
        if not isinstance(step_output, _PickledOutput):
            return step_output
        if step_output.future is None or step_output.future.status != "finished":
            step_output.future = self._client.scatter(
                _PickledOutput(step_output.content), hash=False
            )
        return step_output.future

    def _collect(
        self, done: _Submitted, work: TaskFunction, data: object, source: TaskSource
    ) -> None:
        try:
            events, failure = pickle.loads(done.future.result())
        except KilledWorker, CancelledError:  # Cancelled, if a dead worker held its input.
            self._isolated = os.name == "posix"
            self._client.wait_for_workers(1, timeout=_RESTART_SECONDS)
            self._refresh_workers()
            if done.n_retries < _MAX_RETRIES:
                self._submit(work, data, done.task, done.n_retries + 1)
                return
            error = RuntimeError("The cluster's worker died.")
            events, failure = [], TaskFailure(None, error, certain=True)
        for event in events:
            source.receive(event)
        source.task_done(done.task, failure)
