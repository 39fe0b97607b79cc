"""Before a round runs: its execution plan, and how far its work is safe in threads."""

from typing import cast

from sklearn import get_config
from sklearn.base import clone

from foldwise._compat.sharing import _skl_callbacks
from foldwise._engine.execution.round_spec import RoundSpec
from foldwise._engine.execution.scoring import BatchScorer
from foldwise._engine.planning.explain import Plan, explain
from foldwise._engine.planning.plan import ExecutionPlan, Node, build_plan
from foldwise._engine.request import Candidates, Data, Options, RequestedOutputs
from foldwise._engine.scheduling.runner_choice import ThreadSafety
from foldwise._utils.nesting import HoldsSearch
from foldwise._utils.typing import Estimator
from foldwise.sharing._trust import Trust, uses_blas
from foldwise.sharing.spec import parts_of


def plan_round(
    estimator: Estimator,
    candidates: Candidates,
    data: Data,
    requested: RequestedOutputs,
    exact: bool,
    has_callbacks: bool = False,
) -> ExecutionPlan:
    """Plan one round without fitting anything."""
    template, why_unshared = clone(estimator), ""
    offered = [value for params in candidates for value in params.values() if hasattr(value, "fit")]
    parts = parts_of([template, offered])
    if has_callbacks or any(hasattr(part, _skl_callbacks.name) for part in parts):
        why_unshared = "callbacks expect to see every fit"
    elif requested.inspector is not None:
        why_unshared = "each fitted estimator is inspected"
    elif get_config()["array_api_dispatch"]:
        why_unshared = "array API dispatch is on"
    terms = BatchScorer(requested, data).terms(exact)
    return build_plan(template, candidates, data, terms, why_unshared)


def explain_round(
    estimator: Estimator,
    candidates: Candidates,
    n_splits: int,
    data: Data,
    requested: RequestedOutputs,
    exact: bool,
    has_callbacks: bool,
) -> Plan:
    """Return what `Run.evaluate` would share, as users see it."""
    plan = plan_round(estimator, candidates, data, requested, exact, has_callbacks)
    return explain(plan, n_splits)


def assess_thread_safety(round_spec: RoundSpec, data: Data) -> ThreadSafety:
    """Set each node's `trust`, prepare the rules, and return the lowest safety of any part."""
    levels = [_assess_node(node, round_spec, data) for node in round_spec.plan.nodes]
    scorer, inspector = round_spec.worker_cache(data).batch_scorer, round_spec.requested.inspector
    if scorer.runs_user_code or round_spec.callbacks or (inspector and inspector.runs_user_code):
        return ThreadSafety.UNKNOWN
    return min(levels, default=ThreadSafety.RELEASES_GIL)


def _assess_node(node: Node, round_spec: RoundSpec, data: Data) -> ThreadSafety:
    node.assess_trust()
    if isinstance(node.specs[0].template, HoldsSearch) and node.rule is None:
        holder = cast(HoldsSearch, node.specs[0].build())
        safety = _assess_inner_round(holder, round_spec.n_splits, data)
        node.trust = Trust.TRUSTED if safety > ThreadSafety.UNKNOWN else node.trust
        return safety
    if not node.trusted:
        return ThreadSafety.UNKNOWN
    cache = round_spec.worker_cache(data)
    return _assess_trusted(node, cache.prepare(node), cache.shape)


def _assess_trusted(node: Node, suits_threads: bool, shape: tuple[int, int]) -> ThreadSafety:
    if not (node.final or node.wrapped):
        # Weighted sums, as in a scaler, are matrix products too.
        blas = node.routes or any(uses_blas([spec.template, spec.overrides]) for spec in node.specs)
        return ThreadSafety.IGNORES_OPENMP_THREADS if blas else ThreadSafety.IGNORES_ALL_THREADS
    if node.invalid:
        return ThreadSafety.IGNORES_ALL_THREADS
    if not (suits_threads and node.rule):
        return ThreadSafety.HOLDS_GIL
    depends = node.rule.depends_on_threads(node.specs, shape)
    own = ThreadSafety.RELEASES_GIL if depends else ThreadSafety.IGNORES_ALL_THREADS
    return min([own, *(_assess_trusted(inner, True, shape) for inner in node.wrapped_nodes)])


def _assess_inner_round(estimator: HoldsSearch, n_outer_splits: int, data: Data) -> ThreadSafety:
    data = Data(data.X, data.y)
    try:
        inner = estimator._inner_round(data.X, data.y)  # noqa: SLF001
        if inner is None:
            return ThreadSafety.UNKNOWN
        requested = RequestedOutputs(inner.scorer, estimators=inner.scorer is None)
        plan = plan_round(inner.estimator, inner.candidates, data, requested, inner.exact)
    except Exception:
        return ThreadSafety.UNKNOWN  # The fits will meet the same error, and report it.
    n_splits = inner.n_splits * n_outer_splits
    return assess_thread_safety(RoundSpec(plan, requested, Options(), 0, n_splits), data)
