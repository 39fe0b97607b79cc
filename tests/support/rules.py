"""Short forms of the comparisons in `foldwise.testing`, for the built-in rules."""

from foldwise._rules.comparison import Comparer
from foldwise.sharing.registry import rule_for
from foldwise.testing import _hold_out, check_rule_on_fold


def assert_identical(ours, theirs, where="value"):
    """Assert that two objects have the same type, layout and contents, recursively."""
    assert not (difference := next(Comparer().differences(ours, theirs, where), "")), difference


def assert_served(estimator, grid, X, y=None, **fit_params):
    """Assert that the built-in rule serves a grid as plain fits would; count its batches."""
    fold = _hold_out(X, y, fit_params)
    return len(check_rule_on_fold(rule_for(type(estimator)), estimator, grid, *fold))
