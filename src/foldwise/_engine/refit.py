"""Fits the chosen candidate on all the rows, through its rule where that is quicker."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from foldwise._engine.context import current_parent_fit
from foldwise._engine.execution.fitting import fit_whole
from foldwise._engine.execution.round_spec import RoundSpec
from foldwise._engine.inner_cv import groups_inside
from foldwise._engine.notices import reissue
from foldwise._engine.request import RequestedOutputs, Split
from foldwise._engine.run import Run, plan_round
from foldwise._engine.scheduling.messages import Wanted
from foldwise._engine.scheduling.placement import ThreadSafety, assess_thread_safety
from foldwise._engine.scheduling.result_table import ResultTable
from foldwise._engine.seeding import FitSeed, seeded
from foldwise.sharing._trust import trust_of


def refit_by_rule(run: Run, estimator: Any, params: Mapping[str, Any]) -> Any | None:
    """Return the fitted candidate, or None if its own ``fit`` is as good."""
    requested, data = RequestedOutputs(estimators=True), replace(run.data, score_params={})
    tree = plan_round(estimator, [params], data, requested, run.options.exact)
    if not any(node.rule and node.rule.refits(node.specs[0], tree.terms) for node in tree.nodes):
        return None
    round_spec = RoundSpec(tree, requested, run.options, run.refit_seed, 1)
    result_table = ResultTable(round_spec, round_spec.worker_cache(data).batch_scorer, [])
    result_table.n_splits = 1
    everything: tuple[int, Split, Wanted] = (0, Split(None, None), None)
    trusted = assess_thread_safety(round_spec, data) > ThreadSafety.UNKNOWN
    run.placement.run_here(
        round_spec, data, run.schedule(tree, iter([everything]), result_table), trusted
    )
    run.absorb(result_table)
    ((fit_result,),) = result_table.rows()
    assert fit_result is not None
    for caught in fit_result.warnings:
        reissue(caught)
    return fit_result.estimator


def refit_plainly(run: Run, estimator: Any) -> None:
    """Call the estimator's own ``fit`` on all the rows."""
    outer, fit_seed = current_parent_fit(), FitSeed(run.refit_seed)
    with ExitStack() as stack:
        stack.enter_context(groups_inside(estimator, run.data.y, run.data.groups))
        if outer is not None:  # Other threads may be using the global generator.
            trust = trust_of(type(estimator), estimator.get_params(deep=False))
            stack.enter_context(seeded(estimator, fit_seed, trust, outer.alone))
        fit_whole(estimator, run.data.X, run.data.y, run.data.fit_params)
    if outer is not None:
        outer.fit_seed.used |= fit_seed.used
