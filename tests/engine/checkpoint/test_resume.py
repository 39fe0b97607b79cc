"""A run with a checkpoint computes only what is missing, and gives the same results."""

import importlib
import sqlite3
import sys
import time
from contextlib import closing

import numpy as np
import pytest
import sklearn
from scipy.stats import uniform
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import foldwise
from foldwise import GridSearchCV, HalvingRandomSearchCV, KFold, RandomizedSearchCV
from tests.support.checkpoints import count_stored_results, fit_slow_search, slow_search
from tests.support.compare import assert_same_results
from tests.support.estimators import Guesser, Threshold, notes, rows
from tests.support.fresh_process import python

pytestmark = pytest.mark.slow

X, y = rows()


@pytest.mark.parametrize("seed", range(20))
def test_a_killed_search_resumes_without_repeating_a_stored_fit(seed, spawn, log, path):
    rng = np.random.default_rng(seed)
    # The first two die while the file is being made; the others among the fits.
    n_fits = 0 if seed < 2 else rng.integers(1, 33)
    child = spawn(fit_slow_search, log, path)
    while child.is_alive() and not (path.exists() and len(notes(log)) >= n_fits):
        time.sleep(0.0005)
    time.sleep(rng.random() * 0.004)
    child.kill()
    child.join()
    n_before, n_stored = len(notes(log)), count_stored_results(path)
    assert n_stored >= n_before - 1
    resumed = slow_search(log, path).fit(X, y)
    n_checks = n_stored > 0  # The spot check repeats one stored fit.
    assert len(notes(log)) - n_before == 36 - n_stored + n_checks
    assert_same_results(resumed, slow_search(None, None).fit(X, y))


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


def test_whatever_could_change_a_result_is_in_its_key(log, path, monkeypatch):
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


def test_unseeded_draws_are_those_of_the_first_run(path):
    # The global generator is seeded only if no other thread runs, and Dask's tests leave some.
    done = python(f"from {__name__} import *; check_unseeded_draws({str(path)!r})")
    assert done.returncode == 0, done.stderr


def check_unseeded_draws(path):
    def search(n_iter, checkpoint):
        cv = KFold(3, shuffle=True)
        random_search = RandomizedSearchCV(
            Guesser(), {"bias": uniform()}, n_iter=n_iter, cv=cv, checkpoint=checkpoint
        )
        return random_search.fit(X, y)

    np.random.seed(0)
    unbroken = search(4, None)
    np.random.seed(0)
    assert_same_results(search(4, path), unbroken)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("DELETE FROM entries WHERE rowid > 8")
    assert_same_results(search(4, path), unbroken)
    assert search(6, path).cv_results_["params"][:4] == unbroken.cv_results_["params"]
    assert count_stored_results(path) == 18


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


def test_a_search_inside_another_run_stores_its_own_results(log, path):
    search = GridSearchCV(Threshold(log=log), {"cut": [0, 1, 2]}, cv=2)
    for _ in range(2):
        foldwise.cross_validate(search, X, y, cv=2, checkpoint=path, return_estimator=True)
    assert len(notes(log)) == 2 * 3 * 2 + 4 + 2


@pytest.mark.filterwarnings("ignore")
def test_an_unseeded_halving_search_resumes(tmp_path):
    search = HalvingRandomSearchCV(Ridge(), {"alpha": range(1, 999)}, checkpoint=tmp_path / "db")
    first = search.fit(*rows(200)).cv_results_["params"]
    assert search.fit(*rows(200)).cv_results_["params"] == first
    assert (search.plan_.n_fits, search.random_state) == (0, None)
