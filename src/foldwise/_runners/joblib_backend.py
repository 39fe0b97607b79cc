"""Runs tasks on whichever joblib back end the user has configured."""

import traceback
from dataclasses import dataclass, field
from itertools import islice

import joblib

from foldwise._runners.protocol import SharedValue, Task, TaskFunction, TaskSource, WorkerTraceback
from foldwise._utils.diagnostics import picklable_error
from foldwise._utils.threads import NestedThreadPool

# Tasks return a batch at a time, so this sets how often progress is shown and results are stored.
_TASKS_PER_WORKER = 4


@dataclass
class BufferedChannel:
    """A `TaskChannel` that collects the events, to be returned when the task ends."""

    events: list[object] = field(default_factory=list)
    thread_pool: NestedThreadPool = field(default_factory=NestedThreadPool)
    alone: bool = True
    isolates: bool = False

    def begin_fit(self, running_fit: object, elapsed: float) -> None:
        """Do nothing: the runner hears nothing until the task ends."""

    def emit(self, event: object) -> None:
        """Keep the event."""
        self.events.append(event)

    def share(self, value: object) -> SharedValue | None:
        """Return None: joblib would send the value again with every task that reads it."""
        return None


def _run_task(
    work: TaskFunction, data: object, task: Task
) -> tuple[list[object], tuple[Exception, str] | None]:
    """Return the task's events, and any error with its traceback.

    On a raised error joblib kills its workers. With the multiprocessing back end, one that is
    killed while it sends a result keeps the queue's lock, and the pool then never closes.
    """
    channel = BufferedChannel()
    try:
        work(data, task, channel)
    except Exception as error:
        return channel.events, (picklable_error(error), traceback.format_exc())
    return channel.events, None


class JoblibRunner:
    """Runs tasks through ``joblib.Parallel`` with `size` jobs."""

    def __init__(self, size: int) -> None:
        self.size = size

    def run(self, work: TaskFunction, data: object, source: TaskSource) -> None:
        """Run one round."""
        with joblib.Parallel(n_jobs=self.size) as parallel:
            while not source.out_of_time():
                tasks = list(islice(iter(source.next_task, None), _TASKS_PER_WORKER * self.size))
                if not tasks:
                    return
                results = parallel(joblib.delayed(_run_task)(work, data, task) for task in tasks)
                for task, (events, raised) in zip(tasks, results, strict=True):
                    for event in events:
                        source.receive(event)
                    if raised is not None:
                        raise raised[0] from WorkerTraceback(raised[1])
                    source.task_done(task)

    def close(self) -> None:
        """Do nothing: joblib owns the workers."""
