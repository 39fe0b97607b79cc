"""LogisticRegression under ``exact=False``."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.linear_model import Lasso, LogisticRegression, Ridge

import foldwise
from foldwise._rules.linear.solvers import newton
from tests.support.compare import assert_same_search
from tests.support.linear import FORMS, assert_converged, draw, shared_search, split_scores, weights

GRID = {"C": [10, 0.05, 1]}
NEWTON = {"solver": "newton-cholesky", "tol": 1e-10}
LOSS = {"scoring": "neg_log_loss", "atol": 1e-4}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_classes", [2, 3, 6])
def test_scores_refit_and_clone_are_those_of_converged_fits(n_classes, form):
    seed = n_classes + list(FORMS).index(form)
    X, y = draw(seed, n_features=(5, 40)[seed % 2], n_classes=n_classes)
    estimator = LogisticRegression(
        class_weight=(None, "balanced", {"v": 4})[seed % 3], fit_intercept=seed % 5 > 0, max_iter=2
    )
    tight = {**NEWTON, "max_iter": 100, **({"tol": 1e-6} if form == "float32" else {})}
    fit = weights(seed) if seed % 4 < 2 else {}
    assert_converged(estimator, tight, GRID, FORMS[form](X), np.array([*"uvwxyz"])[y], fit, **LOSS)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_unscaled_and_dependent_columns(n_classes):
    X, y = draw(0, 600, 8, n_classes, np.logspace(-1, 4, 8))
    X = np.c_[X + 50, np.eye(3)[np.arange(600) % 3], np.ones(600)]
    assert_converged(LogisticRegression(), NEWTON, GRID, X, y, **LOSS)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_sparse_text(n_classes):
    rng = np.random.RandomState(1)
    X = scipy.sparse.csr_matrix(rng.poisson(3 / np.arange(1, 1501), (200, 1500)))
    y = (X @ rng.randn(1500)).argsort().argsort() * n_classes // 200
    search = assert_converged(
        LogisticRegression(), {"solver": "newton-cg", "tol": 1e-9}, GRID, X, y, **LOSS
    )
    assert search.best_estimator_.solver == "newton-cg"


@pytest.mark.parametrize(
    ("params", "n_classes"),
    [
        ({"solver": "liblinear"}, 2),
        ({"solver": "liblinear", "intercept_scaling": 0.3, "class_weight": "balanced"}, 2),
        ({"solver": "liblinear", "dual": True}, 2),
        ({"solver": "liblinear", "l1_ratio": 1}, 2),
        ({"solver": "saga", "l1_ratio": 1}, 2),
        ({"solver": "saga", "l1_ratio": 0.4, "class_weight": {0: 2}}, 2),
        ({"solver": "saga", "l1_ratio": 0.7}, 3),
        ({"solver": "saga", "l1_ratio": 1, "fit_intercept": False}, 3),
    ],
    ids=str,
)
def test_each_solver_keeps_its_own_objective(params, n_classes):
    X, y = draw(2, n_classes=n_classes)
    tight = {"tol": 1e-9, "max_iter": 100_000}
    estimator = LogisticRegression(random_state=0, **params)
    assert_converged(estimator, tight, {"C": [0.2, 3]}, X + 0.5, y, weights(2), **LOSS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "n_classes", "scale"),
    [
        (LogisticRegression(C=np.inf), 2, 1),
        (LogisticRegression(tol=0.1), 2, 1),
        (LogisticRegression(solver="saga", l1_ratio=1, random_state=0), 2, 1000),
        (LogisticRegression(class_weight={0: 0}), 3, 1),
    ],
)
def test_without_a_minimum_to_reach_the_fits_are_scikit_learns(estimator, n_classes, scale):
    X, y = draw(3, n_classes=n_classes, scales=scale)
    exact = assert_same_search(estimator, {"max_iter": [50]}, X, y, scoring="neg_log_loss")
    inexact = foldwise.GridSearchCV(
        estimator, {"max_iter": [50]}, scoring="neg_log_loss", exact=False
    )
    np.testing.assert_array_equal(split_scores(inexact.fit(X, y)), split_scores(exact))


@pytest.mark.filterwarnings("ignore")
def test_unscaled_single_precision_gets_a_refit_that_its_clone_reproduces():
    X, y = draw(3, n_classes=2, scales=np.logspace(0, 4, 6))
    X = X.astype(np.float32)
    best = foldwise.GridSearchCV(LogisticRegression(), GRID, exact=False).fit(X, y).best_estimator_
    np.testing.assert_array_equal(best.coef_, clone(best).fit(X, y).coef_)


def test_where_newton_fails_the_estimators_solver_takes_over(monkeypatch):
    X, y = draw(4, n_classes=2)
    search = foldwise.GridSearchCV(LogisticRegression(), GRID, scoring="neg_log_loss", exact=False)
    expected = split_scores(search.fit(X, y))
    monkeypatch.setattr(newton, "_MAX_STEPS", 0)
    np.testing.assert_allclose(split_scores(search.fit(X, y)), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("estimator", "name"), [(LogisticRegression(), "C"), (Ridge(), "alpha"), (Lasso(), "alpha")]
)
def test_results_repeat_in_threads_and_in_any_order(estimator, name):
    X, y = draw(5, 9000, 60, 2)
    values = np.logspace(-3, 1, 5)
    keywords = {"exact": False, "scoring": "neg_log_loss" if name == "C" else "r2"}
    one = shared_search(estimator, {name: values}, X, y, **keywords)
    two = shared_search(estimator, {name: values[::-1]}, X, y, n_jobs=2, **keywords)
    np.testing.assert_allclose(split_scores(one), split_scores(two)[:, ::-1], rtol=0, atol=1e-15)
