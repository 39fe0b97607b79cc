"""Ridge, Lasso and ElasticNet under ``exact=False``."""

import numpy as np
import pytest
from sklearn.linear_model import ElasticNet, Lasso, Ridge, RidgeClassifier
from sklearn.model_selection import LeaveOneOut, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from foldwise._rules.linear import elastic_net
from foldwise._rules.linear.solvers.active_set import Quadratic
from foldwise._rules.linear.solvers.gram import RegressionData
from tests.support.compare import counting
from tests.support.linear import FORMS, assert_converged, draw, shared_search, split_scores, weights

ALPHAS = {"alpha": np.logspace(-2, 2, 10)}
FEW = {"alpha": [0.02, 3, 0.3]}
TIGHT = {"tol": 1e-12, "max_iter": 100_000}
ERROR = {"scoring": "neg_mean_absolute_error"}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("case", range(4))
def test_scores_refit_and_clone_are_those_of_converged_fits(case, form):
    seed = case + list(FORMS).index(form)
    estimator, grid, n_classes = [
        (Ridge(), ALPHAS, 0),
        (RidgeClassifier(class_weight="balanced" if seed == 3 else None), FEW, 2 + seed % 2),
        (Lasso(positive=seed == 4), ALPHAS, 0),
        (ElasticNet(), {**FEW, "l1_ratio": [0.1, 0.8]}, 0),
    ][case]
    estimator.set_params(fit_intercept=seed % 4 > 0)
    wide = seed % 3 == 1 and form not in ("sparse", "float32", "integers")
    X, y = draw(seed, n_features=70 if wide else 8, n_classes=n_classes)
    atol = 1e-4 if form == "float32" else 1e-6
    tight = {"tol": 1e-6} if form == "float32" else TIGHT
    assert_converged(estimator, tight, grid, FORMS[form](X), y, seed % 2 and weights(seed), atol)


@pytest.mark.parametrize("n_targets", [1, 2])
def test_ridge_with_columns_of_targets(n_targets):
    X, y = draw(0)
    assert_converged(Ridge(), {}, ALPHAS, X, y[:, None] + X[:, :n_targets])


def test_an_iterative_solver_is_replaced_in_the_refit():
    search = assert_converged(Ridge(solver="sag"), {"solver": "svd"}, FEW, *draw(1))
    assert search.best_estimator_.solver == "cholesky"


@pytest.mark.parametrize("estimator", [Ridge(), Lasso(), RidgeClassifier()])
def test_the_rows_are_validated_once_for_all_folds(estimator):
    with counting(RegressionData, method="__init__") as calls:
        shared_search(estimator, FEW, *draw(2, n_classes=3), exact=False, refit=False)
    assert calls["RegressionData"] == 1


@pytest.mark.parametrize(
    "cv",
    [
        TimeSeriesSplit(3),
        ShuffleSplit(2, train_size=0.6, test_size=0.2, random_state=0),
        [(np.arange(90) % 60, np.arange(60, 90))],
    ],
)
def test_folds_that_are_not_the_complement_of_their_test_rows(cv):
    assert_converged(Ridge(), {}, FEW, *draw(3), cv=cv)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_that_a_fold_lacks_is_not_taken_from_the_other_rows(n_classes):
    X, y = draw(4, n_classes=n_classes)
    y[:5] = 7
    assert_converged(RidgeClassifier(), {}, FEW, X, y, cv=[(np.arange(5, 80), np.arange(90))])


@pytest.mark.filterwarnings("ignore:An ill-conditioned")
@pytest.mark.parametrize("cv", [3, LeaveOneOut()])
def test_an_outlier_in_the_test_rows_does_not_cancel_the_rest(cv):
    X, y = draw(5, 24, 3)
    X[0, 0], X[:, 1] = 1e9, X[:, 1] + 1e7
    assert_converged(Ridge(), {}, ALPHAS if cv == 3 else FEW, X, y, cv=cv, atol=1e-7, **ERROR)


@pytest.mark.filterwarnings("ignore:An ill-conditioned")
def test_columns_of_unlike_scales_keep_their_digits():
    X, y = draw(6, scales=np.logspace(-2, 8, 6))
    assert_converged(Ridge(), {}, ALPHAS, X, y, atol=1e-9)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_features", [4, 40])
def test_leave_one_out_in_closed_form(n_features, fit_intercept, monkeypatch):
    X, y = draw(7, 16, n_features)
    estimator, keywords = Ridge(fit_intercept=fit_intercept), {"cv": LeaveOneOut(), **ERROR}
    assert_converged(estimator, {}, FEW, X, y, atol=1e-9, **keywords)
    monkeypatch.delattr("foldwise._rules.linear.ridge.solve_shifted")
    shared_search(estimator, FEW, X, y, exact=False, refit=False, **keywords)


def test_a_scaler_before_the_model_is_fitted_on_the_fold_alone():
    arguments = make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [1, 50]}, *draw(8)
    exact, inexact = (shared_search(*arguments, exact=exact) for exact in (True, False))
    np.testing.assert_allclose(split_scores(inexact), split_scores(exact), atol=1e-12)


@pytest.mark.parametrize("form", ["array", "sparse"])
@pytest.mark.parametrize("n_features", [20, 120])
@pytest.mark.parametrize("fit", [{}, weights(9)], ids=["plain", "weighted"])
def test_many_features_descend_from_warm_starts(fit, form, n_features, monkeypatch):
    monkeypatch.setattr(elastic_net, "_ALWAYS_ACTIVE_SET_FEATURES", 10)
    X, y = draw(9, n_features=n_features)
    grid = {"alpha": np.logspace(-1.5, 0, 5)}
    search = assert_converged(Lasso(tol=1e-9), TIGHT, grid, FORMS[form](X + 1), y, fit)
    assert search.best_estimator_.n_iter_ > 0


@pytest.mark.parametrize("seed", range(30))
def test_the_active_set_meets_the_conditions_for_a_minimum(seed):
    rng = np.random.RandomState(seed)
    X, y = draw(seed, rng.randint(5, 60), rng.randint(3, 40))
    levels = np.eye(3)[rng.randint(3, size=len(X))]
    X = np.c_[X * 10 ** rng.uniform(-2, 3, X.shape[1]), X[:, 0], X[:, 0], levels, 0 * y]
    X, y, positive = X - X.mean(axis=0), y - y.mean(), seed % 5 == 0
    l1s = np.logspace(3, -3, rng.choice([3, 40]))
    l2s = l1s * (seed % 2)
    solved = dict(Quadratic(X.T @ X, X.T @ y, y @ y, positive).path(l1s, l2s))
    assert len(solved) == len(l1s)
    tolerance = 1e-8 * np.linalg.norm(X, axis=0) * np.linalg.norm(y)
    for i, w in solved.items():
        neg_gradient = X.T @ (y - X @ w) - l2s[i] * w
        assert ((neg_gradient if positive else abs(neg_gradient)) <= l1s[i] + tolerance).all()
        assert (abs(neg_gradient - l1s[i] * np.sign(w)) <= tolerance)[w != 0].all()
        assert not (positive and w.min() < 0)
