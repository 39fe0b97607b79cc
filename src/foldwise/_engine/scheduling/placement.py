"""Runs each round on the runner chosen for it, and keeps workers from one round to the next."""

import os
import time
from math import prod

import joblib

from foldwise._engine.context import Parallelism, ParentFit
from foldwise._engine.execution.executor import TaskRunner
from foldwise._engine.execution.round_spec import RoundSpec
from foldwise._engine.request import Data, Options
from foldwise._engine.scheduling.runner_choice import (
    Backend,
    RunnerChoice,
    RunnerFacts,
    ThreadSafety,
    choose_runner,
)
from foldwise._engine.scheduling.schedule import Schedule
from foldwise._runners.joblib_backend import JoblibRunner
from foldwise._runners.processes import pool
from foldwise._runners.processes.runner import ProcessRunner
from foldwise._runners.protocol import Runner
from foldwise._runners.thread_limits import (
    LIMIT_VARIABLES,
    count_cores,
    count_default_threads,
    count_workers,
    worker_thread_limits,
)
from foldwise._runners.threads import ThreadRunner
from foldwise._utils.native_generator import NATIVE_GENERATOR

# A run that begins serially and ends sooner than this starts no workers.
_START_WORKERS_AFTER = 0.03
# From here on it is likely to last long enough to repay slowing it down for the last of them.
_START_ALL_WORKERS_AFTER = 1.0
# Below these, BLAS and OpenMP use one thread anyway; neighbour searches take chunks of 256 rows.
_TINY_DATA, _TINY_ROWS = 1_000, 256
# Quick fits are bundled into tasks of about this many seconds, to cover a task's overhead.
_PROCESS_TASK_SECONDS, _REMOTE_TASK_SECONDS = 0.02, 0.2


