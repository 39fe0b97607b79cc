import pickle

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import ParameterGrid

from foldwise._rules.svm import SVMRule
from foldwise._rules.svm.fitted import FittedSVMs
from foldwise._utils.threads import NestedThreadPool
from foldwise.sharing.rule import Training
from foldwise.sharing.spec import Spec

# One memo for all tests, so that each inherits memory that the others have written on.
MEMO = {}


def noisy_classes(n_rows=120, n_features=5, n_classes=2, seed=0):
    random = np.random.RandomState(seed)
    X = random.standard_normal((n_rows, n_features))
    signal = X[:, 0] + 0.7 * random.standard_normal(n_rows)
    return X, signal.argsort().argsort() * n_classes // n_rows


def specs_for(template, grid):
    return [Spec(template, params) for params in ParameterGrid(grid)]


def solve(template, grid, X, y, thread_pool=None, **fit_params):
    training = Training(X, y, fit_params, thread_pool=thread_pool or NestedThreadPool(), memo=MEMO)
    return list(SVMRule().fit(specs_for(template, grid), training))


def assert_identical(ours, theirs, name=""):
    assert type(ours) is type(theirs), name
    if isinstance(theirs, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, err_msg=name, strict=True)
        assert ours.flags.c_contiguous == theirs.flags.c_contiguous, name
    elif isinstance(theirs, np.random.RandomState):
        assert pickle.dumps(ours) == pickle.dumps(theirs)
    else:
        assert ours == theirs, name


def check(template, grid, X, y, new=None, thread_pool=None, **fit_params):
    """Assert that the kernels served every spec, and as scikit-learn does; return the batches."""
    new = X[::3] if new is None else new
    specs = specs_for(template, grid)
    batches = solve(template, grid, X, y, thread_pool, **fit_params)
    assert sorted(member for batch in batches for member in batch.members) == [*range(len(specs))]
    methods = ["predict", "decision_function"] if is_classifier(template) else ["predict"]
    for batch in batches:
        assert isinstance(batch, FittedSVMs)
        responses = {method: batch.respond(method, new) for method in methods}
        for position, member in enumerate(batch.members):
            plain = specs[member].build().fit(X, y, **fit_params)
            ours = vars(batch.estimator(position))
            assert ours.keys() == vars(plain).keys()
            for name, value in vars(plain).items():
                assert_identical(ours[name], value, f"{name} of {plain}")
            for method, response in responses.items():
                assert_identical(response[position], getattr(plain, method)(new), method)
    return batches
