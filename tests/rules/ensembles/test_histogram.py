import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from scipy.sparse import csr_matrix
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from foldwise.sharing import Spec, StepAside, Terms
from foldwise.sharing.registry import ParameterValidator, rule_for
from tests.support.compare import assert_same_search
from tests.support.ensembles import GRID, table, weights
from tests.support.rules import assert_served

xgboost, lightgbm = pytest.importorskip("xgboost"), pytest.importorskip("lightgbm")
RATES = {"learning_rate": [0.1, 0.5]}
QUIET = {"verbose": -1, "n_jobs": 1, "min_child_samples": 4, "force_col_wise": True}


def frame(X):
    X = pd.DataFrame(X, columns=list("abcde"))
    return X.assign(c=X["c"].astype(int).astype("category"), d=X["d"].where(X["e"] < 1))


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (HistGradientBoostingClassifier(), 2),
        (HistGradientBoostingClassifier(max_bins=12, class_weight="balanced"), 9),
        (HistGradientBoostingRegressor(early_stopping=True, n_iter_no_change=1, tol=0.05), 0),
        (HistGradientBoostingRegressor(loss="poisson"), 3),
    ],
)
def test_histogram_boosting(model, n_classes):
    X, y = table(0, n_classes)
    grid = {"max_iter": [1, 3, 6], "random_state": [0], **RATES}
    assert assert_served(model, grid, frame(X), y) == 2


def test_histogram_boosting_that_draws_columns():
    model = HistGradientBoostingRegressor(max_features=0.5, max_bins=9, random_state=0)
    grid = {"max_iter": [2, 5], **RATES}
    assert_served(model, grid, *table(0, 0), sample_weight=weights())
    assert_same_search(model, grid, *table(0, 0), cv=2)


@pytest.mark.parametrize(
    ("model", "leaves"),
    [
        (
            HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=1, random_state=0),
            "max_leaf_nodes",
        ),
        (lightgbm.LGBMRegressor(n_estimators=3, **{**QUIET, "min_child_samples": 1}), "num_leaves"),
    ],
)
def test_limits_are_shared_only_if_they_do_not_bind(model, leaves):
    X, y = table(0, 0, n_rows=400)
    assert assert_served(model, {"max_depth": [3], leaves: [9, 31, 63]}, X, y) == 1
    assert assert_served(model, {"max_depth": [None, 12, 20], leaves: [6]}, X, y) == 1
    assert assert_served(model, {leaves: [50, 60]}, X, y) == 2
    assert assert_served(model, {"max_depth": [10, 11], leaves: [400]}, X, y) == 2


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("form", [np.asarray, csr_matrix, frame])
def test_xgboost(n_classes, form):
    cls = xgboost.XGBClassifier if n_classes else xgboost.XGBRegressor
    model = cls(subsample=0.7, colsample_bynode=0.6, enable_categorical=form is frame, n_jobs=1)
    X, y = table(0, n_classes)
    grid = {**GRID, "max_depth": [2, 4]}
    n_fits = assert_served(model, grid, form(X), y, sample_weight=weights())
    assert n_fits == (6 if form is frame else 2)
    assert_same_search(model, grid, form(X), y, cv=2)


@pytest.mark.parametrize(
    "grid",
    [
        {"tree_method": ["exact", "approx"], **RATES},
        {"max_bin": [4, 64]},
        {"num_parallel_tree": [2], "subsample": [0.5], "random_state": [1, 2]},
        {"n_estimators": [None, 3]},
    ],
)
def test_xgboost_settings(grid):
    assert_served(xgboost.XGBRegressor(n_jobs=1), {"n_estimators": [2, 4], **grid}, *table(0, 0))


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("form", [np.asarray, csr_matrix, frame])
def test_lightgbm(n_classes, form):
    cls = lightgbm.LGBMClassifier if n_classes else lightgbm.LGBMRegressor
    model = cls(subsample=0.7, subsample_freq=1, colsample_bytree=0.6, **QUIET)
    model.class_weight = "balanced" if n_classes else None
    X, y = table(0, n_classes)
    assert assert_served(model, {**GRID, **RATES}, form(X), y, sample_weight=weights()) == 2


def test_lightgbm_drops_iterations_without_a_split():
    model = lightgbm.LGBMRegressor(
        colsample_bytree=0.2, min_split_gain=15, n_estimators=12, **QUIET
    )
    X, y = table(0, 0)
    assert_served(model, {"n_estimators": range(1, 13)}, X, y)
    assert 1 < model.fit(X, y).n_estimators_ < 12


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBRegressor(booster="dart"),
        xgboost.XGBRegressor(booster="gblinear"),
        xgboost.XGBRegressor(early_stopping_rounds=3),
        xgboost.XGBRegressor(random_state=np.random.RandomState(0)),
        xgboost.XGBRegressor(n_estimators=0),
        xgboost.XGBRegressor(process_type="update"),
        lightgbm.LGBMRegressor(boosting_type="dart"),
        lightgbm.LGBMRegressor(boosting_type="rf"),
        lightgbm.LGBMRegressor(boosting="dart"),
        lightgbm.LGBMRegressor(num_iterations=5),
        lightgbm.LGBMRegressor(max_leaves=5),
        lightgbm.LGBMRegressor(num_leaves=1),
        HistGradientBoostingRegressor(scoring=lambda *_: 0.0),
    ],
)
def test_they_step_aside(model):
    def consult(rule, spec):
        ParameterValidator().check(rule, spec)
        rule.group(spec, Terms())

    with pytest.raises(StepAside):
        consult(rule_for(type(model)), Spec(model))


@pytest.mark.parametrize(
    "model", [xgboost.XGBRegressor(), lightgbm.LGBMRegressor(subsample_freq=1, **QUIET)]
)
def test_threads_do_not_disturb_the_draws(model):
    grid = {"n_estimators": [3, 12], "subsample": [0.5, 0.7], "colsample_bytree": [0.5, 0.8]}
    with parallel_config("threading"):
        assert_same_search(model, grid, *table(0, 0, 600), cv=3, n_jobs=2)


def test_the_rules_import_neither_library():
    code = "import sys, foldwise._rules.ensembles; print({'xgboost', 'lightgbm'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
