"""A fitted search in plain words, with a note where its grid may have been too narrow."""

from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np

# A random search's choice is at the edge if it is within this share of either end of its range.
_TAIL = 0.05
# Values below which, or above which, the parameter of that name cannot go.
_FLOORS = {"min_samples_split": 2, "max_leaf_nodes": 2, "num_leaves": 2}
_SHARES = ("l1_ratio", "max_features", "max_samples", "subsample", "colsample_bytree")
_NOT_SCALES = ("random_state", "seed", "n_jobs", "verbose")


class Edge(NamedTuple):
    """A parameter whose best value is the "lowest" or the "highest" of those tried."""

    name: str
    value: Any
    side: str


class Summary(str):
    """A fitted search's summary: text, which a notebook shows with a table and a plot."""

    _search: Any

    def __new__(cls, search: Any) -> Self:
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


def describe_search(search: Any) -> Iterator[str]:
    """Yield the sentences that sum up a fitted search."""
    results = search.cv_results_
    yield f"Tried {len(results['params'])} candidates on {search.n_splits_} folds."
    if hasattr(search, "best_params_"):
        yield f"Best: {describe_params(search.best_params_)}."
    if hasattr(search, "best_score_"):
        yield (
            f"Its mean score, {search.best_score_:.4g}, comes from the folds that picked it; "
            "nested_cv gives one for new data."
        )
    yield from describe_edges(search)
    if failed := sum(notice.count for notice in getattr(search, "failures_", ())):
        yield f"{failed} of the fits failed; failures_ has the causes."
    if left_out := getattr(search, "n_left_out_", 0):
        yield f"{left_out} more were not finished."


def describe_params(params: Mapping[str, Any]) -> str:
    """Write parameters on one line."""
    pairs = [f"{name}={describe_value(value)}" for name, value in params.items()]
    return ", ".join(pairs) or "the estimator as it is"


def describe_value(value: Any) -> str:
    """Write a parameter's value briefly."""
    if isinstance(value, float | np.floating):
        return f"{value:.4g}"
    return " ".join(str(value).split())


def describe_edges(search: Any) -> Iterator[str]:
    """Yield a sentence for each of `find_edges`."""
    for name, value, side in find_edges(search):
        further = "lower" if side == "lowest" else "higher"
        yield (
            f"{name}={describe_value(value)} is at the edge of the values tried: "
            f"{further} ones may do better."
        )


def find_edges(search: Any) -> Iterator[Edge]:
    """Yield the numeric parameters whose best value lies at an end that could be moved."""
    best = getattr(search, "best_params_", {})
    # Another part of the grid, such as another kernel's, may cover another range.
    peers = [each for each in search.cv_results_["params"] if each.keys() == best.keys()]
    for name, value in best.items():
        if not is_number(value) or name.rpartition("__")[2] in _NOT_SCALES:
            continue
        side = _side(search, name, value, [each[name] for each in peers])
        if side and not _is_limit(name.rpartition("__")[2], value, side):
            yield Edge(name, value, side)


def _side(search: Any, name: str, value: Any, tried: list[Any]) -> str | None:
    space = getattr(search, "param_distributions", None)
    drawn = space.get(name) if isinstance(space, Mapping) else None
    if drawn is not None and hasattr(drawn, "cdf"):
        low, high = drawn.support()
        lowest, highest = (value == low, value == high)
        lowest |= drawn.cdf(value) <= _TAIL
        highest |= drawn.sf(value) <= _TAIL and not hasattr(drawn, "pmf")
    else:
        numbers = set(filter(is_number, tried))
        if len(numbers) < 3:
            return None  # Of two values, each is an edge.
        # None, as for max_depth, stands for no limit.
        unlimited = any(each is None for each in tried)
        lowest, highest = value == min(numbers), value == max(numbers) and not unlimited
    return "lowest" if lowest else "highest" if highest else None


def _is_limit(name: str, value: Any, side: str) -> bool:
    whole = isinstance(value, Integral)
    if side == "highest":
        return bool(name in _SHARES and value == 1) or bool(np.isinf(value))
    counts = whole and name not in ("C", "alpha", "gamma")
    return bool(value == 0 or (counts and value == _FLOORS.get(name, 1)))


def is_number(value: Any) -> bool:
    """Tell whether a value lies on a scale."""
    return isinstance(value, Real) and not isinstance(value, bool)
