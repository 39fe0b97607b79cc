"""The engine's one question: these candidates on these splits."""

import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any, Self

from sklearn import get_config
from sklearn.base import clone

from foldwise._engine import progress, seeding
from foldwise._engine.checkpoint.base import NoCheckpoint
from foldwise._engine.context import current_parent_fit
from foldwise._engine.execution.round_spec import Hooks, RoundSpec
from foldwise._engine.execution.scoring import BatchScorer
from foldwise._engine.log import VerboseLog
from foldwise._engine.notices import NoticeLog, cause_of, route_warnings
from foldwise._engine.planning.explain import Plan, report
from foldwise._engine.planning.plan import ExecutionPlan, build_plan
from foldwise._engine.request import Data, FitResult, Options, RequestedOutputs, Split
from foldwise._engine.scheduling.deadline import batches_within_deadline
from foldwise._engine.scheduling.messages import Wanted
from foldwise._engine.scheduling.placement import Placement, ThreadSafety, assess_thread_safety
from foldwise._engine.scheduling.result_table import Listener, ResultTable
from foldwise._engine.scheduling.schedule import Schedule
from foldwise._runners.threads import Overdue
from foldwise._utils.diagnostics import Crash
from foldwise.kernels._loader import stop_compilers
from foldwise.sharing.spec import parts_of

Candidates = Sequence[Mapping[str, Any]]


def plan_round(
    estimator: Any,
    candidates: Candidates,
    data: Data,
    requested: RequestedOutputs,
    exact: bool,
    hooked: bool = False,
) -> ExecutionPlan:
    """Plan one round without fitting anything."""
    template, unshared = clone(estimator), ""
    offered = [value for each in candidates for value in each.values() if hasattr(value, "fit")]
    if hooked or any(hasattr(part, "_skl_callbacks") for part in parts_of([template, offered])):
        unshared = "callbacks expect to see every fit"
    elif get_config()["array_api_dispatch"]:
        unshared = "array API dispatch is on"
    return build_plan(
        template, candidates, data, BatchScorer(requested, data).terms(exact), unshared
    )


