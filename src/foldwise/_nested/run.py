"""Runs families on the same outer folds: the work behind `nested_cv` and `compare`."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import indexable

from foldwise._compat import _num_samples
from foldwise._compat.autologging import without_autologging
from foldwise._engine import Data, FitResult, Options, RequestedOutputs, Run
from foldwise._metrics.scorers import Metric
from foldwise._nested.inner_search import (
    as_foldwise_search,
    warn_if_unweighted,
    with_inner_cv,
)
from foldwise._nested.metric import choose_metrics, positive_class
from foldwise._nested.outer_fold import (
    ModelScorer,
    OuterFoldEstimator,
    OuterFoldInspector,
    fit_family,
)
from foldwise._nested.outer_scores import OuterScorer
from foldwise._nested.outer_splits import check_splits, draw_splits
from foldwise._nested.validation_sets import refuse_test_rows_in_validation
from foldwise._out_of_fold.splits import OuterSplits
from foldwise._search.routing import route_to_scorer
from foldwise._splitters import group_codes, has_one_class_a_row
from foldwise._utils.typing import ArrayLike, Estimator, MatrixLike, Params

Table = dict[str, list[FitResult | None]]


@dataclass(frozen=True)
class NestedArguments:
    """The arguments that `nested_cv` and `compare` share."""

    X: MatrixLike
    y: ArrayLike
    cv: Any = None
    groups: ArrayLike = None
    sample_weight: ArrayLike = None
    params: Params | None = None
    scoring: Any = None
    final_cv: Any = None
    random_state: Any = 0
    options: Options = field(default_factory=Options)

    @classmethod
    def from_locals(cls, arguments: Params) -> "NestedArguments":
        """Pick them out of a function's ``locals()``."""
        options = Options(**{k: arguments[k] for k in vars(Options()) if k in arguments})
        own = {name: arguments[name] for name in cls.__annotations__ if name != "options"}
        return cls(**own, options=options)


