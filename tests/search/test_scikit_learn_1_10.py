"""What is new in scikit-learn 1.10 gives its results too."""

import numpy as np
import pytest
from sklearn import datasets, feature_selection
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import foldwise
from foldwise._compat.version import FROM_1_10
from tests.support.compare import assert_same_search

pytestmark = pytest.mark.skipif(not FROM_1_10, reason="needs scikit-learn 1.10")

X = np.random.default_rng(0).integers(6, size=(150, 3)).astype(float)
y = np.isin(X[:, 0], [1, 4]) ^ (np.arange(150) % 9 == 0)


@pytest.mark.parametrize("ensemble", [None, AdaBoostClassifier, BaggingClassifier])
def test_trees_that_split_on_categories(ensemble):
    tree = DecisionTreeClassifier(max_depth=2, categorical_features=[0], random_state=0)
    model = ensemble(tree, random_state=0) if ensemble else tree
    grid = {"n_estimators" if ensemble else "max_depth": [1, 4]}
    assert_same_search(model, grid, X, y, scoring="neg_brier_score")


def test_a_forest_that_splits_on_categories():
    grid = {"n_estimators": [2, 5], "categorical_features": [None, [0]]}
    assert_same_search(RandomForestClassifier(random_state=0), grid, X, y)


def test_a_pipeline_transforms_its_validation_rows():
    pipeline = make_pipeline(StandardScaler(), HistGradientBoostingClassifier(random_state=0))
    fit = {f"{pipeline.steps[1][0]}__{k}_val": v[:40] for k, v in {"X": X, "y": y}.items()}
    grid = {f"{pipeline.steps[1][0]}__max_iter": [3, 40]}
    assert_same_search(pipeline, grid, X, y, fit=fit, cv=2, scoring="neg_log_loss")


def test_feature_elimination_keeps_a_data_frame():
    frame, target = datasets.load_diabetes(return_X_y=True, as_frame=True)
    ours, theirs = (m.RFECV(Ridge(0.1)).fit(frame, target) for m in (foldwise, feature_selection))
    np.testing.assert_equal(ours.cv_results_, theirs.cv_results_)
    np.testing.assert_equal(vars(ours.estimator_), vars(theirs.estimator_))
    assert_same_search(
        feature_selection.RFE(Ridge()), {"n_features_to_select": [2, 6]}, frame, target
    )
