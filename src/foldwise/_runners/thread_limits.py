"""Limits the threads of BLAS and OpenMP, so that parallel fits do not oversubscribe the cores."""

import ctypes
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, lru_cache

import joblib
from threadpoolctl import LibController, ThreadpoolController

from foldwise._compat import _openmp_effective_n_threads
from foldwise._compat.runners import _parallel_backends, lightgbm_library
from foldwise._utils.process_state import SharedContext

LIMIT_VARIABLES = (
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


def count_default_threads() -> int:
    """Return how many threads a run may use without ``n_jobs``: as many as OpenMP gets here.

    That follows ``OMP_NUM_THREADS``, which workers are given too, ``threadpool_limits`` and a
    container's quota. joblib's threads have no share of their own, and so get one.
    """
    backend, _ = joblib.parallel.get_active_backend()
    if backend.nesting_level and "OMP_NUM_THREADS" not in os.environ:
        return 1
    return min(int(_openmp_effective_n_threads()), count_cores())


def joblib_on_this_machine() -> AbstractContextManager[object]:
    """Keep a library's own ``Parallel`` calls local: a cluster would take even those of one job."""
    backend, _ = joblib.parallel.get_active_backend()
    is_local = type(backend).__module__ == _parallel_backends.__name__
    return nullcontext() if is_local else joblib.parallel_config(backend="loky", n_jobs=1)


def worker_thread_limits(n_workers: int) -> dict[str, str]:
    """Return each worker's thread limits, the same as in scikit-learn's joblib workers.

    Variables that the user has set are kept, unless ``inner_max_num_threads`` is configured.
    """
    backend, _ = joblib.parallel.get_active_backend()
    if backend.inner_max_num_threads:
        return dict.fromkeys(LIMIT_VARIABLES, str(backend.inner_max_num_threads))
    share = str(max(count_cores() // n_workers, 1))
    return {name: os.environ.get(name, share) for name in LIMIT_VARIABLES}


def current_variables() -> dict[str, str]:
    """Return the variables under which a new process has this thread's limits."""
    limits = {_variable_for(pool): str(pool.num_threads) for pool in _thread_pools()}
    return {**limits, "OMP_NUM_THREADS": str(_openmp_effective_n_threads())}


def set_thread_limits(variables: Mapping[str, str]) -> None:
    """Limit BLAS in this process, and OpenMP in this thread, as `variables` would a worker's.

    A library whose variable is absent is left as it is.
    """
    for pool in _thread_pools():
        if _variable_for(pool) not in variables:
            continue
        setting = variables[_variable_for(pool)].partition(",")[0].strip()
        count = int(setting) if setting.isdigit() and int(setting) else count_cores()
        count = count if pool.user_api == "openmp" else min(count, count_cores())
        if count != pool.num_threads:
            pool.set_num_threads(count)


@contextmanager
def thread_limits(variables: Mapping[str, str]) -> Iterator[None]:
    """Apply `set_thread_limits` for a while. Calls in several threads may overlap."""
    openmp_counts = [
        (pool, pool.num_threads) for pool in _thread_pools() if pool.user_api == "openmp"
    ]
    with _blas_restored():
        try:
            set_thread_limits(variables)
            with _lightgbm_capped():
                yield
        finally:
            _restore(openmp_counts)


@SharedContext
@contextmanager
def _blas_restored() -> Iterator[None]:
    """Restore BLAS's thread counts, which unlike OpenMP's belong to the whole process."""
    before = [(pool, pool.num_threads) for pool in _thread_pools() if pool.user_api != "openmp"]
    try:
        yield
    finally:
        _restore(before)


@SharedContext
@contextmanager
def _lightgbm_capped() -> Iterator[None]:
    """Hold every call of LightGBM to this thread's OpenMP limit, which it ignores by default.

    Its number of threads is one variable for the whole process. A call that raises it, even to
    predict, crashes a fit in another thread whose buffers were made for fewer.
    """
    if (library := lightgbm_library()) is None:
        yield
        return
    before = ctypes.c_int()
    library.LGBM_GetMaxThreads(ctypes.byref(before))
    library.LGBM_SetMaxThreads(int(_openmp_effective_n_threads()))
    try:
        yield
    finally:
        library.LGBM_SetMaxThreads(before)


def _restore(counts: list[tuple[LibController, int]]) -> None:
    for pool, count in counts:
        if count != pool.num_threads:
            pool.set_num_threads(count)


def _variable_for(pool: LibController) -> str:
    name = f"{pool.internal_api.upper()}_NUM_THREADS"
    if pool.user_api == "openmp":
        return "OMP_NUM_THREADS"
    return name if name in LIMIT_VARIABLES else "OPENBLAS_NUM_THREADS"  # FlexiBLAS, for one.


def _thread_pools() -> list[LibController]:
    return list(_controller(len(sys.modules)).lib_controllers)


@lru_cache(maxsize=1)
def _controller(n_modules: int) -> ThreadpoolController:
    """Find the native libraries: slow, so repeated only after an import may have added one."""
    return ThreadpoolController()
