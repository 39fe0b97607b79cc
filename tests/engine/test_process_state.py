"""When a call returns, nothing of it runs, and no global differs."""

import csv
import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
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
from foldwise._runners import thread_limits
from foldwise._runners.processes import runner, shared_memory
from foldwise.tables.table import read_table
from tests.support.compare import assert_same_results, assert_same_search
from tests.support.estimators import Threshold, rows
from tests.support.fresh_process import python

pytestmark = pytest.mark.filterwarnings("ignore")
X, y = rows(2000)


def process_state():
    return {
        "threads": set(threading.enumerate()),
        "filters": list(warnings.filters),
        "showwarning": warnings.showwarning,
        "generator": np.random.get_bit_generator(),
        "pools": {
            each["filepath"]: each["num_threads"] for each in threadpoolctl.threadpool_info()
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
    rows = X
    if isinstance(endless, SVC):  # libsvm cannot be interrupted, so it must go to a process.
        monkeypatch.setattr(executor, "_BLOCKING_SECONDS", 0)
        rows = X @ X.T
    before = set(threading.enumerate())
    with pytest.raises(TimeoutError):
        GridSearchCV(endless, {}, max_time=0.5, n_jobs=n_jobs).fit(rows, y)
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


def test_thread_limits_hold_as_in_scikit_learn():
    code = """
import numpy as np, foldwise, sklearn.model_selection, threadpoolctl
from sklearn.neighbors import KNeighborsClassifier
rng = np.random.default_rng(0)
X, y = rng.integers(0, 2, (1500, 24)) * 1.0, rng.integers(0, 3, 1500)
def scores(library, n_jobs=None, **settings):
    search = library.GridSearchCV(KNeighborsClassifier(**settings), {"n_neighbors": [2, 7]}, cv=2)
    return search.set_params(n_jobs=n_jobs).fit(X, y).cv_results_["mean_test_score"].tolist()
def agree(**settings):
    return scores(foldwise, **settings) == scores(sklearn.model_selection, **settings)
two = scores(foldwise)
assert agree() and agree(n_jobs=2) and agree(weights=None, p=1)
with threadpoolctl.threadpool_limits(1):
    assert agree() and scores(foldwise) != two
"""
    done = python(code, env={**os.environ, "OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"})
    assert done.returncode == 0, done.stderr


def test_a_configured_limit_beats_the_environment():
    with joblib.parallel_config("loky", inner_max_num_threads=3):
        assert thread_limits.worker_variables(2)["OMP_NUM_THREADS"] == "3"


@pytest.mark.parametrize(
    "closing", ["os.closerange(0, 3)", "sys.stdout.close(); sys.stderr.close()"]
)
def test_closed_standard_streams_do_not_end_a_search(closing, tmp_path):
    done = python(f"""
import os, sys
from foldwise import GridSearchCV
from tests.support.estimators import Threshold, rows
class Loud(Threshold):
    def fit(self, X, y):
        os.write(1, b"fitting" * 9), os.write(2, b"fitting" * 9)
        return super().fit(X, y)
{closing}
search = GridSearchCV(Loud(), {{"cut": [0, 99]}}, n_jobs=2, verbose=3, refit=False).fit(*rows())
os._exit(10 + search.best_index_)
""")
    assert done.returncode == 10


@pytest.mark.parametrize("full_at", ["mkdtemp", "fdopen"])
def test_a_full_temporary_folder_does_not_end_a_search(full_at, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(
        shared_memory.tempfile if full_at == "mkdtemp" else shared_memory.os, full_at, full
    )
    assert_same_search(Threshold(), {"cut": [0, 1]}, *rows(20_000), n_jobs=2)


def test_an_unsupported_scikit_learn_is_named():
    done = python(
        "import sklearn; sklearn.__version__ = '1.5.2'; from foldwise import GridSearchCV"
    )
    assert "supports scikit-learn 1.8 and 1.9, but 1.5.2 is installed. Run" in done.stderr
