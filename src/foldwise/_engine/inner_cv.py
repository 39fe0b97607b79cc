"""Brings the groups to every ``cv`` inside an estimator, past wrappers that would drop them.

For the length of a fit, each ``cv`` is replaced by a splitter that knows the groups of the rows
being fitted, and of every training set that it or another such splitter cuts from them. It tells
which of these it has been handed by their number and their targets.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold, GroupShuffleSplit
from sklearn.utils.metadata_routing import get_routing_for_object

from foldwise._compat import _num_samples, validate_parameter_constraints
from foldwise._compat.parameters import _parameter_constraints
from foldwise._splitters import (
    choose_splitter,
    group_codes,
    ignores_groups,
    is_fold_count,
    join_groups,
)
from foldwise._utils.nesting import HoldsSearch
from foldwise._utils.typing import ArrayLike, Estimator, IntArray, MatrixLike
from foldwise.sharing.spec import all_estimators_in, estimators_in, library_name

# scikit-learn's wrappers that may hand on as many rows as they got, but other ones.
_RESAMPLING = ("AdaBoost", "Bagging", "IterativeImputer", "OneVsOne", "RANSAC", "SelfTraining")


class _KnownRows(NamedTuple):
    """Some rows' groups, and the order of their targets, which survives encoding and scaling."""

    groups: ArrayLike
    ranks: IntArray | None


def cv_holders(value: Any) -> list[Any]:
    """Return the estimators in `value`, at any depth, that have a parameter ``cv``."""
    return [each for each in all_estimators_in(value) if _has_cv(each)]


@contextmanager
def groups_inside(estimator: Estimator, y: ArrayLike, groups: ArrayLike) -> Iterator[None]:
    """Surround a fit of rows with these targets and groups: no inner split parts a group."""
    bound = [] if groups is None else list(_find(estimator, keeps_rows=True))
    if not bound:
        yield
        return
    known = [_KnownRows(np.asarray(groups), _ranks(y))]
    try:
        for holder, keeps_rows in bound:
            _check_takes_splitter(holder)
            holder.cv = GroupedSplitter(holder, known, keeps_rows)
        yield
    except Exception as error:
        names = ", ".join(sorted({type(holder).__name__ for holder, _ in bound}))
        error.add_note(f"As groups were given, the cv of {names} was a splitter that follows them.")
        raise
    finally:
        for each in all_estimators_in(estimator):  # Fitted clones hold the splitter too.
            for name, value in vars(each).items():
                if isinstance(value, GroupedSplitter):
                    vars(each)[name] = value.cv


