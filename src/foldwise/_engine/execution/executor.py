"""The one loop that fits and scores: a task's walk down the tree on one split."""

import math
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from sklearn import config_context

from foldwise._engine.context import Enclosing, inside
from foldwise._engine.execution.fitting import fit_model, fit_step, is_sampler, routed
from foldwise._engine.execution.fold_sources import Raw, Supply, Transformed, lend
from foldwise._engine.execution.folds import Fold
from foldwise._engine.execution.result_builder import Batch, Reader
from foldwise._engine.execution.round_spec import Job
from foldwise._engine.execution.scoring import ShortcutError
from foldwise._engine.execution.step_outputs import Outputs
from foldwise._engine.execution.untrusted_step import Exposure, WatchedStep
from foldwise._engine.inner_cv import cv_holders, groups_inside
from foldwise._engine.notices import catching, route_warnings
from foldwise._engine.planning.plan import Node
from foldwise._engine.request import Caught, Cell, Data
from foldwise._engine.scheduling.messages import (
    Drew,
    Fits,
    Forked,
    Order,
    Plain,
    Raised,
    SteppedAside,
    Suspects,
    Unshared,
)
from foldwise._engine.seeding import Dice, derive_seed, seeded
from foldwise._runners.protocol import Port, Task
from foldwise._runners.thread_limits import joblib_on_this_machine
from foldwise._utils.diagnostics import Crash
from foldwise._utils.threads import Crew
from foldwise.sharing._trust import Trust, trust_of
from foldwise.sharing.memory import MemoryBudget
from foldwise.sharing.rule import (
    Fitted,
    FittedEstimator,
    Origin,
    StepAside,
    Training,
    typical_seconds,
)
from foldwise.sharing.spec import Spec

# A task passes on at least one fold, and then as many as fit in this; the rest it works off itself.
_FORKED_BYTES = 32 << 20
# Native code cannot be interrupted in a thread. It is worth a process if it may last this long or,
# allowing for the error of a guess, past the deadline; but not if starting one takes longer.
_BLOCKING_SECONDS, _GUESS_ERROR, _WORKER_START_SECONDS = 10.0, 10.0, 1.0


@dataclass
class Walker:
    """The `Work` of one round."""

    job: Job

    def __call__(self, data: Data, task: Task, port: Port) -> None:
        """Run a task under the caller's configuration and warning filters."""
        job = self.job
        with (
            config_context(**job.config),
            route_warnings(job.warning_filters),
            ExitStack() as stack,
        ):
            crew = stack.enter_context(Crew(job.cores_per_task)) if job.cores_per_task > 1 else None
            walk = Walk(job, data, task, port, crew or port.crew)
            walk.run(None if task.input is None else Transformed(task.input.get()))


