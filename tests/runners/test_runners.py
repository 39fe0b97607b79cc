"""One contract, on every runner."""

from contextlib import nullcontext

import joblib
import numpy as np
import pytest
import sklearn
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import Pipeline

from foldwise import GridSearchCV, cross_validate
from tests.support.compare import assert_same_results, assert_same_search
from tests.support.estimators import Logged, Threshold, notes, rows

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:One or more")]
X, y = rows()


@pytest.fixture(params=["caller", "processes", "threading", "multiprocessing", "dask"])
def n_jobs(request):
    name = request.param
    if name == "dask":
        request.getfixturevalue("client")
    with nullcontext() if name in ("caller", "processes") else joblib.parallel_config(backend=name):
        yield None if name == "caller" else 2


def test_scores_are_scikit_learns_and_work_is_shared(n_jobs, tmp_path):
    def pipeline(log=None):
        return Pipeline(
            [("step", Logged(log=log)), ("forest", RandomForestClassifier(random_state=0))]
        )

    grid = {
        "forest__n_estimators": [2, 5],
        "forest__bootstrap": [True, False],
        "step__factor": [1, 2],
    }
    with joblib.parallel_config(backend="loky"):
        expected = sklearn.model_selection.GridSearchCV(pipeline(), grid, cv=3).fit(X, y)
    assert_same_results(
        GridSearchCV(pipeline(tmp_path / "log"), grid, cv=3, n_jobs=n_jobs).fit(X, y), expected
    )
    assert len(notes(tmp_path / "log")) == 2 * 3 + 1


def test_a_failure_is_scored_or_raised(n_jobs):
    with pytest.warns(sklearn.exceptions.FitFailedWarning):
        assert_same_search(Threshold(trouble="raise"), {"cut": [0, 1, 2]}, X, y, n_jobs=n_jobs)
    with pytest.raises(ArithmeticError, match="cannot fit"):
        cross_validate(Threshold(1, "raise"), X, y, n_jobs=n_jobs, error_score="raise")


class Configured(Threshold):
    def score(self, X, y):
        return sklearn.get_config()["working_memory"]


def test_configuration_goes_out_and_estimators_come_back(n_jobs):
    with sklearn.config_context(working_memory=77):
        results = cross_validate(Configured(), X, y, n_jobs=n_jobs, return_estimator=True)
    assert results["test_score"].tolist() == [77] * 5
    assert all(hasattr(model, "middle_") for model in results["estimator"])


def test_a_checkpoint_is_filled_and_read(n_jobs, tmp_path):
    search = GridSearchCV(
        Threshold(log=str(tmp_path / "log")), {"cut": [0, 3]}, n_jobs=n_jobs, refit=False
    )
    first = (
        search.set_params(checkpoint=tmp_path / "checkpoint.db")
        .fit(X, y)
        .cv_results_["mean_test_score"]
    )
    np.testing.assert_array_equal(search.fit(X, y).cv_results_["mean_test_score"], first)
    assert len(notes(tmp_path / "log")) == 10 + 1  # The spot check repeats one stored fit.
