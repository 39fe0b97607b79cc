import ctypes

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier, XGBRegressor

import foldwise
from foldwise import EarlyStopping
from foldwise._compat.runners import lightgbm_library
from foldwise._early_stopping import estimator as module
from foldwise._runners.thread_limits import thread_limits
from tests.support.compare import assert_same_search

X, y = make_classification(300, 6, flip_y=0.2, random_state=0)
NUMBERS = X[:, 0] + 2 * y
LIGHT = {"n_estimators": 200, "learning_rate": 0.3, "verbose": -1, "n_jobs": 1}


def cat(kind):
    cls = getattr(pytest.importorskip("catboost"), f"CatBoost{kind}")
    return cls(iterations=150, learning_rate=0.4, verbose=0, allow_writing_files=False, depth=3)


BOOSTERS = {
    "lightgbm-classes": lambda: LGBMClassifier(**LIGHT),
    "lightgbm-numbers": lambda: LGBMRegressor(**LIGHT),
    "xgboost-classes": lambda: XGBClassifier(n_estimators=200, n_jobs=1),
    "xgboost-numbers": lambda: XGBRegressor(n_estimators=200, n_jobs=1),
    "hist-classes": lambda: HistGradientBoostingClassifier(max_iter=200, learning_rate=0.3),
    "hist-numbers": lambda: HistGradientBoostingRegressor(max_iter=200, learning_rate=0.3),
    "catboost-classes": lambda: cat("Classifier"),
    "catboost-numbers": lambda: cat("Regressor"),
}


def with_rounds(booster, n_rounds):
    name = next(n for n in ("n_estimators", "max_iter", "iterations") if n in booster.get_params())
    return clone(booster).set_params(**{name: n_rounds})


@pytest.fixture
def splits(monkeypatch):
    """The rows that each fit boosts on and holds out, as their first column numbers them."""
    seen, stopper_for = [], module.stopper_for

    def noting(booster):
        def stop(model, train, held_out, patience):
            seen.append([np.asarray(rows.X)[:, 0].astype(int) for rows in (train, held_out)])
            return stopper_for(booster)(model, train, held_out, patience)

        return stop

    monkeypatch.setattr(module, "stopper_for", noting)
    return seen


NUMBERED = np.c_[np.arange(len(X)), X]
QUICK = EarlyStopping(LGBMClassifier(**LIGHT), patience=2)
GROUPS = np.random.default_rng(0).integers(30, size=len(X))


@pytest.mark.parametrize("name", BOOSTERS)
def test_it_stops_at_the_round_with_the_least_weighted_loss(name):
    booster = BOOSTERS[name]()
    target, weights = y if is_classifier(booster) else NUMBERS, 1 + 9.0 * (X[:, 1] > 0)
    model = EarlyStopping(booster, cv=KFold(4), patience=4).fit(X, target, weights)
    train, held_out = slice(225), slice(225, None)

    def loss(fitted):
        rows, kept = (X[held_out], target[held_out]), {"sample_weight": weights[held_out]}
        if is_classifier(booster):
            return log_loss(rows[1], fitted.predict_proba(rows[0]), **kept)
        return mean_squared_error(rows[1], fitted.predict(rows[0]), **kept)

    plain = [
        loss(with_rounds(booster, n).fit(X[train], target[train], sample_weight=weights[train]))
        for n in range(1, model.n_rounds_ + 4)
    ]
    assert np.argmin(plain) + 1 == model.n_rounds_
    assert loss(model) == pytest.approx(min(plain), rel=1e-6)


@pytest.mark.parametrize("name", BOOSTERS)
def test_the_refit_uses_all_rows_for_the_rounds_chosen(name):
    booster = BOOSTERS[name]()
    target = y if is_classifier(booster) else NUMBERS
    model = EarlyStopping(booster, patience=3, refit=True).fit(X, target)
    plain = with_rounds(booster, model.n_rounds_).fit(X, target)
    np.testing.assert_array_equal(model.predict(X), plain.predict(X))


