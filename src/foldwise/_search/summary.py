"""A fitted search in plain words, with a note where its grid may have been too narrow."""

from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np

from foldwise._utils.typing import Estimator, Params

# A random search's choice is at the edge if it is within this fraction of either end of its range.
_TAIL = 0.05
# Natural limits, by parameter name: the least count where it is not 1, and fractions up to 1.
_MINIMUMS = {"min_samples_split": 2, "max_leaf_nodes": 2, "num_leaves": 2}
_FRACTIONS = ("l1_ratio", "max_features", "max_samples", "subsample", "colsample_bytree")
# Numbers whose order says nothing about the model.
_UNORDERED = ("random_state", "seed", "n_jobs", "verbose")


class Edge(NamedTuple):
    """A parameter whose best value is the "lowest" or the "highest" of those tried."""

    name: str
    value: float
    side: str


class Summary(str):
    """A fitted search's summary: text, which a notebook shows with a table and a plot."""

    _search: Estimator

    def __new__(cls, search: Estimator) -> Self:
        """Describe `search`."""
        summary = super().__new__(cls, "\n".join(describe_search(search)))
        summary._search = search
        return summary

    def __getnewargs__(self) -> tuple[Any]:
        return (self._search,)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        from foldwise._report.notebook import search_html

        return search_html(self._search)


def describe_search(search: Estimator) -> Iterator[str]:
    """Yield the sentences that sum up a fitted search."""
    results = search.cv_results_
    yield f"Tried {len(results['params'])} candidates on {search.n_splits_} folds."
    if hasattr(search, "best_params_"):
        yield f"Best: {describe_params(search.best_params_)}."
    if hasattr(search, "best_score_"):
        remedy = "estimate()" if vars(search).get("_kept_folds") else "nested_cv"
        yield (
            f"Its mean score, {search.best_score_:.4g}, comes from the folds that picked it; "
            f"{remedy} gives one for new data."
        )
    yield from describe_edges(search)
    if failed := sum(notice.count for notice in getattr(search, "failures_", ())):
        yield f"{failed} of the fits failed; failures_ has the causes."
    if left_out := getattr(search, "n_left_out_", 0):
        yield f"{left_out} more were not finished."


def describe_params(params: Params) -> str:
    """Write parameters on one line."""
    pairs = [f"{name}={describe_value(value)}" for name, value in params.items()]
    return ", ".join(pairs) or "the estimator as it is"


def describe_value(value: object) -> str:
    """Write a parameter's value briefly."""
    if isinstance(value, float | np.floating):
        return f"{value:.4g}"
    return " ".join(str(value).split())


def describe_edges(search: Estimator) -> Iterator[str]:
    """Yield a sentence for each of `find_edges`."""
    for name, value, side in find_edges(search):
        further = "lower" if side == "lowest" else "higher"
        yield (
            f"{name}={describe_value(value)} is at the edge of the values tried: "
            f"{further} ones may do better."
        )


def find_edges(search: Estimator) -> Iterator[Edge]:
    """Yield the numeric parameters whose best value lies at an end that could be moved."""
    best = getattr(search, "best_params_", {})
    # Another part of the grid, such as another kernel's, may cover another range.
    comparable = [params for params in search.cv_results_["params"] if params.keys() == best.keys()]
    for name, value in best.items():
        if not is_number(value) or name.rpartition("__")[2] in _UNORDERED:
            continue
        side = _side(search, name, value, [params[name] for params in comparable])
        if side and not _is_limit(name.rpartition("__")[2], value, side):
            yield Edge(name, value, side)


def _side(search: Estimator, name: str, value: float, tried: list[Any]) -> str | None:
    """Return "lowest" or "highest" if `value` is at that end of the parameter's range."""
    space = getattr(search, "param_distributions", None)
    distribution = space.get(name) if isinstance(space, Mapping) else None
    if distribution is not None and hasattr(distribution, "cdf"):
        low, high = distribution.support()
        lowest, highest = (value == low, value == high)
        lowest |= distribution.cdf(value) <= _TAIL
        highest |= distribution.sf(value) <= _TAIL and not hasattr(distribution, "pmf")
    else:
        numbers = set(filter(is_number, tried))
        if len(numbers) < 3:
            return None  # Of two values, each is an edge.
        # None, as for max_depth, stands for no limit.
        unlimited = any(other is None for other in tried)
        lowest, highest = value == min(numbers), value == max(numbers) and not unlimited
    return "lowest" if lowest else "highest" if highest else None


def _is_limit(name: str, value: float, side: str) -> bool:
    """Tell whether the parameter cannot go further to that side."""
    is_integer = isinstance(value, Integral)
    if side == "highest":
        return bool(name in _FRACTIONS and value == 1) or bool(np.isinf(value))
    is_count = is_integer and name not in ("C", "alpha", "gamma")
    return bool(value == 0 or (is_count and value == _MINIMUMS.get(name, 1)))


def is_number(value: object) -> bool:
    """Tell whether a value is a real number and not a boolean."""
    return isinstance(value, Real) and not isinstance(value, bool)
