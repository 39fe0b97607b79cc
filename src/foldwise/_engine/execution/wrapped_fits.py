"""Fits the estimators that a wrapper's rule hands back, on the rows that it gives with them.

They are planned like a round's candidates. But the wrapper needs the models and not their scores,
so here the nodes are fitted one after another, and yield batches that respond to any rows.
"""

import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import scipy.sparse

from foldwise._engine.execution.fitting import fit_model, fit_step, is_sampler, routed
from foldwise._engine.execution.folds import Fold, private_copy
from foldwise._engine.execution.messages import Event, SteppedAside, UsedRandomness
from foldwise._engine.execution.untrusted_step import SideEffectRisks, WatchedStep, state_digest
from foldwise._engine.planning.pipeline_steps import StepPath, assemble
from foldwise._engine.planning.plan import ExecutionPlan, Node, build_plan, by_template
from foldwise._engine.request import Data
from foldwise._engine.seeding import derive_seed
from foldwise._utils.recent_rows import RecentRows
from foldwise._utils.typing import ArrayLike, Estimator, MatrixLike
from foldwise.sharing._trust import Trust
from foldwise.sharing.rule import Fitted, FittedEstimator, StepAside, Training
from foldwise.sharing.spec import Wrapped
from foldwise.sharing.wrapper import on_rows

# A wrapper may use its rows again and transform them twice, and any later fit may draw.
_ALL_RISKS = SideEffectRisks(train_scores=True, repeats=True, own_scorer=False, later_draws=True)


class _FittedSteps:
    """A batch of one pipeline step, which other groups may use from other threads."""

    def __init__(self, node: Node, fitted: Fitted) -> None:
        self.path, self.fitted, self._trusted = node.path, fitted, node.trusted
        self._recent, self._lock = RecentRows(), threading.Lock()

    def transform(self, X: MatrixLike) -> Any:
        """Return each member's output."""
        with self._lock:
            return self._recent(X, self._transform)

    def _transform(self, X: MatrixLike) -> Any:
        if isinstance(self.fitted, WatchedStep) and is_sampler(self.fitted.estimator(0)):
            return [X]
        return self.fitted.respond("transform", X if self._trusted else private_copy(X))


class _Rows(NamedTuple):
    """The training rows after some steps, each of which is a batch and a position in it."""

    training: Training
    steps: tuple[tuple[_FittedSteps, int], ...] = ()


@dataclass(frozen=True)
class WrappedFitter:
    """The engine's ``Training.fit_wrapped``.

    Attributes
    ----------
    around_fit : callable
        Returns the context for a plain fit of an estimator, given its trust and its seed.
    emit : callable
        Takes the task's events.
    prefers_plain : bool
        Whether the wrapper should step aside when a model's rule does: it shares nothing itself,
        and other workers could help with its plain fits.
    """

    around_fit: Callable[[Estimator, Trust, int], AbstractContextManager[Any]]
    emit: Callable[[Event], None]
    prefers_plain: bool

    def __call__(self, wrapped: Sequence[Wrapped], training: Training) -> Iterator[Fitted]:
        """Yield each of `wrapped` once."""
        for alike in by_template(wrapped):
            plan, members = _plan(list(alike.values()), training), list(alike)
            for root in plan.roots:
                for node, slots, fitted, rows in self._models(root, _Rows(training)):
                    yield WrappedBatch(plan, node, slots, fitted, rows, members)
                    del fitted  # Or it would stay in memory while the next batch is fitted.

    def _models(self, node: Node, rows: _Rows) -> Iterator[tuple[Node, list[int], Fitted, _Rows]]:
        if node.final:
            for slots, fitted, _ in self._fit(node, list(range(len(node.specs))), rows.training):
                yield node, slots, fitted, rows
                del fitted
            return
        for slot, output in self._outputs(node, rows):
            for child in node.children[slot]:
                yield from self._models(child, output)

    def _outputs(self, node: Node, rows: _Rows) -> Iterator[tuple[int, _Rows]]:
        """Yield the rows after each of a step's specs. Another group may have made them."""
        before, missing = rows.training, []
        keys = [
            (node.path, node.routes, spec.key()) if node.trusted else None for spec in node.specs
        ]
        for slot, key in enumerate(keys):
            if kept := (before.fold_memo or {}).get(key, {}).get(_Rows):
                X, y, steps = kept
                yield slot, _Rows(on_rows(before, key, X=X, y=y), steps)
            else:
                missing.append(slot)
        for slots, fitted, y in self._fit(node, missing, before):
            batch = _FittedSteps(node, fitted)
            for position, slot in enumerate(slots):
                after = on_rows(before, keys[slot], X=fitted.transformed(position), y=y)
                output = _Rows(after, (*rows.steps, (batch, position)))
                if after.fold_memo is not None:
                    after.fold_memo[_Rows] = after.X, y, output.steps
                yield slot, output

    def _fit(
        self, node: Node, slots: list[int], training: Training
    ) -> Iterator[tuple[list[int], Fitted, ArrayLike]]:
        """Yield batches by the node's rule, then plain fits of the rest; each with the next `y`."""
        left = dict.fromkeys(slots)
        try:
            for fitted in self._fit_by_rule(node, slots, training) if node.rule and slots else ():
                served = [slots[member] for member in fitted.members]
                yield served, fitted, training.y
                del fitted
                for slot in served:
                    del left[slot]
        except StepAside as reason:
            if node.final and self.prefers_plain:
                raise
            self.emit(SteppedAside(f"{type(node.specs[0].template).__name__}: {reason}"))
        for slot in left:
            training.thread_pool.raise_if_cancelled()
            yield [slot], *self._fit_plainly(node, slot, training)

    def _fit_by_rule(self, node: Node, slots: list[int], training: Training) -> Iterator[Fitted]:
        assert node.rule is not None
        specs, fold = [node.specs[slot] for slot in slots], _fold_for(node, training)
        if any(map(node.rule.draws, specs)):
            self.emit(UsedRandomness())
        method = "fit" if node.final else "fit_transform"
        own = replace(
            training,
            X=fold.X,
            y=fold.y,
            fit_params=routed(node.routes, method, fold.fit_params)
            if node.path
            else fold.fit_params,
            seed=derive_seed(training.seed, node.path),
            fold_memo=training.fold_memo if node.trusted else None,
        )
        return node.rule.fit(specs, own)

    def _fit_plainly(self, node: Node, slot: int, training: Training) -> tuple[Fitted, ArrayLike]:
        model, fold = node.specs[slot].build(), _fold_for(node, training)
        with self.around_fit(model, node.plain_trust(slot), derive_seed(training.seed, node.path)):
            if node.final:
                fit = partial(fit_model, model, fold, node.routes if node.path else None)
                fit() if node.trusted else _without_writing(fit, fold.X, fold.y, fold.fit_params)
                return FittedEstimator(0, model), fold.y
            if node.trusted:
                X, y = fit_step(model, fold, node.routes)
                return FittedEstimator(0, model, X), y
            watched = WatchedStep(model, fold, node.routes, _ALL_RISKS)
            return watched, watched.made[1]