def test_only_the_winner_is_refitted_on_request():
    model, grid = clone(QUICK).set_params(refit="best"), {"estimator__num_leaves": [4, 8]}
    ours = foldwise.GridSearchCV(model, grid).fit(X, y)
    held_out = assert_same_search(QUICK, grid, X, y)
    assert ours.best_score_ == held_out.best_score_
    whole = clone(QUICK).set_params(**ours.best_params_, refit=True).fit(X, y)
    np.testing.assert_array_equal(ours.predict_proba(X), whole.predict_proba(X))


def test_the_held_out_rows_are_stratified_and_no_class_is_lost(splits):
    target = np.sort(np.r_[y[:-1], 2])
    for seed in range(6):
        with pytest.warns(UserWarning, match="least populated"):
            model = clone(QUICK).set_params(random_state=seed).fit(NUMBERED, target)
        assert model.classes_.tolist() == [0, 1, 2]
        assert np.bincount(target[splits[-1][1]]) == pytest.approx(np.bincount(y) / 5, abs=1)


def piped(model):
    return Pipeline([("scale", StandardScaler(with_mean=False, with_std=False)), ("model", model)])


def tuned(**keywords):
    return foldwise.GridSearchCV(piped(QUICK), {"model__cv": [None, 4]}, **keywords)


GROUPED = {
    "alone": lambda: clone(QUICK).fit(NUMBERED, y, groups=GROUPS),
    "scores": lambda: foldwise.cross_val_score(piped(QUICK), NUMBERED, y, groups=GROUPS, cv=3),
    "search": lambda: tuned(cv=GroupKFold(2)).fit(NUMBERED, y, groups=GROUPS),
    "nested": lambda: foldwise.nested_cv(tuned(cv=2), NUMBERED, y, groups=GROUPS, cv=2),
}


@pytest.mark.parametrize("name", GROUPED)
def test_no_group_is_both_boosted_on_and_held_out(name, splits):
    GROUPED[name]()
    assert splits
    for train, held_out in splits:
        assert not set(GROUPS[train]) & set(GROUPS[held_out])


def test_groups_reach_it_under_metadata_routing(splits):
    with config_context(enable_metadata_routing=True):
        tuned(cv=GroupKFold(2)).fit(NUMBERED, y, groups=GROUPS)
    assert all(not set(GROUPS[train]) & set(GROUPS[held_out]) for train, held_out in splits)


FORWARD = TimeSeriesSplit(2, gap=3)
OFFERED = {"model": [QUICK], "model__patience": [2, 3]}
ORDERED = {
    "scores": lambda: foldwise.cross_val_score(QUICK, NUMBERED, y, cv=FORWARD),
    "listed": lambda: foldwise.cross_val_score(QUICK, NUMBERED, y, cv=list(FORWARD.split(X))),
    "search": lambda: tuned(cv=FORWARD).fit(NUMBERED, y),
    "offered": lambda: foldwise.GridSearchCV(piped(SVC()), OFFERED, cv=FORWARD).fit(NUMBERED, y),
    "nested": lambda: foldwise.nested_cv(tuned(cv=2), NUMBERED, y, cv=FORWARD),
    "compared": lambda: foldwise.compare({"a": QUICK, "b": SVC()}, NUMBERED, y, cv=FORWARD),
}


@pytest.mark.parametrize("name", ORDERED)
def test_under_forward_splits_the_latest_rows_are_held_out(name, splits):
    ORDERED[name]()
    assert splits
    assert all(train.max() + 3 < held_out.min() for train, held_out in splits)


@pytest.mark.parametrize(("cv", "groups"), [(FORWARD, None), (GroupKFold(3), GROUPS)])
def test_no_test_row_is_seen(cv, groups, splits):
    foldwise.cross_val_score(piped(QUICK), NUMBERED, y, cv=cv, groups=groups, n_jobs=1)
    for seen, (train, _) in zip(splits, cv.split(X, y, groups), strict=True):
        assert set(np.concatenate(seen)) <= set(train)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, lambda X: X.astype("f4")])
