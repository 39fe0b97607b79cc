"""Everything that a round's tasks have in common, sent to each worker once."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, fields
from typing import Any

from sklearn import config_context, get_config

from foldwise._engine.execution.fold_sources import FoldCache
from foldwise._engine.execution.folds import Fold
from foldwise._engine.execution.scoring import BatchScorer
from foldwise._engine.notices import current_filters
from foldwise._engine.planning.plan import ExecutionPlan, Node
from foldwise._engine.request import Data, Options, RequestedOutputs
from foldwise._utils.typing import Estimator
from foldwise.sharing.spec import configure, is_simple
from foldwise.sharing.wrapper import WrapperRule

# Wraps the fit of (candidate, split, estimator, fold), for scikit-learn's callbacks.
FitCallback = Callable[[int, int, Estimator, Fold], AbstractContextManager[Any]]


@dataclass
class RoundSpec:
    """A round's plan, what to read off each fit, and the caller's settings."""

    plan: ExecutionPlan
    requested: RequestedOutputs
    options: Options
    seed: int
    n_splits: int
    callbacks: FitCallback | None = None
    deadline: float | None = None
    config: dict[str, Any] = field(default_factory=get_config)
    warning_filters: list[Any] = field(default_factory=lambda: list(current_filters()))

    def __getstate__(self) -> dict[str, Any]:
        # Another machine has another clock, and a worker that overruns is stopped from outside.
        return {item.name: getattr(self, item.name) for item in fields(self)} | {"deadline": None}

    def worker_cache(self, data: Data) -> "WorkerCache":
        """Return this process's own state for the round."""
        if "_worker_cache" not in vars(self):
            vars(self).setdefault("_worker_cache", WorkerCache(self, data))
        worker_cache: WorkerCache = vars(self)["_worker_cache"]
        return worker_cache


class WorkerCache:
    """What one process works out once per round."""

    def __init__(self, round_spec: RoundSpec, data: Data) -> None:
        requested = round_spec.requested
        self.batch_scorer = BatchScorer(requested, data)
        self.fold_cache = FoldCache(
            data, requested.train_scores or bool(requested.inspector), len(round_spec.plan.roots)
        )
        self.shape = data.shape
        self.memo: dict[Hashable, Any] = {}
        self.failures: dict[int, Exception] = {}
        self._plan, self._n_splits = round_spec.plan, round_spec.n_splits
        self._valid: set[tuple[int, type]] = set()
        self._models: dict[int, Estimator] = {}
        self._pipelines: dict[int, Estimator] = {}
        self._suits_threads: dict[int, bool] = {}

    def model(self, node: Node) -> Estimator:
        """Return an unfitted estimator of the node's class, to be looked at only."""
        if node.index not in self._models:
            self._models[node.index] = node.specs[0].build()
        return self._models[node.index]

    def pipeline(self, node: Node) -> Estimator:
        """Return one whole candidate that depends on the node, unfitted, to be looked at only."""
        if not node.path:
            return self.model(node)
        if node.index not in self._pipelines:
            params = self._plan.candidates[node.served[0][0]]
            self._pipelines[node.index] = configure(self._plan.estimator, params)
        return self._pipelines[node.index]

    @contextmanager
    def validating_once(self, model: Estimator, candidate: int) -> Iterator[None]:
        """Surround a fit; scikit-learn's own models check a candidate's parameters only once."""
        key = candidate, type(model)
        with (
            config_context(skip_parameter_validation=True) if key in self._valid else nullcontext()
        ):
            yield
        # One that holds other estimators may make new ones from the data.
        if key not in self._valid and is_simple(model):
            self._valid.add(key)

    def prepare(self, node: Node) -> bool:
        """Get the node's rule ready, once. Tell whether threads suit its work.

        If the rule raises, `failures` has the error for each fit to meet.
        """
        if node.rule is not None and node.index not in self._suits_threads:
            try:
                suits = _prepare(node, self.shape, self._n_splits)
            except Exception as error:
                suits, self.failures[node.index] = False, error
            self._suits_threads[node.index] = suits
        return self._suits_threads.get(node.index, False)


def _prepare(node: Node, shape: tuple[int, int], n_folds: int) -> bool:
    """Get a node's rule ready, and those beneath it. Tell whether threads suit all their models."""
    suits = node.rule is not None and node.rule.prepare(node.specs, shape, n_folds)
    if isinstance(node.rule, WrapperRule):
        n_fits = n_folds * node.rule.count_wrapped_fits(node.specs[0], shape)
        for inner in node.wrapped_nodes:
            suits &= _prepare(inner, shape, n_fits) or not inner.final
    return suits
