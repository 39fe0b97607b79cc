"""The splitters that we pick when `cv` leaves the choice to us."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import (
    GroupKFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    TimeSeriesSplit,
    check_cv,
)
from sklearn.utils.metadata_routing import get_routing_for_object

Rows = NDArray[np.intp]


def is_fold_count(cv: Any) -> bool:
    """Tell whether `cv` leaves the kind of split to us."""
    return cv is None or isinstance(cv, Integral)


def choose_splitter(cv: Any, y: Any, classifier: bool, groups: Any) -> Any:
    """Return scikit-learn's splitter for `cv`, or its equal that splits by group."""
    splitter = check_cv(cv, y, classifier=classifier)
    if groups is None or not is_fold_count(cv):
        return splitter
    n_groups = len(np.unique(np.asarray(groups)))
    if n_groups < splitter.n_splits:
        raise ValueError(
            f"cv={cv} asks for {splitter.n_splits} folds, each of whole groups, but there are only "
            f"{n_groups} groups. Ask for fewer folds, or leave out groups if rows are independent."
        )
    stratified = isinstance(splitter, StratifiedKFold)
    return (NonEmptyStratifiedGroupKFold if stratified else GroupKFold)(splitter.n_splits)


def ignores_groups(cv: Any) -> bool:
    """Tell whether `cv` is one of scikit-learn's splitters that take no notice of groups."""
    known = type(cv).__module__.startswith("sklearn.")
    return known and not get_routing_for_object(cv).consumes("split", ["groups"])


class NonEmptyStratifiedGroupKFold(StratifiedGroupKFold):  # type: ignore[misc]
    """scikit-learn's splits, but a fold that it leaves empty gets a group from another."""

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterator[tuple[Rows, Rows]]:
        """Yield the training and test rows of each fold."""
        tests = [test for _, test in super().split(X, y, groups)]
        codes = group_codes(groups)
        sizes, fold_of = np.bincount(codes), np.empty(codes.max() + 1, dtype=np.intp)
        for fold, test in enumerate(tests):
            fold_of[codes[test]] = fold
        for empty in [fold for fold, test in enumerate(tests) if not len(test)]:
            (spare,) = np.nonzero(fold_of == np.bincount(fold_of).argmax())
            fold_of[spare[sizes[spare].argmin()]] = empty
        for fold in range(len(tests)):
            held_out = fold_of[codes] == fold
            yield np.flatnonzero(~held_out), np.flatnonzero(held_out)


class GroupTimeSeriesSplit(TimeSeriesSplit):  # type: ignore[misc]
    """Splits forward in time, and trains on no row of a group that is tested."""

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Rows, Rows]]:
        """Yield the training and test rows of each split."""
        codes = group_codes(groups)
        for train, test in super().split(X):
            yield train[~np.isin(codes[train], codes[test])], test


def group_codes(groups: Any) -> Rows:
    """Return each row's group as a number from zero."""
    return np.unique(np.asarray(groups), return_inverse=True)[1].ravel()


def join_groups(first: Rows, second: Rows) -> Rows:
    """Return groups in which any two rows that share either number are together."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = first.max() + second.max() + 2
    links = coo_array((np.ones(len(first)), (first, second + first.max() + 1)), shape=(size, size))
    return np.asarray(connected_components(links, directed=False)[1][first])
