"""The run keywords: cores, checkpoints and limits on time."""

import time

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from foldwise import GridSearchCV, KFold, compare, nested_cv
from foldwise._engine.execution.round_spec import RoundSpec
from foldwise._engine.preparation import assess_thread_safety, plan_round
from foldwise._engine.request import Data, Options, RequestedOutputs
from foldwise._engine.scheduling.runner_choice import ThreadSafety
from foldwise._nested.outer_fold import OuterFoldEstimator
from tests.support.compare import counting
from tests.support.nested import BINARY, NUMBERED, Spy, tree_search


class Stalls(Spy):
    """Takes its `seconds` only from its `a`-th fit onward."""

    def fit(self, X, y, sample_weight=None):
        self.rows_, self.classes_ = X[:, 0].astype(int), np.unique(y)
        Spy.fits.append(None)
        time.sleep(self.seconds * (len(Spy.fits) > self.a))
        return self


@pytest.mark.parametrize("rival", [DecisionTreeClassifier(max_features=1), Spy()])
def test_results_do_not_depend_on_the_cores(rival):
    def run(n_jobs):
        np.random.seed(0)
        forest = GridSearchCV(RandomForestClassifier(5), {"max_depth": [1, 3]}, cv=2)
        result = compare({"forest": forest, "rival": rival}, *BINARY, cv=3, n_jobs=n_jobs)
        return {name: list(each.outer_scores) for name, each in result.results.items()}

    assert run(2) == run(1)


def test_a_family_runs_in_threads_just_when_its_search_would():
    def safety(estimator):
        data, requested = Data(*BINARY), RequestedOutputs()
        plan = plan_round(estimator, [{}], data, requested, exact=True)
        return assess_thread_safety(RoundSpec(plan, requested, Options(), 0, 5), data)

    def as_family(family):
        return safety(OuterFoldEstimator(family, Options()))

    assert as_family(tree_search()) == safety(tree_search()) > ThreadSafety.UNKNOWN
    assert as_family(GridSearchCV(Spy(), {"a": [0]})) == as_family(Spy()) == ThreadSafety.UNKNOWN


@pytest.mark.parametrize("random_state", [0, None])
def test_a_checkpoint_spares_finished_outer_folds(tmp_path, random_state):
    steps = Pipeline([("scale", "passthrough"), ("model", GaussianNB())])
    grid = {"scale": [StandardScaler(), MinMaxScaler((0, 2))], "model__priors": [None, (0.4, 0.6)]}
    X, y = BINARY[0], np.array(["no", "yes"], dtype=object)[BINARY[1]]
    keywords = {"cv": 3, "checkpoint": tmp_path / "run", "random_state": random_state}
    first = nested_cv(GridSearchCV(steps, grid, cv=2), X, y, **keywords)
    with counting(GridSearchCV) as fits:
        again = nested_cv(GridSearchCV(steps, grid, cv=2), X, y, **keywords, n_jobs=2)
    assert fits["GridSearchCV"] == 1  # The final one, whose own fits are stored too.
    assert (str(again), repr(again.chosen_params)) == (str(first), repr(first.chosen_params))
    np.testing.assert_array_equal(again.probabilities, first.probabilities)


def test_adding_a_family_runs_only_that_family(tmp_path):
    keywords = {"cv": 3, "checkpoint": tmp_path / "run", "refit": False}
    compare({"a": Spy(0)}, *NUMBERED, **keywords)
    Spy.fits.clear()  # The class is in the keys, with all its attributes.
    Spy.asked.clear()
    compare({"b": Spy(1), "a": Spy(0)}, *NUMBERED, **keywords)
    assert len(Spy.fits) == 3 + 1  # One stored fold is checked.


def test_a_search_is_cut_off_at_max_time_and_not_compared():
    slow = GridSearchCV(Spy(seconds=0.2), {"a": range(100)})
    result = compare({"quick": GaussianNB(), "slow": slow}, *NUMBERED, cv=3, max_time=1.5)
    assert result.failures == {"slow": "not finished within max_time=1.5 seconds"}
    assert len(Spy.fits) < 10


def test_under_max_time_all_are_scored_on_the_folds_that_all_finished():
    families = {"quick": GaussianNB(), "stalls": Stalls(a=6, seconds=2)}
    with pytest.warns(UserWarning, match="of 15 outer folds"):
        result = compare(families, *NUMBERED, max_time=2, refit=False)
    counts = {len(each.outer_scores) for each in result.results.values()}
    assert len(result.results) == 3
    assert counts in ({6}, {7})
    whole = nested_cv(GaussianNB(), *NUMBERED).outer_scores
    assert list(result.results["quick"].outer_scores) == list(whole[: counts.pop()])


def test_no_result_within_max_time_is_an_error():
    with pytest.raises(TimeoutError, match="Allow more time"):
        nested_cv(Spy(seconds=0.2), *NUMBERED, max_time=0.1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_fit_timeout_stops_single_fits_not_whole_searches():
    search = GridSearchCV(Spy(), {"seconds": [60, 0]}, cv=KFold(2))
    families = {"search": search, "stuck": Spy(seconds=60)}
    result = compare(
        families, *NUMBERED, cv=[(range(30, 60), range(30))], fit_timeout=0.5, refit=False
    )
    assert result.best.chosen_params == [{"seconds": 0}]
    assert "fit_timeout" in result.failures["stuck"]
