"""Warnings and failures are reported once for each cause, under the user's filters."""

import warnings

import pytest
from sklearn.exceptions import FitFailedWarning

from foldwise import GridSearchCV, cross_val_score
from tests.support.estimators import Threshold, rows


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_warnings_are_summed_up_once_by_cause(n_jobs):
    with pytest.warns(RuntimeWarning, match=r"(?s)shaky.*In 3 fits.*'cut': 1") as caught:
        fitted = GridSearchCV(
            Threshold(trouble="warn"), {"cut": [0, 1]}, cv=3, n_jobs=n_jobs, refit=False
        ).fit(*rows())
    assert len(caught) == 1
    (notice,) = fitted.warnings_
    assert (notice.category, notice.count, notice.example) == (RuntimeWarning, 3, {"cut": 1})


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_the_users_warning_filters_hold_inside_fits(n_jobs):
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        with pytest.raises(RuntimeWarning, match="shaky"):
            cross_val_score(Threshold(1, "warn"), *rows(), error_score="raise", n_jobs=n_jobs)
        warnings.filterwarnings("ignore", "shaky")
        filters = list(warnings.filters)
        cross_val_score(Threshold(1, "warn"), *rows(), error_score="raise", n_jobs=n_jobs)
        assert warnings.filters == filters


@pytest.mark.filterwarnings("ignore:One or more")
def test_failures_are_summed_up_once_by_cause():
    with pytest.warns(
        FitFailedWarning, match=r"(?s)3 fits failed with.*For example with {'cut': 1}"
    ):
        fitted = GridSearchCV(Threshold(trouble="raise"), {"cut": [0, 1]}, cv=3).fit(*rows())
    (failure,) = fitted.failures_
    assert (failure.count, failure.example) == (3, {"cut": 1})
    assert "ArithmeticError" in failure.message
