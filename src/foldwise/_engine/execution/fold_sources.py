"""Hands a fold to one stage after another, so that none sees what another wrote into it."""

import os
import threading
from collections.abc import Hashable
from typing import Any, Protocol

import scipy.sparse
from sklearn.utils import get_tags

from foldwise._engine.execution.folds import Fold, cut_fold
from foldwise._engine.request import Data, Split
from foldwise._utils.typing import Estimator
from foldwise.sharing.memory import MemoryBudget

# The bytes of folds that are kept where one node alone reads them, for its plain fits if need be.
_SMALL_FOLDS = 4 << 20
# A schedule has at most this many splits under way, so an earlier one's fold is not read again.
OPEN_SPLITS = 64


def _kept_bytes() -> int:
    """Return the room for kept folds. What rules make of them takes about as much again."""
    return MemoryBudget.for_worker(os.cpu_count() or 1, 0).cache_bytes // 2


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
        return None if self._owned or self._fold.nbytes > _kept_bytes() // 4 else self._fold.memo


class FoldCache:
    """Cuts folds from the data, and keeps some, since cutting and validating may rival fitting.

    `n_readers` is how many nodes read each. A fold for which there is no room is cut anew for each
    fit: no slower than a copy, in half the memory.
    """

    def __init__(self, data: Data, train_scores: bool, n_readers: int) -> None:
        self._max_bytes = _kept_bytes() if n_readers > 1 else _SMALL_FOLDS
        self._data, self._train_scores = data, train_scores
        self._sizes: dict[int, int] = {}
        self._lock = threading.Lock()
        self._kept: dict[int, Fold] = {}

    def cut(
        self, index: int, split: Split, pairwise: Estimator | None, private: bool
    ) -> tuple[Fold, bool]:
        """Return a split's fold, as `FoldSource.take` does."""
        if private or pairwise is not None:
            return cut_fold(self._data, split, pairwise, self._train_scores), True
        fold = self._kept.get(index)
        if fold is None:
            fold = cut_fold(self._data, split, None, self._train_scores)
            if not self._keep(index, fold):
                return fold, True
        return fold, False

    def _keep(self, index: int, fold: Fold) -> bool:
        with self._lock:
            for stale in [i for i in self._kept if i <= index - OPEN_SPLITS]:
                del self._kept[stale], self._sizes[stale]
            size = fold.nbytes
            if has_room := size + sum(self._sizes.values()) <= self._max_bytes:
                self._kept[index], self._sizes[index] = fold, size
        return has_room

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
