"""Awkward little data sets, and searches that must not fall back on plain fits."""

import warnings

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn import model_selection
from sklearn.base import clone

import foldwise
from foldwise._rules.linear import elastic_net, logistic, ridge
from tests.support.compare import counting

SELF_CHECKS = elastic_net.descent_check, logistic.lbfgs_check, ridge.ridge_check
FORMS = {
    "array": lambda X: X,
    "fortran": np.asfortranarray,
    "frame": lambda X: pd.DataFrame(X).add_prefix("x"),
    "float32": lambda X: X.astype(np.float32),
    "integers": lambda X: (X * 4).astype(int),
    "sparse": lambda X: scipy.sparse.csr_matrix(X * (abs(X) > 1.2)),
}


def draw(seed, n_rows=90, n_features=6, n_classes=0, scales=1.0):
    """Return correlated columns, and a target that depends on the first three."""
    rng = np.random.RandomState(seed)
    X = rng.randn(n_rows, n_features) + 0.7 * rng.randn(n_rows, 1)
    y = X[:, :3] @ rng.uniform(0.5, 2, min(n_features, 3)) + 1.5 * rng.randn(n_rows)
    if n_classes:
        y = y.argsort().argsort() * n_classes // n_rows
    return X * scales, y


def weights(seed, n_rows=90):
    return {"sample_weight": np.random.RandomState(seed).randint(0, 4, n_rows) * 0.7}


def split_scores(search):
    return np.array([search.cv_results_[f"split{i}_test_score"] for i in range(search.n_splits_)])


def shared_search(estimator, grid, X, y, fit=None, **keywords):
    """Return our fitted search, having checked that no candidate got a plain fit."""
    cls = type(estimator[-1] if hasattr(estimator, "steps") else estimator)
    # The rules' self-checks make plain fits, once in a process.
    assert all(check.passes() for check in SELF_CHECKS)
    with counting(cls) as calls:
        search = foldwise.GridSearchCV(estimator, grid, **keywords).fit(X, y, **(fit or {}))
    assert calls[cls.__name__] <= keywords.get("exact", True)
    return search


def assert_converged(estimator, tight, grid, X, y, fit=None, atol=1e-6, **keywords):
    """Assert that an inexact search scores, refits and clones as fully converged fits do."""
    fit, keywords = fit or {}, {"cv": 3, **keywords}
    ours = shared_search(estimator, grid, X, y, fit, exact=False, **keywords)
    converged = clone(estimator).set_params(**tight)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = model_selection.GridSearchCV(converged, grid, refit=False, **keywords)
        theirs.fit(X, y, **fit)
        converged.set_params(**ours.best_params_).fit(X, y, **fit)
    np.testing.assert_allclose(split_scores(ours), split_scores(theirs), rtol=atol, atol=atol)
    best = ours.best_estimator_
    method = "decision_function" if hasattr(best, "decision_function") else "predict"
    for other in (converged, clone(best).fit(X, y, **fit)):
        assert vars(best).keys() == vars(other).keys()
        assert np.shape(best.coef_) == np.shape(other.coef_)
        assert np.shape(best.intercept_) == np.shape(other.intercept_)
        np.testing.assert_allclose(
            getattr(best, method)(X), getattr(other, method)(X), rtol=0, atol=30 * atol
        )
    return ours
