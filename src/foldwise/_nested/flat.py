"""Compares families by one cross-validation of all their candidates, with no inner loop.

Each fold is scored by the candidate that did best on the other folds; forward in time, on the
earlier ones, and for the first on blocks of its own training rows. So no row helps to choose the
candidate that predicts it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline

from foldwise._engine import Data, FitResult, Options, RequestedOutputs, Run, Split
from foldwise._metrics.replay import Responses
from foldwise._metrics.scorers import RESPONSES, Metric
from foldwise._nested.entries import Entries, copy_upper_ends
from foldwise._nested.methods import describe_flat_choice
from foldwise._nested.nested import raise_upper_end
from foldwise._nested.outer_fold import outer_fold_result, training_score
from foldwise._nested.results import Comparison
from foldwise._nested.run import NestedArguments, NestedRun
from foldwise._nested.verdict import BASELINE
from foldwise._out_of_fold.influence import gain_from_more_rows
from foldwise._out_of_fold.pooling import pool
from foldwise._search.routing import route_to_estimator
from foldwise._utils.typing import Estimator, FloatArray, IntArray, Params

_FIRST_FOLD_BLOCKS = 3


class FlatFamily(NamedTuple):
    """An estimator, the parameters of each candidate, and what results show of those."""

    estimator: Estimator
    candidates: Sequence[Params]
    shown: Sequence[Params]


@dataclass
class FlatSearch:
    """A family's finished candidates and their scores by fold, as the plots read a search's."""

    params: list[Params]
    scores: FloatArray
    scoring: str
    refit: bool = True

    @property
    def n_splits_(self) -> int:
        """The number of folds."""
        return int(self.scores.shape[1])

    @property
    def best_index_(self) -> int:
        """The candidate with the best mean score."""
        return _best_candidate(self.scores)

    @property
    def cv_results_(self) -> dict[str, Any]:
        """The parameters, and the scores by fold and on average."""
        folds = {f"split{i}_test_score": column for i, column in enumerate(self.scores.T)}
        return {"params": self.params, "mean_test_score": self.scores.mean(axis=1), **folds}


def _best_candidate(scores: FloatArray) -> int:
    """Return the best row by the folds that all could be scored on; without any, the middle one."""
    usable = scores[:, np.isfinite(scores).all(axis=0)]
    return int(usable.mean(axis=1).argmax()) if usable.size else len(scores) // 2


def compare_flat(
    families: Mapping[str, FlatFamily], arguments: NestedArguments, blend: bool
) -> Comparison:
    """Compare families that take weights under one keyword. No final model is fitted."""
    nested_run = NestedRun({name: each.estimator for name, each in families.items()}, arguments)
    entries, finished, n_splits = Entries(nested_run), {}, len(nested_run.outer_splits.splits)
    for name, rows in _run_candidates(nested_run, families).items():
        complete = {
            i: row for i, row in enumerate(rows) if all(r and not r.error for r in row[:n_splits])
        }
        if complete:
            finished[name] = _FinishedFamily(nested_run, families[name], complete)
        else:
            entries.set_aside(name, [result for row in rows for result in row[:n_splits]])
    if not finished and not entries.tracebacks.keys() >= families.keys():
        raise TimeoutError(f"No family was finished within max_time={arguments.options.max_time}.")
    if (dummy := nested_run.dummy()) is not None:
        quick = Options(n_jobs=1, progress=False)
        (row,) = nested_run.run({BASELINE: dummy}, strict=True, options=quick).values()
        entries.add(BASELINE, dummy, list(filter(None, row)))
    for name, family in finished.items():
        family.enter(name, entries)
    if blend:
        scored = {name: family for name, family in finished.items() if name in entries.scored}
        entries.add_blend(lambda known: {name: f.member(known) for name, f in scored.items()})
    return entries.conclude(rope=None, own_baseline=False)


def allow_for_all_rows(comparison: Comparison, model: Estimator, data: Data) -> None:
    """Raise the winner's upper end by what its final `model` may have gained from more rows.

    A nested run reads that off the folds' training scores, which would be costly for every
    candidate. Here the final model's own stands in.
    """
    best, metric = comparison.best, Metric(get_scorer(comparison.metric), comparison.metric)
    if (error := (best.interval[1] - best.interval[0]) / 4) > 0:
        gap = (training_score(metric, model, data) - best.score) / error
        sizes = np.mean([list(map(len, split)) for split in best.splits], axis=0)
        raise_upper_end(best, error * gain_from_more_rows(gap, data.shape[1], *sizes), metric)
        copy_upper_ends(comparison)


def _run_candidates(
    nested_run: NestedRun, families: Mapping[str, FlatFamily]
) -> dict[str, list[list[FitResult | None]]]:
    """Return each family's results by candidate and split. Under a limit, they run in turn."""
    options, data, splits = nested_run.options, nested_run.data, [*nested_run.outer_splits.splits]
    if nested_run.outer_splits.gap is not None:  # The first fold has none before it to choose on.
        first = splits[0].train
        blocks = np.array_split(first, min(_FIRST_FOLD_BLOCKS, len(first)))
        splits += [Split(np.setdiff1d(first, block), block) for block in blocks]
    template = Pipeline([("family", next(iter(nested_run.families.values())))])
    routed = route_to_estimator(template, data.X, data.y, data.fit_params)
    requested = RequestedOutputs(nested_run.metric.scorer, False, RESPONSES, error_score=np.nan)
    rounds = [[name] for name in families] if options.max_time else [list(families)]
    rows: list[list[FitResult | None]] = []
    with Run(replace(routed, score_params=data.score_params), requested, options) as run:
        for names in rounds:
            candidates = [
                {"family": nested_run.families[name], **{f"family__{k}": v for k, v in one.items()}}
                for name in names
                for one in families[name].candidates
            ]
            rows += run.evaluate(template, candidates, splits, len(splits))
    remaining = iter(rows)
    return {name: [next(remaining) for _ in each.candidates] for name, each in families.items()}


