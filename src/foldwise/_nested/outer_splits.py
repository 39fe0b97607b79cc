"""The outer splits: chosen to suit the data, or the user's own, checked for leaks."""

from collections.abc import Iterator
from itertools import chain, count, islice
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from foldwise._engine import Split
from foldwise._out_of_fold.splits import OuterSplits
from foldwise._splitters import choose_splitter, has_one_class_a_row, ignores_groups, is_fold_count
from foldwise._utils.typing import ArrayLike, Estimator, IntArray

FEW_ROWS, MANY_ROWS = 1_000, 100_000
_FEW_GROUPS = 20


def draw_splits(
    cv: Any, estimator: Estimator, rows: tuple[Any, Any, Any], n_rows: int, random_state: Any
) -> Iterator[Split]:
    """Yield the outer splits of ``rows = (X, y, groups)``, as arrays of positions."""
    X, y, groups = rows
    if is_fold_count(cv):
        pairs = _default_splits(cv, estimator, rows, n_rows, random_state)
    else:
        if groups is not None and not isinstance(cv, model_selection.PredefinedSplit):
            require_grouped(cv, "cv")
        pairs = model_selection.check_cv(cv).split(X, y, groups)
    everything = np.arange(n_rows)
    for pair in pairs:
        train, test = (everything[np.asarray(part) if len(part) else slice(0)] for part in pair)
        yield Split(train, test)


def check_splits(outer_splits: OuterSplits) -> None:
    """Raise if a split is empty, or tests on rows or groups that it trained on."""
    if not outer_splits.splits:
        raise ValueError("cv gave no splits. If it is a generator, it may have been used up.")
    labels = np.arange(outer_splits.n_rows) if outer_splits.groups is None else outer_splits.groups
    unit = "rows" if outer_splits.groups is None else "groups"
    for fold, split in enumerate(outer_splits.splits):
        if not len(split.train) or not len(split.test):
            raise ValueError(f"Split {fold} has no training rows or no test rows. Use fewer folds.")
        if np.isin(labels[split.test], labels[split.train]).any():
            raise ValueError(
                f"Split {fold} has the same {unit} in training and in test, so its score would "
                f"be too good. Pass a number of folds as cv, or splits that keep {unit} apart."
            )


def require_grouped(cv: Any, where: str) -> None:
    """Raise if `cv` is one of scikit-learn's splitters that take no notice of groups."""
    if ignores_groups(cv):
        raise ValueError(
            f"groups were given, but {where} is a {type(cv).__name__}, which ignores them: a "
            "group's rows would be in both training and test. Pass a number of folds, or a "
            "splitter such as GroupKFold."
        )


def most_folds(estimator: Estimator, y: ArrayLike, groups: ArrayLike, rows: IntArray) -> int:
    """Return into how many folds these rows can be split, and at least 2."""
    most = len(rows) if groups is None else len(np.unique(groups[rows]))
    if has_one_class_a_row(estimator, y):
        most = min(most, int(np.unique(np.ravel(y)[rows], return_counts=True)[1].max()))
    return max(int(most), 2)


def _default_splits(
    n_folds: int | None,
    estimator: Estimator,
    rows: tuple[Any, Any, Any],
    n_rows: int,
    random_state: Any,
) -> Iterator[Any]:
    """Yield shuffled folds, stratified and grouped where that applies."""
    _, y, groups = rows
    cls = type(
        choose_splitter(2 if n_folds is None else n_folds, y, is_classifier(estimator), groups)
    )
    n_splits = n_folds
    if n_folds is None:
        n_independent = n_rows if groups is None else len(np.unique(groups))
        most = most_folds(estimator, y, groups, np.arange(n_rows))
        if n_independent >= MANY_ROWS:
            n_folds, n_splits = 5, 1
        elif most > 5 and (groups is None or n_independent >= _FEW_GROUPS):
            n_folds, n_splits = 5, 5 * (3 if n_rows < FEW_ROWS else 2)
        else:
            n_folds = n_splits = min(10, most)
    splitter = cls(n_folds, shuffle=True, random_state=check_random_state(random_state))
    # The generator moves on, so each repeat is shuffled anew.
    yield from islice(chain.from_iterable(splitter.split(*rows) for _ in count()), n_splits)