class Walk:
    """One task. Whatever goes wrong on a shared path, the plain path has the last word.

    A `supply` of None stands for the split's own rows.
    """

    def __init__(self, job: Job, data: Data, task: Task, port: Port, crew: Crew) -> None:
        self._job, self._data, self._port, self._crew = job, data, port, crew
        self._order: Order = task.order
        self._may_isolate = port.isolates and not task.isolated
        self._bench = job.bench(data)
        self._needs_whole = self._bench.judge.needs_whole
        self._reader = Reader(job, self._bench.judge, self._order.split_index)
        self._train_scores = job.measure.train_scores
        self._forked_bytes = 0

    def run(self, supply: Supply | None) -> None:
        """Carry out the order."""
        for index in self._order.nodes:
            node = self._job.tree.nodes[index]
            if self._order.plain is None:
                self._visit(node, supply)
            else:
                self._fit_plainly(node, self._order.plain, supply)

    def _visit(self, node: Node, supply: Supply | None) -> None:
        slots = [slot for slot in range(len(node.specs)) if self._wanted(node, slot)]
        if slots and node.rule is not None:
            specs = [node.specs[slot] for slot in slots]
            if not self._isolate(node, None, supply, partial(node.rule.blocking_seconds, specs)):
                with joblib_on_this_machine():  # A rule's stand-ins cannot be sent away.
                    self._fit_by_rule(node, slots, supply)
        elif slots:
            if node.crash is not None:
                self._raised(node.crash, self._wanted(node, 0))
            self._fit_plainly(node, Plain(0), supply)

    def _isolate(
        self,
        node: Node,
        plain: Plain | None,
        supply: Supply | None,
        guess: Callable[[tuple[int, int]], float],
    ) -> bool:
        """Hand work that would block Ctrl-C or the deadline to a process. Tell if that was done."""
        if not (self._may_isolate and node.trusted):
            return False
        fold = None if supply is None else supply.take(private=False)[0]
        train, (n_rows, n_columns) = self._order.split.train, self._bench.shape
        shape = n_rows if train is None else len(train), n_columns
        seconds = guess(shape if fold is None else Data(fold.X).shape)
        left = math.inf if self._job.deadline is None else self._job.deadline - time.monotonic()
        if seconds < min(_BLOCKING_SECONDS, max(left / _GUESS_ERROR, _WORKER_START_SECONDS)):
            return False
        shared = None if fold is None else self._port.share(fold)
        self._port.emit(Unshared(self._order.number, node.index, [plain], shared, isolated=True))
        return True

    def _wanted(self, node: Node, slot: int) -> list[int]:
        wanted, served = self._order.wanted, node.served[slot]
        return served if wanted is None else [each for each in served if each in wanted]

    def _raw(self, node: Node, estimator: Any = None) -> Supply:
        if estimator is None or node.path:
            estimator = self._bench.whole(self._job.tree.root_of(node))
        return Raw(self._bench.cutter, self._order.split_index, self._order.split, estimator)

    def _seed(self, node: Node) -> int:
        return derive_seed(self._job.seed, self._order.split_index, node.path)

    def _fit_by_rule(self, node: Node, slots: list[int], supply: Supply | None) -> None:
        left = dict.fromkeys(slots)
        fold, _ = lend(supply or self._raw(node), node.trusted)
        batches = self._rule_batches(node, slots, fold)
        while left:
            self._port.begin(Suspects(node=node.index), fold.spent.elapsed)
            try:
                with catching() as caught:
                    start, fitted = time.perf_counter(), next(batches)
            except Exception as error:
                self._step_aside(node, error, [Plain(slot) for slot in left], supply)
                return
            members = [slots[member] for member in fitted.members]
            finish = self._score_batch if node.final else self._pass_on_batch
            try:
                finish(node, members, fitted, fold, time.perf_counter() - start, caught)
            except StepAside as reason:
                for slot in members:
                    self._start_over(node, slot, reason)
            except ShortcutError as error:
                self._step_aside(node, error.args[0], list(map(Plain, members)), supply)
            for slot in members:
                del left[slot]
            del fitted  # Or it would stay in memory while the next batch is fitted.

    def _rule_batches(self, node: Node, slots: list[int], fold: Fold) -> Iterator[Fitted]:
        assert node.rule is not None
        self._bench.prepare(node)
        if node.index in self._bench.failures:
            raise self._bench.failures[node.index]
        tree, specs = self._job.tree, [node.specs[slot] for slot in slots]
        method = "fit" if node.final else "fit_transform"
        params = routed(node.routes, method, fold.fit_params) if node.path else fold.fit_params
        if any(map(node.rule.draws, specs)):
            self._port.emit(Drew())
        train, test, y_order = self._order.split
        untouched = tree.root_of(node) is node and train is not None and y_order is None
        origin = Origin(self._data.X, self._data.y, train, test) if untouched else None
        if self._groups(node, fold) is not None:
            raise StepAside("it has a cv, which must follow the groups")
        n_scored = 0 if test is None else len(test) + len(train) * self._train_scores
        memory = MemoryBudget.for_worker(self._job.n_concurrent, n_scored)
        means = self._seed(node), tree.terms, self._crew, self._bench.memo, origin, memory
        yield from node.rule.fit(specs, Training(fold.X, fold.y, params, *means))
        raise RuntimeError("its fit ended without yielding every spec")

    def _divide(self, node: Node, slots: list[int], seconds: float) -> list[float]:
        """Divide a shared fit's time as the members' own fits would have taken it."""
        guesses = [node.guesses[slot] for slot in slots]
        scale = seconds / (sum(guesses) or 1.0)
        return [guess * scale for guess in guesses]

    def _score_batch(
        self,
        node: Node,
        slots: list[int],
        fitted: Fitted,
        fold: Fold,
        seconds: float,
        caught: list[Caught],
    ) -> None:
        served, times = (
            [self._wanted(node, slot) for slot in slots],
            self._divide(node, slots, seconds),
        )
        fold = fold if node.trusted or self._needs_whole else fold.copy()  # Predicting may write.
        batch = Batch(fitted, self._bench.model(node), node.path, fold, served, times, [], True)
        with catching() as later:
            cells = self._reader.read(batch, self._raw(node) if self._needs_whole else None)
        self._count(node, slots, by_rule=True)
        self._emit(cells, batch, caught + later)

    def _pass_on_batch(
        self,
        node: Node,
        slots: list[int],
        fitted: Fitted,
        fold: Fold,
        seconds: float,
        caught: list[Caught],
    ) -> None:
        outputs = self._outputs(node, fitted, fold)
        for at, (slot, own) in enumerate(
            zip(slots, self._divide(node, slots, seconds), strict=True)
        ):
            try:
                with catching() as later:
                    output = outputs.fold(at, fitted.transformed(at), fold.y)
            except Exception as error:
                self._start_over(node, slot, error)
                continue
            outputs.charge(output, seconds, own, len(self._wanted(node, slot)), caught + later)
            self._count(node, [slot], by_rule=True)
            self._descend(node, slot, output, owned=False)

    def _fit_plainly(self, node: Node, plain: Plain, supply: Supply | None) -> None:
        if plain.whole is not None:
            spec = Spec(self._job.tree.estimator, self._job.tree.candidates[plain.whole])
            trust = trust_of(type(spec.template), spec.params)
            self._fit_model(
                Node((), (), True, specs=[spec], served=[[plain.whole]], trust=trust, index=-1),
                0,
                None,
            )
            return
        estimate = node.rule.seconds if node.rule else typical_seconds
        if self._isolate(node, plain, supply, partial(estimate, node.specs[plain.slot])):
            return
        if node.final:
            self._fit_model(node, plain.slot, supply)
        else:
            self._fit_step(node, plain.slot, supply)

    def _fit_model(self, node: Node, slot: int, supply: Supply | None) -> None:
        candidates, model = self._wanted(node, slot), node.specs[slot].build()
        try:
            if node.path and not node.trusted and self._needs_whole and self._train_scores:
                raise StepAside("it may write into the rows that the scorer is given later")
            fold, _ = lend(supply or self._raw(node, model), node.trusted and not self._needs_whole)
        except Exception as error:
            if not node.path:
                raise
            self._start_over(node, slot, error)
            return
        with self._own_fit(node, model, candidates, fold) as caught:
            start = time.perf_counter()
            failure = self._try_fit(node, model, fold, candidates[0])
            seconds = time.perf_counter() - start
            batch = Batch(
                FittedEstimator(0, model), model, node.path, fold, [candidates], [seconds], []
            )
            if failure is None:
                raw = self._raw(node) if node.path and self._needs_whole else None
                try:
                    cells = self._reader.read(batch, raw)
                except StepAside as reason:
                    self._start_over(node, slot, reason)
                    return
            else:
                cells = self._reader.failed(
                    candidates, failure, fold.spent.fit_time + seconds / len(candidates)
                )
        self._count(node, [slot], by_rule=False)
        self._emit(cells, batch, caught)

    def _try_fit(self, node: Node, model: Any, fold: Fold, candidate: int) -> str | None:
        """Fit a model. Return the traceback if that fails and failures are to be scored."""
        hooks, split = self._job.hooks, self._order.split_index
        try:
            watched = hooks(candidate, split, model, fold) if hooks else nullcontext()
            grouped = groups_inside(model, fold.y, self._groups(node, fold))
            with watched, grouped, self._bench.validating_once(model, candidate):
                fit_model(model, fold, node.routes if node.path else None)
        except Exception:
            if self._job.measure.error_score == "raise":
                raise
            return traceback.format_exc()
        return None

    def _fit_step(self, node: Node, slot: int, supply: Supply | None) -> None:
        candidates, step = self._wanted(node, slot), node.specs[slot].build()
        supply = supply or self._raw(node)
        try:
            fold, owned = lend(supply, node.trusted)
            with self._own_fit(node, step, candidates, fold) as caught:
                start = time.perf_counter()
                with groups_inside(step, fold.y, self._groups(node, fold)):
                    fitted, made = self._fit_one_step(node, slot, step, fold)
                seconds = time.perf_counter() - start
                outputs = self._outputs(node, fitted, fold)
                output = outputs.fold(0, *made, resampled=is_sampler(step))
        except Exception as error:
            self._start_over(node, slot, error)
            return
        outputs.charge(output, seconds, seconds, len(candidates), caught)
        self._count(node, [slot], by_rule=False)
        del fold, fitted, outputs  # The step's input need not stay in memory below it.
        self._descend(node, slot, output, owned)

    def _fit_one_step(
        self, node: Node, slot: int, step: Any, fold: Fold
    ) -> tuple[Fitted, tuple[Any, Any]]:
        if node.trusted:
            return FittedEstimator(0, step), fit_step(step, fold, node.routes)
        later = (each for child in node.below[slot] for each in child.walk())
        later_draws = node.trust is Trust.USER_CODE and any(each.may_draw for each in later)
        repeats = self._bench.judge.predicts_again
        exposure = Exposure(self._train_scores, repeats, self._needs_whole, later_draws)
        watched = WatchedStep(step, fold, node.routes, exposure)
        return watched, watched.made

    def _groups(self, node: Node, fold: Fold) -> Any:
        """Return the fold's groups if some estimator of the node has a use for them."""
        if fold.groups is None or not cv_holders([[s.template, s.overrides] for s in node.specs]):
            return None
        return fold.groups

    def _outputs(self, node: Node, fitted: Fitted, fold: Fold) -> Outputs:
        keeps_steps = self._job.tree.terms.needs_estimators
        return Outputs(fitted, node.path, fold, not self._needs_whole, keeps_steps)

    def _descend(self, node: Node, slot: int, fold: Fold, owned: bool) -> None:
        """Go on below a step or, where the work branches, let the schedule share it out."""
        children, size = node.below[slot], fold.nbytes
        branches = len(children) > 1 or len(node.specs) > 1
        if branches and (not self._forked_bytes or self._forked_bytes + size <= _FORKED_BYTES):
            shared = self._port.share(fold)
            if shared is not None:
                self._forked_bytes += size
                self._port.emit(Forked(self._order.number, node.index, slot, shared, size))
                return
        supply = Transformed(fold, owned and len(children) == 1 and len(children[0].specs) == 1)
        for child in children:
            self._visit(child, supply)

    def _start_over(self, node: Node, slot: int, error: Exception) -> None:
        """Fit from scratch each candidate that depends on a stage which could not be shared."""
        self._step_aside(
            node, error, [Plain(slot, each) for each in self._wanted(node, slot)], None
        )

    def _step_aside(
        self, node: Node, error: Exception, fits: list[Plain], supply: Supply | None
    ) -> None:
        """Make plain fits in place of a shared one, as tasks of their own if others could help."""
        if node.rule is not None and not isinstance(error, StepAside):
            affected = [each for plain in fits for each in self._wanted(node, plain.slot)]
            self._raised(Crash.of(type(node.rule).__name__, error), affected)
        else:
            reason = error if isinstance(error, StepAside) else f"it met a {type(error).__name__}"
            self._port.emit(SteppedAside(f"{type(node.specs[0].template).__name__}: {reason}"))
        if len(fits) > 1 and self._job.n_workers > 1:
            shared = None if supply is None else self._port.share(supply.take(private=False)[0])
            if supply is None or shared is not None:
                self._port.emit(Unshared(self._order.number, node.index, fits, shared))
                return
        for plain in fits:
            self._fit_plainly(node, plain, supply)

    @contextmanager
    def _own_fit(
        self, node: Node, estimator: Any, candidates: list[int], fold: Fold
    ) -> Iterator[list[Caught]]:
        """Surround an estimator's own ``fit`` with its seed, and what a search inside it needs."""
        self._port.begin(Suspects(tuple(candidates)), fold.spent.elapsed)
        job, dice = self._job, Dice(self._seed(node))
        width, alone = (job.n_workers, job.cores_per_task, job.n_concurrent), self._port.alone
        fit = Enclosing(dice, self._crew, job.options, *width, alone, job.deadline)
        with (
            inside(fit),
            seeded(estimator, dice, node.trust, alone),
            catching() as caught,
        ):
            yield caught
        if dice.thrown:
            self._port.emit(Drew())
        for crash in fit.crashes:
            self._raised(crash, [])

    def _raised(self, crash: Crash, candidates: list[int]) -> None:
        self._port.emit(Raised(crash, tuple(candidates), self._order.split_index))

    def _count(self, node: Node, slots: list[int], by_rule: bool) -> None:
        index = None if node.index < 0 else node.index
        self._port.emit(Fits(index, self._order.split_index, tuple(slots), by_rule))

    def _emit(self, cells: list[Cell], batch: Batch, caught: list[Caught]) -> None:
        for error in batch.errors:
            source = f"the shared scoring of {type(batch.model).__name__}"
            self._raised(Crash.of(source, error), [cell.candidate for cell in cells])
        if distinct := tuple(dict.fromkeys([*batch.fold.spent.warnings, *caught])):
            for cell in cells:
                cell.warnings = distinct
        self._port.emit(cells)
