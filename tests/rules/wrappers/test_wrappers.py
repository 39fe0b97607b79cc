"""Wrapped searches equal scikit-learn's, and the rules beneath the wrappers really run."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn import config_context, model_selection
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_classification, make_regression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    RandomForestClassifier,
    RandomForestRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.feature_selection import RFE, SelectFromModel, SequentialFeatureSelector
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, KFold, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, QuantileTransformer, StandardScaler

import foldwise
from foldwise._rules.comparison import Comparer
from foldwise._rules.trees import ForestRule
from foldwise._rules.wrappers import proxies, tuned_threshold
from foldwise.sharing.registry import rule_for
from foldwise.testing import check_rule
from tests.support.compare import assert_same_search, counting

X, y = make_classification(120, 5, random_state=0)
FRAME = pd.DataFrame(X, columns=list("abcde"))
PRICES = np.exp(make_regression(120, 5, random_state=0)[1] / 100 + X[:, 0])
CLASSES = y + (X[:, 0] > 0.5)
FOREST, TREES = RandomForestClassifier(3, random_state=0), RandomForestRegressor(3, random_state=0)
SIZES = [2, 4]


def log_target(model):
    return TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)


def selecting(selector):
    return Pipeline([("select", selector), ("model", GaussianNB())])


# The wrapper, its own grid, the prefix of its forest, the target, and the forests on each fold.
CASES = {
    "log": (log_target(TREES), {}, "regressor", PRICES, 1),
    "fixed": (FixedThresholdClassifier(FOREST), {"threshold": [0.2, 0.7]}, "estimator", y, 1),
    "tuned": (
        TunedThresholdClassifierCV(FOREST, cv=2, thresholds=7),
        {"scoring": ["f1", "accuracy"]},
        "estimator",
        y,
        3,
    ),
    "calibrated": (
        CalibratedClassifierCV(FOREST, cv=2),
        {"method": ["sigmoid", "isotonic"]},
        "estimator",
        CLASSES,
        2,
    ),
    "temperature": (
        CalibratedClassifierCV(FOREST, cv=2, method="temperature"),
        {},
        "estimator",
        y,
        2,
    ),
    "votes": (
        VotingClassifier([("a", FOREST), ("b", GaussianNB())], n_jobs=1),
        {"weights": [[1, 2], [2, 1]], "voting": ["hard", "soft"], "b": [GaussianNB(), "drop"]},
        "a",
        CLASSES,
        1,
    ),
    "mean": (VotingRegressor([("a", TREES), ("b", Ridge())]), {"b__alpha": [1, 9]}, "a", PRICES, 1),
    "stack": (
        StackingClassifier([("a", FOREST), ("b", GaussianNB())], cv=2),
        {"final_estimator": [None, LogisticRegression(C=0.1)], "passthrough": [False, True]},
        "a",
        CLASSES,
        3,
    ),
    "stacked numbers": (StackingRegressor([("a", TREES)], cv=2), {}, "a", PRICES, 3),
    "one against the rest": (OneVsRestClassifier(FOREST), {}, "estimator", CLASSES, 3),
    "labels": (MultiOutputClassifier(FOREST), {}, "estimator", np.c_[y, CLASSES], 2),
    "outputs": (MultiOutputRegressor(TREES), {}, "estimator", np.c_[PRICES, y], 2),
    "from a model": (
        selecting(SelectFromModel(FOREST, threshold=-np.inf)),
        {"select__max_features": [1, 3]},
        "select__estimator",
        y,
        1,
    ),
    "nested": (
        FixedThresholdClassifier(CalibratedClassifierCV(FOREST, cv=2)),
        {"threshold": [0.3, 0.6]},
        "estimator__estimator",
        y,
        2,
    ),
}


@pytest.fixture
def forest_groups(monkeypatch):
    """The size of each group that reaches the forests' rule."""
    sizes, fit = [], ForestRule.fit

    def counted(self, specs, training):
        sizes.append(len(specs))
        return fit(self, specs, training)

    monkeypatch.setattr(ForestRule, "fit", counted)
    return sizes


@pytest.mark.parametrize("name", CASES)
def test_one_forest_serves_all_candidates_beneath_a_wrapper(name, forest_groups):
    model, own, prefix, target, n_forests = CASES[name]
    grid = {**own, f"{prefix}__n_estimators": SIZES}
    search = assert_same_search(
        model, grid, FRAME, target, cv=3, refit=False, return_train_score=True
    )
    assert forest_groups == [len(SIZES)] * 3 * n_forests
    assert not search.plan_.stepped_aside
    assert any("one forest serves every n_estimators" in line for line in search.plan_.shared)


