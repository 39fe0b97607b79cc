"""The one loop that fits and scores: a task's walk down the tree on one split."""

import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import scipy.sparse
from sklearn import config_context

from foldwise.engine.chance import Dice, derive_seed, global_seed, own_seed
from foldwise.engine.context import Enclosing, inside
from foldwise.engine.fitting import fit_step, fit_whole, is_sampler, routed
from foldwise.engine.folds import Fold, Rows, Spent
from foldwise.engine.job import Job
from foldwise.engine.messages import Drew, Forked, Order, SteppedAside, Suspects
from foldwise.engine.notices import catching, spread_net
from foldwise.engine.plan import Node, spec_seconds
from foldwise.engine.reading import Batch, Reader
from foldwise.engine.request import Caught, Cell, Data
from foldwise.engine.supply import Raw, Supply, Transformed
from foldwise.runners.protocol import Port, Task
from foldwise.sharing.rule import Fitted, FittedEstimator, Origin, StepAside, Training
from foldwise.sharing.spec import Spec
from foldwise.sharing.trust import shares_generator

# A task passes on at least one fold, and then as many as fit in this; the rest it works off itself.
_FORKED_BYTES = 32 << 20
_native_generator = threading.RLock()


@dataclass
class Walker:
    """The `Work` of one round."""

    job: Job

    def __call__(self, data: Data, task: Task, port: Port) -> None:
        """Run a task under the caller's configuration and warning filters."""
        with config_context(**self.job.config), spread_net(self.job.warning_filters):
            Walk(self.job, data, task.order, port).run(task.input and task.input.get())