class Run:
    """One call's rounds on the same data, with one clock, checkpoint, progress bar and summary.

    Use it as a context manager. `metric` names the score that the progress bar shows.

    Attributes
    ----------
    rows : list of list of Cell or None
        The latest round's table by candidate and split, also after Ctrl-C.
    digest : NoticeLog
        Failures and warnings by cause. The warnings are issued when the run ends.
    """

    def __init__(
        self, data: Data, requested: RequestedOutputs, options: Options, metric: Any = None
    ) -> None:
        self._outer = current_parent_fit()
        if self._outer is not None:
            around = self._outer.options
            checkpoint = options.checkpoint or around.checkpoint
            options = replace(options, checkpoint=checkpoint, exact=options.exact and around.exact)
        self.data, self.requested, self.options = data, requested, options
        self.rows: list[list[FitResult | None]] = []
        self.digest = NoticeLog()
        self.memory = NoCheckpoint()
        self.deadline = None if options.max_time is None else time.monotonic() + options.max_time
        self._metric = metric
        self._drew = False
        self._last_splits: Iterable[Split] = ()
        self._plan: Plan | None = None
        self._stepped_aside: dict[str, None] = {}
        self._crashes: dict[str, Crash] = {}
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(route_warnings())
            if self.options.checkpoint is not None:
                from foldwise._engine.checkpoint.resume import open_checkpoint

                self.memory = stack.enter_context(
                    open_checkpoint(self.data, self.requested, self.options)
                )
            self.seed = self.memory.seed(
                self._outer.next_seed() if self._outer else seeding.peek_seed()
            )
            self.placement = Placement(self.options)
            stack.callback(self.placement.close)
            self._bar = None
            if self.options.progress and self._outer is None and progress.is_interactive():
                self._bar = progress.Progress(self._metric)
                stack.callback(self._bar.close)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._stack.close()
        if kind is KeyboardInterrupt:
            stop_compilers()
        if self._drew and self._outer is not None:
            self._outer.fit_seed.used = True
        elif self._drew:
            seeding.advance_global_rng()

    @property
    def plan(self) -> Plan | None:
        """What the rounds so far did."""
        crashed = tuple(map(str, self._crashes.values()))
        reasons = tuple(self._stepped_aside)
        return self._plan and replace(self._plan, stepped_aside=reasons, crashed=crashed)

    @property
    def refit_seed(self) -> int:
        """The seed for an unseeded estimator's fit on all the rows."""
        return seeding.derive_seed(self.seed, "refit")

    @property
    def out_of_time(self) -> bool:
        """Whether ``max_time`` has passed."""
        return self.deadline is not None and time.monotonic() >= self.deadline

    def evaluate(
        self,
        estimator: Any,
        candidates: Candidates,
        splits: Iterable[Split],
        n_splits: int,
        hooks: Hooks | None = None,
        numbered: bool = False,
    ) -> list[list[FitResult | None]]:
        """Return a cell for each candidate and split; None where ``max_time`` left it out.

        `splits` is read lazily, and `n_splits` need only be a guess. `numbered` is for the log.
        """
        tree = plan_round(
            estimator, candidates, self.data, self.requested, self.options.exact, bool(hooks)
        )
        cutoff = self._outer.deadline if self._outer else None
        deadline = min(filter(None, (self.deadline, cutoff)), default=None)
        round_spec = RoundSpec(
            tree, self.requested, self.options, self.seed, n_splits, hooks, deadline
        )
        thread_safety = assess_thread_safety(round_spec, self.data)
        self.memory.begin_round(tree)
        result_table = ResultTable(
            round_spec,
            round_spec.worker_cache(self.data).batch_scorer,
            self._listeners(candidates, splits, n_splits, numbered),
        )
        passes: Iterable[Wanted] = [None]
        if self.deadline is not None and len(candidates) > 1:
            splits, passes = list(splits), batches_within_deadline(tree, self.deadline)
        try:
            for wave in passes:
                opened = self._open(round_spec, splits, result_table, wave)
                self.placement.run(
                    round_spec,
                    self.data,
                    self.schedule(tree, opened, result_table, deadline),
                    thread_safety,
                )
        finally:
            if self.out_of_time:
                result_table.n_splits = max(result_table.n_splits, n_splits)
            self._sum_up(tree, result_table)
        self.absorb(result_table)
        if cutoff is not None and time.monotonic() >= cutoff:
            raise Overdue  # A search cut short must not pass for the enclosing run's whole cell.
        self.digest.issue_warnings()
        return self.rows

    def schedule(
        self,
        tree: ExecutionPlan,
        splits: Iterator[tuple[int, Split, Wanted]],
        result_table: ResultTable,
        deadline: float | None = None,
    ) -> Schedule:
        """Return a schedule that also ends when an enclosing run is abandoned."""
        check = self._outer.thread_pool.raise_if_cancelled if self._outer else None
        return Schedule(tree, splits, result_table, deadline, check)

    def absorb(self, result_table: ResultTable) -> None:
        """Note what a finished pass drew and left to plain fits, and report what crashed."""
        self._drew |= result_table.drew
        self._stepped_aside.update(dict.fromkeys(result_table.stepped_aside()))
        for crash in result_table.crashes():
            if (cause := cause_of(str(crash))) in self._crashes:
                continue
            self._crashes[cause] = crash
            if self._outer is None:
                crash.report()
            else:
                self._outer.crashes.append(crash)

    def _listeners(
        self, candidates: Candidates, splits: Iterable[Split], n_splits: int, numbered: bool
    ) -> list[Listener]:
        listeners: list[Listener] = [self.memory.store]
        if self.options.verbose > 1:
            listeners.append(VerboseLog(self.options.verbose, candidates, n_splits, numbered))
        if self._bar is not None:
            self._bar.begin_round(len(candidates) * n_splits, splits is self._last_splits)
            self._last_splits = splits
            listeners.append(self._bar.count)
        return listeners

    def _open(
        self,
        round_spec: RoundSpec,
        splits: Iterable[Split],
        result_table: ResultTable,
        wave: Wanted,
    ) -> Iterator[tuple[int, Split, Wanted]]:
        """Yield each split with the candidates that it lacks, once stored cells are entered."""
        for index, split in enumerate(splits):
            if index >= result_table.n_splits:
                result_table.n_splits = index + 1
                recompute = partial(self._recompute, round_spec, index, split)
                if stored := self.memory.load_results(index, split, recompute):
                    result_table.n_stored += len(stored)
                    result_table.receive(stored)
            wanted = wave
            if finished := result_table.finished(index):
                wanted = (
                    frozenset(range(len(round_spec.tree.candidates)) if wave is None else wave)
                    - finished
                )
            yield index, split, wanted

    def _recompute(
        self, round_spec: RoundSpec, index: int, split: Split, candidate: int
    ) -> FitResult | None:
        """Compute one cell by itself, while the round's own runner waits for a task."""
        round_spec = replace(round_spec, options=self.options)
        result_table = ResultTable(round_spec, round_spec.worker_cache(self.data).batch_scorer, [])
        result_table.n_splits = index + 1
        wanted = iter([(index, split, frozenset([candidate]))])
        with closing(Placement(self.options)) as placement:
            schedule = self.schedule(round_spec.tree, wanted, result_table, round_spec.deadline)
            placement.run(round_spec, self.data, schedule, ThreadSafety.UNKNOWN)
        return result_table.rows()[candidate][index]

    def _sum_up(self, tree: ExecutionPlan, result_table: ResultTable) -> None:
        self.rows = result_table.rows()
        plan = report(tree, result_table.n_splits, result_table.fits, result_table.n_stored)
        self._plan = plan if self._plan is None else self._plan.then(plan)
        troubled = (
            c
            for row in self.rows
            for c in row
            if c and (c.warnings or c.fit_error or c.score_error)
        )
        self.digest.add(troubled, tree.candidates)


def warn_left_out(n_left_out: int, n_all: int, what: str, max_time: float | None) -> None:
    """Say how much ``max_time`` left out, or raise if that was everything."""
    if n_left_out == n_all > 0:
        raise TimeoutError(
            f"None of the {n_all} {what} was fully evaluated within max_time={max_time} seconds. "
            "Allow more time; with checkpoint=path, the next run goes on where this one stopped."
        )
    if n_left_out:
        message = (
            f"max_time={max_time} seconds ran out: {n_left_out} of {n_all} {what} were left out."
        )
        warnings.warn(message, UserWarning, stacklevel=3)
