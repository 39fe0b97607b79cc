"""From a validation function's arguments to the engine's request, and back."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sklearn.base import clone
from sklearn.utils import indexable

from foldwise._compat import _check_groups_routing_disabled
from foldwise._engine import Data, FitResult, Options, RequestedOutputs, Run, Split, warn_left_out
from foldwise._search.routing import is_routing_enabled, resolve_cv, route_for_function
from foldwise._utils.process_state import print_if_open
from foldwise._utils.typing import ArrayLike, Estimator, MatrixLike, Params, Scorer, Splitter
from foldwise.sharing.spec import clones_differ


@dataclass
class ValidatedArguments:
    """An estimator, its data, and how the rows are split."""

    name: str
    estimator: Estimator
    data: Data
    cv: Splitter
    split_params: Params

    def splits(self, run: Run) -> Iterator[Split]:
        """Yield the splits, one at a time."""
        for train, test in run.checkpoint.splitter(self.cv).split(
            self.data.X, self.data.y, **self.split_params
        ):
            yield Split(train, test)

    def count_splits(self) -> int:
        """Return the number of splits, or 1 for a splitter that does not tell."""
        try:
            return int(self.cv.get_n_splits(self.data.X, self.data.y, **self.split_params))
        except AttributeError, TypeError, ValueError:
            return 1

    def evaluate(
        self,
        run: Run,
        splits: Iterable[Split],
        n_splits: int,
        candidates: Sequence[Params] = ({},),
    ) -> list[list[FitResult]]:
        """Return the results by candidate and split; those that ran out of time score NaN."""
        start = time.monotonic()
        if clones_differ(self.estimator):
            rows = self._evaluate_clones(run, splits, candidates)
        else:
            rows = run.evaluate(self.estimator, candidates, splits, n_splits)
        results = [result for row in rows for result in row]
        warn_left_out(results.count(None), len(results), "fits", run.options.max_time)
        if run.options.verbose:
            print_if_open(
                f"[{self.name}] {time.monotonic() - start:.1f} s for {run.plan}", sys.stderr
            )
        done = next((result for result in results if result is not None), None)
        return [
            [result or _left_out(candidate, split, done) for split, result in enumerate(row)]
            for candidate, row in enumerate(rows)
        ]

    def _evaluate_clones(
        self, run: Run, splits: Iterable[Split], candidates: Sequence[Params]
    ) -> list[list[FitResult | None]]:
        """Give each fit a clone of its own, in scikit-learn's order."""
        rows: list[list[FitResult | None]] = [[] for _ in candidates]
        for index, split in enumerate(splits):
            for candidate, params in enumerate(candidates):
                ((result,),) = run.evaluate(clone(self.estimator), [params], [split], 1)
                rows[candidate].append(result and replace(result, candidate=candidate, split=index))
        return rows

    def run(self, requested: RequestedOutputs, options: Options) -> Run:
        """Return a run on this data."""
        return Run(self.data, requested, options)


def validate_arguments(
    name: str,
    estimator: Estimator,
    rows: tuple[MatrixLike, ArrayLike, ArrayLike],
    cv: Any,
    scorer: Scorer | None,
    params: Params | None,
    by_group: bool = True,
) -> ValidatedArguments:
    """Check and route the arguments of the function `name`; `rows` is ``(X, y, groups)``.

    Unless `by_group`, the groups go to the splitter and have no other effect.
    """
    _check_groups_routing_disabled(rows[2])
    X, y, groups = indexable(*rows)
    params = params or {}
    routing = is_routing_enabled()
    followed = (params.get("groups") if routing else groups) if by_group else None
    splitter, followed = resolve_cv(cv, estimator, X, y, followed)
    if not routing:
        data = Data(X, y, params, groups=followed)
        return ValidatedArguments(name, estimator, data, splitter, {"groups": groups})
    routed = route_for_function(name, estimator, splitter, scorer, params)
    data = Data(X, y, routed.estimator.fit, routed.scorer.score if scorer else {}, followed)
    return ValidatedArguments(name, estimator, data, splitter, routed.splitter.split)


def _left_out(candidate: int, split: int, like: FitResult | None) -> FitResult:
    nan = float("nan")
    score = dict.fromkeys(like.test, nan) if like and isinstance(like.test, dict) else nan
    return FitResult(candidate, split, score, score, nan, nan)
