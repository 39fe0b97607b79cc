import os
import threading
import weakref

import numpy as np
import pytest
import threadpoolctl
from sklearn.base import BaseEstimator
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from foldwise import GridSearchCV, LeaveOneOut, ShuffleSplit, cross_val_score, cross_validate
from foldwise._engine.scheduling import schedule
from foldwise._rules.neighbors import NeighborsRule
from foldwise._runners import thread_limits
from foldwise._utils.threads import NestedThreadPool
from foldwise.sharing import StepAside
from tests.support.estimators import Logged, Threshold, notes, rows


def test_unknown_estimators_run_in_other_processes(tmp_path):
    cross_val_score(Threshold(log=tmp_path / "log"), *rows(), n_jobs=2)
    assert str(os.getpid()) not in {line.split()[-1] for line in notes(tmp_path / "log")}


def test_known_ones_run_on_threads(monkeypatch):
    together, fit = threading.Barrier(2, timeout=60), NeighborsRule.fit

    def meet_then_fit(self, specs, training):
        together.wait()
        return fit(self, specs, training)

    monkeypatch.setattr(NeighborsRule, "fit", meet_then_fit)
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, cv=2, n_jobs=2)
    assert not search.fit(*rows(6000)).plan_.stepped_aside


class Spy(BaseEstimator):
    def fit(self, X, y):
        self.threads_ = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
        return self

    def score(self, X, y):
        return 0.0


def test_workers_share_the_cores(monkeypatch):
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name)
    monkeypatch.setattr(thread_limits, "count_cores", lambda: 2)
    spies = cross_validate(Spy(), *rows(), n_jobs=2, return_estimator=True)["estimator"]
    assert {count for spy in spies for count in spy.threads_} == {1}


def test_large_outputs_are_used_up_before_others_are_made(monkeypatch):
    monkeypatch.setattr(schedule, "_OPEN_BYTES", 1000)
    alive, most = [], []

    class Watched(Logged):
        def transform(self, X):
            output = super().transform(X)
            alive.append(weakref.ref(output))
            most.append(sum(each() is not None for each in alive))
            return output

    grid = {"watched__factor": range(1, 6), "threshold__cut": [0, 1]}
    GridSearchCV(make_pipeline(Watched(), Threshold()), grid, refit=False).fit(*rows())
    assert (len(most), max(most)) == (2 * 5 * 5, 2)


def test_one_candidates_splits_are_read_as_they_are_needed(tmp_path):
    class Watched(LeaveOneOut):
        def split(self, *arguments, **keywords):
            for made, split in enumerate(super().split(*arguments, **keywords)):
                assert len(notes(tmp_path / "log")) >= made - 1
                yield split

    assert len(cross_val_score(Threshold(log=tmp_path / "log"), *rows(), cv=Watched())) == 60


def test_a_crews_loops_nest_and_pass_on_errors():
    with NestedThreadPool(3) as thread_pool:
        table = thread_pool.map(lambda a: thread_pool.map(lambda b: a * b, range(20)), range(20))
        np.testing.assert_array_equal(table, np.outer(range(20), range(20)))
        with pytest.raises(ZeroDivisionError):
            thread_pool.map(lambda a: thread_pool.map(lambda b: a / b, range(-3, 3)), range(4))
        assert thread_pool.map(abs, [-1]) == [1]


def test_fits_that_a_rule_declines_become_tasks_of_their_own(monkeypatch):
    together, fit = threading.Barrier(2, timeout=60), KNeighborsClassifier.fit

    def meet_then_fit(self, X, y):
        together.wait()
        return fit(self, X, y)

    def decline(self, specs, training):
        raise StepAside("on purpose")

    monkeypatch.setattr(NeighborsRule, "fit", decline)
    monkeypatch.setattr(KNeighborsClassifier, "fit", meet_then_fit)
    pipeline, grid = (
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
        {"kneighborsclassifier__n_neighbors": [1, 3]},
    )
    search = GridSearchCV(
        pipeline, grid, cv=ShuffleSplit(1), n_jobs=2, refit=False, error_score="raise"
    )
    assert search.fit(*rows(6000)).plan_.stepped_aside


def test_an_inner_search_takes_the_cores_that_outer_folds_leave(tmp_path):
    search = GridSearchCV(Threshold(log=tmp_path / "log"), {"cut": range(3)}, cv=2)
    cross_val_score(search, *rows(), cv=ShuffleSplit(1), n_jobs=2)
    *inner, refit = (line.split()[-1] for line in notes(tmp_path / "log"))
    assert len(inner) == 6
    assert refit not in inner
