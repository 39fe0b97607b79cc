import numpy as np
from sklearn.model_selection import ParameterGrid

from foldwise._rules.svm import SVMRule
from foldwise._rules.svm.fitted import FittedSVMs
from foldwise._utils.threads import NestedThreadPool
from foldwise.sharing.rule import Training
from foldwise.sharing.spec import Spec
from foldwise.testing import check_rule_on_fold

# One memo for all tests, so that each inherits memory that the others have written on.
MEMO = {}


def noisy_classes(n_rows=120, n_features=5, n_classes=2, seed=0):
    random = np.random.RandomState(seed)
    X = random.standard_normal((n_rows, n_features))
    signal = X[:, 0] + 0.7 * random.standard_normal(n_rows)
    return X, signal.argsort().argsort() * n_classes // n_rows


def specs_for(template, grid):
    return [Spec(template, params) for params in ParameterGrid(grid)]


def _training(X, y, thread_pool, fit_params):
    return Training(X, y, fit_params, thread_pool=thread_pool or NestedThreadPool(), memo=MEMO)


def solve(template, grid, X, y, thread_pool=None, **fit_params):
    return list(SVMRule().fit(specs_for(template, grid), _training(X, y, thread_pool, fit_params)))


def check(template, grid, X, y, X_test=None, thread_pool=None, **fit_params):
    """Assert that the kernels served every spec, and as scikit-learn does; return the batches."""
    training, X_test = (
        _training(X, y, thread_pool, fit_params),
        X[::3] if X_test is None else X_test,
    )
    batches = check_rule_on_fold(SVMRule(), template, grid, training, X_test)
    assert all(isinstance(batch, FittedSVMs) for batch in batches)
    return batches
