"""Runs families on the same outer folds: the work behind `nested_cv` and `compare`."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import get_routing_for_object

from foldwise._compat import _num_samples
from foldwise._engine import Data, FitResult, Options, RequestedOutputs, Run
from foldwise._metrics.scorers import Metric
from foldwise._nested.evidence import OuterScorer
from foldwise._nested.inner_search import (
    apply_run_options,
    as_foldwise_search,
    warn_if_unweighted,
    with_inner_cv,
)
from foldwise._nested.metric import choose_metric
from foldwise._nested.outer_fold import SCORE_PREFIX, ModelScorer, OuterFoldEstimator, fit_family
from foldwise._nested.outer_splits import (
    OuterSplits,
    check_design,
    draw_splits,
    has_one_class_a_row,
)
from foldwise._splitters import group_codes

Table = dict[str, list[FitResult | None]]


@dataclass(frozen=True)
class NestedArguments:
    """The arguments that `nested_cv` and `compare` share."""

    X: Any
    y: Any
    cv: Any
    groups: Any
    sample_weight: Any
    params: Mapping[str, Any] | None
    scoring: Any
    final_cv: Any
    random_state: Any
    options: Options = field(default_factory=Options)

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "NestedArguments":
        """Pick them out of a function's ``locals()``."""
        options = Options(**{k: arguments[k] for k in vars(Options()) if k in arguments})
        own = {name: arguments[name] for name in cls.__annotations__ if name != "options"}
        return cls(**own, options=options)


class NestedRun:
    """Families, and the data, metric and outer splits on which they meet."""

    def __init__(self, families: Mapping[str, Any], question: NestedArguments) -> None:
        self.options = question.options
        adopted = {
            name: as_foldwise_search(each, question.scoring) for name, each in families.items()
        }
        if len({is_classifier(family) for family in adopted.values()}) > 1:
            raise ValueError("Some of the estimators are classifiers and some are not.")
        self.metric = choose_metric(question.scoring, adopted)
        self.data, groups = _gather(question, self.metric)
        self._lead, y = next(iter(adopted.values())), self.data.y
        if y is None and (is_classifier(self._lead) or is_regressor(self._lead)):
            raise ValueError("y is missing: a classifier or a regressor needs a target.")
        self.outer_splits = self._draw(question, groups)
        self.families = {k: with_inner_cv(v, self.outer_splits, y) for k, v in adopted.items()}
        self._finals = {
            k: with_inner_cv(v, self.outer_splits, y, question.final_cv) for k, v in adopted.items()
        }
        if "sample_weight" in self.data.fit_params:
            for name, family in adopted.items():
                warn_if_unweighted(name, family)
        single = has_one_class_a_row(self._lead, y)
        replays = bool(self.metric.methods) and (single or is_regressor(self._lead))
        labels = np.unique(np.ravel(y)) if single else None
        self.outer_scorer = OuterScorer(self.data, self.metric, self.outer_splits, labels, replays)

    def enlist(self, estimator: Any) -> Any:
        """Return another estimator, ready to be run beside the families."""
        return with_inner_cv(
            as_foldwise_search(estimator, self.metric.name), self.outer_splits, self.data.y
        )

    def dummy(self, fitted: bool = False) -> Any | None:
        """Return a model that ignores the features, if the task has one."""
        if not (is_classifier(self._lead) or is_regressor(self._lead)):
            return None
        dummy = DummyClassifier() if is_classifier(self._lead) else DummyRegressor()
        # Left out alone, a row tips the mean or the majority away from itself.
        if fitted or self.outer_scorer.small_folds or self.outer_splits.sizes[1] < 2:
            weights = self.data.fit_params.get("sample_weight")
            return FrozenEstimator(dummy.fit(self.data.X, self.data.y, weights))
        return dummy

    def run(self, families: Mapping[str, Any], strict: bool) -> Table:
        """Return each family's cells by split; None where ``max_time`` left one out."""
        options, splits = self.options, self.outer_splits.splits
        # One split leaves the cores to the search; so does a limit on each of its own fits.
        inward = len(splits) == 1 or options.fit_timeout is not None
        inner = Options(
            options.n_jobs if inward else None, exact=options.exact, fit_timeout=options.fit_timeout
        )
        outer = replace(options, fit_timeout=None, n_jobs=1 if inward else options.n_jobs)
        for family in families.values():
            apply_run_options(family, inner)
        outer_estimator = OuterFoldEstimator(None, self.metric, inner, strict)
        table: Table = {name: [] for name in families}
        candidates = [{"family": family} for family in families.values()]
        # Against the clock, every family gets one pass over the rows before any gets a second.
        passes = self.outer_splits.passes() if options.max_time else [range(len(splits))]
        with Run(self._entrants_data(), self._requested(strict), outer) as run:
            for folds in passes:
                rows = run.evaluate(
                    outer_estimator, candidates, [splits[at] for at in folds], len(folds)
                )
                for fit_results, row in zip(table.values(), rows, strict=True):
                    fit_results += row
        return table

    def keep_finished(self, table: Table) -> dict[str, list[FitResult]]:
        """Narrow the contest to families and folds such that each family has every fold."""
        done = {
            k: {at for at, fit_result in enumerate(row) if fit_result} for k, row in table.items()
        }
        n_splits, first = len(self.outer_splits.splits), set(self.outer_splits.passes()[0])
        rivals = [done[name] for name in self.families if name in done]
        furthest = max((folds & first for folds in rivals), key=len)
        kept = [name for name, folds in done.items() if folds >= furthest]
        common = sorted(set.intersection(*(done[name] for name in kept)))
        if len(common) < min(2, n_splits):
            raise TimeoutError(
                f"Too few outer folds were finished within max_time={self.options.max_time} "
                "seconds. Allow more time; with checkpoint=path, the next run goes on from here."
            )
        if len(common) < n_splits:
            message = (
                f"max_time={self.options.max_time} seconds ran out: the scores rest on "
                f"{len(common)} of {n_splits} outer folds."
            )
            warnings.warn(message, UserWarning, stacklevel=4)
            self.outer_scorer = replace(
                self.outer_scorer, outer_splits=self.outer_splits.only(common)
            )
        return {name: _present(table[name], common) for name in kept}

    def fit_final(self, name: str) -> Any:
        """Return a family tuned and fitted on all the rows."""
        options = replace(self.options, max_time=None)
        apply_run_options(self._finals[name], options)
        return fit_family(self._finals[name], self.data, options)

    def _draw(self, question: NestedArguments, groups: Any) -> OuterSplits:
        X, y = self.data.X, self.data.y
        n_rows = _num_samples(X)
        # A checkpoint replays the draws of unseeded splits.
        with Run(Data(X, y), RequestedOutputs(), replace(self.options, progress=False)) as run:
            cv = run.memory.splitter(question.cv)
            random_state = run.memory.random_state("splits", question.random_state)
            drawn = list(draw_splits(cv, self._lead, (X, y, groups), n_rows, random_state))
        codes = None if groups is None else group_codes(groups)
        outer_splits = OuterSplits(drawn, n_rows, codes)
        check_design(outer_splits)
        return outer_splits

    def _entrants_data(self) -> Data:
        marked = {SCORE_PREFIX + name: value for name, value in self.data.score_params.items()}
        return replace(self.data, fit_params={**self.data.fit_params, **marked})

    def _requested(self, strict: bool) -> RequestedOutputs:
        outer_scorer = self.outer_scorer
        return RequestedOutputs(
            None if outer_scorer.replays else ModelScorer(self.metric, outer_scorer.small_folds),
            predictions=("account",),
            estimators=not outer_scorer.replays and len(self.outer_splits.splits) == 1,
            error_score="raise" if strict else np.nan,
        )


