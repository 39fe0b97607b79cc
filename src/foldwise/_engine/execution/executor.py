"""Fits and scores one task: some nodes of the plan, and those below them, on one split."""

import math
import time
import traceback
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from sklearn import config_context

from foldwise._engine.context import Parallelism, ParentFit, as_parent_fit
from foldwise._engine.execution.fitting import fit_model, fit_step, is_sampler, routed
from foldwise._engine.execution.fold_sources import (
    FoldSource,
    SplitSource,
    StepOutputSource,
    fold_for_estimator,
)
from foldwise._engine.execution.folds import Fold
from foldwise._engine.execution.messages import (
    PlainFit,
    PlainFitsRequested,
    RuleCrashed,
    RunningFit,
    StepOutputReady,
    SteppedAside,
    TaskSpec,
    UsedRandomness,
)
from foldwise._engine.execution.result_builder import ModelBatch, ResultBuilder
from foldwise._engine.execution.round_spec import RoundSpec
from foldwise._engine.execution.scoring import ShortcutError
from foldwise._engine.execution.step_outputs import StepOutputs
from foldwise._engine.execution.untrusted_step import SideEffectRisks, WatchedStep, unchanged_rows
from foldwise._engine.execution.wrapped_fits import WrappedFitter
from foldwise._engine.inner_cv import cv_holders, groups_inside
from foldwise._engine.notices import capture_warnings, route_warnings
from foldwise._engine.planning.explain import FitsCounted
from foldwise._engine.planning.plan import Node
from foldwise._engine.request import CapturedWarning, Data, FitResult
from foldwise._engine.seeding import FitSeed, derive_seed, seeded
from foldwise._runners.protocol import Task, TaskChannel
from foldwise._runners.thread_limits import joblib_on_this_machine
from foldwise._utils.diagnostics import Crash
from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import Array, ArrayLike, Estimator, MatrixLike
from foldwise.sharing._trust import Trust, trust_of
from foldwise.sharing.memory import MemoryBudget
from foldwise.sharing.rule import (
    Fitted,
    FittedEstimator,
    Origin,
    StepAside,
    Training,
)
from foldwise.sharing.spec import Spec

# A task hands on at least one step's output, and then as many as fit in this many bytes.
_SHARED_BYTES = 32 << 20
# Native code cannot be interrupted in a thread. It is worth a process if it may last this long or,
# allowing for the error of a guess, past the deadline; but not if starting one takes longer.
_BLOCKING_SECONDS, _GUESS_ERROR, _WORKER_START_SECONDS = 10.0, 10.0, 1.0


@dataclass
class TaskRunner:
    """The `TaskFunction` of one round."""

    round_spec: RoundSpec
    parallelism: Parallelism

    def __call__(self, data: Data, task: Task, channel: TaskChannel) -> None:
        """Run a task under the caller's configuration and warning filters."""
        with ExitStack() as stack:
            stack.enter_context(config_context(**self.round_spec.config))
            stack.enter_context(route_warnings(self.round_spec.warning_filters))
            threads = channel.thread_pool
            if self.parallelism.cores_per_task > 1:
                threads = stack.enter_context(NestedThreadPool(self.parallelism.cores_per_task))
            executor = TaskExecutor(self, data, task, channel, threads)
            executor.run(None if task.input is None else StepOutputSource(task.input.get()))


