"""BLAS and OpenMP get the thread limits that they have under scikit-learn."""

import os

import joblib
import pytest

from foldwise._runners import thread_limits
from tests.support.fresh_process import python

pytestmark = pytest.mark.slow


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
        assert thread_limits.worker_thread_limits(2)["OMP_NUM_THREADS"] == "3"
