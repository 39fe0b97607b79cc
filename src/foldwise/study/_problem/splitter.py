"""The splitter of a study.

A study does not leave its splits to `compare`. That chooses among scikit-learn's splitters from
`y` and `groups` alone, while a study also knows the order in time, the rows that repeat and its
time budget. It needs forward splits that keep equal times together, and any number of the folds.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from foldwise._utils.typing import ArrayLike, IntArray, MatrixLike

N_FOLDS = 5

type Split = tuple[IntArray, IntArray]


@dataclass
class StudySplitter:
    """Splits that keep rows of one group together, at random or forward in time.

    scikit-learn's grouped splitters take seconds on thousands of small groups, and its
    `TimeSeriesSplit` separates rows of the same time.

    Parameters
    ----------
    n_folds : int
        How many folds the groups are cut into, if there are enough. Each split validates on one.
    n_splits : int
        How many splits to make. Fewer than `n_folds` saves time; more repeats with a new shuffle.
    forward : bool
        Whether groups are times in order. Each split then trains on all before its fold.
    gap : int
        How many distinct times to leave out between training and validation.
    classes : {"", "some", "all"}
        Unless empty, stratify by class. Splits that train on one class are skipped, and with
        "all", so are those that lack any class on either side.
    seed : int
        Seeds the shuffles.

    Examples
    --------
    >>> days = [1, 1, 2, 3, 3, 4]
    >>> for train, test in StudySplitter(3, 2, forward=True).split(days, groups=days):
    ...     print(train, test)
    [0 1] [2]
    [0 1 2] [3 4 5]
    """

    n_folds: int
    n_splits: int
    forward: bool = False
    gap: int = 0
    classes: str = ""
    seed: int = 0

    def split(
        self, X: MatrixLike, y: ArrayLike = None, groups: ArrayLike = None
    ) -> Iterator[Split]:
        """Yield the training and validation rows of each split."""
        codes = np.arange(len(X)) if groups is None else np.unique(groups, return_inverse=True)[1]
        labels = np.asarray(y) if self.classes else np.zeros(len(codes), dtype=int)
        rng = np.random.default_rng(self.seed)
        splits = (
            self._forward_splits(codes) if self.forward else self._random_splits(codes, labels, rng)
        )
        usable = (split for split in splits if self._is_usable(labels, *split))
        chosen = [split for _, split in zip(range(self.n_splits), usable, strict=False)]
        return reversed(chosen) if self.forward else iter(chosen)

    def _forward_splits(self, groups: IntArray) -> Iterator[Split]:
        """Yield the latest split first."""
        edges = np.linspace(0, groups.max() + 1, self.n_folds + 1).astype(int)
        for start, stop in zip(edges[-2:0:-1], edges[:1:-1], strict=True):
            yield (
                np.flatnonzero(groups < start - self.gap),
                np.flatnonzero((start <= groups) & (groups < stop)),
            )

    def _random_splits(
        self, groups: IntArray, labels: IntArray, rng: np.random.Generator
    ) -> Iterator[Split]:
        # A group counts as its rarest class, which is the one that must reach every fold.
        rarity = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
        stratum = np.zeros(groups.max() + 1, dtype=int)
        np.maximum.at(stratum, groups, rarity)
        n_folds = self.n_folds
        if self.classes == "all":
            fewest = min(len(np.unique(groups[labels == label])) for label in np.unique(labels))
            n_folds = min(n_folds, max(fewest, 2))
        for _ in range(-(-self.n_splits // n_folds)):
            order = np.lexsort((rng.random(len(stratum)), -stratum))
            fold = (np.argsort(order) % n_folds)[groups]
            for test_fold in range(n_folds):
                yield np.flatnonzero(fold != test_fold), np.flatnonzero(fold == test_fold)

    def _is_usable(self, labels: IntArray, train: IntArray, test: IntArray) -> bool:
        if len(train) < 2 or not len(test):
            return False
        seen = [len(np.unique(labels[rows])) for rows in (train, test)]
        if self.classes == "all":
            return min(seen) == len(np.unique(labels)) > 1
        return not self.classes or seen[0] > 1


def sample_rows(labels: IntArray, max_rows: int, rng: np.random.Generator) -> IntArray:
    """Return about `max_rows` rows, in order, with each class in proportion and none lost."""
    if len(labels) <= max_rows:
        return np.arange(len(labels))
    members = (np.flatnonzero(labels == label) for label in np.unique(labels))
    share = max_rows / len(labels)
    drawn = [rng.permutation(rows)[: max(round(share * len(rows)), N_FOLDS)] for rows in members]
    return np.sort(np.concatenate(drawn))
