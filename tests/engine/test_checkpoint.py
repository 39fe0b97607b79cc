import importlib
import multiprocessing
import os
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn
from scipy.stats import uniform
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import foldwise
from foldwise import CheckpointError, GridSearchCV, KFold, RandomizedSearchCV
from foldwise._engine.checkpoint.keys import KeyMaker
from foldwise._engine.checkpoint.store import open_store
from tests.support.compare import assert_same_results
from tests.support.estimators import Guesser, Logged, Threshold, notes, rows

X, y = rows()


@pytest.fixture
def log(tmp_path):
    return str(tmp_path / "log")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cells.db"


def stored_cells(path):
    with closing(sqlite3.connect(path)) as db:
        query = "SELECT count(*) FROM entries WHERE CAST(value AS TEXT) LIKE '%fit_time%'"
        return (
            db.execute(query).fetchone()[0]
            if db.execute("PRAGMA user_version").fetchone()[0]
            else 0
        )


def slow_search(log, path):
    pipeline = make_pipeline(Logged(), Threshold(pause=0.002, log=log))
    return GridSearchCV(pipeline, {"threshold__cut": range(12)}, cv=3, refit=False, checkpoint=path)


def fit_slow_search(log, path):
    slow_search(log, path).fit(X, y)


@pytest.fixture(scope="module")
def spawn():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])

    def start(target, *arguments):
        process = context.Process(target=target, args=arguments)
        process.start()
        return process

    return start


@pytest.mark.parametrize("seed", range(20))
def test_a_killed_search_resumes_without_repeating_a_stored_cell(seed, spawn, log, path):
    rng = np.random.default_rng(seed)
    # The first two die while the file is being made; the others among the fits.
    n_fits = 0 if seed < 2 else rng.integers(1, 33)
    child = spawn(fit_slow_search, log, path)
    while child.is_alive() and not (path.exists() and len(notes(log)) >= n_fits):
        time.sleep(0.0005)
    time.sleep(rng.random() * 0.004)
    child.kill()
    child.join()
    n_before, n_stored = len(notes(log)), stored_cells(path)
    assert n_stored >= n_before - 1
    resumed = slow_search(log, path).fit(X, y)
    n_checks = n_stored > 0  # One stored cell of the user's code is fitted again.
    assert len(notes(log)) - n_before == 36 - n_stored + n_checks
    assert_same_results(resumed, slow_search(None, None).fit(X, y))


def test_two_processes_share_one_file(spawn, log, path):
    children = [spawn(fit_slow_search, log, path) for _ in range(3)]
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0, 0]
    assert stored_cells(path) == 36
    assert_same_results(slow_search(log, path).fit(X, y), slow_search(None, None).fit(X, y))


def test_a_widened_grid_computes_only_what_is_new(log, path):
    search = GridSearchCV(
        Threshold(log=log), {"cut": [1, 2]}, cv=3, refit=False, checkpoint=path
    ).fit(X, y)
    search.set_params(param_grid={"cut": [0, 1, 2], "pause": [0.0]}, n_jobs=2, error_score=0).fit(
        X, y
    )
    assert len(notes(log)) == 6 + 1 + 3
    assert_same_results(search, GridSearchCV(Threshold(), search.param_grid, cv=3).fit(X, y))


class Weighted(Threshold):
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y)


def test_whatever_could_change_a_cell_is_in_its_key(log, path, monkeypatch):
    def n_new_fits(X=X, y=y, cv=2, **keywords):
        before = len(notes(log))
        foldwise.cross_val_score(Weighted(log=log), X, y, cv=cv, checkpoint=path, **keywords)
        return len(notes(log)) - before

    nudged = X.copy()
    nudged[-1, -1] = np.nextafter(nudged[-1, -1], 9)
    assert [n_new_fits(), n_new_fits(X.copy())] == [2, 1]
    changes = [
        {"X": nudged},
        {"X": X.astype("f4")},
        {"y": 1 - y},
        {"cv": KFold(2, shuffle=True, random_state=0)},
    ]
    changes += [{"scoring": "f1"}, {"exact": False}]
    changes += [{"params": {"sample_weight": np.full(60, weight)}} for weight in (1.0, 2.0)]
    assert [n_new_fits(**change) for change in changes] == [2] * len(changes)
    with sklearn.config_context(transform_output="pandas"):
        assert n_new_fits() == 2
    monkeypatch.setattr(sklearn, "__version__", sklearn.__version__ + ".1")
    assert n_new_fits() == 2


