"""Fits the chosen candidate on all the rows, through its rule where that is quicker."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from foldwise._engine.context import enclosing
from foldwise._engine.execution.fitting import fit_whole
from foldwise._engine.execution.round_spec import Job
from foldwise._engine.inner_cv import groups_inside
from foldwise._engine.notices import reissue
from foldwise._engine.request import Measure, Split
from foldwise._engine.run import Run, plan_round
from foldwise._engine.scheduling.messages import Wanted
from foldwise._engine.scheduling.placement import Temper, assess
from foldwise._engine.scheduling.result_table import Ledger
from foldwise._engine.seeding import Dice, seeded
from foldwise.sharing._trust import trust_of


def refit_by_rule(run: Run, estimator: Any, params: Mapping[str, Any]) -> Any | None:
    """Return the fitted candidate, or None if its own ``fit`` is as good."""
    measure, data = Measure(estimators=True), replace(run.data, score_params={})
    tree = plan_round(estimator, [params], data, measure, run.options.exact)
    if not any(node.rule and node.rule.refits(node.specs[0], tree.terms) for node in tree.nodes):
        return None
    job = Job(tree, measure, run.options, run.refit_seed, 1)
    ledger = Ledger(job, job.bench(data).judge, [])
    ledger.n_splits = 1
    everything: tuple[int, Split, Wanted] = (0, Split(None, None), None)
    trusted = assess(job, data) > Temper.UNKNOWN
    run.placement.run_here(job, data, run.schedule(tree, iter([everything]), ledger), trusted)
    run.absorb(ledger)
    ((cell,),) = ledger.rows()
    assert cell is not None
    for caught in cell.warnings:
        reissue(caught)
    return cell.estimator


def refit_plainly(run: Run, estimator: Any) -> None:
    """Call the estimator's own ``fit`` on all the rows."""
    outer, dice = enclosing(), Dice(run.refit_seed)
    with ExitStack() as stack:
        stack.enter_context(groups_inside(estimator, run.data.y, run.data.groups))
        if outer is not None:  # Other threads may be using the global generator.
            trust = trust_of(type(estimator), estimator.get_params(deep=False))
            stack.enter_context(seeded(estimator, dice, trust, outer.alone))
        fit_whole(estimator, run.data.X, run.data.y, run.data.fit_params)
    if outer is not None:
        outer.dice.thrown |= dice.thrown
