"""The kernel predicts as XGBoost does, to the bit."""

import os

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from foldwise._rules.comparison import Comparer, output_differences, plain_fit
from foldwise._rules.ensembles import xgboost_kernel
from foldwise.kernels._xgboost import booster
from foldwise.sharing.registry import rule_for
from foldwise.sharing.rule import StepAside, Training
from foldwise.sharing.spec import Spec
from tests.support.draws import picker
from tests.support.trees import make_data

xgboost = pytest.importorskip("xgboost")


@pytest.fixture
def boosted(monkeypatch):
    """Load the kernel, and list the rounds of each fit that it makes."""
    assert xgboost_kernel.KERNELS.load()
    rounds, start = [], xgboost_kernel.Booster
    monkeypatch.setattr(
        xgboost_kernel, "Booster", lambda *args: rounds.append(args[2]) or start(*args)
    )
    return rounds


def random_case(seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)

    n_rows, n_classes = pick(30, 200, 700, 2500), (None, 2, 4)[seed % 3]
    (X, y), (X_test, _) = make_data(seed, n_rows, n_classes), make_data(seed + 1, 100)
    share, form = pick(0, 0, 0.2), pick(np.asarray, np.float32, pd.DataFrame, sparse.csr_matrix)
    for rows in (X, X_test):
        rows[rng.random(rows.shape) < share * rng.choice([0, 1, 5], rows.shape[1])] = np.nan
    options = {
        "max_depth": pick(None, 1, 3, 10, 40),
        "min_child_weight": pick(None, None, 0.01, 5),
        "gamma": pick(None, None, 0.3),
        "subsample": pick(None, None, 0.7),
        "colsample_bytree": pick(None, None, 0.55),
        "scale_pos_weight": pick(None, None, 2.3) if n_classes != 4 else None,
        "max_bin": pick(None, None, 16),
        "random_state": pick(None, seed),
        pick("eta", "learning_rate"): pick(0.03, np.float32(0.3), 1),
        pick("lambda", "reg_lambda"): pick(1, 0.01, 20.5),
        pick("alpha", "reg_alpha"): pick(0, 0, 0.7),
    }
    if n_classes == 4:
        options["objective"] = pick("multi:softprob", "multi:softmax")
    cls, width = xgboost.XGBClassifier if n_classes else xgboost.XGBRegressor, pick(1, 7, 12)
    fit_params = pick({}, {}, {"sample_weight": rng.random(n_rows) * 3})
    return cls(**options), Training(form(X[:, :width]), y, fit_params), form(X_test[:, :width])


def check(template, training, X_test, stops=(2, 25)):
    specs = [Spec(template, {"n_estimators": n}) for n in stops]
    (batch,) = rule_for(type(template)).fit(specs, training)
    for position, member in enumerate(batch.members):
        expected = plain_fit(specs[member], training, ["predict", "predict_proba"], X_test)[1]
        assert not list(output_differences(Comparer(), batch, position, expected, X_test))


@pytest.mark.parametrize("seed", range(int(os.environ.get("FOLDWISE_XGBOOST_SEEDS", 90))))
def test_random_parameters_on_awkward_data(seed, boosted):
    template, training, X_test = random_case(seed)
    try:
        check(template, training, X_test)
    except StepAside:
        margins = (
            template.set_params(n_estimators=25)
            .fit(training.X, training.y)
            .predict(training.X, output_margin=True)
        )
        assert not abs(margins).max() < 100
    assert boosted[-1] == 25


@pytest.mark.parametrize("seed", [271, 644])
def test_diverging_fits_whose_sums_are_rounded(seed, boosted):
    check(*random_case(seed))
    assert boosted[-1] == 25


def test_boosting_resumes_after_any_round(boosted, monkeypatch):
    monkeypatch.setattr(booster, "VALUES_PER_CALL", 1)
    check(*random_case(2))
    assert boosted[-1] == 25


@pytest.mark.parametrize(
    "params",
    [
        {"colsample_bynode": 0.5},
        {"tree_method": "exact"},
        {"objective": "reg:absoluteerror"},
        {"missing": 0.0},
        {"eta": 0.1, "learning_rate": 0.5},
        {"reg_lambda": 0},
        {"max_leaves": 4},
    ],
)
def test_other_parameters_are_left_to_xgboost(params, boosted):
    X, y = make_data(0, 100, None)
    check(xgboost.XGBRegressor(**params), Training(X, y), X)
    assert not boosted


def test_another_release_of_xgboost_boosts_by_itself(boosted, monkeypatch):
    monkeypatch.setattr(xgboost, "__version__", "3.2.0")
    check(*random_case(0))
    assert not boosted