class NestedRun:
    """Families, and the data, metric and outer splits that they share."""

    def __init__(self, families: Mapping[str, Estimator], arguments: NestedArguments) -> None:
        self.options = arguments.options
        several = isinstance(arguments.scoring, list | tuple | dict)
        deciding = next(iter(arguments.scoring), None) if several else arguments.scoring
        converted = {
            name: as_foldwise_search(family, deciding) for name, family in families.items()
        }
        if len({is_classifier(family) for family in converted.values()}) > 1:
            raise ValueError("Some of the estimators are classifiers and some are not.")
        self._first, y = next(iter(converted.values())), arguments.y
        if y is None and (is_classifier(self._first) or is_regressor(self._first)):
            raise ValueError("y is missing: a classifier or a regressor needs a target.")
        single = has_one_class_a_row(self._first, y)
        labels = np.unique(np.ravel(y)) if single else None
        self.metric, *others = choose_metrics(arguments.scoring, converted, labels)
        self.positive = positive_class(self.metric, labels)
        self.data, groups = _route_arguments(arguments, [self.metric, *others])
        self.arguments, y = arguments, self.data.y
        self.outer_splits = self._draw_splits(arguments, groups)
        refuse_test_rows_in_validation(self.data, self.outer_splits.tested)
        self.families = {k: with_inner_cv(v, self.outer_splits, y) for k, v in converted.items()}
        self._finals = {
            k: with_inner_cv(v, self.outer_splits, y, arguments.final_cv)
            for k, v in converted.items()
        }
        if "sample_weight" in self.data.fit_params:
            for name, family in converted.items():
                warn_if_unweighted(name, family)
        replays = bool(self.metric.methods) and (single or is_regressor(self._first))
        self.outer_scorer = OuterScorer(self.data, self.metric, self.outer_splits, labels, replays)
        self._other_metrics = others

    @property
    def outer_scorers(self) -> list[OuterScorer]:
        """A scorer for each metric. All but the first read the stored predictions."""
        others = [
            replace(
                self.outer_scorer,
                data=replace(
                    self.data, score_params=route_to_scorer(metric.scorer, self.data.fit_params)
                ),
                metric=metric,
                replays=True,
            )
            for metric in self._other_metrics
        ]
        return [self.outer_scorer, *others]

    def prepare(self, estimator: Estimator) -> Estimator:
        """Return another estimator, ready to be run beside the families."""
        return with_inner_cv(
            as_foldwise_search(estimator, self.metric.name), self.outer_splits, self.data.y
        )

    def dummy(self, fitted: bool = False) -> Estimator | None:
        """Return a model that ignores the features, if the task has one."""
        if not (is_classifier(self._first) or is_regressor(self._first)):
            return None
        dummy: Estimator = DummyClassifier() if is_classifier(self._first) else DummyRegressor()
        # Left out alone, a row tips the mean or the majority away from itself.
        if fitted or self.outer_scorer.small_folds or self.outer_splits.sizes[1] < 2:
            weights = self.data.fit_params.get("sample_weight")
            with without_autologging():
                dummy = FrozenEstimator(dummy.fit(self.data.X, self.data.y, sample_weight=weights))
        return dummy

    def run(
        self, families: Mapping[str, Estimator], strict: bool, options: Options | None = None
    ) -> Table:
        """Return each family's results by split; None where ``max_time`` left one out."""
        options, splits = options or self.options, self.outer_splits.splits
        # One split leaves the cores to the search; so does a limit on each of its own fits.
        inner_is_parallel = len(splits) == 1 or options.fit_timeout is not None
        inner = Options(
            options.n_jobs if inner_is_parallel else None,
            exact=options.exact,
            fit_timeout=options.fit_timeout,
        )
        outer = replace(
            options, fit_timeout=None, n_jobs=1 if inner_is_parallel else options.n_jobs
        )
        template = OuterFoldEstimator(None, inner)
        table: Table = {name: [] for name in families}
        candidates = [{"family": family} for family in families.values()]
        # Under max_time, every family gets one repeat of the folds before any gets a second.
        repeats = self.outer_splits.repeats() if options.max_time else [range(len(splits))]
        with Run(self.data, self._requested(strict), outer) as run:
            for folds in repeats:
                rows = run.evaluate(template, candidates, [splits[i] for i in folds], len(folds))
                for results, row in zip(table.values(), rows, strict=True):
                    results += row
        return table

    def keep_finished(self, table: Table) -> dict[str, list[FitResult]]:
        """Keep families and folds such that each family has every fold."""
        done = {k: {i for i, result in enumerate(row) if result} for k, row in table.items()}
        n_splits, first = len(self.outer_splits.splits), set(self.outer_splits.repeats()[0])
        compared = [done[name] for name in self.families if name in done]
        furthest = max((folds & first for folds in compared), key=len)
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
                self.outer_scorer, outer_splits=self.outer_splits.only(common), cut_short=True
            )
        return {name: _present(table[name], common) for name in kept}

    def fit_final(self, name: str) -> Estimator:
        """Return a family tuned and fitted on all the rows."""
        return fit_family(self._finals[name], self.data, replace(self.options, max_time=None))

    def _draw_splits(self, arguments: NestedArguments, groups: ArrayLike) -> OuterSplits:
        X, y = self.data.X, self.data.y
        n_rows = _num_samples(X)
        # A checkpoint replays the draws of unseeded splits.
        with Run(Data(X, y), RequestedOutputs(), replace(self.options, progress=False)) as run:
            cv = run.checkpoint.splitter(arguments.cv)
            random_state = run.checkpoint.random_state("splits", arguments.random_state)
            drawn = list(draw_splits(cv, self._first, (X, y, groups), n_rows, random_state))
        codes = None if groups is None else group_codes(groups)
        outer_splits = OuterSplits(drawn, n_rows, codes)
        check_splits(outer_splits)
        return outer_splits

    def _requested(self, strict: bool) -> RequestedOutputs:
        outer_scorer = self.outer_scorer
        return RequestedOutputs(
            None if outer_scorer.replays else ModelScorer(self.metric, outer_scorer.small_folds),
            estimators=not outer_scorer.replays and len(self.outer_splits.splits) == 1,
            error_score="raise" if strict else np.nan,
            inspector=OuterFoldInspector(self.metric),
        )


def _present(row: Sequence[FitResult | None], folds: Sequence[int]) -> list[FitResult]:
    return [result for fold in folds if (result := row[fold]) is not None]


def _route_arguments(arguments: NestedArguments, metrics: list[Metric]) -> tuple[Data, Any]:
    """Return the data with its keywords for fitting and for scoring, and the groups."""
    params = dict(arguments.params or {})
    for name in ("groups", "sample_weight"):
        given = getattr(arguments, name)
        if given is not None and params.get(name) is not None:
            raise ValueError(f"{name} was given twice: by itself, and in params.")
        if (value := params.pop(name, None) if given is None else given) is not None:
            params[name] = np.asarray(value)
    X, y, *_ = indexable(
        arguments.X, arguments.y, params.get("groups"), params.get("sample_weight")
    )
    for metric in metrics if "sample_weight" in params else ():
        if not metric.takes_weights():
            raise ValueError(
                f"sample_weight was given, but the scorer {metric.name} takes none. Give it a "
                "sample_weight parameter, or choose another metric."
            )
    return Data(X, y, params, route_to_scorer(metrics[0].scorer, params)), params.get("groups")
