"""What a fit passes on to any run that starts inside it.

This is a thread-local variable because ``cross_val_score(search)`` calls ``search.fit``, which has
no parameter for it.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from foldwise._engine.request import Options
from foldwise._engine.seeding import FitSeed, derive_seed
from foldwise._utils.diagnostics import Crash
from foldwise._utils.threads import NestedThreadPool

_local = threading.local()


class Parallelism(NamedTuple):
    """How a round's tasks are spread.

    Attributes
    ----------
    n_workers : int
        The round's own workers.
    n_concurrent : int
        How many tasks share the machine's memory, those of parent runs included.
    cores_per_task : int
        Above 1 where worker processes outnumber the tasks, so that each has spare cores.
    remote : bool
        Whether the workers may be on other machines.
    by_default : bool
        Whether this run and its parents all leave ``n_jobs`` unset.
    """

    n_workers: int = 1
    n_concurrent: int = 1
    cores_per_task: int = 1
    remote: bool = False
    by_default: bool = True


@dataclass
class ParentFit:
    """The running fit, as a run inside it sees it.

    Attributes
    ----------
    alone : bool
        Whether no other thread of this process runs a task or the user's code meanwhile.
    deadline : float or None
        When the fit is abandoned, and with it any run inside.
    crashes : list of Crash
        Left by inner runs, for the outermost one to report.
    """

    fit_seed: FitSeed
    thread_pool: NestedThreadPool
    options: Options
    parallelism: Parallelism
    alone: bool
    deadline: float | None = None
    crashes: list[Crash] = field(default_factory=list)
    _n_runs: int = 0

    def next_seed(self) -> int:
        """Return the seed for one more run inside this fit."""
        self._n_runs += 1
        return derive_seed(self.fit_seed.seed, self._n_runs)

    def inherit(self, options: Options) -> Options:
        """Return an inner run's options, with this run's checkpoint and its ``exact=False``."""
        # On another machine, the checkpoint's path would name another file.
        checkpoint = None if self.parallelism.remote else self.options.checkpoint
        exact = options.exact and self.options.exact
        return replace(options, checkpoint=options.checkpoint or checkpoint, exact=exact)


def current_parent_fit() -> ParentFit | None:
    """Return the fit that this thread is inside, if any."""
    return getattr(_local, "fit", None)


@contextmanager
def as_parent_fit(fit: ParentFit) -> Iterator[None]:
    """Mark this thread as being inside `fit`."""
    previous, _local.fit = current_parent_fit(), fit
    try:
        yield
    finally:
        _local.fit = previous
