"""Chooses where a round runs: a pure function of stated facts."""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import Literal

Backend = Literal["loky", "threading", "multiprocessing", "dask", "other"]

# Trusted work on at most this many values may end before worker processes could start.
_SMALL_DATA = 500_000


class ThreadSafety(IntEnum):
    """Whether work may run in the caller's process, and would gain from threads there.

    Each level implies those below. The last two say that results stay the same if OpenMP, or BLAS
    as well, gets fewer threads than scikit-learn would give it.
    """

    UNKNOWN = 0
    HOLDS_GIL = 1
    RELEASES_GIL = 2
    IGNORES_OPENMP_THREADS = 3
    IGNORES_ALL_THREADS = 4


class RunnerChoice(Enum):
    """Where a round's tasks run."""

    SERIAL = auto()
    SERIAL_WITH_THREADED_LOOPS = auto()  # One task at a time, whose rule may spread its loops.
    THREADS = auto()  # With BLAS and OpenMP limited as in worker processes.
    JOBLIB_THREADS = auto()  # Without limits, as joblib's threading back end has none.
    DEFAULT_THREADS = auto()  # For n_jobs=None, with only those limits that change no result.
    PARENT_THREADS = auto()  # Those that the parent run leaves idle.
    SERIAL_THEN_PROCESSES = auto()  # In this thread until the workers are ready.
    PROCESSES = auto()
    DASK = auto()
    JOBLIB = auto()


@dataclass(frozen=True)
class RunnerFacts:
    """All that the choice depends on.

    Attributes
    ----------
    n_default_threads : int
        The threads that may be used without being asked for; 1 unless ``n_jobs`` is None.
    n_values : int
        Rows times columns.
    backend : str
        joblib's active back end; ``"loky"`` is its default.
    in_joblib_worker : bool
        Whether the call was made by one of joblib's workers, in which it offers threads alone.
    parent_has_the_cores : bool
        Whether the call was made by one of several concurrent fits of another run.
    holds_generator_lock : bool
        Whether it was made by a fit that keeps liblinear from other threads, which would wait.
    """

    n_workers: int
    thread_safety: ThreadSafety
    n_values: int
    n_default_threads: int = 1
    backend: Backend = "loky"
    has_fit_timeout: bool = False
    has_max_time: bool = False
    in_joblib_worker: bool = False
    parent_has_the_cores: bool = False
    holds_generator_lock: bool = False
    is_posix: bool = True


def choose_runner(facts: RunnerFacts) -> RunnerChoice:
    """Return the choice of the first row that applies."""
    trusted = facts.thread_safety > ThreadSafety.UNKNOWN
    releases_gil = facts.thread_safety >= ThreadSafety.RELEASES_GIL
    by_default = facts.n_default_threads > 1
    ignores_threads = facts.thread_safety >= ThreadSafety.IGNORES_OPENMP_THREADS
    on_dask, is_default = facts.backend == "dask", facts.backend == "loky"
    if facts.has_fit_timeout and not (facts.is_posix or on_dask):
        raise ValueError("fit_timeout needs Linux or macOS. Leave it out, or use max_time.")
    table = (
        # Only a process can be stopped.
        (facts.has_fit_timeout and on_dask, RunnerChoice.DASK),
        (facts.has_fit_timeout, RunnerChoice.PROCESSES),
        (facts.holds_generator_lock, RunnerChoice.SERIAL),
        # Its own deadline would cancel the parent's threads too.
        (facts.parent_has_the_cores and facts.has_max_time, RunnerChoice.SERIAL),
        (facts.parent_has_the_cores and trusted, RunnerChoice.PARENT_THREADS),
        (facts.parent_has_the_cores, RunnerChoice.SERIAL),
        (by_default and ignores_threads, RunnerChoice.DEFAULT_THREADS),
        (by_default, RunnerChoice.SERIAL_WITH_THREADED_LOOPS),
        (facts.n_workers == 1, RunnerChoice.SERIAL),
        (facts.in_joblib_worker and not trusted, RunnerChoice.SERIAL),
        (facts.backend == "threading", RunnerChoice.JOBLIB_THREADS),
        (on_dask, RunnerChoice.DASK),
        (is_default and releases_gil, RunnerChoice.THREADS),
        (not (is_default and facts.is_posix), RunnerChoice.JOBLIB),
        (trusted and facts.n_values <= _SMALL_DATA, RunnerChoice.SERIAL_THEN_PROCESSES),
    )
    return next((choice for applies, choice in table if applies), RunnerChoice.PROCESSES)
