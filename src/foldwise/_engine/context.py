"""What a fit passes on to any search that runs inside it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from foldwise._engine.request import Options
from foldwise._engine.seeding import FitSeed, derive_seed
from foldwise._utils.diagnostics import Crash
from foldwise._utils.threads import NestedThreadPool

_local = threading.local()


@dataclass
class ParentFit:
    """The running fit: its seed, the threads at hand, and its run's options and width.

    `cores` above 1 means that the fit has a worker process and that many cores to itself.
    At `deadline` the fit is abandoned, and with it any run inside. Such a run leaves its
    `crashes` here, for the outermost one to report.
    """

    fit_seed: FitSeed
    thread_pool: NestedThreadPool
    options: Options
    n_workers: int
    cores: int
    n_concurrent: int
    alone: bool
    deadline: float | None = None
    crashes: list[Crash] = field(default_factory=list)
    _runs: int = 0

    def next_seed(self) -> int:
        """Return the seed for one more run inside this fit."""
        self._runs += 1
        return derive_seed(self.fit_seed.seed, self._runs)


def current_parent_fit() -> ParentFit | None:
    """Return the fit that this thread is inside, if any."""
    return getattr(_local, "fit", None)


@contextmanager
def as_parent_fit(fit: ParentFit) -> Iterator[None]:
    """Mark this thread as being inside `fit`."""
    outer, _local.fit = current_parent_fit(), fit
    try:
        yield
    finally:
        _local.fit = outer
