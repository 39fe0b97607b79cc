"""One thread budget, so that BLAS and OpenMP inside the fits never oversubscribe the cores."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from functools import cache, lru_cache
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "LOKY_MAX_CPU_COUNT",
)


@cache
def count_cores() -> int:
    """Return how many cores this process may use."""
    return int(joblib.cpu_count())


def count_workers(n_jobs: int | None) -> int:
    """Return how many workers `n_jobs` stands for under the active joblib back end."""
    return 1 if n_jobs == 1 else int(joblib.effective_n_jobs(n_jobs))


def threads_each(n_workers: int) -> int:
    """Return each worker's share of the cores: scikit-learn's figure, so its rounding too."""
    backend, _ = joblib.parallel.get_active_backend()
    return int(backend.inner_max_num_threads or max(count_cores() // n_workers, 1))


def worker_variables(n_workers: int) -> dict[str, str]:
    """Return the environment variables that hold a process to its share, or to the user's."""
    share = str(threads_each(n_workers))
    return {name: os.environ.get(name, share) for name in _VARIABLES}


def limit_threads(n_threads: int) -> AbstractContextManager[Any]:
    """Lower BLAS's thread count for the process, and OpenMP's for this thread, at once."""
    controller = _controller(len(sys.modules))
    greedy = [pool.filepath for pool in controller.lib_controllers if pool.num_threads > n_threads]
    if not greedy:
        return nullcontext()
    limiter: AbstractContextManager[Any] = controller.select(filepath=greedy).limit(
        limits=n_threads
    )
    return limiter


@lru_cache(maxsize=1)
def _controller(n_modules: int) -> ThreadpoolController:
    """Find the native libraries: slow, so repeated only after an import may have added one."""
    return ThreadpoolController()
