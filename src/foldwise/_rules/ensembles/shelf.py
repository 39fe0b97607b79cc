"""Keeps a fold's binned data for the groups that come later in the same process."""

import threading
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import joblib
import numpy as np

from foldwise.sharing.rule import Training
from foldwise.sharing.spec import Spec

_MAX_ITEMS = 32
_lock = threading.Lock()


@contextmanager
def borrowed(spec: Spec, training: Training, ignoring: Collection[str]) -> Iterator[dict[str, Any]]:
    """Lend the box of this fold and all but the `ignoring` parameters; it starts empty.

    A box has one holder at a time, and is kept only if that holder succeeds.
    """
    key = _identify(training), spec.key(ignoring)
    shelf: dict[Hashable, tuple[dict[str, Any], int]] = training.memo.setdefault(borrowed, {})
    with _lock:
        box, _ = shelf.pop(key, ({}, 0))
    yield box
    most_values = training.memory.cache_bytes // 4  # Binned, a value takes a byte or a few.
    with _lock:
        shelf[key] = box, _count_values(training.X)
        while len(shelf) > 1 and (
            len(shelf) > _MAX_ITEMS or sum(size for _, size in shelf.values()) > most_values
        ):
            del shelf[next(iter(shelf))]


def _identify(training: Training) -> Hashable:
    """Tell folds apart by their row numbers or, after a step, by their contents."""
    origin = training.origin
    rows = (training.X, training.y) if origin is None else np.asarray(origin.train)
    return training.seed, joblib.hash((rows, dict(training.fit_params)))


def _count_values(X: Any) -> int:
    return int(
        4 * X.nnz if hasattr(X, "nnz") else np.prod(getattr(X, "shape", None) or np.shape(X))
    )