class WrappedBatch(Fitted):
    """Wrapped estimators: the steps that they share, and a batch of models after those."""

    def __init__(
        self,
        plan: ExecutionPlan,
        node: Node,
        slots: list[int],
        fitted: Fitted,
        rows: _Rows,
        members: list[int],
    ) -> None:
        self._plan, self._node, self._fitted, self._steps = plan, node, fitted, rows.steps
        # Equal candidates have one model.
        self._served = [(i, each) for i, slot in enumerate(slots) for each in node.served[slot]]
        self.members = [members[candidate] for _, candidate in self._served]
        self._side_effect: StepAside | None = None

    @property
    def classes(self) -> ArrayLike:
        """The models' ``classes_``."""
        return self._fitted.classes

    def has(self, method: str, unfitted: Estimator) -> bool:
        """Ask the models; a pipeline has the methods of its last step."""
        return self._fitted.has(method, unfitted)

    def respond(self, method: str, X: MatrixLike) -> ArrayLike:
        """Pass the rows through the steps, and ask the models."""
        try:
            for batch, position in self._steps:
                X = batch.transform(X)[position]
            if self._node.trusted:
                outputs = self._respond(method, X)
            else:
                own, is_plain = private_copy(X), type(self._fitted) is FittedEstimator
                watched = [own, self._fitted.estimator(0)] if is_plain else [own]
                outputs = _without_writing(partial(self._respond, method, own), *watched)
        except StepAside as reason:
            self._side_effect = reason
            raise
        if len(outputs) == len(self._served):
            return outputs
        return [outputs[position] for position, _ in self._served]

    def estimator(self, position: int) -> Estimator:
        """Return one of the estimators whole, unless a plain fit might have given another."""
        if self._side_effect is not None:
            raise self._side_effect
        model, candidate = self._served[position]
        stages: list[tuple[StepPath, Any]] = [
            (batch.path, copy.deepcopy(batch.fitted.estimator(i))) for batch, i in self._steps
        ]
        stages.append((self._node.path, self._fitted.estimator(model)))
        whole: Estimator = assemble(self._plan.estimator, self._plan.candidates[candidate], stages)
        return whole

    def _respond(self, method: str, X: MatrixLike) -> ArrayLike:
        try:
            return self._fitted.respond(method, X)
        except StepAside:
            models = map(self._fitted.estimator, range(len(self._fitted.members)))
            return [getattr(model, method)(X) for model in models]


def _plan(wrapped: list[Wrapped], training: Training) -> ExecutionPlan:
    """Plan estimators of one template, once for all folds."""
    key = ExecutionPlan, training.terms, *training.fit_params, *(each.key() for each in wrapped)
    if key not in training.memo:
        data = Data(training.X, training.y, training.fit_params)
        candidates = [each.overrides for each in wrapped]
        plan = build_plan(wrapped[0].template, candidates, data, training.terms)
        for node in plan.nodes:
            node.assess_trust()
        training.memo.setdefault(key, plan)
    kept: ExecutionPlan = training.memo[key]
    return kept


def _fold_for(node: Node, training: Training) -> Fold:
    """Return the rows; a copy unless the node leaves them alone, as none does a sparse matrix."""
    fold = Fold(training.X, training.y, training.fit_params)
    return fold if node.trusted and not scipy.sparse.issparse(fold.X) else fold.copy()


def _without_writing(call: Callable[[], Any], *arguments: Any) -> Any:
    """Return ``call()``. Step aside if it writes into `arguments`, as the wrapper might see."""
    before = state_digest(*arguments)
    result = call()
    if state_digest(*arguments) != before:
        raise StepAside("what it wraps overwrites its input, or changes as it predicts")
    return result
