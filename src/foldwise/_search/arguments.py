"""From a validation function's arguments to the engine's request, and back."""

import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from foldwise._compat import _check_groups_routing_disabled
from foldwise._engine import Data, FitResult, Options, RequestedOutputs, Run, Split, warn_left_out
from foldwise._splitters import choose_splitter
from foldwise._utils.process_state import print_if_open
from foldwise.sharing.spec import clones_differ


@dataclass
class ValidatedArguments:
    """An estimator, its data, and how the rows are split."""

    name: str
    estimator: Any
    data: Data
    cv: Any
    split_params: Mapping[str, Any]

    def splits(self, run: Run) -> Iterator[Split]:
        """Yield the splits, one at a time."""
        for train, test in run.memory.splitter(self.cv).split(
            self.data.X, self.data.y, **self.split_params
        ):
            yield Split(train, test)

    def count_splits(self) -> int:
        """Return the number of splits, or 1 for a splitter that does not tell."""
        try:
            return int(self.cv.get_n_splits(self.data.X, self.data.y, **self.split_params))
        except (AttributeError, TypeError, ValueError):
            return 1

    def solve(
        self,
        run: Run,
        splits: Iterable[Split],
        n_splits: int,
        candidates: Sequence[Mapping[str, Any]] = ({},),
    ) -> list[list[FitResult]]:
        """Return the cells by candidate and split; those that ran out of time score NaN."""
        start = time.monotonic()
        if clones_differ(self.estimator):
            rows = self._solve_by_clones(run, splits, candidates)
        else:
            rows = run.evaluate(self.estimator, candidates, splits, n_splits)
        fit_results = [fit_result for row in rows for fit_result in row]
        warn_left_out(fit_results.count(None), len(fit_results), "fits", run.options.max_time)
        if run.options.verbose:
            print_if_open(
                f"[{self.name}] {time.monotonic() - start:.1f} s for {run.plan}", sys.stderr
            )
        done = next((fit_result for fit_result in fit_results if fit_result is not None), None)
        return [
            [
                fit_result or _left_out(candidate, split, done)
                for split, fit_result in enumerate(row)
            ]
            for candidate, row in enumerate(rows)
        ]

    def _solve_by_clones(
        self, run: Run, splits: Iterable[Split], candidates: Sequence[Mapping[str, Any]]
    ) -> list[list[FitResult | None]]:
        """Give each cell a clone of its own, in scikit-learn's order."""
        rows: list[list[FitResult | None]] = [[] for _ in candidates]
        for index, split in enumerate(splits):
            for candidate, params in enumerate(candidates):
                ((fit_result,),) = run.evaluate(clone(self.estimator), [params], [split], 1)
                rows[candidate].append(
                    fit_result and replace(fit_result, candidate=candidate, split=index)
                )
        return rows

    def run(self, requested: RequestedOutputs, options: Options) -> Run:
        """Return a run on this data."""
        return Run(self.data, requested, options)


def validate_arguments(
    name: str,
    estimator: Any,
    rows: tuple[Any, Any, Any],
    cv: Any,
    scorer: Any,
    params: Mapping[str, Any] | None,
    by_group: bool = True,
) -> ValidatedArguments:
    """Check and route the arguments of the function `name`; `rows` is ``(X, y, groups)``.

    Unless `by_group`, the groups go to the splitter and have no other effect.
    """
    _check_groups_routing_disabled(rows[2])
    X, y, groups = indexable(*rows)
    params = params or {}
    routing = get_config()["enable_metadata_routing"]
    followed = (params.get("groups") if routing else groups) if by_group else None
    followed = None if followed is None else np.asarray(followed)
    splitter = choose_splitter(cv, y, is_classifier(estimator), followed)
    if not routing:
        data = Data(X, y, params, groups=followed)
        return ValidatedArguments(name, estimator, data, splitter, {"groups": groups})
    routed = _route(name, estimator, splitter, scorer, params)
    data = Data(X, y, routed.estimator.fit, routed.scorer.score if scorer else {}, followed)
    return ValidatedArguments(name, estimator, data, splitter, routed.splitter.split)


def _route(name: str, estimator: Any, splitter: Any, scorer: Any, params: Mapping[str, Any]) -> Any:
    router = MetadataRouter(owner=name)
    parts = {
        "splitter": (splitter, "split"),
        "estimator": (estimator, "fit"),
        "scorer": (scorer, "score"),
    }
    for role, (part, method) in parts.items():
        if part is not None:
            router.add(
                method_mapping=MethodMapping().add(caller="fit", callee=method), **{role: part}
            )
    try:
        return process_routing(router, "fit", **params)
    except UnsetMetadataPassedError as error:
        # The router speaks of a fit method, which a function does not have.
        error.args = (str(error).replace(f"{name}.fit", name),)
        raise


def _left_out(candidate: int, split: int, like: FitResult | None) -> FitResult:
    nan = float("nan")
    score = dict.fromkeys(like.test, nan) if like and isinstance(like.test, dict) else nan
    return FitResult(candidate, split, score, score, nan, nan)
