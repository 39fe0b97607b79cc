"""One budget for the memory that shared work takes beyond what plain fits would."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
import scipy.sparse

from foldwise._utils.typing import ArrayLike, MatrixLike

# A rough allowance for each worker, thread or process. scikit-learn's own workers take about
# 130 MB, and 200 more for an SVM.
_MAX_BYTES = 448 << 20
# Of the memory that the process may use, for all workers together.
_SHARE_OF_LIMIT = 0.25
_CGROUPS = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class MemoryBudget:
    """What one worker may hold for a rule.

    Attributes
    ----------
    n_bytes : int
        The worker's share of the run's budget.
    n_scored : int
        How many rows each model will predict: the test rows, and the training rows if scored.

    Examples
    --------
    >>> MemoryBudget(n_bytes=28 << 20, n_scored=1000).batch_size(n_outputs=3)
    43
    """

    n_bytes: int = _MAX_BYTES
    n_scored: int = 1

    @classmethod
    def for_worker(cls, n_workers: int, n_scored: int) -> Self:
        """Return the budget of one of `n_workers` on this machine.

        Parameters
        ----------
        n_workers : int
            How many share the run's budget.
        n_scored : int
            How many rows each model will predict.

        Returns
        -------
        MemoryBudget
            One worker's share.
        """
        share = _SHARE_OF_LIMIT * memory_limit() / min(n_workers, os.cpu_count() or 1)
        return cls(int(min(_MAX_BYTES, share)), n_scored)

    @property
    def cache_bytes(self) -> int:
        """Room for what a rule keeps to save time, such as rows of an SVM's kernel matrix."""
        return self.n_bytes * 3 // 4

    @property
    def batch_bytes(self) -> int:
        """Room for one array of a batch of models. Predicting and scoring hold several such."""
        return self.n_bytes // 28

    def batch_size(self, n_outputs: int = 1, classes: ArrayLike = None, own_values: int = 0) -> int:
        """Return how many models may predict together, and at least one.

        Parameters
        ----------
        n_outputs : int, default=1
            How many numbers a model works out for each row.
        classes : ndarray, optional
            The labels, which as long strings take more room than the numbers.
        own_values : int, default=0
            How many numbers each model holds besides.

        Returns
        -------
        int
            The size of a batch.
        """
        per_row = max(8 * n_outputs, getattr(classes, "itemsize", 0))
        return max(self.batch_bytes // (per_row * self.n_scored + 8 * own_values + 1), 1)


def count_bytes(value: MatrixLike) -> int:
    """Return roughly the size of an array, a frame or a list, in constant time."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    if scipy.sparse.issparse(value):
        return 12 * int(value.nnz)
    if hasattr(value, "shape"):
        return 8 * int(np.prod(value.shape))
    return 8 * len(value) if isinstance(value, list) else 0


@cache
def memory_limit() -> float:
    """Return the machine's memory or, if lower, the limit of this process's container."""
    limits = [float("inf")]
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError):
        limits += cgroup_limits(Path("/proc/self/cgroup").read_text(), _CGROUPS)
    return min(limits)


def cgroup_limits(membership: str, root: Path) -> list[int]:
    """Return the memory limits of these control groups and of their parents, in either version."""
    limits = []
    for line in membership.splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        path = Path(group.lstrip("/"))
        for folder in (path, *path.parents):
            with suppress(OSError, ValueError):  # Not mounted here, or "max".
                limits.append(int((root / controllers / folder / name).read_text()))
    return limits
