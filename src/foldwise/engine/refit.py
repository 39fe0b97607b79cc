"""Fits the chosen candidate on all the rows, through its rule where that is quicker."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from foldwise.engine.chance import Dice, seeded
from foldwise.engine.context import enclosing
from foldwise.engine.fitting import fit_whole
from foldwise.engine.inner_cv import groups_inside
from foldwise.engine.job import Job
from foldwise.engine.ledger import Ledger
from foldwise.engine.messages import Wanted
from foldwise.engine.notices import reissue
from foldwise.engine.placement import Temper, assess
from foldwise.engine.request import Measure, Split
from foldwise.engine.run import Run, plan_round
from foldwise.sharing.trust import trust_of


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
