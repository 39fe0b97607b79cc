"""Which rows each fit sees, at both levels."""

import numpy as np
import pytest
import sklearn
from sklearn import model_selection
from sklearn.dummy import DummyRegressor
from sklearn.metrics import accuracy_score, get_scorer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from foldwise import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit, nested_cv
from tests.support.nested import IRIS, NUMBERED, Spy

X, y = NUMBERED
GROUPS = np.array([f"g{row % 12}" for row in range(60)])
WEIGHTS = np.where(np.arange(60) % 6 == 3, 50.0, 1.0)


class OwnSearch(model_selection.GridSearchCV):
    pass


def spied(kind=GridSearchCV, **keywords):
    return kind(Spy(), {"a": [0, 1]}, **keywords)


@pytest.mark.parametrize(
    ("n_rows", "n_splits", "n_test"),
    [(4, 4, 1), (100, 15, 20), (1000, 10, 200), (100_000, 1, 20_000)],
)
def test_default_splits_are_shuffled_and_sized_to_the_data(n_rows, n_splits, n_test):
    rows = np.arange(n_rows)
    result = nested_cv(DummyRegressor(), rows[:, None], rows, scoring="neg_mean_absolute_error")
    tests = [test for _, test in result.splits]
    assert [len(test) for test in tests] == [n_test] * n_splits
    assert len({test.tobytes() for test in tests}) == n_splits
    assert n_test == 1 or np.ptp(tests[0]) > n_test


def test_a_number_of_folds_is_stratified_and_follows_the_seed():
    first, again, other = (
        nested_cv(KNeighborsClassifier(), *IRIS, cv=5, random_state=seed).splits
        for seed in (0, 0, 1)
    )
    assert all(list(np.bincount(IRIS[1][test])) == [10] * 3 for _, test in first)
    assert list(first[0][1]) == list(again[0][1]) != list(other[0][1])


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        spied(),
        spied(model_selection.GridSearchCV, cv=3),
        spied(OwnSearch, cv=3),
        spied(cv=GroupKFold(2)),
        make_pipeline(FunctionTransformer(), spied(model_selection.GridSearchCV)),
    ],
)
def test_no_fit_is_tested_on_a_group_that_it_saw(estimator, routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        nested_cv(estimator, X, y, groups=GROUPS, cv=3)
    assert len(Spy.asked) > 12
    assert not any(set(GROUPS[train]) & set(GROUPS[test]) for train, test in Spy.asked)


def test_few_groups_get_as_many_folds_as_they_allow():
    assert len(nested_cv(spied(), X, y, groups=np.arange(60) // 15).splits) == 4


@pytest.mark.parametrize(
    ("estimator", "keywords", "message"),
    [
        (Spy(), {"cv": KFold(3)}, "cv is a KFold, which ignores them"),
        (spied(cv=KFold(3)), {}, "search's cv is a KFold"),
        (spied(), {"final_cv": KFold(3)}, "final_cv is a KFold"),
        (Spy(), {"cv": list(KFold(3).split(X))}, "same groups"),
        (Spy(), {"params": {"groups": GROUPS}}, "twice"),
    ],
)
def test_splits_that_ignore_the_groups_are_refused(estimator, keywords, message):
    with pytest.raises(ValueError, match=message):
        nested_cv(estimator, X, y, groups=GROUPS, **keywords)


@pytest.mark.parametrize("listed", [False, True])
def test_inner_folds_look_forward_if_the_outer_ones_do(listed):
    cv = TimeSeriesSplit(2, gap=2)
    result = nested_cv(spied(cv=2), X, y, cv=list(cv.split(X)) if listed else cv)
    assert len(Spy.asked) == 14
    assert all(train.max() + 2 < test.min() for train, test in Spy.asked)
    assert list(result.rows) == list(range(20, 60))


def assert_weighted(result):
    assert all(np.array_equal(weights, WEIGHTS[rows]) for rows, weights in Spy.fits)
    # Unweighted, a=0 and a=1 tie; the weights favour a=0, which is right on the heavy rows.
    assert result.search.best_score_ > 0.8
    expected = [
        accuracy_score(y[test], result.predictions[test], sample_weight=WEIGHTS[test])
        for _, test in result.splits
    ]
    assert list(result.outer_scores) == pytest.approx(expected)


@pytest.mark.parametrize(
    "estimator",
    [
        spied(),
        GridSearchCV(make_pipeline(FunctionTransformer(), Spy()), {"spy__a": [0, 1]}),
        make_pipeline(FunctionTransformer(), spied()),
    ],
)
def test_weights_reach_fitting_and_scoring_at_both_levels(estimator):
    assert_weighted(nested_cv(estimator, X, y, sample_weight=list(WEIGHTS), cv=3))


def test_weights_follow_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        spy = Spy().set_fit_request(sample_weight=True)
        scorer = get_scorer("accuracy").set_score_request(sample_weight=True)
        search = GridSearchCV(spy, {"a": [0, 1]}, scoring=scorer)
        assert_weighted(nested_cv(search, X, y, params={"sample_weight": WEIGHTS}, cv=3))


def test_a_model_that_takes_no_weights_is_still_scored_with_them():
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [3]}, cv=KFold(2))
    X = np.random.default_rng(0).random((60, 2))
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        result = nested_cv(search, X, y, sample_weight=WEIGHTS, cv=3)
    assert result.search.best_score_ != search.fit(X, y).best_score_


def test_a_scorer_that_takes_no_weights_is_refused():
    with pytest.raises(ValueError, match="takes none"):
        nested_cv(Spy(), X, y, sample_weight=WEIGHTS, scoring=lambda model, X, y: 1.0)


def test_a_searchs_default_folds_shrink_to_fit_tiny_data():
    assert nested_cv(spied(), X[:8], y[:8]).search.n_splits_ == 3
