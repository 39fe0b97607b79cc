"""Chooses where a round runs, from what its estimators are known to tolerate and to cost."""

import os
import time
from dataclasses import replace
from enum import IntEnum
from math import prod

import joblib

from foldwise._engine.context import current_parent_fit
from foldwise._engine.execution.executor import TaskRunner
from foldwise._engine.execution.round_spec import RoundSpec
from foldwise._engine.planning.plan import Node
from foldwise._engine.request import Data, Options
from foldwise._engine.scheduling.schedule import Schedule
from foldwise._runners.joblib_backend import JoblibRunner
from foldwise._runners.processes import pool
from foldwise._runners.processes.runner import ProcessRunner
from foldwise._runners.protocol import Runner
from foldwise._runners.thread_limits import count_cores, count_workers, worker_variables
from foldwise._runners.threads import ThreadRunner
from foldwise.sharing._trust import Trust, trust_of

# Trusted work on at most this many values begins here and now...
_SMALL_DATA = 500_000
# ...and workers are started only once such work has taken this long, over all runs.
_PATIENCE_SECONDS = 0.3
_TINY_DATA = 1_000
_TINY_ROWS = 256  # scikit-learn's neighbour searches give each thread chunks of this many rows.
_ON_THIS_MACHINE = joblib.parallel.LokyBackend, joblib.parallel.MultiprocessingBackend
_seconds_unaided = 0.0


class ThreadSafety(IntEnum):
    """Where some work may run; the lowest of its parts decides."""

    UNKNOWN = 0
    TRUSTED = 1  # Safe in this process, but it holds the GIL too much to gain from threads.
    THREADED = 2


def assess_thread_safety(round_spec: RoundSpec, data: Data) -> ThreadSafety:
    """Mark the nodes that are trusted, get the rules ready, and return the round's temper."""
    worker_cache = round_spec.worker_cache(data)
    levels = [_assess_node(node, round_spec, data) for node in round_spec.tree.nodes]
    if worker_cache.batch_scorer.runs_foreign_code or round_spec.hooks:
        return ThreadSafety.UNKNOWN
    return min(levels, default=ThreadSafety.THREADED)


def _assess_node(node: Node, round_spec: RoundSpec, data: Data) -> ThreadSafety:
    node.trust = min(trust_of(type(spec.template), spec.params) for spec in node.specs)
    if hasattr(node.specs[0].template, "_thread_safety") and node.rule is None:
        thread_safety: ThreadSafety = (
            node.specs[0].build()._thread_safety(data, round_spec.n_splits)
        )
        node.trust = Trust.TRUSTED if thread_safety > ThreadSafety.UNKNOWN else node.trust
        return thread_safety
    if not node.trusted:
        return ThreadSafety.UNKNOWN
    return (
        ThreadSafety.THREADED
        if round_spec.worker_cache(data).prepare(node) or not node.final
        else ThreadSafety.TRUSTED
    )


