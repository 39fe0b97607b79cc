"""Where scikit-learn goes on to a wrong answer, and foldwise does not."""

import numpy as np
import pytest
from sklearn import config_context, model_selection
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import foldwise
from foldwise import GridSearchCV, GroupKFold, KFold, LeaveOneOut, StratifiedGroupKFold
from tests.support.compare import assert_same_search

pytestmark = pytest.mark.filterwarnings("ignore")

X, y = (part[:60] for part in load_diabetes(return_X_y=True))
GROUPS = np.arange(60) % 12
# Each row gives its group away, and the group gives the target away.
LEAKY = np.random.default_rng(0).normal(size=(12, 3))[GROUPS]
TARGET = np.random.default_rng(1).normal(size=12)[GROUPS]
KS = {"n_neighbors": [1, 9]}


def test_leave_one_out_with_r2_raises():
    with pytest.raises(ValueError, match=r"fold 0.*less than two samples.*larger test folds"):
        GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=LeaveOneOut()).fit(X, y)


def test_a_rare_class_under_log_loss_raises():
    labels = np.r_[np.arange(59) % 2, 2]
    search = GridSearchCV(LogisticRegression(), {"C": [1, 2]}, scoring="neg_log_loss", cv=KFold(3))
    with pytest.raises(ValueError, match=r"fold 0.*classes.*rare class"):
        search.fit(X, labels)


def test_an_unseen_category_raises():
    categories = np.array([["a"], ["b"]] * 29 + [["a"], ["z"]])
    search = GridSearchCV(make_pipeline(OneHotEncoder(), Ridge()), {"ridge__alpha": [1, 2]})
    with pytest.raises(ValueError, match=r"fold 4.*unknown categories.*handle_unknown"):
        search.fit(categories, y)


@pytest.mark.parametrize("name", ["GridSearchCV", "HalvingGridSearchCV"])
def test_a_candidate_that_never_fitted_never_wins(name):
    keywords = {"scoring": "neg_mean_squared_error", "error_score": 0, "refit": False, "cv": 3}
    grid = {"alpha": [-1, 0.1, 50]}
    assert model_selection.GridSearchCV(Ridge(), grid, **keywords).fit(X, y).best_index_ == 0
    search = getattr(foldwise, name)(Ridge(), grid, **keywords).fit(X, y)
    assert search.best_params_["alpha"] > 0
    assert search.best_score_ < 0
    assert getattr(search, "all_cv_results_", search.cv_results_)["mean_test_score"][0] == 0


def test_one_that_fitted_on_some_folds_does_not_win_by_the_others():
    folds = [(np.arange(10), np.arange(50, 60)), (np.arange(50), np.arange(50, 60))]
    search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [20, 5]}, cv=folds, error_score=0)
    search.set_params(scoring="neg_mean_squared_error").fit(X, y)
    assert search.cv_results_["mean_test_score"].argmax() == 0
    assert search.cv_results_["rank_test_score"].tolist() == [2, 1]


def test_ranks_stay_scikit_learns_when_a_failure_does_not_win():
    assert_same_search(Ridge(), {"alpha": [-1, 0.1, 1e9]}, X, y, error_score=0)


def test_groups_with_a_number_of_folds_split_by_group():
    model = KNeighborsRegressor(1)
    assert model_selection.cross_val_score(model, LEAKY, TARGET, groups=GROUPS).mean() == 1
    expected = model_selection.cross_val_score(
        model, LEAKY, TARGET, groups=GROUPS, cv=GroupKFold(5)
    )
    np.testing.assert_array_equal(
        foldwise.cross_val_score(model, LEAKY, TARGET, groups=GROUPS), expected
    )
    search = GridSearchCV(model, KS).fit(LEAKY, TARGET, groups=GROUPS)
    assert search.cv_results_["mean_test_score"][0] == expected.mean()
    with config_context(enable_metadata_routing=True):
        routed = foldwise.cross_val_score(model, LEAKY, TARGET, params={"groups": GROUPS})
        assert (
            search.fit(LEAKY, TARGET, groups=GROUPS).cv_results_["mean_test_score"][0]
            == expected.mean()
        )
    np.testing.assert_array_equal(routed, expected)


@pytest.mark.parametrize(
    ("function", "keywords"),
    [
        ("cross_val_predict", {}),
        ("learning_curve", {"train_sizes": [0.5, 1.0]}),
        ("validation_curve", {"param_name": "n_neighbors", "param_range": [1, 3]}),
    ],
)
def test_a_classifiers_grouped_folds_are_stratified(function, keywords):
    arguments = KNeighborsClassifier(1), LEAKY, TARGET > 0
    ours = getattr(foldwise, function)(*arguments, groups=GROUPS, cv=3, **keywords)
    theirs = getattr(model_selection, function)(
        *arguments, groups=GROUPS, cv=StratifiedGroupKFold(3), **keywords
    )
    np.testing.assert_equal(ours, theirs)


def test_a_permutation_test_keeps_its_own_meaning_of_groups():
    ours, theirs = (
        library.permutation_test_score(Ridge(), X, y, groups=GROUPS, n_permutations=3)
        for library in (foldwise, model_selection)
    )
    np.testing.assert_equal(ours, theirs)


def test_too_few_groups_is_a_clear_error():
    with pytest.raises(ValueError, match=r"only 2 groups.*fewer folds"):
        foldwise.cross_val_score(Ridge(), X, y, groups=GROUPS % 2)


@pytest.mark.parametrize("library", [foldwise, model_selection])
@pytest.mark.parametrize("inner", [3, GroupKFold(3)])
@pytest.mark.parametrize("piped", [False, True])
def test_groups_reach_both_levels(library, inner, piped):
    search = library.GridSearchCV(KNeighborsRegressor(), KS, cv=inner)
    model = make_pipeline(StandardScaler(), search) if piped else search
    results = foldwise.cross_validate(
        model, LEAKY, TARGET, groups=GROUPS, cv=3, return_estimator=True
    )
    assert all((fit[-1] if piped else fit).best_score_ < 0.5 for fit in results["estimator"])
    assert search.cv is inner
