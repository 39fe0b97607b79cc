"""Hands a fold to one stage after another, so that none sees what another wrote into it."""

from collections.abc import Hashable
from typing import Any, Protocol

import scipy.sparse
from sklearn.utils import get_tags

from foldwise._engine.execution.folds import Fold, cut_fold
from foldwise._engine.request import Data, Split
from foldwise._utils.typing import Estimator

# For all the folds that a process keeps. What rules make of them takes about as much again.
_KEPT_BYTES = 64 << 20


class FoldSource(Protocol):
    """Where a node's rows come from."""

    def take(self, private: bool) -> tuple[Fold, bool]:
        """Return the fold, and whether it is the caller's alone, as it is if `private`."""

    def memo(self) -> dict[Hashable, Any] | None:
        """Return the `Fold.memo` that later nodes on these rows will get, if there is one."""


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

    def memo(self) -> dict[Hashable, Any] | None:
        """Return the fold's memo, unless no other stage follows or the fold is large."""
        return None if self._owned or self._fold.nbytes > _KEPT_BYTES else self._fold.memo


class FoldCache:
    """Cuts folds from the data, and keeps the small ones, where cutting rivals fitting.

    `n_readers` is how many nodes read each. A large fold is cut anew for each fit: no slower than
    a copy, in half the memory.
    """

    def __init__(self, data: Data, train_scores: bool, n_readers: int) -> None:
        self._max_bytes = _KEPT_BYTES if n_readers > 1 else _KEPT_BYTES // 16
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
            if size > self._max_bytes:
                return fold, True
            if self._bytes + size > self._max_bytes:
                self._kept, self._bytes = {}, 0
            self._kept[index] = fold
            self._bytes += size
        return fold, False

    def memo(self, index: int) -> dict[Hashable, Any] | None:
        """Return the memo of a split's fold, if that is being kept."""
        fold = self._kept.get(index)
        return None if fold is None else fold.memo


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

    def memo(self) -> dict[Hashable, Any] | None:
        """Return the memo of the kept fold."""
        return None if self._pairwise is not None else self._fold_cache.memo(self._index)
