import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import foldwise
from foldwise import GridSearchCV, StratifiedKFold, compare, nested_cv, stats
from tests.support.nested import BINARY, DIABETES, IRIS, NUMBERED, Spy, tree_search


def test_the_reference_svc_and_logistic_searches_cannot_be_told_apart():
    X, y = load_breast_cancer(return_X_y=True)
    X, _, y, _ = foldwise.train_test_split(X, y, test_size=0.3, stratify=y, random_state=1)
    values = [0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 10]
    grid = [
        {"svc__kernel": ["linear"], "svc__C": values},
        {"svc__kernel": ["rbf"], "svc__C": values, "svc__gamma": values},
    ]
    logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=10000))
    families = {
        "svc": GridSearchCV(make_pipeline(StandardScaler(), SVC(random_state=1)), grid, cv=2),
        "logistic": GridSearchCV(logistic, {"logisticregression__C": values}, cv=2),
    }
    result = compare(families, X, y, cv=StratifiedKFold(5))
    board = result.leaderboard
    assert board["score"].round(3).to_dict() == {"logistic": 0.982, "svc": 0.98, "baseline": 0.628}
    assert list(board["tied_with_best"]) == [True, True, False]
    assert "no clear difference" in str(result)
    assert result.score < result.best.score
    assert result.interval[0] < result.best.interval[0]


def test_each_family_scores_as_it_would_alone_and_pairs_are_tested():
    families = {
        "tree": tree_search(),
        "bayes": GaussianNB(),
        "stump": DecisionTreeClassifier(max_depth=1),
    }
    result = compare(families, *IRIS, cv=5)
    for name, family in families.items():
        alone = nested_cv(family, *IRIS, cv=5)
        assert list(result.results[name].outer_scores) == list(alone.outer_scores)
        assert result.results[name].interval == alone.interval
        assert result.results[name].best_estimator is not None
    pairs = result.pairwise
    assert list(pairs["b"] == "baseline") == [False] * 3 + [True] * 3
    scores = result.leaderboard["score"]
    assert list(pairs["difference"]) == pytest.approx(
        scores[pairs["a"]].array - scores[pairs["b"]].array
    )
    assert (pairs["low"] <= pairs["difference"]).all()
    assert (pairs["low"][pairs["p_value"] < 0.05] > 0).all()
    assert np.allclose(pairs[["p_better", "p_equivalent", "p_worse"]].sum(axis=1), 1)
    assert not result.leaderboard.loc["stump", "tied_with_best"]


def test_a_clear_winner_is_called_so_and_pays_nothing():
    families = {"stiff": Ridge(100), "supple": Ridge(0.1)}
    result = compare(families, *DIABETES, refit="best", scoring="neg_mean_squared_error")
    assert result.verdict.startswith("supple is clearly better than stiff.")
    assert (result.score, result.beats_baseline) == (result.best.score, True)
    assert result.rope == pytest.approx(-0.01 * result.score)
    assert result.best_estimator.alpha == 0.1
    assert result.results["stiff"].best_estimator is None


def test_on_noise_the_winner_is_no_better_than_the_baseline():
    noise = np.random.default_rng(0).standard_normal((120, 4))
    families = {f"k={k}": KNeighborsClassifier(k) for k in (1, 3, 7)}
    result = compare(families, noise, BINARY[1], cv=5)
    assert result.best_name in families
    assert "not clearly better than the baseline" in result.verdict


def test_leaving_one_out_does_not_make_a_fool_of_the_baseline():
    X, y = (part[:30] for part in BINARY)
    result = compare({"bayes": GaussianNB()}, X, y, cv=foldwise.LeaveOneOut(), scoring="roc_auc")
    assert result.results["baseline"].score == 0.5


def test_the_baseline_can_be_the_users_own_and_is_absent_without_a_target():
    result = compare({"svc": SVC(), "baseline": tree_search()}, *IRIS, cv=3)
    assert result.results["baseline"].score > 0.9
    clusters = {str(k): KMeans(k, random_state=0) for k in (2, 3)}
    result = compare(clusters, IRIS[0], cv=3)
    assert (list(result.results), result.beats_baseline) == (["3", "2"], None)