class Walk:
    """One task. Whatever goes wrong on a shared path, the plain path has the last word."""

    def __init__(self, job: Job, data: Data, order: Order, port: Port) -> None:
        self._job, self._data, self._order, self._port = job, data, order, port
        self._bench = job.bench(data)
        self._reader = Reader(job, self._bench.judge, order.split_index)
        self._forked_bytes = 0

    def run(self, fold: Fold | None) -> None:
        """Visit the order's nodes, on an earlier step's output or else on the split's own rows."""
        for index in self._order.nodes:
            self.visit(self._job.tree.nodes[index], fold and Transformed(fold))

    def visit(self, node: Node, supply: Supply | None) -> None:
        """Fit a node's specs, and go on to their scores or to the nodes below."""
        slots = [slot for slot in range(len(node.specs)) if self._wanted(node, slot)]
        if slots and node.rule is not None:
            slots = self._fit_by_rule(node, slots, supply or self._raw(node))
        for slot in slots:
            if node.final:
                self._fit_model(node, slot, supply)
            else:
                self._fit_step(node, slot, supply or self._raw(node))

    def _wanted(self, node: Node, slot: int) -> list[int]:
        wanted, served = self._order.wanted, node.served[slot]
        return served if wanted is None else [each for each in served if each in wanted]

    def _raw(self, node: Node, estimator: Any = None) -> Supply:
        if estimator is None or node.path:
            estimator = self._bench.whole(self._job.tree.root_of(node))
        return Raw(self._bench.cutter, self._order.split_index, self._order.split, estimator)

    def _take(self, supply: Supply, trusted: bool) -> tuple[Fold, bool]:
        fold, owned = supply.take(private=not trusted)
        # Even well-behaved estimators sort a sparse matrix's indices in place.
        return (
            supply.take(private=True)
            if not owned and scipy.sparse.issparse(fold.X)
            else (fold, owned)
        )

    def _seed(self, node: Node) -> int:
        return derive_seed(self._job.seed, self._order.split_index, node.path)

    def _fit_by_rule(self, node: Node, slots: list[int], supply: Supply) -> list[int]:
        """Serve the slots with the node's rule. Return those that it left over."""
        left = dict.fromkeys(slots)
        fold, _ = self._take(supply, trusted=True)
        batches = self._rule_batches(node, slots, fold)
        self._bench.prepare(node)
        while left:
            self._port.begin(Suspects(node=node.index), fold.spent.elapsed)
            with catching() as caught:
                start = time.perf_counter()
                try:
                    fitted = next(batches)
                except Exception as error:
                    self._step_aside(node, error)
                    break
            members = [slots[member] for member in fitted.members]
            self._pass_on(node, members, fitted, fold, time.perf_counter() - start, caught)
            for slot in members:
                del left[slot]
        return list(left)

    def _rule_batches(self, node: Node, slots: list[int], fold: Fold) -> Iterator[Fitted]:
        assert node.rule is not None
        specs = [node.specs[slot] for slot in slots]
        method = "fit" if node.final else "fit_transform"
        params = routed(node.routes, method, fold.fit_params) if node.path else fold.fit_params
        if any(spec.params.get("random_state", 0) is None for spec in specs):
            self._port.emit(Drew())
        terms, crew, memo = self._job.tree.terms, self._port.crew, self._bench.memo
        train, test, y_order = self._order.split
        untouched = self._job.tree.root_of(node) is node and train is not None and y_order is None
        origin = Origin(self._data.X, self._data.y, train, test) if untouched else None
        yield from node.rule.fit(
            specs, Training(fold.X, fold.y, params, self._seed(node), terms, crew, memo, origin)
        )

    def _pass_on(
        self,
        node: Node,
        slots: list[int],
        fitted: Fitted,
        fold: Fold,
        seconds: float,
        caught: list[Caught],
    ) -> None:
        """Score a rule's batch, or send each member's output down the tree."""
        served = [self._wanted(node, slot) for slot in slots]
        guesses = [spec_seconds(node, node.specs[slot], self._bench.shape) for slot in slots]
        scale = seconds / (sum(guesses) or 1.0)
        shares = [guess * scale / len(each) for guess, each in zip(guesses, served, strict=True)]
        answers = _Outputs(fitted, fold)
        if node.final:
            batch = Batch(fitted, self._bench.model(node), node.path, fold, served, shares)
            with catching() as later:
                cells = self._reader.read(
                    batch, self._raw(node) if self._bench.judge.needs_whole else None
                )
            self._emit(cells, (*fold.spent.warnings, *caught, *later))
            return
        for at, slot in enumerate(slots):
            try:
                with catching() as later:
                    output = self._output(node, answers, at, fitted.transformed(at), fold.y)
            except Exception as error:
                self._fit_whole(node, slot, error)
                continue
            spent = _add(
                output.spent, seconds, shares[at], len(served[at]), fold.spent, caught + later
            )
            output.spent = spent
            self._descend(node, slot, output, owned=False)

    def _fit_model(self, node: Node, slot: int, supply: Supply | None) -> None:
        candidates, estimator = self._wanted(node, slot), node.specs[slot].build()
        needs_whole = self._bench.judge.needs_whole
        try:
            fold, _ = self._take(
                supply or self._raw(node, estimator), node.trusted and not needs_whole
            )
        except Exception as error:
            if not node.path:
                raise
            self._fit_whole(node, slot, error)
            return
        self._port.begin(Suspects(tuple(candidates)), fold.spent.elapsed)
        with catching() as caught, self._own_fit(node, estimator):
            start = time.perf_counter()
            error_text = self._try_fit(node, estimator, fold, candidates[0])
            share = (time.perf_counter() - start) / len(candidates)
            if error_text is None:
                fitted = FittedEstimator(0, estimator)
                batch = Batch(fitted, estimator, node.path, fold, [candidates], [share])
                cells = self._reader.read(
                    batch, self._raw(node) if node.path and needs_whole else None
                )
            else:
                cells = self._reader.failed(candidates, error_text, fold.spent.fit_time + share)
        self._emit(cells, (*fold.spent.warnings, *caught))

    def _try_fit(self, node: Node, estimator: Any, fold: Fold, candidate: int) -> str | None:
        """Fit a model. Return the traceback if that fails and failures are to be scored."""
        hooks, split = self._job.hooks, self._order.split_index
        try:
            with hooks(candidate, split, estimator, fold) if hooks else nullcontext():
                if node.path:
                    estimator.fit(fold.X, fold.y, **routed(node.routes, "fit", fold.fit_params))
                else:
                    fit_whole(estimator, fold.X, fold.y, fold.fit_params)
        except Exception:
            if self._job.measure.error_score == "raise":
                raise
            return traceback.format_exc()
        return None

    def _fit_step(self, node: Node, slot: int, supply: Supply) -> None:
        candidates, step = self._wanted(node, slot), node.specs[slot].build()
        rescored = self._bench.judge.predicts_again
        try:
            fold, owned = self._take(supply, node.trusted)
            self._port.begin(Suspects(tuple(candidates)), fold.spent.elapsed)
            with catching() as caught, self._own_fit(node, step):
                start = time.perf_counter()
                X, y = fit_step(step, fold, node.routes, watch_input=rescored and not node.trusted)
                seconds = time.perf_counter() - start
                output = self._output(
                    node, _Outputs(FittedEstimator(0, step), fold, is_sampler(step)), 0, X, y
                )
        except Exception as error:
            self._fit_whole(node, slot, error)
            return
        output.spent = _add(
            output.spent, seconds, seconds / len(candidates), len(candidates), fold.spent, caught
        )
        del fold, X, y
        self._descend(node, slot, output, owned)

    def _output(self, node: Node, answers: "_Outputs", at: int, X: Any, y: Any) -> Fold:
        """Return the fold as a fitted step leaves it."""
        fold, start = answers.fold, time.perf_counter()
        output = Fold(X, y, fold.fit_params, steps=fold.steps)
        if not self._bench.judge.needs_whole:
            output.test, output.train = answers.rows(at)
        if self._job.tree.terms.needs_estimators:
            output.steps += ((node.path, answers.fitted.estimator(at)),)
        output.spent = Spent(score_time=time.perf_counter() - start)
        return output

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
            self.visit(child, supply)

    def _fit_whole(self, node: Node, slot: int, error: Exception) -> None:
        """Fit from scratch each candidate that depends on a stage which could not be shared."""
        self._step_aside(node, error)
        tree = self._job.tree
        for candidate in self._wanted(node, slot):
            spec = Spec(tree.estimator, tree.candidates[candidate])
            self._fit_model(Node((), (), True, specs=[spec], served=[[candidate]]), 0, None)

    def _step_aside(self, node: Node, error: Exception) -> None:
        reason = str(error) if isinstance(error, StepAside) else f"it met a {type(error).__name__}"
        self._port.emit(SteppedAside(f"{type(node.specs[0].template).__name__}: {reason}"))

    @contextmanager
    def _own_fit(self, node: Node, estimator: Any) -> Iterator[None]:
        """Surround an estimator's own ``fit`` with its seed, and what a search inside it needs."""
        dice, job = Dice(self._seed(node)), self._job
        with ExitStack() as stack:
            stack.enter_context(
                inside(Enclosing(dice, self._port.crew, job.options, job.n_workers))
            )
            if node.trusted:
                stack.enter_context(own_seed(estimator, dice))
            elif self._port.alone:
                stack.enter_context(global_seed(dice))
            elif shares_generator(estimator):
                stack.enter_context(_native_generator)
            yield
        if dice.thrown:
            self._port.emit(Drew())

    def _emit(self, cells: list[Cell], caught: tuple[Caught, ...]) -> None:
        if caught:
            distinct = tuple(dict.fromkeys(caught))
            for cell in cells:
                cell.warnings = distinct
        self._port.emit(cells)


class _Outputs:
    """What a batch of fitted steps makes of the rows that are to be scored."""

    def __init__(self, fitted: Fitted, fold: Fold, unchanged: bool = False) -> None:
        self.fitted, self.fold, self._unchanged = fitted, fold, unchanged
        self._outputs: list[Any] = []

    def rows(self, at: int) -> tuple[Rows | None, Rows | None]:
        parts = self.fold.test, self.fold.train
        if self._unchanged:
            return parts
        if not self._outputs:
            self._outputs = [rows and self.fitted.respond("transform", rows.X) for rows in parts]
        test, train = (
            rows and rows.with_X(X[at]) for rows, X in zip(parts, self._outputs, strict=True)
        )
        return test, train


def _add(
    own: Spent, seconds: float, share: float, n_sharing: int, before: Spent, caught: list[Caught]
) -> Spent:
    return Spent(
        before.elapsed + seconds,
        before.fit_time + share,
        before.score_time + own.score_time / n_sharing,
        (*before.warnings, *caught),
    )
