"""Runs a search here and in scikit-learn, and counts the fits that it makes."""

from collections import Counter
from contextlib import contextmanager
from functools import wraps
from unittest import mock

import numpy as np
from sklearn import model_selection
from sklearn.experimental import enable_halving_search_cv  # noqa: F401

import foldwise
from foldwise._rules.linear.logistic_data import _RaisingInput


def assert_same_results(ours, theirs):
    """Assert that two fitted searches agree in every score, to the bit, and in the winner."""
    assert model_selection.GridSearchCV is not foldwise.GridSearchCV
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, expected in theirs.cv_results_.items():
        if "_test_" in key or "_train_" in key:
            np.testing.assert_array_equal(ours.cv_results_[key], expected, err_msg=key)
    assert getattr(ours, "best_index_", None) == getattr(theirs, "best_index_", None)


def assert_same_search(estimator, grid, X, y=None, *, kind="GridSearchCV", fit=None, **keywords):
    """Fit both libraries' searches, assert that they agree, and return ours."""
    theirs = getattr(model_selection, kind)(estimator, grid, **{**keywords, "n_jobs": None})
    ours = getattr(foldwise, kind)(estimator, grid, **keywords)
    assert_same_results(ours.fit(X, y, **(fit or {})), theirs.fit(X, y, **(fit or {})))
    for method in ("predict", "predict_proba", "decision_function"):
        assert hasattr(ours, method) == hasattr(theirs, method)
        if hasattr(theirs, method):
            np.testing.assert_array_equal(getattr(ours, method)(X), getattr(theirs, method)(X))
    return ours


@contextmanager
def counting(*kinds, method="fit"):
    """Count calls of a method in this process, by the class's name."""
    calls = Counter()

    def counted(kind):
        original = getattr(kind, method)

        @wraps(original)
        def call(self, *args, **kwargs):
            # A rule may start fit without any data, for the warnings about its parameters.
            calls[kind.__name__] += type(self) is kind and not isinstance(
                next(iter(args), None), _RaisingInput
            )
            return original(self, *args, **kwargs)

        return mock.patch.object(kind, method, call)

    patches = [counted(kind) for kind in kinds]
    for patch in patches:
        patch.start()
    try:
        yield calls
    finally:
        for patch in patches:
            patch.stop()