class Placement:
    """Runs a run's rounds, and keeps its workers from one to the next."""

    def __init__(self, options: Options) -> None:
        self._timeout, self._timed = options.fit_timeout, options.max_time is not None
        self._backend, configured = joblib.parallel.get_active_backend()
        self.size = count_workers(configured if options.n_jobs is None else options.n_jobs)
        self._outer = current_parent_fit()
        self._remote: Runner | None = None
        if self._outer is not None and self._outer.cores > 1:
            self.size, self._backend = (
                self._outer.cores,
                joblib.parallel.LokyBackend(nesting_level=0),
            )

    def run(
        self, round_spec: RoundSpec, data: Data, schedule: Schedule, thread_safety: ThreadSafety
    ) -> None:
        """Run the schedule to its end."""
        round_spec.n_workers = self.size
        round_spec.n_concurrent = max(self.size, self._outer.n_concurrent if self._outer else 1)
        local = self._local_runner(round_spec, thread_safety)
        if local is not None:
            local.run(TaskRunner(round_spec), data, schedule)
            return
        if self._remote is None:
            self._remote = self._remote_runner()
        if thread_safety > ThreadSafety.UNKNOWN and prod(data.shape) <= _SMALL_DATA:
            self._begin_here(round_spec, data, schedule)
        schedule.batch_seconds = 0.02 if isinstance(self._remote, ProcessRunner) else 0.2
        if isinstance(self._remote, ProcessRunner):
            n_tasks = round_spec.n_splits * sum(node.final for node in round_spec.tree.nodes)
            round_spec.cores_per_task = max(self.size // max(n_tasks, 1), 1)
        elif not isinstance(self._backend, _ON_THIS_MACHINE):
            # A search inside a fit would open a file of that name on another machine.
            round_spec.options = replace(round_spec.options, checkpoint=None)
        self._remote.run(TaskRunner(round_spec), data, schedule)

    def run_here(
        self, round_spec: RoundSpec, data: Data, schedule: Schedule, trusted: bool
    ) -> None:
        """Run one task in this process, with all the run's threads for the loops inside it."""
        outer = self._outer
        if outer is not None and outer.n_workers > 1:
            runner = ThreadRunner(
                outer.thread_pool.size, thread_pool=outer.thread_pool, alone=outer.alone
            )
        else:
            # On a cluster, `size` counts other machines' cores.
            size = min(self.size, count_cores()) if trusted and self.size > 1 else 1
            runner = ThreadRunner(size, alone=bool(outer and outer.alone))
        round_spec.n_concurrent = runner.size
        runner.run(TaskRunner(round_spec), data, schedule)

    def close(self) -> None:
        """Let the workers go."""
        if self._remote is not None:
            self._remote.close()

    def _local_runner(
        self, round_spec: RoundSpec, thread_safety: ThreadSafety
    ) -> ThreadRunner | None:
        """Return the runner for work that stays in this process."""
        if self._timeout is not None:
            return None  # Only a process can be stopped.
        outer = self._outer
        serial = ThreadRunner(alone=bool(outer and outer.alone))
        if outer is not None and outer.n_workers > 1 and outer.cores == 1:
            # The enclosing run has the cores; this one fills those that it leaves idle.
            joins = thread_safety > ThreadSafety.UNKNOWN and not self._timed
            return (
                ThreadRunner(outer.thread_pool.size, thread_pool=outer.thread_pool)
                if joins
                else serial
            )
        if self.size == 1 or (
            self._backend.nesting_level and thread_safety is ThreadSafety.UNKNOWN
        ):
            return serial  # The latter in one of joblib's workers, which offers threads alone.
        if getattr(self._backend, "uses_threads", False):
            return ThreadRunner(self.size)  # joblib sets no limits on its threads.
        if thread_safety is ThreadSafety.THREADED and self._is_default_backend():
            return ThreadRunner(self.size, limits=worker_variables(self.size))
        return None

    def _is_default_backend(self) -> bool:
        return isinstance(self._backend, joblib.parallel.LokyBackend)

    def _remote_runner(self) -> Runner:
        if type(self._backend).__name__ == "DaskDistributedBackend":
            from foldwise._runners.dask_cluster import DaskRunner

            return DaskRunner(self._backend.client, self._timeout)
        if os.name == "posix" and (self._is_default_backend() or self._timeout is not None):
            return ProcessRunner(self.size, self._timeout)
        if self._timeout is not None:
            raise ValueError("fit_timeout needs Linux or macOS. Leave it out, or use max_time.")
        return JoblibRunner(self.size)

    def _begin_here(self, round_spec: RoundSpec, data: Data, schedule: Schedule) -> None:
        """Work in this process until workers are worth starting, and then until they are up."""
        global _seconds_unaided
        remote, start = self._remote, time.monotonic()
        if not isinstance(remote, ProcessRunner) or self._timeout is not None:
            return

        def workers_are_up() -> bool:
            impatient = _seconds_unaided + time.monotonic() - start > _PATIENCE_SECONDS
            return (impatient or pool.has_idle()) and remote.start()

        if not (remote.started and remote.start()):
            # Finding the native libraries would be much of a run that is too small to use them.
            tiny = prod(data.shape) <= _TINY_DATA and data.shape[0] <= _TINY_ROWS
            tiny = tiny and all(node.rule and node.final for node in round_spec.tree.nodes)
            limits = None if tiny else worker_variables(self.size)
            runner = ThreadRunner(limits=limits, until=workers_are_up)
            runner.run(TaskRunner(round_spec), data, schedule)
            _seconds_unaided += time.monotonic() - start
