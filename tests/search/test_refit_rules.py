"""The one-standard-error rule."""

import pickle

import numpy as np
import pytest
from sklearn import model_selection
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

from foldwise import GridSearchCV, one_standard_error

X, y = load_iris(return_X_y=True)
TREE, DEPTHS = DecisionTreeClassifier(random_state=0), {"max_depth": [None, 5, 3, 2, 1]}


def results(values, means):
    """Four folds that give every candidate a standard error of 0.0577."""
    folds = {f"split{k}_test_score": np.add(means, 0.1 * (-1) ** k) for k in range(4)}
    return {"params": [{"a": a} for a in values], "mean_test_score": np.array(means), **folds}


def test_the_simplest_within_one_standard_error_is_chosen():
    table = results([1, 2, 3, 4, None, 0], [0.742, 0.743, 0.8, 0.75, 0.79, np.nan])
    assert one_standard_error("a")(table) == 1
    assert one_standard_error("-a")(table) == 3
    assert one_standard_error(lambda params: params["a"] is not None)(table) == 4
    assert one_standard_error(lambda params: 0)(table) == 2


def test_the_search_keeps_the_chosen_candidates_score():
    search = GridSearchCV(TREE, DEPTHS, refit=one_standard_error("max_depth"), cv=10).fit(X, y)
    theirs = model_selection.GridSearchCV(TREE, DEPTHS, refit=search.refit, cv=10).fit(X, y)
    means = search.cv_results_["mean_test_score"]
    assert search.best_estimator_.max_depth == theirs.best_params_["max_depth"] == 2
    assert search.best_score_ == means[3] < means.max()
    assert pickle.loads(pickle.dumps(search)).refit == search.refit


def test_one_of_several_metrics_decides():
    rule = one_standard_error("max_depth", metric="f1_macro")
    search = GridSearchCV(TREE, DEPTHS, refit=rule, scoring=["accuracy", "f1_macro"]).fit(X, y)
    assert search.best_score_ == search.cv_results_["mean_test_f1_macro"][search.best_index_]
    assert search.score(X, y) == search.scorer_["f1_macro"](search, X, y)
    with pytest.raises(ValueError, match="metric="):
        search.set_params(refit=one_standard_error("max_depth")).fit(X, y)


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="what makes a candidate complex"):
        one_standard_error()
    with pytest.raises(ValueError, match=r"varies \['a'\]"):
        one_standard_error("b")(results([1], [0.5]))
    with pytest.raises(ValueError, match="is no number"):
        one_standard_error("a")(results(["x"], [0.5]))
