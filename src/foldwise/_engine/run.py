"""One call of a public function or ``fit``: its rounds of candidates, and its refit."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any, Self

from foldwise._compat.autologging import without_autologging
from foldwise._engine import progress, seeding
from foldwise._engine.checkpoint.base import BaseCheckpoint
from foldwise._engine.context import current_parent_fit
from foldwise._engine.execution.fitting import fit_with_groups
from foldwise._engine.execution.messages import Wanted
from foldwise._engine.execution.round_spec import FitCallback, RoundSpec
from foldwise._engine.held_out_rows import HeldOutRows
from foldwise._engine.log import VerboseLog
from foldwise._engine.notices import NoticeLog, cause_of, reissue, route_warnings
from foldwise._engine.planning.explain import Plan, summarize_fits
from foldwise._engine.planning.plan import ExecutionPlan
from foldwise._engine.preparation import assess_thread_safety, plan_round
from foldwise._engine.request import Candidates, Data, FitResult, Options, RequestedOutputs, Split
from foldwise._engine.scheduling.placement import Placement
from foldwise._engine.scheduling.result_table import Listener, ResultTable
from foldwise._engine.scheduling.runner_choice import ThreadSafety
from foldwise._engine.scheduling.schedule import PendingSplit, Schedule, batches_within_deadline
from foldwise._runners.thread_limits import count_cores
from foldwise._runners.threads import DeadlineExceeded
from foldwise._utils.diagnostics import Crash
from foldwise._utils.typing import Estimator, Params
from foldwise.kernels._loader import stop_compilers, wait_for_compilers
from foldwise.sharing._trust import trust_of
from foldwise.sharing.spec import configure


class Run:
    """Rounds on the same data, with one clock, checkpoint, progress bar and summary.

    Use it as a context manager. `metric` names the score that the progress bar shows.

    Attributes
    ----------
    rows : list of list of FitResult or None
        The latest round's results by candidate and split, also after Ctrl-C.
    notices : NoticeLog
        Failures and warnings by cause.
    checkpoint : BaseCheckpoint
        Stored results, through which unseeded splitters and samplers repeat their draws.
    """

    def __init__(
        self, data: Data, requested: RequestedOutputs, options: Options, metric: Any = None
    ) -> None:
        self._parent = current_parent_fit()
        self.data, self.requested = data, requested
        self.options = self._parent.inherit(options) if self._parent else options
        self.rows: list[list[FitResult | None]] = []
        self.notices = NoticeLog()
        self.checkpoint = BaseCheckpoint()
        self._deadline = None if options.max_time is None else time.monotonic() + options.max_time
        self._metric, self._held_out = metric, HeldOutRows(data)
        self._used_randomness = False
        self._last_splits: Iterable[Split] = ()
        self._plan: Plan | None = None
        self._stepped_aside: dict[str, None] = {}
        self._crashes: dict[str, Crash] = {}
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(route_warnings())
            stack.enter_context(without_autologging())
            if self.options.checkpoint is not None:
                from foldwise._engine.checkpoint.resume import open_checkpoint

                opened = open_checkpoint(self.data, self.requested, self.options)
                self.checkpoint = stack.enter_context(opened)
            fresh_seed = self._parent.next_seed() if self._parent else seeding.peek_seed()
            self._seed = self.checkpoint.seed(fresh_seed)
            self._placement = stack.enter_context(closing(Placement(self.options, self._parent)))
            self._bar = None
            if self.options.progress and self._parent is None and progress.is_interactive():
                self._bar = stack.enter_context(closing(progress.ProgressBar(self._metric)))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._stack.close()
        if error_type is KeyboardInterrupt:
            stop_compilers()
        if self._used_randomness and self._parent is not None:
            self._parent.fit_seed.used = True
        elif self._used_randomness:
            seeding.advance_global_rng()

    @property
    def plan(self) -> Plan | None:
        """What the rounds so far did."""
        crashed = tuple(map(str, self._crashes.values()))
        reasons = tuple(self._stepped_aside)
        return self._plan and replace(self._plan, stepped_aside=reasons, crashed=crashed)

    @property
    def out_of_time(self) -> bool:
        """Whether ``max_time`` has passed."""
        return self._deadline is not None and time.monotonic() >= self._deadline

    def evaluate(
        self,
        estimator: Estimator,
        candidates: Candidates,
        splits: Iterable[Split],
        n_splits: int,
        callbacks: FitCallback | None = None,
        numbered: bool = False,
    ) -> list[list[FitResult | None]]:
        """Return a result for each candidate and split; None where ``max_time`` left it out.

        `splits` is read lazily, and `n_splits` need only be a guess. `numbered` is for the log.
        """
        data, requested, options = self.data, self.requested, self.options
        same_splits, self._last_splits = splits is self._last_splits, splits
        planned, splits = self._held_out.for_round(estimator, candidates, splits)
        plan = plan_round(estimator, planned, data, requested, options.exact, bool(callbacks))
        parent_deadline = self._parent.deadline if self._parent else None
        deadline = min(filter(None, (self._deadline, parent_deadline)), default=None)
        round_spec = RoundSpec(plan, requested, options, self._seed, n_splits, callbacks, deadline)
        safety = assess_thread_safety(round_spec, data)
        if deadline is None and wait_for_compilers(count_cores()):
            round_spec = replace(round_spec)  # The rules are prepared anew, with their kernels.
            safety = assess_thread_safety(round_spec, data)
        self.checkpoint.begin_round(plan)
        listeners = self._listeners(candidates, same_splits, n_splits, numbered)
        table = ResultTable(round_spec, data, listeners)
        batches: Iterable[Wanted] = [None]
        if self._deadline is not None and len(candidates) > 1:
            splits, batches = list(splits), batches_within_deadline(plan, self._deadline)
        try:
            for batch in batches:
                pending = self._pending_splits(round_spec, splits, table, batch)
                schedule = self._schedule(round_spec, pending, table)
                self._placement.run(round_spec, data, schedule, safety)
        finally:
            if self.out_of_time:
                table.n_splits = max(table.n_splits, n_splits)
            self._record_results(plan, table)
        self._record_events(table)
        if parent_deadline is not None and time.monotonic() >= parent_deadline:
            raise DeadlineExceeded  # A search that was cut short must not pass for a finished fit.
        self.notices.issue_warnings()
        return self.rows

    def refit(
        self,
        estimator: Estimator,
        params: Params,
        around_fit: Callable[[Estimator], AbstractContextManager[Any]] | None = None,
    ) -> Estimator:
        """Return a candidate fitted on all the rows, by its rule where that is quicker.

        With `around_fit`, the candidate's own ``fit`` is called inside the context that it returns.
        """
        seed = seeding.derive_seed(self._seed, "refit")
        params = self._held_out.for_refit(estimator, params)
        fitted = None if around_fit else self._refit_by_rule(estimator, params, seed)
        if fitted is not None:
            return fitted
        model: Estimator = configure(estimator, params)
        parent, fit_seed = self._parent, seeding.FitSeed(seed)
        with ExitStack() as stack:
            if around_fit:
                stack.enter_context(around_fit(model))
            if parent is not None:  # Other threads may be using the global generator.
                trust = trust_of(type(model), model.get_params(deep=False))
                stack.enter_context(seeding.seeded(model, fit_seed, trust, parent.alone))
            fit_with_groups(model, self.data)
        if parent is not None:
            parent.fit_seed.used |= fit_seed.used
        return model

    def _refit_by_rule(self, estimator: Estimator, params: Params, seed: int) -> Estimator | None:
        requested, data = RequestedOutputs(estimators=True), replace(self.data, score_params={})
        plan = plan_round(estimator, [params], data, requested, self.options.exact)
        if not plan.refits:
            return None
        round_spec = RoundSpec(plan, requested, self.options, seed, 1)
        table = ResultTable(round_spec, data, n_splits=1)
        schedule = self._schedule(round_spec, [PendingSplit(0, Split(None, None))], table)
        safety = assess_thread_safety(round_spec, data)
        self._placement.run_refit(round_spec, data, schedule, safety)
        self._record_events(table)
        ((result,),) = table.rows()
        assert result is not None
        for warning in result.warnings:
            reissue(warning)
        fitted: Estimator = result.estimator
        return fitted

    def _schedule(
        self, round_spec: RoundSpec, splits: Iterable[PendingSplit], table: ResultTable
    ) -> Schedule:
        """Return a schedule that also ends when the parent run is abandoned."""
        check = self._parent.thread_pool.raise_if_cancelled if self._parent else None
        return Schedule(round_spec.plan, iter(splits), table, round_spec.deadline, check)

    def _listeners(
        self, candidates: Candidates, same_splits: bool, n_splits: int, numbered: bool
    ) -> list[Listener]:
        listeners: list[Listener] = [self.checkpoint.store]
        if self.options.verbose > 1:
            listeners.append(VerboseLog(self.options.verbose, candidates, n_splits, numbered))
        if self._bar is not None:
            self._bar.begin_round(len(candidates) * n_splits, same_splits)
            listeners.append(self._bar.count)
        return listeners

    def _pending_splits(
        self, round_spec: RoundSpec, splits: Iterable[Split], table: ResultTable, batch: Wanted
    ) -> Iterator[PendingSplit]:
        """Yield each split with the candidates that it lacks, once stored results are entered."""
        everyone = range(len(round_spec.plan.candidates)) if batch is None else batch
        for index, split in enumerate(splits):
            if index >= table.n_splits:
                table.n_splits = index + 1
                recompute = partial(self._recompute, round_spec, index, split)
                if stored := self.checkpoint.load_results(index, split, recompute):
                    table.n_stored += len(stored)
                    table.receive(stored)
            finished = table.finished(index)
            yield PendingSplit(index, split, frozenset(everyone) - finished if finished else batch)

    def _recompute(
        self, round_spec: RoundSpec, index: int, split: Split, candidate: int
    ) -> FitResult | None:
        """Make one fit by itself, while the round's own runner waits for a task."""
        round_spec = replace(round_spec)  # With a worker cache of its own.
        table = ResultTable(round_spec, self.data, n_splits=index + 1)
        pending = PendingSplit(index, split, frozenset([candidate]))
        with closing(Placement(self.options, self._parent)) as placement:
            schedule = self._schedule(round_spec, [pending], table)
            placement.run(round_spec, self.data, schedule, ThreadSafety.UNKNOWN)
        return table.rows()[candidate][index]

    def _record_results(self, plan: ExecutionPlan, table: ResultTable) -> None:
        self.rows = table.rows()
        done = summarize_fits(plan, table.n_splits, table.fits, table.n_stored)
        self._plan = done if self._plan is None else self._plan.then(done)
        results = (result for row in self.rows for result in row if result)
        self.notices.add((r for r in results if r.warnings or r.error), plan.candidates)

    def _record_events(self, table: ResultTable) -> None:
        """Note what used randomness and what was left to plain fits, and report what crashed."""
        self._used_randomness |= table.used_randomness
        self._stepped_aside.update(dict.fromkeys(table.stepped_aside()))
        for crash in table.crashes():
            if (cause := cause_of(str(crash))) in self._crashes:
                continue
            self._crashes[cause] = crash
            if self._parent is None:
                crash.report()
            else:
                self._parent.crashes.append(crash)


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
