"""Trees and forests through the public interface."""

import numpy as np
from sklearn import model_selection
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler
from sklearn.tree import DecisionTreeClassifier

import foldwise
from tests.support.rules import assert_identical
from tests.support.trees import make_data


def test_a_grid_search_and_its_refit(builder, grown):
    X, y = make_data(0, n_classes=2)
    grid = {"n_estimators": [2, 5], "max_depth": [40, None]}
    ours, theirs = (
        module.GridSearchCV(
            RandomForestClassifier(random_state=0),
            grid,
            scoring=["roc_auc", "neg_log_loss", "accuracy"],
            refit="roc_auc",
            cv=3,
            return_train_score=True,
        ).fit(X, y)
        for module in (foldwise, model_selection)
    )
    for key in filter(lambda key: "test" in key or "train" in key, theirs.cv_results_):
        np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=1e-12)
    assert_identical(ours.best_estimator_, theirs.best_estimator_)
    assert grown == {builder: 3 * 5 + ours.best_params_["n_estimators"]}


def test_a_custom_scorer_gets_real_forests():
    X, y = make_data(0, n_classes=None)
    model = make_pipeline(RobustScaler(), RandomForestRegressor(3, random_state=0))

    def top_importance(pipeline, X, y):
        return pipeline[-1].feature_importances_.max()

    X = X.clip(-1e3, 1e3)
    ours = foldwise.cross_val_score(model, X, y, scoring=top_importance)
    assert_identical(ours, model_selection.cross_val_score(model, X, y, scoring=top_importance))


def test_an_inexact_search_refits_an_ordinary_forest(grown):
    X, y = make_data(0, n_classes=None)
    forest, grid = RandomForestRegressor(4, random_state=0), {"max_depth": [2, 4, None]}
    search = foldwise.GridSearchCV(forest, grid, cv=3, exact=False).fit(X, y)
    assert grown.total() == 3 * 4 + 4
    assert_identical(search.best_estimator_, forest.set_params(**search.best_params_).fit(X, y))


def test_a_lone_tiny_tree_is_fitted_plainly(monkeypatch):
    monkeypatch.setattr("foldwise._rules.trees.rules._TINY_VALUES", 800)
    monkeypatch.setattr("foldwise._rules.trees.rules.ValidatedFold", None)
    arguments = DecisionTreeClassifier(random_state=0), *load_iris(return_X_y=True)
    ours = foldwise.cross_val_score(*arguments)
    np.testing.assert_array_equal(ours, model_selection.cross_val_score(*arguments))


def test_a_scorer_gets_a_small_forest_on_one_job():
    def jobs(model, X, y):
        return model.n_jobs

    forest = RandomForestClassifier(3, n_jobs=2)
    found = foldwise.cross_validate(
        forest, *load_iris(return_X_y=True), scoring=jobs, return_estimator=True
    )
    assert found["test_score"].tolist() == [1] * 5
    assert [each.n_jobs for each in found["estimator"]] == [2] * 5
