"""Hands a fold to one stage after another, so that none sees what another wrote into it."""

from typing import Protocol

import scipy.sparse
from sklearn.utils import get_tags

from foldwise._engine.execution.folds import Fold, cut_fold
from foldwise._engine.request import Data, Split
from foldwise._utils.typing import Estimator


class FoldSource(Protocol):
    """Where a node's rows come from."""

    def take(self, private: bool) -> tuple[Fold, bool]:
        """Return the fold, and whether it is the caller's alone, as it is if `private`."""


def fold_for_estimator(source: FoldSource, trusted: bool) -> tuple[Fold, bool]:
    """Take a fold for an estimator: its own copy, unless it is trusted to leave the rows alone."""
    fold, owned = source.take(private=not trusted)
    # Even well-behaved estimators sort a sparse matrix's indices in place.
    if not owned and scipy.sparse.issparse(fold.X):
        return source.take(private=True)
    return fold, owned


class StepOutputSource:
    """A step's output. If `owned`, the one stage that follows may have it without a copy."""

    def __init__(self, fold: Fold, owned: bool = False) -> None:
        self._fold, self._owned = fold, owned

    def take(self, private: bool) -> tuple[Fold, bool]:
        """Return the fold or a copy."""
        if private and not self._owned:
            return self._fold.copy(), True
        return self._fold, self._owned


class FoldCache:
    """Cuts folds from the data, and keeps the small ones, where cutting rivals fitting.

    A large fold is cut anew for each fit: no slower than a copy, in half the memory.
    """

    _KEPT_BYTES = 4 << 20

    def __init__(self, data: Data, train_scores: bool) -> None:
        self._data, self._train_scores = data, train_scores
        self._kept: dict[int, Fold] = {}
        self._bytes = 0

    def cut(
        self, index: int, split: Split, pairwise: Estimator | None, private: bool
    ) -> tuple[Fold, bool]:
        """Return a split's fold, as `FoldSource.take` does."""
        if private or pairwise is not None:
            return cut_fold(self._data, split, pairwise, self._train_scores), True
        fold = self._kept.get(index)
        if fold is None:
            fold = cut_fold(self._data, split, None, self._train_scores)
            size = fold.nbytes + 2048
            if size > self._KEPT_BYTES:
                return fold, True
            if self._bytes + size > self._KEPT_BYTES:
                self._kept, self._bytes = {}, 0
            self._kept[index] = fold
            self._bytes += size
        return fold, False


class SplitSource:
    """A split's own rows, for a candidate like `estimator`."""

    def __init__(
        self, fold_cache: FoldCache, index: int, split: Split, estimator: Estimator
    ) -> None:
        self._fold_cache, self._index, self._split = fold_cache, index, split
        self._pairwise = estimator if get_tags(estimator).input_tags.pairwise else None

    def take(self, private: bool) -> tuple[Fold, bool]:
        """Return the fold."""
        return self._fold_cache.cut(self._index, self._split, self._pairwise, private)
