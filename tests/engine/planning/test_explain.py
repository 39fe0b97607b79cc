"""The `Plan` that users read, before and after fitting."""

import numpy as np
from sklearn.datasets import load_iris
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from foldwise import GridSearchCV, HalvingGridSearchCV, RandomizedSearchCV
from foldwise._rules.neighbors import NeighborsRule
from tests.support.compare import assert_same_search, counting
from tests.support.estimators import Logged

X, y = load_iris(return_X_y=True)


def test_explain_fits_nothing_and_predicts_the_plan():
    pipeline = make_pipeline(Logged(), SVC())
    search = GridSearchCV(pipeline, {"svc__kernel": ["linear", "rbf"], "svc__gamma": [0.1, 1, 2]})
    with counting(Logged, SVC) as fits:
        plan = search.explain(X, y)
    assert not fits
    assert not hasattr(search, "n_splits_")
    assert str(plan).startswith("6 candidates on 5 folds: 20 fits in place of 30.")
    assert "differ only in svc__gamma" in str(plan)
    assert "step 'logged': 1 fit per fold in place of 6" in str(plan)
    assert search.fit(X, y).plan_.n_fits == plan.n_fits


def test_explain_leaves_the_draws_to_fit():
    search = RandomizedSearchCV(
        SVC(), {"C": range(1, 999)}, n_iter=3, random_state=np.random.RandomState(0)
    )
    expected = RandomizedSearchCV(SVC(), {"C": range(1, 999)}, n_iter=3, random_state=0).fit(X, y)
    search.explain(X, y)
    assert search.fit(X, y).cv_results_["params"] == expected.cv_results_["params"]


def test_a_halving_searchs_plan_covers_its_rounds():
    search = HalvingGridSearchCV(
        KNeighborsClassifier(), {"n_neighbors": range(1, 10)}, random_state=0
    )
    assert search.explain(X, y).n_fits == 5
    plan = search.fit(X, y).plan_
    assert (plan.n_rounds, plan.n_candidates) == (search.n_iterations_, sum(search.n_candidates_))


def test_a_parameter_that_a_rule_does_not_know_costs_speed_only(monkeypatch):
    monkeypatch.setattr(NeighborsRule, "parameters", NeighborsRule.parameters - {"leaf_size"})
    plan = assert_same_search(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, X, y).plan_
    assert plan.n_fits == 10
    assert "leaf_size is unknown" in plan.not_shared[0]