def _present(row: Sequence[FitResult | None], folds: Sequence[int]) -> list[FitResult]:
    return [fit_result for fold in folds if (fit_result := row[fold]) is not None]


def _gather(question: NestedArguments, metric: Metric) -> tuple[Data, Any]:
    """Return the data with its keywords for fitting and for scoring, and the groups."""
    params = dict(question.params or {})
    for name in ("groups", "sample_weight"):
        given = getattr(question, name)
        if given is not None and params.get(name) is not None:
            raise ValueError(f"{name} was given twice: by itself, and in params.")
        if (value := params.pop(name, None) if given is None else given) is not None:
            params[name] = np.asarray(value)
    X, y, *_ = indexable(question.X, question.y, params.get("groups"), params.get("sample_weight"))
    scoring = {name: value for name, value in params.items() if name == "sample_weight"}
    if scoring and not metric.takes_weights():
        raise ValueError(
            f"sample_weight was given, but the scorer {metric.name} takes none. Give it a "
            "sample_weight parameter, or choose another metric."
        )
    if get_config()["enable_metadata_routing"] and hasattr(metric.scorer, "set_score_request"):
        requests = get_routing_for_object(metric.scorer).score.requests
        sources = {key: key if asked is True else asked for key, asked in requests.items()}
        scoring |= {key: params[source] for key, source in sources.items() if source in params}
        scoring = {key: value for key, value in scoring.items() if sources.get(key) is not False}
    return Data(X, y, params, scoring), params.get("groups")
