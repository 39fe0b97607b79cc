"""The outer splits: chosen to suit the data, or the user's own, checked for leaks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, islice
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import type_of_target

from foldwise._engine import Split
from foldwise._splitters import choose_splitter, forward_gap, ignores_groups, is_fold_count
from foldwise._utils.typing import ArrayLike, Estimator, IntArray

FEW_ROWS, MANY_ROWS = 1_000, 100_000
_FEW_GROUPS = 20
_REPEATS = 3


@dataclass
class OuterSplits:
    """The outer splits of `n_rows` rows, which `groups` may label with numbers from zero."""

    splits: Sequence[Split]
    n_rows: int
    groups: IntArray | None = None

    @property
    def sizes(self) -> tuple[float, float]:
        """The mean numbers of training rows and of test rows."""
        train, test = np.mean(
            [(len(split.train), len(split.test)) for split in self.splits], axis=0
        )
        return float(train), float(test)

    @cached_property
    def tested(self) -> IntArray:
        """The test rows of one split after another."""
        return np.concatenate([split.test for split in self.splits])

    @cached_property
    def gap(self) -> int | None:
        """The rows left between training and test, if every split looks forward; else None."""
        return forward_gap((split.train, split.test) for split in self.splits)

    def only(self, folds: Sequence[int]) -> "OuterSplits":
        """Return some of the splits."""
        return OuterSplits([self.splits[fold] for fold in folds], self.n_rows, self.groups)

    def repeats(self) -> list[range]:
        """Return the splits in runs that test no row twice, such as the repeats of a k-fold."""
        starts, seen = [0], np.zeros(self.n_rows, dtype=bool)
        for fold, split in enumerate(self.splits):
            if seen[split.test].any() and fold - starts[-1] > 1:
                starts.append(fold)
                seen[:] = False
            seen[split.test] = True
        return list(map(range, starts, [*starts[1:], len(self.splits)]))

    def blocks(self, most: int) -> IntArray:
        """Divide `tested` among blocks that keep a row, a group or a stretch of time whole."""
        labels = self.tested if self.groups is None else self.groups[self.tested]
        distinct, codes = np.unique(labels, return_inverse=True)
        order = np.arange(len(distinct))
        if self.gap is None:
            np.random.default_rng(0).shuffle(order)
        return np.asarray(order[codes] * min(most, len(distinct)) // len(distinct))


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


def has_one_class_a_row(estimator: Estimator, y: ArrayLike) -> bool:
    """Tell whether this is classification of the usual kind."""
    return bool(is_classifier(estimator)) and type_of_target(y) in ("binary", "multiclass")


def most_folds(estimator: Estimator, y: ArrayLike, groups: ArrayLike, rows: IntArray) -> int:
    """Return into how many folds these rows can be split, and at least 2."""
    most = len(rows) if groups is None else len(np.unique(groups[rows]))
    if has_one_class_a_row(estimator, y):
        most = min(most, np.unique(np.ravel(y)[rows], return_counts=True)[1].max())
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
        elif n_rows < FEW_ROWS and most > 5 and (groups is None or n_independent >= _FEW_GROUPS):
            n_folds, n_splits = 5, 5 * _REPEATS
        else:
            n_folds = n_splits = min(10, most)
    splitter = cls(n_folds, shuffle=True, random_state=check_random_state(random_state))
    # The generator moves on, so each repeat is shuffled anew.
    yield from islice(chain.from_iterable(splitter.split(*rows) for _ in count()), n_splits)