class GroupedSplitter:
    """Stands in for an estimator's `cv`, and splits as that would if it were given the groups."""

    def __init__(self, holder: Estimator, known: list[_KnownRows], keeps_rows: bool) -> None:
        self.cv = holder.cv
        self._name, self._known, self._keeps_rows = type(holder).__name__, known, keeps_rows
        inner = getattr(holder, "estimator", None)
        self._classifier = any(_classifies(each) for each in (holder, inner))
        self._seed = getattr(holder, "random_state", None)

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # Clones must learn of the training sets that are cut after they were made.

    def __repr__(self) -> str:
        return f"GroupedSplitter({self.cv!r})"

    def get_metadata_routing(self) -> Any:
        """Ask for what the splitter that does the work asks for."""
        return get_routing_for_object(self.cv if hasattr(self.cv, "split") else GroupKFold())

    def get_n_splits(
        self, X: MatrixLike = None, y: ArrayLike = None, groups: ArrayLike = None, **params: Any
    ) -> int:
        """Return how many splits `split` yields."""
        groups = self.groups_of(X, y) if groups is None and X is not None else groups
        return int(self._splitter(y, groups).get_n_splits(X, y, groups, **params))

    def split(
        self, X: MatrixLike, y: ArrayLike = None, groups: ArrayLike = None, **params: Any
    ) -> Iterator[Any]:
        """Yield the training and test rows of each split."""
        groups = self.groups_of(X, y) if groups is None else np.asarray(groups)
        splitter, ranks = self._splitter(y, groups), _ranks(y)
        splits = list(splitter.split(X, y, None if ignores_groups(splitter) else groups, **params))
        for train, _ in splits:
            self._known.append(
                _KnownRows(groups[train], None if ranks is None else _ranks(ranks[train]))
            )
        return iter(splits)

    def groups_of(self, X: MatrixLike, y: ArrayLike) -> Any:
        """Return the groups of these rows. If several sets look alike, keep all theirs whole."""
        ranks, n_rows = _ranks(y), _num_samples(X)
        as_many = [each for each in self._known if len(each.groups) == n_rows]
        alike = [e for e in as_many if ranks is not None and np.array_equal(e.ranks, ranks)]  # type: ignore[arg-type]
        found = [each.groups for each in alike or (as_many if self._keeps_rows else [])]
        if not found:
            raise ValueError(
                f"groups were given, but they cannot reach the cv of {self._name}: a step or a "
                "wrapper before it resamples or reorders the rows. Move that inside it, or tune "
                "from the outside, as in GridSearchCV(wrapper, {'estimator__C': ...})."
            )
        if all(np.array_equal(each, found[0]) for each in found):
            return found[0]
        return reduce(join_groups, map(group_codes, found))

    def _splitter(self, y: ArrayLike, groups: ArrayLike) -> Any:
        if isinstance(self.cv, float):  # A threshold's share of the rows to be tuned on.
            return GroupShuffleSplit(1, test_size=self.cv, random_state=self._seed)
        n_groups = 5 if groups is None else len(np.unique(groups))
        cv = max(min(5, n_groups), 2) if self.cv is None else self.cv
        return choose_splitter(cv, y, self._classifier, groups)


def _find(estimator: Estimator, keeps_rows: bool) -> Iterator[tuple[Any, bool]]:
    """Yield each estimator whose cv to replace, and whether all above it keep rows in order."""
    if _has_cv(estimator) and _is_replaceable(estimator):
        yield estimator, keeps_rows
        if isinstance(estimator, HoldsSearch):
            return  # A search of ours brings the groups further in by itself.
    library, name = library_name(type(estimator))
    keeps_rows &= library in ("sklearn", "foldwise") and not name.startswith(_RESAMPLING)
    for inner in estimators_in(getattr(estimator, "__dict__", None)):
        yield from _find(inner, keeps_rows)


def _has_cv(estimator: Estimator) -> bool:
    return "cv" in getattr(estimator, "__dict__", ()) and hasattr(estimator, "get_params")


def _is_replaceable(holder: Estimator) -> bool:
    """Tell whether its cv is a splitter, or stands for one; not "prefit", nor fixed rows."""
    cv, share = holder.cv, type(holder).__name__ == "TunedThresholdClassifierCV"
    is_splitter = hasattr(cv, "split") and not isinstance(cv, str | GroupedSplitter)
    return is_splitter or is_fold_count(cv) or (share and isinstance(cv, float))


def _check_takes_splitter(holder: Estimator) -> None:
    name = type(holder).__name__
    try:
        constraints = _parameter_constraints(holder, {})
        validate_parameter_constraints(constraints, {"cv": GroupKFold()}, name)
    except ValueError:
        raise ValueError(
            f"groups were given, but this release of {name} takes no splitter as cv, so its folds "
            "would part them. Upgrade scikit-learn, or use another estimator in its place."
        ) from None
    space = getattr(holder, "param_grid", None) or getattr(holder, "param_distributions", [])
    keys = (key for grid in ([space] if hasattr(space, "keys") else space) for key in grid)
    if not isinstance(holder, HoldsSearch) and any(k.split("__")[-1] == "cv" for k in keys):
        raise ValueError(
            f"groups were given, but they cannot reach a cv that is set by the grid of {name}. "
            "Import the search from foldwise."
        )


def _classifies(estimator: object) -> bool:
    return hasattr(estimator, "__sklearn_tags__") and bool(is_classifier(estimator))


def _ranks(y: ArrayLike) -> IntArray | None:
    """Return each target's place among the distinct ones, by the first column of several."""
    values = np.asarray(y)
    if not values.ndim:  # None, or sparse.
        return None
    return group_codes(values.reshape(len(values), -1)[:, 0])