def test_families_that_fail_are_shown_with_their_reasons():
    families = {
        "sound": GaussianNB(),
        "one fold": Spy(fails_without=5),
        "no probabilities": SVC(),
        "too few rows": KNeighborsClassifier(50),
    }
    result = compare(families, *NUMBERED, cv=3, scoring="neg_log_loss")
    assert set(result.results) == {"sound", "baseline"}
    assert result.failures["one fold"] == "failed: ValueError: a row is missing"
    assert "predict_proba" in result.failures["no probabilities"]
    assert "n_neighbors" in result.leaderboard.loc["too few rows", "failure"]
    assert "a row is missing" in str(result)
    with pytest.raises(ValueError, match=r"No family has a score:\n  bad failed: .*'C' parameter"):
        compare({"bad": SVC(C=-1)}, *IRIS)


def test_the_metric_is_the_searches_own_if_they_agree():
    assert compare({"a": tree_search(scoring="f1"), "b": SVC()}, *BINARY, cv=2).metric == "f1"
    with pytest.raises(ValueError, match="a: f1, b: recall"):
        compare({"a": tree_search(scoring="f1"), "b": tree_search(scoring="recall")}, *BINARY)


@pytest.mark.parametrize(
    ("families", "message"),
    [
        ({}, "nothing to compare"),
        ([SVC()], "'families' parameter"),
        ({"svc": SVC}, "maps names to estimators"),
        ({"svc": SVC(), "ridge": Ridge()}, "classifiers"),
    ],
)
def test_mistakes_are_named(families, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compare(families, *IRIS)


def test_keywords_for_the_families_do_not_trip_the_baseline():
    families = {"ridge": make_pipeline(StandardScaler(), Ridge())}
    result = compare(families, *DIABETES, params={"ridge__sample_weight": DIABETES[1]}, cv=3)
    assert result.beats_baseline is not None


def test_forward_splits_keep_the_corrected_t_and_the_baselines_pairs_are_adjusted_apart():
    families = {"tree": tree_search(), "bayes": GaussianNB()}
    result = compare(families, *BINARY, cv=foldwise.TimeSeriesSplit(4))
    sizes = np.mean([list(map(len, split)) for split in result.best.splits], axis=0)
    tests = [
        stats.corrected_ttest(
            result.results[a].outer_scores, result.results[b].outer_scores, *sizes
        )
        for a, b in zip(result.pairwise["a"], result.pairwise["b"], strict=True)
    ]
    expected = [tests[0].p_value, *stats.holm([test.p_value for test in tests[1:]])]
    assert list(result.pairwise["p_value"]) == pytest.approx(expected)
    assert result.best.score == result.best.outer_scores.mean()


def test_the_verdict_says_how_much_worse_a_rival_could_be():
    result = compare({"tree": tree_search(), "bayes": GaussianNB()}, *IRIS)
    (_, rival, _, low, high, *_), *_ = result.pairwise.itertuples(index=False)
    assert f"{rival} could be from {-low:.3f} better to {high:.3f} worse." in result.verdict


def test_your_own_baseline_is_not_said_to_ignore_the_features():
    result = compare({"bayes": GaussianNB(), "baseline": tree_search()}, *IRIS, cv=3)
    assert "not clearly better than the baseline." in result.verdict
    assert "ignores" not in str(result)


class Wordy(GaussianNB):
    def fit(self, X, y):
        raise RuntimeError("The cause comes first:\n  then a detail,\n  and another.")


def test_a_failure_keeps_its_whole_message_and_its_traceback():
    result = compare({"bayes": GaussianNB(), "wordy": Wordy()}, *IRIS, cv=2)
    assert result.failures["wordy"].endswith("The cause comes first: then a detail, and another.")
    assert "test_compare.py" in result.tracebacks["wordy"]
