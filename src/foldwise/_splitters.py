"""Chooses a splitter when `cv` is a number or None, and keeps groups of rows together."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import (
    GroupKFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    TimeSeriesSplit,
    check_cv,
)
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.multiclass import type_of_target

from foldwise._utils.typing import ArrayLike, Estimator, IntArray, MatrixLike


def is_fold_count(cv: object) -> bool:
    """Tell whether `cv` gives at most a number of folds, and no splitter."""
    return cv is None or isinstance(cv, Integral)


def choose_splitter(cv: object, y: ArrayLike, classifier: bool, groups: ArrayLike) -> Any:
    """Return scikit-learn's splitter for `cv`, or its counterpart that splits by group."""
    splitter = check_cv(cv, y, classifier=classifier)
    if groups is None or not is_fold_count(cv):
        return splitter
    n_splits, n_groups = splitter.get_n_splits(), len(np.unique(np.asarray(groups)))
    if n_groups < n_splits:
        raise ValueError(
            f"cv={cv} asks for {n_splits} folds, each of whole groups, but there are only "
            f"{n_groups} groups. Ask for fewer folds, or leave out groups if rows are independent."
        )
    cls = NonEmptyStratifiedGroupKFold if isinstance(splitter, StratifiedKFold) else GroupKFold
    return cls(n_splits)


def ignores_groups(cv: object) -> bool:
    """Tell whether `cv` is one of scikit-learn's splitters that take no notice of groups."""
    known = type(cv).__module__.startswith("sklearn.")
    return known and not get_routing_for_object(cv).consumes("split", ["groups"])


class NonEmptyStratifiedGroupKFold(StratifiedGroupKFold):  # type: ignore[misc]
    """`StratifiedGroupKFold` without empty test sets.

    Each one that it leaves empty gets the smallest group of the test set with the most groups.
    """

    def split(
        self, X: MatrixLike, y: ArrayLike, groups: ArrayLike = None
    ) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield the training and test rows of each split."""
        test_sets = [test for _, test in super().split(X, y, groups)]
        codes = group_codes(groups)
        sizes, fold_of = np.bincount(codes), np.empty(codes.max() + 1, dtype=np.intp)
        for fold, test in enumerate(test_sets):
            fold_of[codes[test]] = fold
        for empty in [fold for fold, test in enumerate(test_sets) if not len(test)]:
            (donors,) = np.nonzero(fold_of == np.bincount(fold_of).argmax())
            fold_of[donors[sizes[donors].argmin()]] = empty
        for fold in range(len(test_sets)):
            held_out = fold_of[codes] == fold
            yield np.flatnonzero(~held_out), np.flatnonzero(held_out)


class GroupTimeSeriesSplit(TimeSeriesSplit):  # type: ignore[misc]
    """Splits forward in time, and trains on no row of a group that is tested."""

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def split(
        self, X: MatrixLike, y: ArrayLike = None, groups: ArrayLike = None
    ) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield the training and test rows of each split."""
        codes = group_codes(groups)
        for train, test in super().split(X):
            yield train[~np.isin(codes[train], codes[test])], test


def forward_gap(splits: Iterable[tuple[IntArray, IntArray]]) -> int | None:
    """Return the rows left between training and test, if every split looks forward; else None."""
    gap = min(
        int(test.min() - train.max()) - 1 if len(train) and len(test) and test.dtype != bool else -1
        for train, test in splits
    )
    return gap if gap >= 0 else None


def group_codes(groups: ArrayLike) -> IntArray:
    """Return each row's group as a number from zero."""
    return np.unique(np.asarray(groups), return_inverse=True)[1].ravel()


def join_groups(first: IntArray, second: IntArray) -> IntArray:
    """Merge two `group_codes`: rows that share a group in either one end up together."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = first.max() + second.max() + 2
    links = coo_array((np.ones(len(first)), (first, second + first.max() + 1)), shape=(size, size))
    return np.asarray(connected_components(links, directed=False)[1][first])


def has_one_class_a_row(estimator: Estimator, y: ArrayLike) -> bool:
    """Tell whether this is classification of the usual kind."""
    return bool(is_classifier(estimator)) and type_of_target(y) in ("binary", "multiclass")