@pytest.mark.parametrize("name", CASES)
def test_the_refit_is_the_plain_model_and_holds_nothing_of_ours(name, forest_groups):
    model, own, _, target, _ = CASES[name]
    search = foldwise.GridSearchCV(model, own, cv=2).fit(FRAME, target)
    forest_groups.clear()
    best = foldwise.cross_validate(model, FRAME, target, cv=2, return_estimator=True)["estimator"][
        0
    ]
    assert forest_groups
    assert b"foldwise" not in pickle.dumps([best, search.best_estimator_])
    plain = clone(model).set_params(**search.best_params_).fit(FRAME, target)
    assert list(Comparer(layout=False).differences(search.best_estimator_, plain)) == []


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize("name", ["log", "calibrated", "votes", "stack"])
def test_weights_and_a_function_as_scorer(name, n_jobs):
    def largest(model, X, y):
        return float(np.max(model.predict(X)) + model.n_features_in_)

    model, own, _, target, _ = CASES[name]
    fit = {"sample_weight": np.linspace(0.5, 2, len(X))}
    scoring = largest if n_jobs else None
    assert_same_search(model, own, X, target, fit=fit, cv=2, scoring=scoring, n_jobs=n_jobs)


def test_nineteen_thresholds_are_one_fit_of_any_estimator():
    model = FixedThresholdClassifier(LinearDiscriminantAnalysis())
    grid = {"threshold": np.linspace(0.05, 0.95, 19)}
    search = assert_same_search(model, grid, X, y, scoring="f1", refit=False)
    with counting(LinearDiscriminantAnalysis) as calls:
        clone(search).fit(X, y)
    assert calls.total() == search.plan_.n_fits == 5


def test_a_wrapper_of_text_labels_keeps_its_positive_class():
    labels = np.array(["fraud", "honest"], dtype=object)[y]
    grid = {"threshold": [0.1, "auto"], "pos_label": [None, "fraud"]}
    assert_same_search(FixedThresholdClassifier(LogisticRegression()), grid, X, labels)


def test_steps_beneath_a_wrapper_are_shared_across_its_groups():
    steps = [("scale", StandardScaler()), ("pca", PCA()), ("model", LogisticRegression())]
    grid = {"estimator__model__C": [0.1, 1, 10], "estimator__pca__n_components": [2, 3]}
    model = CalibratedClassifierCV(Pipeline(steps), cv=2)
    search = assert_same_search(model, grid, X, y, cv=3, refit=False, n_jobs=1)
    with counting(StandardScaler) as calls:
        clone(search).fit(X, y)
    assert calls.total() == 3 * 2


def test_rules_work_after_a_step_that_is_not_trusted(forest_groups):
    inner = Pipeline([("square", FunctionTransformer(lambda X: X**2)), ("model", TREES)])
    grid = {"regressor__model__n_estimators": SIZES}
    assert_same_search(log_target(inner), grid, X, PRICES, cv=2, refit=False)
    assert forest_groups == [2, 2]


class Forgetful(ClassifierMixin, BaseEstimator):
    """Its predictions drift from call to call, or it writes into their rows."""

    def __init__(self, writes=False):
        self.writes = writes

    def fit(self, X, y):
        self.classes_, self.shift_ = np.unique(y), 0.0
        return self

    def decision_function(self, X):
        if self.writes:
            X[:, 0] += 0.3
        else:
            self.shift_ += 0.3
        return X[:, 0] + self.shift_


@pytest.mark.parametrize("writes", [False, True])
def test_a_model_whose_predictions_have_side_effects_gets_plain_fits(writes):
    model, grid = FixedThresholdClassifier(Forgetful(writes)), {"threshold": [-0.5, 0, 0.5]}
    scoring = ["accuracy", "roc_auc"]
    search = assert_same_search(
        model, grid, X, y, scoring=scoring, refit=False, return_train_score=True
    )
    assert "changes as it predicts" in search.plan_.stepped_aside[0]


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (CalibratedClassifierCV(FOREST, cv=KFold(shuffle=True)), "its cv is unseeded"),
        (TunedThresholdClassifierCV(FOREST, cv=0.3), "its split is unseeded"),
        (CalibratedClassifierCV(FrozenEstimator(clone(FOREST).fit(X, y))), "frozen"),
        (OneVsRestClassifier(LinearDiscriminantAnalysis()), r"wraps (LinearDiscriminantAnalysis)"),
        (VotingClassifier([("a", FOREST)], verbose=True), "print its progress"),
    ],
)
def test_what_is_declined_says_why(model, reason):
    assert reason in str(foldwise.GridSearchCV(model, {}).explain(X, y))


@pytest.mark.filterwarnings("ignore")
def test_an_invalid_candidate_fails_alone(forest_groups):
    grid = {"regressor__n_estimators": [2, -1, 4]}
    search = assert_same_search(log_target(TREES), grid, X, PRICES, cv=2, refit=False)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [False, True, False]
    assert forest_groups == [2, 2]


@pytest.mark.parametrize("n_jobs", [1, None, 2])
def test_an_unseeded_wrapper_follows_numpys_seed(n_jobs):
    inner = RandomForestRegressor(3)
    scaler = QuantileTransformer(n_quantiles=10, subsample=40)
    model = MultiOutputRegressor(TransformedTargetRegressor(inner, transformer=scaler))

    def scores(seed, n_jobs):
        np.random.seed(seed)
        return foldwise.cross_val_score(model, X, np.c_[PRICES, PRICES], n_jobs=n_jobs).tolist()

    assert scores(0, n_jobs) == scores(0, 1) != scores(1, n_jobs)


