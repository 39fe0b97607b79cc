"""Intervals, several metrics, and results in the forms that a paper needs."""

import json

import numpy as np
import pytest
import sklearn
from scipy.stats import loguniform
from sklearn import metrics
from sklearn.datasets import make_classification, make_regression
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

import foldwise
from foldwise import TimeSeriesSplit, TunedThresholdClassifierCV, compare, nested_cv
from foldwise._nested.run import NestedRun
from foldwise.stats.influence import Influence
from tests.support.nested import BINARY, DIABETES, tree_search

X, y = BINARY
NAMES = np.array(["ill", "well"])[y]


def test_the_score_pools_each_repeats_predictions():
    result = nested_cv(Ridge(0.1), *DIABETES)
    assert [len(repeat.rows) for repeat in result.repeats] == [442] * 3
    pooled = [metrics.r2_score(repeat.y_true, repeat.predictions) for repeat in result.repeats]
    assert len(set(pooled)) == 3
    assert result.score == pytest.approx(np.mean(pooled))
    np.testing.assert_array_equal(result.predictions, result.repeats[0].predictions)


def test_a_gap_of_a_few_points_is_clear_on_a_few_thousand_rows():
    rows = make_classification(3000, 8, flip_y=0.15, random_state=0)
    families = {"near": KNeighborsClassifier(2), "linear": LogisticRegression()}
    result = compare(families, *rows, scoring="roc_auc", refit=False)
    assert result.pairwise["difference"][0] < 0.04
    assert "is clearly better" in result.verdict


def test_copies_of_a_row_in_one_group_do_not_narrow_the_interval():
    once = nested_cv(Ridge(0.01), *DIABETES)
    rows = np.repeat(np.arange(442), 4)
    copied = nested_cv(Ridge(0.04), *(part[rows] for part in DIABETES), groups=rows)
    assert np.ptp(copied.interval) == pytest.approx(np.ptp(once.interval), rel=0.1)


def test_a_few_heavy_rows_widen_the_interval():
    weights = np.where(np.arange(442) < 30, 100.0, 1.0)
    heavy = nested_cv(Ridge(), *DIABETES, sample_weight=weights, scoring="neg_mean_absolute_error")
    even = nested_cv(Ridge(), *DIABETES, scoring="neg_mean_absolute_error")
    assert np.ptp(heavy.interval) > 2.5 * np.ptp(even.interval)


@pytest.mark.parametrize("cv", [None, TimeSeriesSplit(3)])
def test_a_constant_predictors_auc_has_no_interval(cv):
    result = nested_cv(DummyClassifier(), X, y, cv=cv, scoring="roc_auc")
    assert result.interval == (0.5, 0.5)
    assert "roc_auc 0.5 exactly" in str(result)


def agreement(model, X, y):
    return model.score(X, y)


