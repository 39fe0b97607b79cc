import numpy as np
import pytest
from joblib import parallel_config
from scipy.sparse import csr_matrix
from sklearn.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingClassifier,
    BaggingRegressor,
)
from sklearn.linear_model import LogisticRegression, Perceptron, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import foldwise
from foldwise._rules.ensembles import BaggingRule
from foldwise.sharing import Spec, StepAside, Terms
from tests.support.compare import assert_same_search, counting
from tests.support.ensembles import GRID, table, weights
from tests.support.rules import assert_served

pytestmark = pytest.mark.filterwarnings(
    "ignore:Some inputs do not have OOB", "ignore::RuntimeWarning"
)
ENTROPY = DecisionTreeClassifier(criterion="entropy", max_depth=3, max_features=2)


@pytest.mark.usefixtures("_either_builder")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (AdaBoostClassifier(), 2),
        (AdaBoostClassifier(ENTROPY, learning_rate=0.3), 9),
        (AdaBoostRegressor(loss="square"), 0),
        (BaggingClassifier(oob_score=True), 3),
        (BaggingClassifier(ENTROPY, max_samples=0.5, max_features=3, bootstrap_features=True), 9),
        (BaggingRegressor(DecisionTreeRegressor(min_samples_leaf=3, ccp_alpha=0.01)), 0),
        (BaggingRegressor(max_features=0.6, oob_score=True), 0),
    ],
)
def test_trees_equal_plain_fits(model, n_classes, weighted):
    fit = {"sample_weight": weights()} if weighted else {}
    grid = {"n_estimators": [1, 4, 10], "random_state": [3]}
    assert assert_served(model, grid, *table(1, n_classes), **fit) == 1


@pytest.mark.parametrize(
    "model",
    [
        AdaBoostClassifier(GaussianNB()),
        AdaBoostClassifier(DecisionTreeClassifier(max_depth=1, class_weight="balanced")),
        AdaBoostClassifier(DecisionTreeClassifier(max_leaf_nodes=4, splitter="random")),
        AdaBoostRegressor(Ridge()),
        BaggingClassifier(LogisticRegression()),
        BaggingClassifier(RidgeClassifier()),
        BaggingRegressor(Ridge(), bootstrap=False, max_samples=0.7),
    ],
)
def test_other_members(model):
    assert assert_served(model, {**GRID, "random_state": [0]}, *table()) == 1


@pytest.mark.usefixtures("_either_builder")
@pytest.mark.parametrize("cls", [AdaBoostRegressor, BaggingRegressor])
def test_integer_targets_whose_sums_are_never_rounded(cls):
    assert_served(cls(random_state=0), GRID, *table(2, n_classes=30))


def test_missing_values_sparse_rows_named_classes_and_several_outputs():
    X, y = table()
    assert_served(AdaBoostClassifier(random_state=0), GRID, csr_matrix(X), y)
    assert_served(AdaBoostClassifier(random_state=0), GRID, X, np.array(["b", "a"], object)[y])
    assert_served(BaggingRegressor(random_state=0), GRID, X, X[:, 3:])
    X[::7, 3] = np.nan
    assert_served(BaggingClassifier(max_features=2, random_state=0), GRID, X, y)


def test_bagging_with_jobs_adds_its_members_in_parts():
    with parallel_config("threading"):
        assert_served(BaggingRegressor(n_jobs=2, random_state=0), GRID, *table(n_classes=0))


def test_boosting_that_ends_early():
    X, _ = table()
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=6), random_state=0)
    assert assert_served(model, {"n_estimators": [1, 20, 30]}, X, X[:, 0]) == 1
    assert len(model.fit(X, X[:, 0]).estimators_) == 1


@pytest.mark.parametrize("cls", [AdaBoostClassifier, BaggingClassifier])
def test_a_search_fits_one_plain_tree_for_each_fold_and_depth(cls):
    model = cls(DecisionTreeClassifier(), random_state=0)
    grid = {**GRID, "estimator__max_depth": [1, 2]}
    assert_same_search(model, grid, *table(), scoring="roc_auc", cv=2)
    with counting(cls, DecisionTreeClassifier) as calls:
        foldwise.GridSearchCV(model, grid, cv=2, refit=False).fit(*table())
    assert calls == {cls.__name__: 4, "DecisionTreeClassifier": 4}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "invalid", [{"max_depth": -1}, {"max_depth": "deep"}, {"min_samples_leaf": 0}]
)
def test_an_invalid_member_fails_alone(invalid):
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=1), n_estimators=3, random_state=0)
    grid = [{}, {f"estimator__{name}": [value] for name, value in invalid.items()}]
    search = assert_same_search(model, grid, *table(), cv=2)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [False, True]


def test_an_unknown_member_gets_plain_fits():
    with pytest.raises(StepAside, match="may write"):
        BaggingRule().group(Spec(BaggingClassifier(Perceptron())), Terms())