class _FinishedFamily:
    """The candidates of a family that have a result on every split."""

    def __init__(
        self, nested_run: NestedRun, family: FlatFamily, rows: Mapping[int, Sequence[Any]]
    ) -> None:
        self._scorer, self._estimator = nested_run.outer_scorer, family.estimator
        n_splits = len(self._scorer.outer_splits.splits)
        self._rows: list[Sequence[FitResult]] = [row[:n_splits] for row in rows.values()]
        table = [[result.test if result else np.nan for result in row] for row in rows.values()]
        scores, self._before_the_first = np.hsplit(np.array(table, dtype=float), [n_splits])
        self._search = FlatSearch([family.shown[i] for i in rows], scores, nested_run.metric.name)
        self._pooled = cache(
            lambda best: pool(list(map(_responses, self._rows[best])), self._scorer.labels)
        )

    def enter(self, name: str, entries: Entries) -> None:
        """Score the family, and add it to the comparison."""
        search, folds = self._search, []
        for i, (_, known) in enumerate(self._scorer.outer_splits.cross_fitting_parts()):
            best, seconds = self._best(known), sum(_seconds(row[i]) for row in self._rows)
            responses = _responses(self._rows[best][i])
            folds.append(outer_fold_result(responses, search.params[best], seconds))
        described = describe_flat_choice(self._estimator, search.params)
        if result := entries.add(name, self._estimator, folds, described):
            result.search, result.best_params = search, dict(search.params[search.best_index_])

    def member(self, known: IntArray) -> Responses:
        """Return the responses of the candidate that is best at these positions."""
        return self._pooled(self._best(known))

    def _best(self, known: IntArray) -> int:
        splits = self._scorer.outer_splits
        is_known = np.zeros(len(splits.tested), dtype=bool)
        is_known[known] = True
        folds = [i for i in range(len(splits.splits)) if is_known[splits.fold(i)].all()]
        return _best_candidate(self._search.scores[:, folds] if folds else self._before_the_first)


def _responses(result: FitResult) -> Responses:
    found = dict(result.predictions or {})
    classes = found.pop("classes", None)
    by_method = {method: np.asarray(response) for method, response in found.items()}
    return Responses(by_method, None if classes is None else np.asarray(classes))


def _seconds(result: FitResult) -> float:
    return result.fit_time + result.score_time