@pytest.mark.parametrize("prefix", ["", "model__"])
def test_a_validation_set_of_test_rows_is_refused(form, prefix):
    booster = XGBClassifier(n_estimators=3, early_stopping_rounds=2)
    model = piped(booster) if prefix else booster
    params = {f"{prefix}eval_set": [(form(X[:40]), y[:40])], f"{prefix}verbose": False}
    with pytest.raises(ValueError, match=r"eval_set holds rows of X.*foldwise.EarlyStopping"):
        foldwise.nested_cv(model, X, y, params=params)
    with pytest.raises(ValueError, match="EarlyStopping"):
        foldwise.compare({"a": model, "b": model}, X, y, params=params)


@pytest.mark.parametrize("rows", [X, (X / 2).round()], ids=["distinct", "with repeats"])
def test_a_validation_set_of_other_rows_is_allowed(rows):
    booster = XGBClassifier(n_estimators=3, early_stopping_rounds=2)
    params = {"eval_set": [(rows[200:], y[200:])], "verbose": False}
    assert foldwise.nested_cv(booster, rows[:200], y[:200], params=params, cv=2).score > 0.5


def test_mistakes_are_named():
    with pytest.raises(TypeError, match=r"not Pipeline.*around the last step"):
        EarlyStopping(piped(SVC())).fit(X, y)
    with pytest.raises(ValueError, match="Leave out eval_set"):
        clone(QUICK).fit(X, y, eval_set=[(X, y)])
    with pytest.warns(ConvergenceWarning, match="its limit of 2 rounds"):
        clone(QUICK).set_params(estimator__n_estimators=2).fit(X, y)


def test_catboost_gets_its_categories_and_keeps_its_rate():
    frame = pd.DataFrame({"a": X[:, 0], "b": np.array(["p", "q", "r"])[GROUPS % 3]})
    booster = cat("Classifier").set_params(learning_rate=None, iterations=30)
    booster = type(booster)(**{k: v for k, v in booster.get_params().items() if v is not None})
    fits = [
        EarlyStopping(booster, patience=2, refit=refit).fit(frame, GROUPS % 4, cat_features=["b"])
        for refit in (False, True)
    ]
    assert fits[0].estimator_.learning_rate_ == fits[1].estimator_.learning_rate_
    assert fits[1].predict(frame).shape == (len(X),)


def different_hold_out(_):
    reason = "Repeating rows, in place of weighting them, changes which are held out."
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        EarlyStopping(HistGradientBoostingClassifier(max_iter=20, min_samples_leaf=2), patience=3),
        EarlyStopping(HistGradientBoostingRegressor(max_iter=30, min_samples_leaf=2), refit=True),
    ],
    expected_failed_checks=different_hold_out,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_every_call_of_lightgbm_keeps_to_the_threads_share_of_the_cores(monkeypatch):
    asked, resolve = [], LGBMClassifier._process_n_jobs
    monkeypatch.setattr(
        LGBMClassifier, "_process_n_jobs", lambda self, n: asked.append(n) or resolve(self, n)
    )
    with threadpool_limits(1):
        model = EarlyStopping(LGBMClassifier(**LIGHT | {"n_jobs": 2}), refit=True).fit(X, y)
        model.predict(X)
        model.predict_proba(X)
    assert len(asked) >= 4
    assert set(asked) == {1}
    assert model.estimator_.n_jobs == 2


def test_lightgbm_is_capped_while_threads_share_the_cores_and_not_afterwards():
    def cap():
        found = ctypes.c_int()
        lightgbm_library().LGBM_GetMaxThreads(ctypes.byref(found))
        return found.value

    before = cap()
    with thread_limits({"OMP_NUM_THREADS": "1"}):
        with thread_limits({"OMP_NUM_THREADS": "1"}):
            assert cap() == 1
        assert cap() == 1
    assert cap() == before == -1