class TaskExecutor:
    """Runs one task. Whatever a rule declines or raises on gets a plain fit.

    A `source` of None stands for the split's own rows.
    """

    def __init__(
        self,
        runner: TaskRunner,
        data: Data,
        task: Task,
        channel: TaskChannel,
        thread_pool: NestedThreadPool,
    ) -> None:
        self._round_spec, self._parallelism = runner.round_spec, runner.parallelism
        self._data, self._channel, self._thread_pool = data, channel, thread_pool
        self._task_spec: TaskSpec = task.spec
        self._may_isolate = channel.isolates and not task.isolated
        self._cache = self._round_spec.worker_cache(data)
        self._needs_whole = self._cache.batch_scorer.needs_whole
        self._builder = ResultBuilder(self._round_spec, data, self._task_spec.split_index)
        self._train_scores = self._round_spec.requested.train_scores
        self._shared_bytes = 0

    def run(self, source: FoldSource | None) -> None:
        """Fit and score the task's nodes, and all below them."""
        for index in self._task_spec.nodes:
            node = self._round_spec.plan.nodes[index]
            if self._task_spec.plain is None:
                self._visit(node, source)
            else:
                self._fit_plainly(node, self._task_spec.plain, source)

    def _visit(self, node: Node, source: FoldSource | None) -> None:
        slots = [slot for slot in range(len(node.specs)) if self._wanted(node, slot)]
        if slots and node.rule is not None:
            if not self._isolate(node, None, source, partial(node.blocking_seconds, slots)):
                with joblib_on_this_machine():  # A rule's proxy estimators cannot be pickled.
                    self._fit_by_rule(node, slots, source)
        elif slots:
            if node.crash is not None:
                self._report_error(node.crash, self._wanted(node, 0))
            self._fit_plainly(node, PlainFit(0), source)

    def _isolate(
        self,
        node: Node,
        plain: PlainFit | None,
        source: FoldSource | None,
        guess: Callable[[tuple[int, int]], float],
    ) -> bool:
        """Hand work that would block Ctrl-C or the deadline to a process. Tell if that was done."""
        if not (self._may_isolate and node.trusted):
            return False
        fold = None if source is None else source.take(private=False)[0]
        train, (n_rows, n_columns) = self._task_spec.split.train, self._cache.shape
        shape = n_rows if train is None else len(train), n_columns
        seconds = guess(shape if fold is None else Data(fold.X).shape)
        left = (
            math.inf
            if self._round_spec.deadline is None
            else self._round_spec.deadline - time.monotonic()
        )
        if seconds < min(_BLOCKING_SECONDS, max(left / _GUESS_ERROR, _WORKER_START_SECONDS)):
            return False
        shared = None if fold is None else self._channel.share(fold)
        self._channel.emit(
            PlainFitsRequested(self._task_spec.number, node.index, [plain], shared, isolated=True)
        )
        return True

    def _wanted(self, node: Node, slot: int) -> list[int]:
        wanted, served = self._task_spec.wanted, node.served[slot]
        return served if wanted is None else [each for each in served if each in wanted]

    def _split_source(self, node: Node, estimator: Estimator | None = None) -> FoldSource:
        if estimator is None or node.path:
            estimator = self._cache.pipeline(self._round_spec.plan.root_of(node))
        return SplitSource(
            self._cache.fold_cache, self._task_spec.split_index, self._task_spec.split, estimator
        )

    def _seed(self, node: Node) -> int:
        return derive_seed(self._round_spec.seed, self._task_spec.split_index, node.path)

    def _fit_by_rule(self, node: Node, slots: list[int], source: FoldSource | None) -> None:
        left = dict.fromkeys(slots)
        rows = source or self._split_source(node)
        fold, _ = fold_for_estimator(rows, node.trusted)
        batches = self._rule_batches(node, slots, fold, rows.memo() if node.trusted else None)
        while left:
            self._channel.begin_fit(RunningFit(node=node.index), fold.step_costs.elapsed)
            try:
                with capture_warnings() as warned:
                    start, fitted = time.perf_counter(), next(batches)
            except Exception as error:
                self._step_aside(node, error, [PlainFit(slot) for slot in left], source)
                return
            members = [slots[member] for member in fitted.members]
            finish = self._score_batch if node.final else self._pass_on_batch
            try:
                finish(node, members, fitted, fold, time.perf_counter() - start, warned)
            except StepAside as reason:
                for slot in members:
                    self._fit_from_scratch(node, slot, reason)
            except ShortcutError as error:
                self._step_aside(node, error.args[0], list(map(PlainFit, members)), source)
            for slot in members:
                del left[slot]
            del fitted  # Or it would stay in memory while the next batch is fitted.

    def _rule_batches(
        self, node: Node, slots: list[int], fold: Fold, fold_memo: dict[Hashable, Any] | None
    ) -> Iterator[Fitted]:
        assert node.rule is not None
        self._cache.prepare(node)
        if node.index in self._cache.failures:
            raise self._cache.failures[node.index]
        plan, specs = self._round_spec.plan, [node.specs[slot] for slot in slots]
        method = "fit" if node.final else "fit_transform"
        params = routed(node.routes, method, fold.fit_params) if node.path else fold.fit_params
        if any(map(node.rule.draws, specs)):
            self._channel.emit(UsedRandomness())
        train, test, y_order, columns, _ = self._task_spec.split
        untouched = plan.root_of(node) is node and train is not None
        untouched &= y_order is None and columns is None
        origin = Origin(self._data.X, self._data.y, train, test) if untouched else None
        if self._groups(node, fold) is not None:
            raise StepAside("it has a cv, which must follow the groups")
        n_scored = 0 if test is None else len(test) + len(train) * self._train_scores
        memory = MemoryBudget.for_worker(self._parallelism.n_concurrent, n_scored)
        training = Training(
            fold.X,
            fold.y,
            params,
            seed=self._seed(node),
            terms=plan.terms,
            thread_pool=self._thread_pool,
            memo=self._cache.memo,
            origin=origin,
            memory=memory,
            fold_memo=fold_memo,
            serial=self._parallelism.n_concurrent == 1,
            fit_wrapped=self._wrapped_fitter(node),
        )
        yield from node.rule.fit(specs, training)
        raise RuntimeError("its fit ended without yielding every spec")

    def _wrapped_fitter(self, node: Node) -> WrappedFitter:
        shares = any(len(plan.candidates) < len(node.specs) for plan in node.wrapped)
        spreads = self._parallelism.n_workers > 1 and len(node.specs) > 1
        return WrappedFitter(self._seeded_fit, self._channel.emit, spreads and not shares)

    def _divide_seconds(self, node: Node, slots: list[int], seconds: float) -> list[float]:
        """Divide a shared fit's time as the members' own fits would have taken it."""
        estimated_seconds = [node.estimated_seconds[slot] for slot in slots]
        scale = seconds / (sum(estimated_seconds) or 1.0)
        return [guess * scale for guess in estimated_seconds]

    def _score_batch(
        self,
        node: Node,
        slots: list[int],
        fitted: Fitted,
        fold: Fold,
        seconds: float,
        warned: list[CapturedWarning],
    ) -> None:
        served, times = (
            [self._wanted(node, slot) for slot in slots],
            self._divide_seconds(node, slots, seconds),
        )
        fold = fold if node.trusted or self._needs_whole else fold.copy()  # Predicting may write.
        model = self._cache.model(node) if fitted.stand_in is None else fitted.stand_in
        batch = ModelBatch(fitted, model, node.path, fold, served, times, [], True)
        with capture_warnings() as later:
            results = self._builder.build(
                batch, self._split_source(node) if self._needs_whole else None
            )
        self._count(node, slots, by_rule=True)
        self._emit(results, batch, warned + later)

    def _pass_on_batch(
        self,
        node: Node,
        slots: list[int],
        fitted: Fitted,
        fold: Fold,
        seconds: float,
        warned: list[CapturedWarning],
    ) -> None:
        outputs = self._outputs(node, fitted, fold)
        for i, (slot, own) in enumerate(
            zip(slots, self._divide_seconds(node, slots, seconds), strict=True)
        ):
            try:
                with capture_warnings() as later:
                    output = outputs.fold(i, fitted.transformed(i), fold.y)
            except Exception as error:
                self._fit_from_scratch(node, slot, error)
                continue
            outputs.charge(output, seconds, own, len(self._wanted(node, slot)), warned + later)
            self._count(node, [slot], by_rule=True)
            self._descend(node, slot, output, owned=False)

    def _fit_plainly(self, node: Node, plain: PlainFit, source: FoldSource | None) -> None:
        if plain.whole is not None:
            spec = Spec(
                self._round_spec.plan.estimator, self._round_spec.plan.candidates[plain.whole]
            )
            trust = trust_of(type(spec.template), spec.params)
            self._fit_model(
                Node((), (), True, specs=[spec], served=[[plain.whole]], trust=trust, index=-1),
                0,
                None,
            )
            return
        if self._isolate(node, plain, source, partial(node.plain_seconds, plain.slot)):
            return
        if node.final:
            self._fit_model(node, plain.slot, source)
        else:
            self._fit_step(node, plain.slot, source)

    def _fit_model(self, node: Node, slot: int, source: FoldSource | None) -> None:
        candidates, model = self._wanted(node, slot), node.specs[slot].build()
        try:
            if node.path and not node.trusted and self._needs_whole and self._train_scores:
                raise StepAside("it may write into the rows that the scorer is given later")
            fold, _ = fold_for_estimator(
                source or self._split_source(node, model), node.trusted and not self._needs_whole
            )
        except Exception as error:
            if not node.path:
                raise
            self._fit_from_scratch(node, slot, error)
            return
        with self._around_fit(node, slot, model, candidates, fold) as warned:
            start = time.perf_counter()
            failure = self._try_fit(node, model, fold, candidates[0])
            seconds = time.perf_counter() - start
            batch = ModelBatch(
                FittedEstimator(0, model), model, node.path, fold, [candidates], [seconds], []
            )
            if failure is None:
                raw = self._split_source(node) if node.path and self._needs_whole else None
                try:
                    with self._watching_scored_rows(node, fold):
                        results = self._builder.build(batch, raw)
                except StepAside as reason:
                    self._fit_from_scratch(node, slot, reason)
                    return
            else:
                results = self._builder.failed(
                    candidates, failure, fold.step_costs.fit_time + seconds / len(candidates)
                )
        self._count(node, [slot], by_rule=False)
        self._emit(results, batch, warned)

    def _watching_scored_rows(self, node: Node, fold: Fold) -> AbstractContextManager[None]:
        """Watch a model that could write into rows which a pipeline would transform anew."""
        repeats = self._cache.batch_scorer.predicts_again and not self._needs_whole
        return unchanged_rows(fold) if repeats and node.path and not node.trusted else nullcontext()

    def _try_fit(self, node: Node, model: Estimator, fold: Fold, candidate: int) -> str | None:
        """Fit a model. Return the traceback if that fails and failures are to be scored."""
        callbacks, split = self._round_spec.callbacks, self._task_spec.split_index
        try:
            watched = callbacks(candidate, split, model, fold) if callbacks else nullcontext()
            grouped = groups_inside(model, fold.y, self._groups(node, fold))
            with watched, grouped, self._cache.validating_once(model, candidate):
                fit_model(model, fold, node.routes if node.path else None)
        except Exception:
            if self._round_spec.requested.error_score == "raise":
                raise
            return traceback.format_exc()
        return None

    def _fit_step(self, node: Node, slot: int, source: FoldSource | None) -> None:
        candidates, step = self._wanted(node, slot), node.specs[slot].build()
        source = source or self._split_source(node)
        try:
            fold, owned = fold_for_estimator(source, node.trusted)
            with self._around_fit(node, slot, step, candidates, fold) as warned:
                start = time.perf_counter()
                with groups_inside(step, fold.y, self._groups(node, fold)):
                    fitted, made = self._fit_one_step(node, slot, step, fold)
                seconds = time.perf_counter() - start
                outputs = self._outputs(node, fitted, fold)
                output = outputs.fold(0, *made, resampled=is_sampler(step))
        except Exception as error:
            self._fit_from_scratch(node, slot, error)
            return
        outputs.charge(output, seconds, seconds, len(candidates), warned)
        self._count(node, [slot], by_rule=False)
        del fold, fitted, outputs  # The step's input need not stay in memory below it.
        self._descend(node, slot, output, owned)

    def _fit_one_step(
        self, node: Node, slot: int, step: Estimator, fold: Fold
    ) -> tuple[Fitted, tuple[MatrixLike, ArrayLike]]:
        if node.trusted:
            return FittedEstimator(0, step), fit_step(step, fold, node.routes)
        later = (each for child in node.children[slot] for each in child.walk())
        later_draws = node.trust is Trust.USER_CODE and any(each.may_draw for each in later)
        repeats = self._cache.batch_scorer.predicts_again
        risks = SideEffectRisks(self._train_scores, repeats, self._needs_whole, later_draws)
        watched = WatchedStep(step, fold, node.routes, risks)
        return watched, watched.made

    def _groups(self, node: Node, fold: Fold) -> Array | None:
        """Return the fold's groups if some estimator of the node has a use for them."""
        if fold.groups is None or not cv_holders([[s.template, s.overrides] for s in node.specs]):
            return None
        return fold.groups

    def _outputs(self, node: Node, fitted: Fitted, fold: Fold) -> StepOutputs:
        keeps_steps = self._round_spec.plan.terms.needs_estimators
        return StepOutputs(fitted, node.path, fold, not self._needs_whole, keeps_steps)

    def _descend(self, node: Node, slot: int, fold: Fold, owned: bool) -> None:
        """Go on below a step or, where the work branches, let the schedule share it out."""
        children, size = node.children[slot], fold.nbytes
        branches = len(children) > 1 or len(node.specs) > 1
        if branches and (not self._shared_bytes or self._shared_bytes + size <= _SHARED_BYTES):
            shared = self._channel.share(fold)
            if shared is not None:
                self._shared_bytes += size
                self._channel.emit(
                    StepOutputReady(self._task_spec.number, node.index, slot, shared, size)
                )
                return
        source = StepOutputSource(
            fold, owned and len(children) == 1 and len(children[0].specs) == 1
        )
        for child in children:
            self._visit(child, source)

    def _fit_from_scratch(self, node: Node, slot: int, error: Exception) -> None:
        """Fit from scratch each candidate that depends on a stage which could not be shared."""
        self._step_aside(
            node, error, [PlainFit(slot, each) for each in self._wanted(node, slot)], None
        )

    def _step_aside(
        self, node: Node, error: Exception, fits: list[PlainFit], source: FoldSource | None
    ) -> None:
        """Make plain fits in place of a shared one, as tasks of their own if others could help."""
        if node.rule is not None and not isinstance(error, StepAside):
            affected = [each for plain in fits for each in self._wanted(node, plain.slot)]
            self._report_error(Crash.of(type(node.rule).__name__, error), affected)
        else:
            reason = error if isinstance(error, StepAside) else f"it met a {type(error).__name__}"
            self._channel.emit(SteppedAside(f"{type(node.specs[0].template).__name__}: {reason}"))
        if len(fits) > 1 and self._parallelism.n_workers > 1:
            shared = None if source is None else self._channel.share(source.take(private=False)[0])
            if source is None or shared is not None:
                self._channel.emit(
                    PlainFitsRequested(self._task_spec.number, node.index, fits, shared)
                )
                return
        for plain in fits:
            self._fit_plainly(node, plain, source)

    @contextmanager
    def _around_fit(
        self, node: Node, slot: int, estimator: Estimator, candidates: list[int], fold: Fold
    ) -> Iterator[list[CapturedWarning]]:
        """Surround a node's plain fit: announce it, seed it and capture its warnings."""
        self._channel.begin_fit(RunningFit(tuple(candidates)), fold.step_costs.elapsed)
        with (
            self._seeded_fit(estimator, node.plain_trust(slot), self._seed(node)),
            capture_warnings() as warned,
        ):
            yield warned

    @contextmanager
    def _seeded_fit(self, estimator: Estimator, trust: Trust, seed: int) -> Iterator[None]:
        """Surround an estimator's own ``fit`` with its seed, and what a search inside it needs."""
        fit_seed, alone = FitSeed(seed), self._channel.alone
        options, deadline = self._round_spec.options, self._round_spec.deadline
        fit = ParentFit(fit_seed, self._thread_pool, options, self._parallelism, alone, deadline)
        with as_parent_fit(fit), seeded(estimator, fit_seed, trust, alone):
            yield
        if fit_seed.used:
            self._channel.emit(UsedRandomness())
        for crash in fit.crashes:
            self._report_error(crash, [])

    def _report_error(self, crash: Crash, candidates: list[int]) -> None:
        self._channel.emit(RuleCrashed(crash, tuple(candidates), self._task_spec.split_index))

    def _count(self, node: Node, slots: list[int], by_rule: bool) -> None:
        index = None if node.index < 0 else node.index
        self._channel.emit(FitsCounted(index, self._task_spec.split_index, tuple(slots), by_rule))

    def _emit(
        self, results: list[FitResult], batch: ModelBatch, warned: list[CapturedWarning]
    ) -> None:
        for error in batch.errors:
            source = f"the shared scoring of {type(batch.model).__name__}"
            self._report_error(Crash.of(source, error), [result.candidate for result in results])
        if distinct := tuple(dict.fromkeys([*batch.fold.step_costs.warnings, *warned])):
            for result in results:
                result.warnings = distinct
        self._channel.emit(results)