class Placement:
    """The runners of one run, which is inside `parent` if that is given."""

    def __init__(self, options: Options, parent: ParentFit | None) -> None:
        self._options, self._parent = options, parent
        self._outer = parent.parallelism if parent else Parallelism()
        self._alone = bool(parent and parent.alone)
        self._backend, configured = joblib.parallel.get_active_backend()
        n_jobs = configured if options.n_jobs is None else options.n_jobs
        self._n_workers = count_workers(n_jobs)
        # A run without n_jobs inside one that has it keeps to that run's cores.
        self._by_default = n_jobs is None and self._n_workers == 1 and self._outer.by_default
        self._n_default_threads = count_default_threads() if self._by_default else 1
        if self._outer.cores_per_task > 1:
            self._n_workers = self._outer.cores_per_task
            self._backend = joblib.parallel.LokyBackend(nesting_level=0)
        self._workers: Runner | None = None
        self._began = time.monotonic()

    def run(
        self, round_spec: RoundSpec, data: Data, schedule: Schedule, safety: ThreadSafety
    ) -> None:
        """Run the schedule to its end."""
        choice = choose_runner(self._facts(data, safety))
        n_workers = (
            self._n_default_threads if choice is RunnerChoice.DEFAULT_THREADS else self._n_workers
        )
        spread = Parallelism(
            n_workers, max(n_workers, self._outer.n_concurrent), by_default=self._by_default
        )
        n_tasks = max(round_spec.n_splits * sum(node.final for node in round_spec.plan.nodes), 1)
        runner = self._thread_runner(choice, safety, n_tasks) or self._worker_runner(choice)
        if isinstance(runner, ProcessRunner):
            if choice is RunnerChoice.SERIAL_THEN_PROCESSES:
                self._run_until_ready(runner, TaskRunner(round_spec, spread), data, schedule)
            spread = spread._replace(cores_per_task=max(self._n_workers // n_tasks, 1))
            schedule.bundle_seconds = _PROCESS_TASK_SECONDS
        elif not isinstance(runner, ThreadRunner):
            spread = spread._replace(remote=self._backend_name() in ("dask", "other"))
            schedule.bundle_seconds = _REMOTE_TASK_SECONDS
        runner.run(TaskRunner(round_spec, spread), data, schedule)

    def run_refit(
        self, round_spec: RoundSpec, data: Data, schedule: Schedule, safety: ThreadSafety
    ) -> None:
        """Run one task in this process, with all the run's threads for the loops inside it."""
        if self._parent is not None and self._outer.n_workers > 1:
            threads = self._parent.thread_pool
            runner = ThreadRunner(threads.size, thread_pool=threads, alone=self._alone)
        elif self._n_default_threads > 1:
            runner = ThreadRunner(self._n_default_threads, alone=self._alone, serial=True)
        else:
            spreads = safety > ThreadSafety.UNKNOWN and self._n_workers > 1
            # On a cluster, the workers are other machines' cores.
            size = min(self._n_workers, count_cores()) if spreads else 1
            runner = ThreadRunner(size, alone=self._alone)
        alone = Parallelism(n_concurrent=self._outer.n_concurrent)
        runner.run(TaskRunner(round_spec, alone), data, schedule)

    def close(self) -> None:
        """Release the workers."""
        if self._workers is not None:
            self._workers.close()

    def _facts(self, data: Data, safety: ThreadSafety) -> RunnerFacts:
        return RunnerFacts(
            n_workers=self._n_workers,
            thread_safety=safety,
            n_values=prod(data.shape),
            n_default_threads=self._n_default_threads,
            backend=self._backend_name(),
            has_fit_timeout=self._options.fit_timeout is not None,
            has_max_time=self._options.max_time is not None,
            in_joblib_worker=bool(self._backend.nesting_level),
            parent_has_the_cores=self._outer.n_workers > 1 and self._outer.cores_per_task == 1,
            holds_generator_lock=NATIVE_GENERATOR.is_held(),
            is_posix=os.name == "posix",
        )

    def _backend_name(self) -> Backend:
        if isinstance(self._backend, joblib.parallel.LokyBackend):
            return "loky"
        if isinstance(self._backend, joblib.parallel.MultiprocessingBackend):
            return "multiprocessing"
        if getattr(self._backend, "uses_threads", False):
            return "threading"
        return "dask" if type(self._backend).__name__ == "DaskDistributedBackend" else "other"

    def _thread_runner(
        self, choice: RunnerChoice, safety: ThreadSafety, n_tasks: int
    ) -> ThreadRunner | None:
        size = self._n_default_threads
        if choice is RunnerChoice.SERIAL_WITH_THREADED_LOOPS:
            return ThreadRunner(size, alone=self._alone, serial=True)
        if choice is RunnerChoice.DEFAULT_THREADS:
            share = str(max(size // n_tasks, 1))
            limits = (
                dict.fromkeys(LIMIT_VARIABLES, share)
                if safety is ThreadSafety.IGNORES_ALL_THREADS
                else {"OMP_NUM_THREADS": share}
            )
            return ThreadRunner(size, limits=limits)
        if choice is RunnerChoice.SERIAL:
            return ThreadRunner(alone=self._alone)
        if choice is RunnerChoice.THREADS:
            return ThreadRunner(self._n_workers, limits=worker_thread_limits(self._n_workers))
        if choice is RunnerChoice.JOBLIB_THREADS:
            return ThreadRunner(self._n_workers)
        if choice is RunnerChoice.PARENT_THREADS and self._parent is not None:
            threads = self._parent.thread_pool
            return ThreadRunner(threads.size, thread_pool=threads)
        return None

    def _worker_runner(self, choice: RunnerChoice) -> Runner:
        """Return the run's one runner outside this process; its kind is the same in each round."""
        if self._workers is not None:
            return self._workers
        if choice is RunnerChoice.DASK:
            from foldwise._runners.dask_cluster import DaskRunner

            self._workers = DaskRunner(self._backend.client, self._options.fit_timeout)
        elif choice is RunnerChoice.JOBLIB:
            self._workers = JoblibRunner(self._n_workers)
        else:
            self._workers = ProcessRunner(self._n_workers, self._options.fit_timeout)
        return self._workers

    def _run_until_ready(
        self, workers: ProcessRunner, task_runner: TaskRunner, data: Data, schedule: Schedule
    ) -> None:
        """Run tasks in this thread until a worker process can take the rest."""

        def is_ready() -> bool:
            elapsed = time.monotonic() - self._began
            if elapsed > _START_ALL_WORKERS_AFTER:
                return any(workers.start())
            if elapsed < _START_WORKERS_AFTER and not (pool.has_idle() or workers.start(0)):
                return False
            # At first, only so many that their imports take no time from this thread.
            n_free = min(workers.size, max(count_cores() - 1, 1))
            return all(workers.start(n_free)) and all(workers.start())

        if is_ready():
            return
        # Finding the native libraries would be much of a run that is too small to use them.
        tiny = prod(data.shape) <= _TINY_DATA and data.shape[0] <= _TINY_ROWS
        tiny = tiny and all(node.rule and node.final for node in task_runner.round_spec.plan.nodes)
        limits = None if tiny else worker_thread_limits(self._n_workers)
        ThreadRunner(limits=limits, until=is_ready).run(task_runner, data, schedule)
