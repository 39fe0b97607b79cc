"""Boosters on binned columns, and the cache through which their groups share a fold's bins."""

import threading
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any, ClassVar, TypeAlias

import joblib
import numpy as np

from foldwise._compat import _openmp_effective_n_threads
from foldwise._rules.ensembles.base import EnsembleRule
from foldwise._utils.typing import MatrixLike
from foldwise.sharing.rule import Terms, Training
from foldwise.sharing.spec import Spec

# A library's own objects, under names that its rule chooses.
CacheEntry: TypeAlias = dict[str, Any]

_MAX_ENTRIES = 32
# A rough estimate. Up to this size, fits on one thread each beat one fit at a time on all.
_MAX_VALUES_FOR_ONE_THREAD = 2_000_000
_lock = threading.Lock()


class BinnedRule(EnsembleRule):
    """A booster on binned columns, whose groups share a fold's bins too.

    Attributes
    ----------
    after_binning : frozenset of str
        The parameters that have no effect on the bins.
    """

    after_binning: ClassVar[frozenset[str]]

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Add the bins, if the grid sets a parameter that needs another fit on the same ones."""
        refitted = (self.after_binning - {self.iterations_param}).intersection(specs[0].overrides)
        bins = "each fold is binned once" if refitted else ""
        return "; ".join(filter(None, [super().savings(specs, terms), bins]))

    def depends_on_threads(self, specs: Sequence[Spec], shape: tuple[int, int]) -> bool:
        """Tell whether the data is so large that one fit keeps all the cores busy."""
        return shape[0] * shape[1] > _MAX_VALUES_FOR_ONE_THREAD

    def refits(self, spec: Spec, terms: Terms) -> bool:
        """Leave the refit to the estimator: a lone fit has nothing to share."""
        return False


def allowed_threads(n_jobs: Any) -> Any:
    """Return a booster's ``n_jobs`` within this thread's share of the cores.

    Beyond it, the threads of fits that run side by side would spin on one another.
    """
    share = _openmp_effective_n_threads()
    return (
        share
        if n_jobs is None or (isinstance(n_jobs, Integral) and not 0 < int(n_jobs) < share)
        else n_jobs
    )


@contextmanager
def cached_bins(spec: Spec, training: Training, ignoring: Collection[str]) -> Iterator[CacheEntry]:
    """Yield the cache entry for this fold and all but the `ignoring` parameters; empty if new.

    The entry is out of the cache during the block, so one thread uses it at a time. It is put back
    only if the block succeeds, and then the least recently used entries may be evicted.
    """
    key = _fold_key(training), spec.key(ignoring)
    cache: dict[Hashable, tuple[CacheEntry, int]] = training.memo.setdefault(cached_bins, {})
    with _lock:
        entry, _ = cache.pop(key, ({}, 0))
    yield entry
    max_values = training.memory.cache_bytes // 4  # Binned, a value takes a byte or a few.
    with _lock:
        cache[key] = entry, _count_values(training.X)
        while len(cache) > 1 and (
            len(cache) > _MAX_ENTRIES or sum(size for _, size in cache.values()) > max_values
        ):
            del cache[next(iter(cache))]


def _fold_key(training: Training) -> Hashable:
    """Tell folds apart by their row numbers or, after a pipeline step, by their contents."""
    origin = training.origin
    rows = (training.X, training.y) if origin is None else np.asarray(origin.train)
    return training.seed, joblib.hash((rows, dict(training.fit_params)))


def _count_values(X: MatrixLike) -> int:
    if hasattr(X, "nnz"):
        return int(4 * X.nnz)
    return int(np.prod(getattr(X, "shape", None) or np.shape(X)))