def test_unseeded_fits_inside_one_wrapper_draw_apart():
    model = MultiOutputRegressor(RandomForestRegressor(3))
    fitted = foldwise.cross_validate(model, X, np.c_[PRICES, PRICES], return_estimator=True)
    one, other = fitted["estimator"][0].predict(X).T
    assert (one != other).any()


def test_routed_weights_are_left_to_the_wrapper():
    with config_context(enable_metadata_routing=True):
        model = log_target(Ridge().set_fit_request(sample_weight="w"))
        fit = {"w": np.linspace(0.1, 3, len(X))}
        assert_same_search(model, {"regressor__alpha": [1, 50]}, X, PRICES, fit=fit)


def test_the_thresholds_of_a_curve_are_scored_at_once(monkeypatch):
    sizes, labels = [], tuned_threshold._threshold_scores_to_class_labels

    def noted(values, thresholds, *rest):
        sizes.append(len(thresholds))
        return labels(values, thresholds, *rest)

    monkeypatch.setattr(tuned_threshold, "_threshold_scores_to_class_labels", noted)
    monkeypatch.setattr(tuned_threshold, "_MAX_LABELS", 30 * 6)
    model = TunedThresholdClassifierCV(LogisticRegression(), cv=2, thresholds=10)
    assert_same_search(model, {}, X, y, cv=2, refit=False, n_jobs=1)
    assert sizes == [6, 4] * 4


def test_models_are_released_once_their_candidates_are_scored(monkeypatch):
    held, release = [], proxies.SharedFits.release

    def noted(self, index):
        release(self, index)
        held.append(sum(len(fits.held) for fits in self._by_number))

    monkeypatch.setattr(proxies.SharedFits, "release", noted)
    model = VotingClassifier([("a", LinearDiscriminantAnalysis()), ("b", GaussianNB())])
    grid = {"a__tol": [1e-4, 1e-3, 1e-2, 0.1], "weights": [[1, 2], [2, 1]]}
    foldwise.GridSearchCV(model, grid, cv=2, refit=False, n_jobs=1).fit(X, y)
    assert max(held) == 1
    assert held[-2:] == [0, 0]


@pytest.mark.parametrize("rows", [X, FRAME, csr_array(X)], ids=["array", "frame", "sparse"])
@pytest.mark.parametrize(("step", "n_forests"), [(1, 5), (3, 5)])
def test_one_elimination_serves_every_count(rows, step, n_forests, forest_groups):
    grid = {"n_features_to_select": [1, 2, 4, 0.6]}
    assert_same_search(RFE(FOREST, step=step), grid, rows, y, cv=2, refit=False)
    assert len(forest_groups) == 2 * n_forests


@pytest.mark.parametrize(
    "selector", [SequentialFeatureSelector, foldwise.SequentialFeatureSelector]
)
@pytest.mark.parametrize(("direction", "n_subsets"), [("forward", 5 + 4 + 3), ("backward", 14)])
def test_one_greedy_path_serves_every_count(selector, direction, n_subsets, forest_groups):
    model = selecting(selector(FOREST, direction=direction, cv=2))
    grid = {"select__n_features_to_select": [1, 2, 3]}
    search = assert_same_search(model, grid, FRAME, y, cv=2, refit=False)
    forest_groups.clear()
    clone(search).fit(FRAME, y)
    assert len(forest_groups) == 2 * 2 * n_subsets


@pytest.mark.filterwarnings("ignore")
def test_fits_that_fail_inside_a_selector_count_as_they_do_in_scikit_learn():
    inner = Pipeline([("pca", PCA(2)), ("model", Ridge())])
    model = selecting(SequentialFeatureSelector(inner, direction="backward", cv=2))
    assert_same_search(model, {"select__n_features_to_select": [1, 3]}, X, y, cv=2)


def test_groups_still_reach_a_wrappers_cv():
    model, groups = CalibratedClassifierCV(FOREST, cv=2), np.arange(len(X)) % 12
    search = foldwise.GridSearchCV(model, {"method": ["sigmoid"]}, cv=2).fit(X, y, groups=groups)
    assert "must follow the groups" in search.plan_.stepped_aside[0]


def test_a_wrappers_rule_can_be_checked_by_itself():
    model = model_selection.FixedThresholdClassifier(LogisticRegression())
    check_rule(rule_for(type(model)), model, {"threshold": [0.2, 0.5]}, X, y)


def test_explain_names_the_costly_step_that_is_not_shared():
    steps = [("scale", StandardScaler()), ("spread", QuantileTransformer()), ("model", FOREST)]
    grid = {
        "scale__with_mean": [True, False],
        "spread__n_quantiles": [5, 9],
        "model__max_depth": [2, 3],
    }
    for last in (FOREST, LinearDiscriminantAnalysis()):
        model = Pipeline(steps).set_params(model=last)
        grid = grid if last is FOREST else {k: v for k, v in grid.items() if "model" not in k}
        lines = foldwise.GridSearchCV(model, grid).explain(X, y).not_shared
        assert lines[0].startswith("step 'spread' (QuantileTransformer) is fitted 4 times per fold")
        assert not any("'scale'" in line for line in lines)
