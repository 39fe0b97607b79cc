"""The one splitter of a study, for both of its levels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator

Rows = NDArray[np.intp]
# Into how many parts the rows are dealt for scoring, and a training fold for tuning.
N_FOLDS, N_INNER_FOLDS = 5, 4


@dataclass
class StudySplitter(BaseCrossValidator):  # type: ignore[misc]
    """Splits that keep rows of one group together, at random or forward in time.

    scikit-learn's grouped splitters take seconds on thousands of small groups, and its
    `TimeSeriesSplit` parts rows of the same moment.

    Parameters
    ----------
    parts : int
        Into how many parts the groups are dealt, if there are enough. Each split validates on one.
    count : int
        How many splits to make. Fewer than `parts` saves time; more deals them again.
    forward : bool
        Whether groups are moments in order. Each split then trains on all before its part.
    gap : int
        How many moments to leave out between training and validation.
    classes : {"", "some", "all"}
        Unless empty, spread each class over the parts. Splits are passed over that train on one
        class, or with "all", that lack any class on either side.
    most_rows : int, optional
        Train on a random sample of at most about this many rows, and validate on as many.
    seed : int
        Fixes the deal.

    Examples
    --------
    >>> days = [1, 1, 2, 3, 3, 4]
    >>> for train, test in Folds(3, 2, forward=True).split(days, groups=days):
    ...     print(train, test)
    [0 1] [2]
    [0 1 2] [3 4 5]
    """

    parts: int
    count: int
    forward: bool = False
    gap: int = 0
    classes: str = ""
    most_rows: int | None = None
    seed: int = 0

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Rows, Rows]]:
        """Yield the training and validation rows of each split."""
        units = np.arange(len(X)) if groups is None else np.unique(groups, return_inverse=True)[1]
        labels = np.asarray(y) if self.classes else np.zeros(len(units), dtype=int)
        random = np.random.default_rng(self.seed)
        splits = self._forward(units) if self.forward else self._dealt(units, labels, random)
        usable = (split for split in splits if self._is_usable(labels, *split))
        chosen = [split for _, split in zip(range(self.count), usable, strict=False)]
        for train, test in reversed(chosen) if self.forward else chosen:
            yield self._thin(train, labels, random), self._thin(test, labels, random)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return how many splits `split` yields."""
        return self.count if X is None else sum(1 for _ in self.split(X, y, groups))

    def _forward(self, units: Rows) -> Iterator[tuple[Rows, Rows]]:
        """Yield the latest split first."""
        edges = np.linspace(0, units.max() + 1, self.parts + 1).astype(int)
        for start, stop in zip(edges[-2:0:-1], edges[:1:-1], strict=True):
            yield (
                np.flatnonzero(units < start - self.gap),
                np.flatnonzero((start <= units) & (units < stop)),
            )

    def _dealt(
        self, units: Rows, labels: Rows, random: np.random.Generator
    ) -> Iterator[tuple[Rows, Rows]]:
        # A group counts as its rarest class, which is the one that must reach every part.
        rarity = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
        stratum = np.zeros(units.max() + 1, dtype=int)
        np.maximum.at(stratum, units, rarity)
        parts = self.parts
        if self.classes == "all":
            fewest = min(len(np.unique(units[labels == label])) for label in np.unique(labels))
            parts = min(parts, max(fewest, 2))
        for _ in range(-(-self.count // parts)):
            order = np.lexsort((random.random(len(stratum)), -stratum))
            part = (np.argsort(order) % parts)[units]
            for held in range(parts):
                yield np.flatnonzero(part != held), np.flatnonzero(part == held)

    def _is_usable(self, labels: Rows, train: Rows, test: Rows) -> bool:
        if len(train) < 2 or not len(test):
            return False
        seen = [len(np.unique(labels[rows])) for rows in (train, test)]
        if self.classes == "all":
            return min(seen) == len(np.unique(labels)) > 1
        return not self.classes or seen[0] > 1

    def _thin(self, rows: Rows, labels: Rows, random: np.random.Generator) -> Rows:
        if self.most_rows is None:
            return rows
        return rows[sample_rows(labels[rows], self.most_rows, random)]


def sample_rows(labels: Rows, most: int, random: np.random.Generator) -> Rows:
    """Return about `most` rows, in order, with each class in proportion and none lost."""
    if len(labels) <= most:
        return np.arange(len(labels))
    members = (np.flatnonzero(labels == label) for label in np.unique(labels))
    share = most / len(labels)
    drawn = [random.permutation(rows)[: max(round(share * len(rows)), N_FOLDS)] for rows in members]
    return np.sort(np.concatenate(drawn))
