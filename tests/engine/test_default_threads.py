"""With ``n_jobs=None``, work whose result does not depend on threads uses the allowed cores."""

import os
import threading

import numpy as np
import pytest
from sklearn import model_selection
from sklearn.datasets import load_digits, make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from threadpoolctl import threadpool_info, threadpool_limits

import foldwise
from foldwise._compat import scipy_blas
from foldwise._engine.scheduling import placement
from foldwise._rules.linear import RidgeRule
from foldwise._rules.linear.solvers import lbfgs
from foldwise._rules.trees import ForestRule, data
from foldwise._runners.thread_limits import count_cores, count_default_threads
from tests.support.compare import assert_same_search
from tests.support.estimators import Threshold, notes, rows

FOREST, DATA = RandomForestClassifier(5, random_state=0), make_classification(300, random_state=0)


@pytest.fixture
def _two_cores(monkeypatch):
    monkeypatch.setattr(placement, "count_default_threads", lambda: 2)


def watch_fits(monkeypatch, rule, action):
    fit = rule.fit
    monkeypatch.setattr(rule, "fit", lambda *args: (action(), fit(*args))[1])


@pytest.mark.usefixtures("_two_cores")
def test_folds_run_side_by_side_even_beside_an_invalid_candidate(monkeypatch):
    watch_fits(monkeypatch, ForestRule, threading.Barrier(2, timeout=60).wait)
    with pytest.warns(Warning, match="failed|non-finite"):
        assert_same_search(FOREST, {"min_samples_split": [1, 2]}, *DATA, cv=2, refit=False)


@pytest.mark.usefixtures("_two_cores")
@pytest.mark.parametrize(
    ("rule", "model", "n_jobs"), [(ForestRule, FOREST, 1), (RidgeRule, Ridge(), None)]
)
def test_one_job_and_work_that_depends_on_blas_stay_in_one_thread(monkeypatch, rule, model, n_jobs):
    threads = set()
    watch_fits(monkeypatch, rule, lambda: threads.add(threading.get_ident()))
    foldwise.cross_val_score(model, *DATA, cv=20, n_jobs=n_jobs)
    assert len(threads) == 1


@pytest.mark.usefixtures("_two_cores")
def test_no_process_is_started(tmp_path):
    foldwise.cross_val_score(Threshold(log=tmp_path / "log"), *rows())
    assert {line.split()[-1] for line in notes(tmp_path / "log")} == {str(os.getpid())}


@pytest.mark.parametrize("limit", [1, 2])
def test_the_count_follows_openmps_limit(limit):
    with threadpool_limits(limit):
        assert count_default_threads() == min(limit, count_cores())


def test_groups_share_a_folds_validation(monkeypatch):
    made, make = [], data.ValidatedFold.__init__
    grid = {"min_samples_leaf": [1, 2, 3]}
    search = foldwise.GridSearchCV(FOREST, grid, cv=2, refit=False).fit(*DATA)
    monkeypatch.setattr(data.ValidatedFold, "__init__", lambda *a: made.append(1) or make(*a))
    search.fit(*DATA)
    assert len(made) == 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_lbfgs_limits_scipys_blas_alone_and_gives_the_same_scores(monkeypatch):
    if not scipy_blas._controller().lib_controllers or count_cores() < 2:
        pytest.skip("one core, or one BLAS for both NumPy and SciPy")
    seen, advance = set(), lbfgs._LbfgsRun.advance

    def blas_threads():
        return sorted(
            pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
        )

    def watched(*args):
        seen.add(tuple(blas_threads()))
        return advance(*args)

    assert foldwise._rules.linear.logistic.lbfgs_check.passes()
    monkeypatch.setattr(lbfgs._LbfgsRun, "advance", watched)
    arguments = LogisticRegression(max_iter=25), *load_digits(return_X_y=True)
    with threadpool_limits(2):
        ours, theirs = (
            library.cross_val_score(*arguments, cv=2, scoring="neg_log_loss")
            for library in (foldwise, model_selection)
        )
        assert blas_threads() == [2, 2]
    assert seen == {(1, 2)}
    np.testing.assert_array_equal(ours, theirs)
