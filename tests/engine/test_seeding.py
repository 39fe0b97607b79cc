"""Unseeded estimators get repeatable random numbers, and NumPy's global state is respected."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from foldwise import GridSearchCV, cross_val_predict, cross_validate
from tests.support.compare import assert_same_search
from tests.support.estimators import Guesser, rows
from tests.support.fresh_process import python

X, y = rows(200)
UNSEEDED = [
    RandomForestClassifier(3),
    make_pipeline(StandardScaler(), DecisionTreeClassifier(max_features=1)),
    GridSearchCV(RandomForestClassifier(), {"n_estimators": [1, 3]}, cv=2),
]


@pytest.mark.parametrize("model", UNSEEDED)
def test_the_global_seed_repeats_a_run_whatever_n_jobs(model):
    runs = []
    for n_jobs in (None, 2):
        np.random.seed(0)
        runs.append([cross_val_predict(model, X, y, n_jobs=n_jobs) for _ in range(2)])
    np.testing.assert_array_equal(runs[0], runs[1])
    assert (runs[0][0] != runs[0][1]).any()


@pytest.mark.slow
def test_the_global_seed_repeats_code_that_draws_from_the_global_generator():
    done = python("""
from tests.engine.test_seeding import *
for model in (Guesser(), GridSearchCV(Guesser(), {"bias": [0, 1]}, cv=2)):
    test_the_global_seed_repeats_a_run_whatever_n_jobs(model)
""")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("model", [Guesser(), DecisionTreeClassifier(max_features=1)])
def test_folds_get_different_seeds_and_models_keep_their_parameters(model):
    same_fold = [(np.arange(100), np.arange(100, 200))] * 6
    results = cross_validate(model, X, y, cv=same_fold, return_estimator=True)
    assert len(set(results["test_score"])) > 1
    assert results["estimator"][0].get_params() == model.get_params()


@pytest.mark.parametrize("model", [LinearSVC(random_state=0), LogisticRegression()])
def test_a_search_that_draws_nothing_leaves_the_global_generator_alone(model):
    np.random.seed(0)
    GridSearchCV(model, {"C": [1, 2]}).fit(X, y)
    assert np.random.random() == np.random.RandomState(0).random()


def test_liblinear_gives_the_same_scores_in_parallel():
    model = LinearSVC(dual=True, max_iter=20, random_state=0)
    with pytest.warns(match="converge"):
        assert_same_search(model, {"C": [1, 2, 4, 8]}, *rows(3000), scoring="roc_auc", n_jobs=2)


def test_the_callers_normal_deviates_go_on_undisturbed():
    np.random.seed(0)
    first = np.random.normal()
    GridSearchCV(LinearSVC(random_state=0), {"C": [1, 2]}).fit(X, y)
    assert [first, np.random.normal()] == np.random.RandomState(0).normal(size=2).tolist()


@pytest.mark.parametrize("boosting", ["gbdt", "dart"])
def test_a_library_whose_none_is_a_fixed_seed_keeps_it(boosting):
    model = LGBMClassifier(boosting_type=boosting, n_estimators=5, colsample_bytree=0.5, verbose=-1)
    assert_same_search(model, {"num_leaves": [3, 5]}, X, y, scoring="neg_log_loss")
