import pytest

from foldwise._engine.scheduling.runner_choice import (
    RunnerChoice,
    RunnerFacts,
    ThreadSafety,
    choose_runner,
)

SMALL, LARGE = 1_000, 10_000_000
BY_DEFAULT = {"n_workers": 1, "n_default_threads": 4}
TABLE = [
    ("UNKNOWN", SMALL, {"n_workers": 1}, "SERIAL"),
    ("RELEASES_GIL", LARGE, {"n_workers": 1}, "SERIAL"),
    ("IGNORES_OPENMP_THREADS", SMALL, BY_DEFAULT, "DEFAULT_THREADS"),
    ("RELEASES_GIL", SMALL, BY_DEFAULT, "SERIAL_WITH_THREADED_LOOPS"),
    ("UNKNOWN", LARGE, BY_DEFAULT, "SERIAL_WITH_THREADED_LOOPS"),
    ("IGNORES_ALL_THREADS", SMALL, {"holds_generator_lock": True}, "SERIAL"),
    ("UNKNOWN", SMALL, {}, "PROCESSES"),
    ("HOLDS_GIL", SMALL, {}, "SERIAL_THEN_PROCESSES"),
    ("HOLDS_GIL", LARGE, {}, "PROCESSES"),
    ("RELEASES_GIL", LARGE, {}, "THREADS"),
    ("RELEASES_GIL", SMALL, {"has_max_time": True}, "THREADS"),
    ("RELEASES_GIL", SMALL, {"has_fit_timeout": True, "n_workers": 1}, "PROCESSES"),
    ("HOLDS_GIL", SMALL, {"has_fit_timeout": True, "backend": "threading"}, "PROCESSES"),
    ("UNKNOWN", SMALL, {"has_fit_timeout": True, "backend": "dask", "is_posix": False}, "DASK"),
    ("RELEASES_GIL", SMALL, {"backend": "dask"}, "DASK"),
    ("UNKNOWN", SMALL, {"backend": "threading"}, "JOBLIB_THREADS"),
    ("RELEASES_GIL", SMALL, {"backend": "multiprocessing"}, "JOBLIB"),
    ("HOLDS_GIL", SMALL, {"backend": "other"}, "JOBLIB"),
    ("HOLDS_GIL", SMALL, {"is_posix": False}, "JOBLIB"),
    ("RELEASES_GIL", SMALL, {"is_posix": False}, "THREADS"),
    ("UNKNOWN", SMALL, {"in_joblib_worker": True, "backend": "threading"}, "SERIAL"),
    ("HOLDS_GIL", SMALL, {"in_joblib_worker": True, "backend": "threading"}, "JOBLIB_THREADS"),
    ("UNKNOWN", SMALL, {"parent_has_the_cores": True}, "SERIAL"),
    ("HOLDS_GIL", SMALL, {"parent_has_the_cores": True, "n_workers": 1}, "PARENT_THREADS"),
    ("RELEASES_GIL", SMALL, {"parent_has_the_cores": True, "has_max_time": True}, "SERIAL"),
]


@pytest.mark.parametrize(("safety", "n_values", "others", "expected"), TABLE)
def test_choice(safety, n_values, others, expected):
    facts = {"n_workers": 4, "thread_safety": ThreadSafety[safety], "n_values": n_values}
    assert choose_runner(RunnerFacts(**facts | others)) is RunnerChoice[expected]


def test_the_table_has_every_choice():
    assert {row[-1] for row in TABLE} == set(RunnerChoice.__members__)


def test_fit_timeout_needs_processes_that_can_be_killed():
    with pytest.raises(ValueError, match="needs Linux or macOS"):
        choose_runner(RunnerFacts(2, ThreadSafety.UNKNOWN, 1, has_fit_timeout=True, is_posix=False))