MODULE = """
from sklearn.base import BaseEstimator, TransformerMixin
SCALE = {scale}
def helper(X):
    return X * SCALE + {shift}
class Base(TransformerMixin, BaseEstimator):
    sign = {sign}
    def fit(self, X, y=None):
        return self
class Step(Base):
    def transform(self, X):
        return helper(X) * self.sign
"""


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_an_edited_transformer_never_gets_a_stale_score(n_jobs, tmp_path, path, log, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    name = f"edited_{n_jobs}"
    edits = [(1, 0, 1), (-1.0, 0, 1), (-1.0, 0, -1), (-1.0, "X**3", -1)]
    for count, (scale, shift, sign) in enumerate(edits[: 2 if n_jobs else 4], 1):
        (tmp_path / f"{name}.py").write_text(MODULE.format(scale=scale, shift=shift, sign=sign))
        importlib.invalidate_caches()
        step = importlib.reload(importlib.import_module(name)).Step()
        expected = foldwise.cross_val_score(make_pipeline(step, Threshold()), X, y, cv=2)
        for n_checks in range(2):
            model = make_pipeline(step, Threshold(log=log))
            scores = foldwise.cross_val_score(model, X, y, cv=2, checkpoint=path, n_jobs=n_jobs)
            np.testing.assert_array_equal(scores, expected)
            assert len(notes(log)) == 3 * count - 1 + n_checks


def test_fingerprints_follow_content_and_code():
    def closure(value):
        return FunctionTransformer(lambda X: X + value)

    table = {"a": [1, 2], "b": ["x", None]}
    makers = [
        lambda: 1, lambda: 1.0, lambda: True, lambda: "1", lambda: [1], lambda: (1,),
        lambda: closure(1), lambda: closure(2), lambda: closure(np.ones(2)),
        lambda: np.log, lambda: np.exp, lambda: np.mean, lambda: np.median,
        lambda: pd.DataFrame(table), lambda: pd.DataFrame(table, index=[1, 0]),
        lambda: pd.DataFrame(table).rename(columns={"a": "c"}),
        lambda: pd.DataFrame(table).astype({"b": "category"}), lambda: pl.DataFrame(table),
        lambda: scipy.sparse.csr_array(X), lambda: scipy.sparse.csr_array(-X),
        lambda: X.copy(), lambda: np.asfortranarray(X), lambda: X[::2],
        lambda: np.random.RandomState(0), lambda: np.random.RandomState(1),
    ]  # fmt: skip
    first, second = ([KeyMaker()(make()) for make in makers] for _ in range(2))
    assert first == second
    assert len(set(first)) == len(makers)


def test_fingerprints_are_the_same_in_every_interpreter():
    code = """
from sklearn.metrics import get_scorer
from foldwise._engine.checkpoint.keys import KeyMaker
from tests.support.estimators import Threshold
class Mine(Threshold):
    def predict(self, X): return X in {"a", "b", "c", "d"}
print(KeyMaker()([Mine(), {"x", "y", "z"}, get_scorer("f1")]).hex())
"""
    root = Path(__file__).parents[2]
    digests = {
        subprocess.check_output(
            [sys.executable, "-c", code], cwd=root, env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(digests) == 1


def test_unseeded_draws_are_those_of_the_first_run(path):
    def search(n_iter, checkpoint):
        cv = KFold(3, shuffle=True)
        made = RandomizedSearchCV(
            Guesser(), {"bias": uniform()}, n_iter=n_iter, cv=cv, checkpoint=checkpoint
        )
        return made.fit(X, y)

    np.random.seed(0)
    unbroken = search(4, None)
    np.random.seed(0)
    assert_same_results(search(4, path), unbroken)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("DELETE FROM entries WHERE rowid > 8")
    assert_same_results(search(4, path), unbroken)
    assert search(6, path).cv_results_["params"][:4] == unbroken.cv_results_["params"]
    assert stored_cells(path) == 18


@pytest.mark.parametrize(
    ("function", "keywords"),
    [
        ("cross_val_predict", {}),
        ("cross_val_score", {}),
        ("learning_curve", {"shuffle": True, "train_sizes": [0.5, 1.0]}),
        ("permutation_test_score", {"n_permutations": 2, "random_state": None}),
        ("validation_curve", {"param_name": "cut", "param_range": [0, 5]}),
    ],
)
def test_every_function_resumes(function, keywords, log, path):
    def call():
        labels = np.array(["no", "yes"], dtype=object)[y]
        cv = KFold(2, shuffle=True)
        return getattr(foldwise, function)(
            Threshold(log=log), X, labels, cv=cv, checkpoint=path, **keywords
        )

    first, n_fits = call(), len(notes(log))
    np.testing.assert_equal(call(), first)
    assert len(notes(log)) == n_fits + 1


def test_a_search_inside_another_run_stores_its_own_cells(log, path):
    search = GridSearchCV(Threshold(log=log), {"cut": [0, 1, 2]}, cv=2)
    for _ in range(2):
        foldwise.cross_validate(search, X, y, cv=2, checkpoint=path, return_estimator=True)
    assert len(notes(log)) == 2 * 3 * 2 + 4 + 2


def spoil(path, how):
    if how == "text":
        path.write_text("a,b\n1,2\n")
        return
    if how != "foreign":
        slow_search(None, path).fit(X, y)
    content = path.read_bytes() if path.exists() else b""
    if how in ("foreign", "newer"):
        with closing(sqlite3.connect(path)) as db:
            db.execute("CREATE TABLE t (a)" if how == "foreign" else "PRAGMA user_version = 2")
    elif how == "cut short":
        path.write_bytes(content[: len(content) // 2 + 7])
    else:
        path.write_bytes(content.replace(b'"test": 0.', b'"test": 1.'))


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("text", "not a foldwise checkpoint"),
        ("foreign", "not a foldwise checkpoint"),
        ("newer", "format version 2.*Upgrade"),
        ("cut short", "damaged"),
        ("altered", "damaged"),
    ],
)
def test_a_bad_file_gets_a_clear_error_and_is_left_untouched(how, message, path):
    spoil(path, how)
    before = path.read_bytes()
    with pytest.raises(CheckpointError, match=message):
        slow_search(None, path).fit(X, y)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_folder_is_no_checkpoint(tmp_path):
    with pytest.raises(CheckpointError, match="cannot be opened"):
        slow_search(None, tmp_path).fit(X, y)


def fill_the_disk(path):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (120_000, 120_000))
    with pytest.warns(RuntimeWarning, match="cannot be written"):
        assert_same_results(slow_search(None, path).fit(X, y), slow_search(None, None).fit(X, y))


def test_a_full_disk_loses_no_stored_cell_and_not_the_run(spawn, path):
    slow_search(None, path).set_params(param_grid={"threshold__cut": [0, 1]}).fit(X, y)
    child = spawn(fill_the_disk, path)
    child.join()
    assert child.exitcode == 0
    assert 6 <= stored_cells(path) < 36
    assert_same_results(slow_search(None, path).fit(X, y), slow_search(None, None).fit(X, y))


def test_format_one_is_what_the_manual_says(path):
    with open_store(path) as store:
        store.put({b"key": b"value"})
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        assert db.execute("PRAGMA application_id").fetchone() == (0x666F6C64,)
        assert db.execute("SELECT key, value FROM entries").fetchall() == [(b"key", b"value")]


def test_a_global_that_shares_an_attributes_name_is_not_in_the_key():
    def digest(**scope):
        exec("def step(self): return self.model + shift", scope)
        return KeyMaker()(scope["step"])

    assert digest(model=1, shift=0) == digest(model=2, shift=0) != digest(model=1, shift=1)


@pytest.mark.parametrize("scope", [{}, {"__name__": "__main__"}, {"__name__": "statistics"}])
def test_code_without_a_file_of_its_own_is_still_the_users(scope):
    def digest(value):
        exec(f"class Step:\n def transform(self): return {value}", names := dict(scope))
        return KeyMaker()(names["Step"])

    assert digest(1) == digest(1) != digest(2)


def test_functions_that_all_call_each_other_are_each_visited_once():
    def digest(value):
        calls = " + ".join(f"f{at}()" for at in range(30))
        source = "".join(f"def f{at}(): return {calls}\n" for at in range(29))
        exec(f"{source}def f29(): return f0() + {value}", scope := {})
        return KeyMaker()(scope["f0"])

    assert digest(1) == digest(1) != digest(2)