@pytest.mark.parametrize("scoring", ["r2", agreement])
@pytest.mark.parametrize("design", ["forward", "groups"])
def test_two_folds_that_agree_by_chance_give_a_wide_interval(design, scoring, monkeypatch):
    block = np.random.default_rng(0).normal(size=(40, 2))
    rows = np.tile(block, (6, 1))  # Every fold scores about the same.
    run = NestedRun.run

    def two_folds(self, families, strict):
        return {
            k: row[:2] + [None] * len(row[2:]) for k, row in run(self, families, strict).items()
        }

    monkeypatch.setattr(NestedRun, "run", two_folds)
    splits = {"cv": TimeSeriesSplit(5)} if design == "forward" else {"groups": np.arange(240) // 40}
    with pytest.warns(UserWarning, match="2 of"):
        result = nested_cv(
            Ridge(), rows[:, :1], rows.sum(axis=1), scoring=scoring, max_time=99, **splits
        )
    assert np.ptp(result.outer_scores) < 0.01
    assert np.ptp(result.interval) > 0.5
    assert "A time limit ended the run after 2" in result.methods()


def test_several_metrics_come_from_the_one_run():
    scoring = ["roc_auc", "sensitivity", "specificity", "precision", "brier", "neg_brier_score"]
    result = nested_cv(LogisticRegression(), X, NAMES, cv=4, scoring=scoring)
    assert (result.metric, list(result.metrics), result.positive) == ("roc_auc", scoring, "well")
    (tn, fp), (fn, tp) = metrics.confusion_matrix(NAMES, result.predictions)
    brier = np.mean((result.probabilities[:, 1] - y) ** 2)
    expected = [
        result.outer_scores.mean(),
        tp / (tp + fn),
        tn / (tn + fp),
        tp / (tp + fp),
        brier,
        -brier,
    ]
    table = result.to_frame()
    assert list(table["score"]) == pytest.approx(expected)
    assert ((table["low"] < table["score"]) & (table["score"] < table["high"])).all()
    assert result.metrics["brier"].interval == (-table["high"].iloc[-1], -table["low"].iloc[-1])
    assert (result.baseline, result.metrics["brier"].baseline) == pytest.approx(
        (0.5, 0.25), abs=0.01
    )
    alone = nested_cv(LogisticRegression(), X, NAMES, cv=4, scoring="specificity")
    assert alone.interval == pytest.approx(result.metrics["specificity"].interval, abs=0.005)
    assert "has sensitivity 0." in str(result)


def test_the_first_metric_decides_and_names_the_positive_class():
    scoring = {
        "found": metrics.make_scorer(metrics.recall_score, pos_label="ill"),
        "same": "sensitivity",
    }
    result = compare(
        {"bayes": GaussianNB(), "tree": tree_search()}, X, NAMES, cv=3, scoring=scoring
    )
    assert (result.metric, result.best.positive) == ("found", "ill")
    assert result.metrics["same"] == result.metrics["found"]
    assert result.to_frame().loc["tree", "same"]["score"] == result.results["tree"].score


def test_a_further_metric_that_fails_loses_nothing_else():
    with pytest.warns(UserWarning, match="SVC has no brier"):
        result = nested_cv(SVC(), X, y, cv=3, scoring=["accuracy", "brier"])
    assert result.score > 0.5
    assert (
        json.loads(json.dumps(result.to_dict(), allow_nan=False))["metrics"]["brier"]["score"]
        is None
    )


def test_a_tuned_threshold_is_judged_by_its_own_scoring():
    def cost(truth, flagged):
        return np.mean(np.where(flagged == 1, 1, 20 * truth))

    scoring = metrics.make_scorer(cost, greater_is_better=False)
    model = TunedThresholdClassifierCV(LogisticRegression(), scoring=scoring, thresholds=9, cv=2)
    result = nested_cv(make_pipeline(StandardScaler(), model), X, y, cv=3)
    assert result.metric == "cost"
    assert result.diagnosis != "underfitting"
    assert all(0 < chosen["threshold"] < 0.5 for chosen in result.chosen_params)
    assert result.best_params == {"threshold": result.best_estimator[-1].best_threshold_}
    assert "chose thresholds from" in str(result)


def test_the_methods_paragraph_states_the_design():
    search = foldwise.RandomizedSearchCV(
        SVC(), {"C": loguniform(0.1, 9)}, n_iter=2, cv=2, scoring="f1"
    )
    groups = np.arange(120) // 4
    text = nested_cv(
        search, X, y, groups=groups, scoring=["roc_auc", "f1"], random_state=3
    ).methods()
    for phrase in (
        "120 rows in 30 groups by 5-fold cross-validation, stratified by class",
        "shuffled with seed 3, repeated 3 times",
        "RandomizedSearchCV over 2 candidates from {C: loguniform(0.1, 9)}",
        "StratifiedGroupKFold(n_splits=2",
        "f1 as the criterion",
        "computed f1 on the pooled",
        "computed roc_auc on each test set",
        "each group's influence",
        f"scikit-learn {sklearn.__version__}",
        "\nVarma and Simon (2006)",
    ):
        assert phrase in text
    assert "Nadeau" not in text


def test_a_comparison_in_time_is_described_and_becomes_plain_data():
    result = compare(
        {"bayes": GaussianNB(), "tree": tree_search()}, X, y, cv=TimeSeriesSplit(3, gap=2)
    )
    text = result.methods()
    for phrase in ("3 splits from TimeSeriesSplit(gap=2", "Model 'tree' was", "\nHolm", "\nNadeau"):
        assert phrase in text
    data = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert data["results"]["tree"]["chosen_params"] == result.results["tree"].chosen_params
    assert data["pairwise"][0]["high"] == result.pairwise["high"][0]


def test_many_columns_raise_the_upper_end_alone(monkeypatch):
    rows = make_regression(100, 50, noise=150, random_state=0)
    allowed = nested_cv(Ridge(), *rows)
    monkeypatch.setattr("foldwise._out_of_fold.influence._MAX_GAIN", 0)
    plain = nested_cv(Ridge(), *rows)
    assert allowed.interval[0] == plain.interval[0]
    assert allowed.interval[1] > plain.interval[1] + 0.05


def test_average_precision_is_not_raised_by_folds_with_few_positives():
    rows = np.random.default_rng(0).normal(size=(400, 2)), np.arange(400) < 20
    result = nested_cv(LogisticRegression(), *rows, scoring="average_precision")
    assert result.outer_scores.mean() > result.score + 0.015
    assert result.score == pytest.approx(0.05, abs=0.03)


def test_fits_whose_scores_swing_widen_the_interval():
    values = np.random.default_rng(0).normal(0, 0.002, (100, 3))
    steady = Influence(0.7, values, 0.75, fold_shifts=np.full((5, 3), 0.01))
    swinging = Influence(0.7, values, 0.75, fold_shifts=np.full((5, 3), 0.1))
    assert steady.instability == 0
    assert np.ptp(swinging.interval((0, 1), 100)) > 3 * np.ptp(steady.interval((0, 1), 100))


def test_a_final_choice_that_no_fold_made_raises_the_upper_end():
    X = np.random.default_rng(0).normal(size=(100, 1))
    search = foldwise.GridSearchCV(
        DecisionTreeRegressor(),
        {"max_depth": [1, 6]},
        cv=2,
        scoring=lambda model, X, y: model.max_depth * (len(y) - 45.0),  # Deep only on all rows.
    )
    without, result = (nested_cv(search, X, X[:, 0], scoring="r2", refit=r) for r in (False, True))
    assert (result.best_params, result.interval[0]) == ({"max_depth": 6}, without.interval[0])
    assert result.metrics["r2"].interval[1] == result.interval[1] > without.interval[1] + 0.1
