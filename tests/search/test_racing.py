import time

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import FitFailedWarning
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from foldwise import RacingSearchCV, nested_cv, one_standard_error

X, y = load_breast_cancer(return_X_y=True)
X, y = scale(X)[:200], y[:200]
GRID = {"C": [0.01, 1, 100], "gamma": [1e-4, 0.01, 1]}
ROWS = np.arange(10.0)[:, None]
FITS = []


class FixedScore(BaseEstimator):
    """Scores about `level` on every fold, but fails if the training rows lack `needs_row`."""

    def __init__(self, level=0.0, needs_row=None, seconds=0.0):
        self.level, self.needs_row, self.seconds = level, needs_row, seconds

    def fit(self, X, y=None):
        FITS.append(self.level)
        time.sleep(self.seconds)
        if self.needs_row is not None and self.needs_row not in X:
            raise ValueError("the row is missing")
        return self

    def score(self, X, y=None):
        return self.level + 0.01 * np.sin(X[0, 0] * (1 + self.level))


def folds_of(search, name="test_score"):
    return np.column_stack(
        [search.cv_results_[f"split{k}_{name}"] for k in range(search.n_splits_)]
    )


def test_its_scores_are_the_grids_and_it_needs_fewer_fits(recwarn):
    racing = RacingSearchCV(SVC(), GRID, return_train_score=True).fit(X, y)
    assert not recwarn.list
    full = model_selection.GridSearchCV(SVC(), GRID, cv=10, return_train_score=True).fit(X, y)
    results, run = racing.cv_results_, ~np.isnan(folds_of(racing))
    for name in ("test_score", "train_score"):
        np.testing.assert_array_equal(
            folds_of(racing, name), np.where(run, folds_of(full, name), np.nan)
        )
    assert racing.best_params_ == full.best_params_
    assert racing.best_score_ == pytest.approx(full.best_score_)
    assert run.sum() == racing.n_cells_ < 50
    assert list(results["n_folds"]) == list(run.sum(axis=1))
    assert list(np.isnan(results["mean_test_score"])) == list(results["n_folds"] < 10)
    assert results["partial_score"] == pytest.approx(np.nanmean(folds_of(racing), axis=1))
    assert pd.DataFrame(results).sort_values("rank_test_score")["n_folds"].is_monotonic_decreasing


def test_dropped_candidates_are_really_not_fitted():
    FITS.clear()
    RacingSearchCV(FixedScore(), {"level": [0, 1, 2]}, min_folds=3, refit=False).fit(ROWS)
    assert list(np.bincount(FITS)) == [3, 3, 10]


@pytest.mark.filterwarnings("ignore:One or more")
@pytest.mark.parametrize("error_score", [np.nan, 100])
def test_when_the_leader_fails_late_the_dropped_get_another_chance(error_score):
    grid = [{"level": [0, 1]}, {"level": [2], "needs_row": [4]}]
    with pytest.warns(FitFailedWarning, match="1 fits failed"):
        search = RacingSearchCV(FixedScore(), grid, error_score=error_score).fit(ROWS)
    assert search.best_params_ == {"level": 1}
    assert search.cv_results_["n_folds"][1] == 10


@pytest.mark.filterwarnings("ignore:One or more")
def test_if_all_fail_it_raises():
    with pytest.raises(ValueError, match="fits failed"):
        RacingSearchCV(SVC(), {"C": [-1, -2]}).fit(X, y)


def test_one_of_several_metrics_steers():
    search = RacingSearchCV(SVC(), GRID, scoring=["recall", "roc_auc"], refit="roc_auc").fit(X, y)
    alone = RacingSearchCV(SVC(), GRID, scoring="roc_auc").fit(X, y)
    assert list(search.cv_results_["n_folds"]) == list(alone.cv_results_["n_folds"])
    with pytest.raises(ValueError, match="Set refit to one of"):
        clone(search).set_params(refit=False).fit(X, y)


@pytest.mark.parametrize("cv", [2, [(range(5), range(5, 10))]])
def test_too_few_folds_to_race_make_a_grid_search(cv):
    search = RacingSearchCV(FixedScore(), {"level": [0, 1]}, cv=cv).fit(ROWS)
    assert (search.best_index_, search.n_cells_) == (1, 2 * search.n_splits_)


def test_max_time_ends_the_race_between_folds():
    search = RacingSearchCV(
        FixedScore(seconds=0.05),
        {"needs_row": [None, None]},
        cv=model_selection.RepeatedKFold(),
        max_time=1,
    )
    with pytest.warns(UserWarning, match="ran out after"):
        search.fit(ROWS)
    first, second = search.cv_results_["n_folds"]
    assert 2 <= first == second < 50
    assert np.isfinite(search.best_score_)


def test_a_checkpoint_replays_the_race(tmp_path):
    search = RacingSearchCV(
        FixedScore(), {"level": [0, 1, 2]}, refit=False, checkpoint=tmp_path / "c"
    )
    FITS.clear()  # The estimator's code reads it, so it is in the keys.
    first = folds_of(search.fit(ROWS))
    FITS.clear()
    np.testing.assert_array_equal(folds_of(search.fit(ROWS)), first)
    assert (len(FITS), search.plan_.n_fits) == (1, 0)  # One stored fit is checked.


def test_it_nests_explains_and_takes_a_refit_rule():
    search = RacingSearchCV(SVC(), GRID, cv=5, refit=one_standard_error("C"))
    assert "9 candidates" in str(search.explain(X, y))
    assert nested_cv(search, X, y, cv=2).score > 0.9
