"""When a call returns, none of its threads or fits is running, and no global state has changed."""

import csv
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from lightgbm import LGBMClassifier
from sklearn import model_selection
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.svm import SVC, LinearSVC
from xgboost import XGBClassifier

import foldwise
from foldwise import GridSearchCV, cross_val_score
from foldwise._engine import progress
from foldwise._engine.execution import executor
from foldwise._runners.processes import runner
from foldwise.tables.table import read_table
from tests.support.compare import assert_same_results, assert_same_search
from tests.support.estimators import Threshold, rows
from tests.support.fresh_process import python

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
X, y = rows(2000)


def process_state():
    return {
        "threads": set(threading.enumerate()),
        "filters": list(warnings.filters),
        "showwarning": warnings.showwarning,
        "generator": np.random.get_bit_generator(),
        "pools": {
            pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()
        },
        "csv": csv.field_size_limit(),
    }


SEARCHES = [
    (RandomForestClassifier(random_state=0), {"n_estimators": [2, 9]}, 2),
    (LogisticRegression(max_iter=2), {"C": [1, 2]}, None),
    (LinearSVC(dual=True, max_iter=30, random_state=0), {"C": [1, 2, 4]}, None),
    (SGDClassifier(random_state=0), {"alpha": [1e-4, 1e-2]}, None),
    (Threshold(trouble="warn"), {"cut": [0, 1]}, 2),
]


def test_searches_in_several_threads_agree_and_leave_no_trace(monkeypatch):
    def run(case, library=foldwise):
        model, grid, n_jobs = case
        return library.GridSearchCV(model, grid, refit=False, n_jobs=n_jobs).fit(X, y)

    expected = [run((model, grid, None), model_selection) for model, grid, _ in SEARCHES]
    monkeypatch.delenv("OPENBLAS_NUM_THREADS")
    with threadpoolctl.threadpool_limits(2):
        before = process_state()
        with ThreadPoolExecutor(5) as threads:
            found = list(threads.map(run, SEARCHES * 3))
        assert process_state() == before
    for ours, theirs in zip(found, expected * 3, strict=True):
        assert_same_results(ours, theirs)


def test_another_threads_random_numbers_go_on_undisturbed():
    drawn, turn, done = [], threading.Semaphore(0), threading.Semaphore(0)

    class Waiting(Threshold):
        def fit(self, X, y):
            turn.release()
            assert done.acquire(timeout=60)
            return super().fit(X, y)

    def draw():
        for _ in range(4):
            assert turn.acquire(timeout=60)
            drawn.append(np.random.normal())
            done.release()

    np.random.seed(0)
    other = threading.Thread(target=draw)
    other.start()
    GridSearchCV(Waiting(), {"cut": [0, 1]}, cv=2, refit=False).fit(X, y)
    other.join()
    assert drawn == np.random.RandomState(0).normal(size=4).tolist()


def test_scikit_learns_unseeded_estimators_repeat_beside_another_thread():
    def scores(n_jobs):
        np.random.seed(0)
        return cross_val_score(SGDClassifier(), X, y, n_jobs=n_jobs).tolist()

    with ThreadPoolExecutor(1) as other:
        assert other.submit(scores, None).result() == scores(2)


def test_the_progress_bar_and_reading_a_table_leave_no_trace(monkeypatch, tmp_path):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "is_interactive", lambda: True)
    (tmp_path / "table.csv").write_text("a,b\n1,2\n3,4\n")
    before = process_state()
    cross_val_score(Threshold(pause=0.01), X, y)
    read_table(tmp_path / "table.csv")
    assert process_state() == before


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize(
    "endless",
    [
        HistGradientBoostingClassifier(max_iter=10**7, early_stopping=False),
        XGBClassifier(n_estimators=10**7),
        LGBMClassifier(n_estimators=10**7, verbose=-1, min_child_weight=0),
        RandomForestClassifier(10**6, n_jobs=2),
        SVC(kernel="precomputed", C=1e300),
    ],
    ids=lambda model: type(model).__name__,
)
def test_max_time_ends_a_fit_and_leaves_no_thread(endless, n_jobs, monkeypatch):
    data = X
    if isinstance(endless, SVC):  # libsvm cannot be interrupted, so it must go to a process.
        monkeypatch.setattr(executor, "_BLOCKING_SECONDS", 0)
        data = X @ X.T
    before = set(threading.enumerate())
    with pytest.raises(TimeoutError):
        GridSearchCV(endless, {}, max_time=0.5, n_jobs=n_jobs).fit(data, y)
    assert set(threading.enumerate()) == before


def test_a_fit_that_is_moved_to_a_process_gives_the_same_scores(monkeypatch):
    moved, run_one = [], runner.ProcessRunner.run_one
    monkeypatch.setattr(executor, "_BLOCKING_SECONDS", 0)
    monkeypatch.setattr(
        runner.ProcessRunner, "run_one", lambda *given: moved.append(1) or run_one(*given)
    )
    assert_same_search(LogisticRegression(), {"max_iter": [2, 9]}, X, y, cv=2)
    assert len(moved) == 3


def test_ctrl_c_in_libsvm_returns_and_the_interpreter_exits_cleanly():
    done = python("""
import _thread, threading, numpy as np, psutil, scipy.sparse, signal
from sklearn.svm import SVR
from foldwise import cross_val_score
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(60_000, 8))
timer = threading.Timer(3, _thread.interrupt_main)
timer.start()
try:
    cross_val_score(SVR(C=1e6), scipy.sparse.csr_array(X), X[:, 0] * X[:, 1])
except KeyboardInterrupt:
    timer.join()
    print(threading.active_count(), psutil.Process().children())
""")
    assert (done.returncode, done.stdout) == (0, "1 []\n"), done.stderr
