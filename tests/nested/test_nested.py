import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.stats import loguniform
from sklearn import metrics, model_selection
from sklearn.cluster import KMeans
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import foldwise
from foldwise import GridSearchCV, KFold, LeaveOneOut, StratifiedKFold, nested_cv
from tests.support.compare import counting
from tests.support.nested import BINARY, DIABETES, IRIS, tree_search

THEIRS = model_selection.GridSearchCV
X, y = BINARY
NAMES = np.array(["no", "yes"])


def distance_to_hyperplane(model, X, y):
    return -float(np.abs(X @ model.coef_[0]).mean())


CASES = {
    "search": (tree_search(THEIRS), X, y, None),
    "other metric": (tree_search(THEIRS), X, y, "roc_auc"),
    "own metric": (tree_search(THEIRS, scoring="neg_log_loss"), X, y, None),
    "several metrics": (tree_search(THEIRS, scoring=["f1", "recall"], refit="f1"), X, y, None),
    "frame": (
        tree_search(THEIRS),
        pd.DataFrame(X, np.arange(120)[::-1]),
        pd.Series(NAMES[y]),
        None,
    ),
    "lists": (tree_search(THEIRS), X.tolist(), NAMES[y].tolist(), "f1_macro"),
    "sparse": (tree_search(THEIRS), scipy.sparse.coo_array(X), y, None),
    "kernel": (THEIRS(SVC(kernel="precomputed"), {"C": [0.1, 1]}, cv=2), X @ X.T, y, "roc_auc"),
    "last step": (make_pipeline(StandardScaler(), tree_search(THEIRS)), X, y, None),
    "plain": (SVC(), X, y, None),
    "regressor": (THEIRS(Ridge(), {"alpha": [0.1, 1]}), *DIABETES, "neg_mean_absolute_error"),
    "two targets": (Ridge(), X[:, 2:], X[:, :2], None),
    "two labels": (KNeighborsClassifier(), X, (X[:, :2] > 0).astype(int), "f1_micro"),
    "no target": (THEIRS(KMeans(random_state=0), {"n_clusters": [2, 3]}, cv=2), X, None, None),
    "callable": (LogisticRegression(), X, y, distance_to_hyperplane),
    "random": (
        model_selection.RandomizedSearchCV(
            SVC(), {"C": loguniform(0.01, 10)}, n_iter=3, random_state=0
        ),
        X,
        y,
        None,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_scores_choices_and_predictions_are_those_of_scikit_learns_nesting(case):
    estimator, X, y, scoring = CASES[case]
    cv = KFold(3, shuffle=True, random_state=0)
    ours = nested_cv(estimator, X, y, cv=cv, scoring=scoring)
    theirs = model_selection.cross_validate(
        estimator, X, y, cv=cv, scoring=scoring, return_train_score=True, return_estimator=True
    )
    np.testing.assert_allclose(ours.outer_scores, theirs["test_score"], rtol=1e-12)
    np.testing.assert_allclose(ours.train_scores, theirs["train_score"], rtol=1e-12)
    assert abs(ours.score - ours.outer_scores.mean()) <= ours.outer_scores.std() + 1e-12
    assert ours.interval[0] < ours.score < ours.interval[1]
    searches = [each[-1] if case == "last step" else each for each in theirs["estimator"]]
    assert ours.chosen_params == [getattr(each, "best_params_", {}) for each in searches]
    for (train, test), model in zip(ours.splits, theirs["estimator"], strict=True):
        expected = model.predict(X[:, train] if case == "kernel" else X)[test]
        assert ours.predictions[test] == pytest.approx(expected)
    assert not hasattr(estimator, "best_params_")


def test_scikit_learns_search_is_run_by_the_engine():
    search = THEIRS(KNeighborsClassifier(), {"n_neighbors": range(1, 21)})
    with counting(KNeighborsClassifier) as fits:
        result = nested_cv(search, *IRIS, cv=3)
    assert fits["KNeighborsClassifier"] < 4 * 20 * 5 / 3
    assert type(result.search) is GridSearchCV


def test_the_final_model_is_tuned_on_all_rows_with_its_own_folds():
    result = nested_cv(tree_search(), X, y, cv=3, final_cv=10)
    alone = tree_search(THEIRS, cv=10).fit(X, y)
    assert (result.best_params, result.search.n_splits_) == (alone.best_params_, 10)
    assert result.optimism == alone.best_score_ - result.score
    assert type(result.best_estimator) is DecisionTreeClassifier
    np.testing.assert_array_equal(result.best_estimator.predict(X), alone.predict(X))
    assert nested_cv(tree_search(), X, y, cv=3, refit=False).best_estimator is None
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_optimism_compares_like_with_like():
    assert np.isfinite(nested_cv(tree_search(), X, y, cv=2, scoring="accuracy").optimism)
    assert np.isnan(nested_cv(tree_search(), X, y, cv=2, scoring="roc_auc").optimism)
    scorer = metrics.make_scorer(metrics.fbeta_score, beta=2)
    assert np.isfinite(nested_cv(tree_search(scoring=scorer), X, y, cv=2).optimism)


def test_on_noise_the_search_flatters_and_the_nested_score_does_not():
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": range(1, 21), "p": [1, 2]})
    draws = [np.random.default_rng(seed).standard_normal((40, 5)) for seed in range(12)]
    results = [nested_cv(search, noise, np.arange(40) % 2, cv=5) for noise in draws]
    assert abs(np.mean([each.score for each in results]) - 0.5) < 0.06
    assert np.mean([each.optimism for each in results]) > 0.05


def test_a_search_that_does_not_refit_is_made_to():
    assert nested_cv(tree_search(refit=False), X, y, cv=2).best_estimator is not None
    several = tree_search(scoring=["f1", "recall"], refit=False)
    assert nested_cv(several, X, y, cv=2, scoring="recall").search.refit == "recall"
    with pytest.raises(ValueError, match="several metrics"):
        nested_cv(several, X, y)


@pytest.mark.parametrize(
    ("model", "data", "scoring", "method", "metric"),
    [
        (LinearRegression(), DIABETES, "r2", "predict", metrics.r2_score),
        (GaussianNB(), BINARY, "f1", "predict", metrics.f1_score),
        (SVC(), BINARY, "roc_auc", "decision_function", metrics.roc_auc_score),
        (
            GaussianNB(),
            BINARY,
            lambda m, X, y: metrics.f1_score(y, m.predict(X)),
            "predict",
            metrics.f1_score,
        ),
    ],
)
def test_folds_too_small_for_the_metric_are_pooled(model, data, scoring, method, metric, recwarn):
    X, y = (part[:30] for part in data)
    result = nested_cv(model, X, y, cv=LeaveOneOut(), scoring=scoring)
    assert not recwarn.list
    pooled = model_selection.cross_val_predict(model, X, y, cv=LeaveOneOut(), method=method)
    assert result.pooled
    assert result.score == pytest.approx(metric(y, pooled))
    assert result.interval[0] < result.score < result.interval[1]


@pytest.mark.filterwarnings("ignore:The least populated")
def test_a_class_of_one_row_gets_probability_zero_where_it_was_never_seen():
    rare = np.where(np.arange(120) == 7, "maybe", NAMES[y])
    result = nested_cv(LogisticRegression(), X, rare, cv=3, scoring="neg_log_loss")
    assert list(result.classes) == ["maybe", "no", "yes"]
    assert result.probabilities[7, 0] == 0
    assert result.score == pytest.approx(-metrics.log_loss(rare, result.probabilities))


def test_one_hold_out_gets_the_interval_of_its_test_rows():
    cv = foldwise.ShuffleSplit(1, test_size=0.5, random_state=0)
    result = nested_cv(Ridge(0.1), *DIABETES, cv=cv, scoring="neg_mean_squared_error")
    losses = (result.y_true - result.predictions) ** 2
    assert len(result.rows) == 221
    assert result.score == pytest.approx(-losses.mean())
    assert np.ptp(result.interval) == pytest.approx(4 * scipy.stats.sem(losses), rel=0.35)
    clusters = nested_cv(KMeans(2, random_state=0), X, cv=cv)
    assert clusters.interval[0] < clusters.score < clusters.interval[1] < 0


def test_a_perfect_score_is_not_called_certain():
    low, high = nested_cv(GaussianNB(), IRIS[0][:100], IRIS[1][:100]).interval
    assert 0.95 < low < 0.97
    assert high == 1


@pytest.mark.parametrize(
    ("model", "diagnosis"),
    [
        (DecisionTreeClassifier(random_state=0), "overfitting"),
        (SVC(gamma=1e4, C=1e-3, kernel="poly", degree=0), "underfitting"),
        (LogisticRegression(), "balanced"),
    ],
)
def test_the_gap_is_read(model, diagnosis):
    result = nested_cv(model, X, y, cv=StratifiedKFold(5))
    assert result.diagnosis == diagnosis
    assert diagnosis == "balanced" or f"({diagnosis})" in str(result)


def test_a_choice_of_estimators_is_reported_as_such():
    steps = Pipeline([("scale", "passthrough"), ("model", SVC())])
    search = GridSearchCV(steps, {"scale": [StandardScaler(), MinMaxScaler()]}, cv=2)
    for chosen in nested_cv(search, X, y, cv=2).chosen_params:
        assert isinstance(chosen["scale"], StandardScaler | MinMaxScaler)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((SVC(), X), {}, "y is missing"),
        ((SVC(), X, y[:5]), {}, "inconsistent numbers"),
        (("svc", X, y), {}, "'search' parameter"),
        ((SVC(), X, y), {"cv": 1}, "'cv' parameter"),
        ((SVC(), X, y), {"cv": []}, "no splits"),
        ((SVC(), X, y), {"cv": [(range(60), range(50, 70))]}, "same rows"),
        ((SVC(), X, y), {"scoring": {"f1", "recall"}}, "a set has no order"),
        ((SVC(), X, y), {"scoring": []}, "scoring is empty"),
        ((SVC(), X, y), {"scoring": ["f1", "f1"]}, "the same name"),
        ((SVC(), X, y), {"scoring": ["brier"]}, "greater must be better"),
        ((SVC(), *IRIS), {"scoring": ["accuracy", "specificity"]}, "two classes"),
        ((SVC(), X, y), {"scoring": "acuracy"}, "acuracy"),
        ((SVC(C=-1), X, y), {}, "'C' parameter"),
        ((tree_search(cv=[(range(5), range(5, 9))]), X, y), {}, "fixed rows"),
    ],
)
def test_mistakes_are_named(arguments, keywords, message):
    with pytest.raises(ValueError, match=message):
        nested_cv(*arguments, **keywords)


def test_the_training_score_of_many_rows_comes_from_a_sample():
    X, y = (np.tile(part, (20, 1)[: part.ndim]) for part in DIABETES)
    result = nested_cv(Ridge(), pd.DataFrame(X), y, sample_weight=y, cv=3)
    train = result.splits[0][0]
    whole = Ridge().fit(X[train], y[train], y[train]).score(X[train], y[train], y[train])
    assert 1e-9 < abs(result.train_scores[0] - whole) < 0.02
