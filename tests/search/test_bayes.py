import sys

import numpy as np
import pytest
from scipy import stats
from sklearn import model_selection
from sklearn.base import BaseEstimator
from sklearn.datasets import load_diabetes, load_iris
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from foldwise import BayesSearchCV, KFold, RandomizedSearchCV, nested_cv
from foldwise._engine import progress

optuna = pytest.importorskip("optuna")
samplers = optuna.samplers
X, y = load_iris(return_X_y=True)
HILL = {"a": stats.loguniform(1e-4, 1e4), "b": stats.norm(0, 3)}


class Hill(BaseEstimator):
    def __init__(self, a=1.0, b=0.0):
        self.a, self.b = a, b

    def fit(self, X, y=None):
        if self.a < 0:
            raise ValueError("a is negative")
        return self

    def score(self, X, y=None):
        return -((np.log10(self.a + 1e-9) - 2) ** 2) - (self.b - 1) ** 2


def test_scores_are_scikit_learns_and_the_best_of_all_batches_wins():
    space = {
        "C": stats.loguniform(0.01, 100),
        "kernel": ["rbf", "poly"],
        "degree": stats.randint(1, 4),
    }
    search = BayesSearchCV(SVC(), space, n_iter=17, random_state=0).fit(X, y)
    tried = search.cv_results_["params"]
    grid = [{name: [value] for name, value in params.items()} for params in tried]
    theirs = model_selection.GridSearchCV(SVC(), grid).fit(X, y)
    assert list(search.cv_results_["mean_test_score"]) == list(
        theirs.cv_results_["mean_test_score"]
    )
    assert (len(tried), search.best_index_) == (17, theirs.best_index_)
    assert search.study_.best_value == search.best_score_


def test_it_prints_nothing(caplog):
    optuna.logging.enable_propagation()
    BayesSearchCV(Hill(), HILL, n_iter=12).fit(X)
    optuna.logging.disable_propagation()
    assert not caplog.records


def test_it_learns_where_to_look():
    def best(cls, seed):
        return cls(Hill(), HILL, n_iter=42, cv=2, random_state=seed).fit(X).best_score_

    bayes, random = (
        [best(cls, seed) for seed in range(5)] for cls in (BayesSearchCV, RandomizedSearchCV)
    )
    assert np.mean(bayes) > np.mean(random) / 2


def test_a_batch_shares_its_work():
    search = BayesSearchCV(
        KNeighborsClassifier(), {"n_neighbors": range(1, 60)}, n_iter=18, random_state=0
    )
    assert "10 candidates on 5 folds: 5 fits" in str(search.explain(X, y))
    assert "15 fits in place of 90" in str(search.fit(X, y).plan_)


def test_a_small_space_is_tried_once_and_every_batch_gets_the_same_folds():
    space = [{"C": [1.0], "cache_size": range(1, 13)}, {"kernel": ["rbf"]}]
    search = BayesSearchCV(SVC(), space, cv=KFold(3, shuffle=True), random_state=0).fit(X, y)
    assert len(search.cv_results_["params"]) == 13
    assert len(set(search.cv_results_["split0_test_score"])) == 1


@pytest.mark.filterwarnings("ignore:One or more")
def test_a_batch_that_fails_whole_does_not_end_the_search():
    search = BayesSearchCV(
        Hill(), {"a": range(-20, 3)}, n_iter=23, batch_size=1, cv=2, random_state=0
    )
    with pytest.warns(FitFailedWarning, match="40 fits failed"):
        assert search.fit(X).best_params_ == {"a": 2}


def test_a_seed_or_a_checkpoint_repeats_it(tmp_path):
    def tried(**keywords):
        return BayesSearchCV(Hill(), HILL, n_iter=14, cv=2, **keywords).fit(X).cv_results_["params"]

    assert tried(random_state=1) == tried(random_state=1) != tried(random_state=2)
    assert tried() != tried()
    first = tried(checkpoint=tmp_path / "c")
    assert tried(checkpoint=tmp_path / "c") == first


def test_optunas_own_samplers_and_distributions_work():
    space = {"a": optuna.distributions.IntDistribution(1, 1000, log=True)}
    search = BayesSearchCV(Hill(), space, n_iter=12, sampler=optuna.samplers.RandomSampler(0))
    assert search.fit(X).best_params_ == search.study_.best_params
    assert isinstance(search.study_.sampler, optuna.samplers.RandomSampler)


def test_max_time_keeps_what_was_finished():
    search = BayesSearchCV(Hill(), HILL, n_iter=100_000, cv=2, max_time=0.7)
    with pytest.warns(UserWarning, match="of 100000 candidates were left out"):
        assert np.isfinite(search.fit(X).best_score_)


def test_it_nests():
    search = BayesSearchCV(SVC(), {"C": stats.loguniform(0.1, 10)}, n_iter=3, cv=2, random_state=0)
    assert all(0.1 < params["C"] < 10 for params in nested_cv(search, X, y, cv=2).chosen_params)


def test_mistakes_are_named(monkeypatch):
    with pytest.raises(TypeError, match="not iterable or a distribution"):
        BayesSearchCV(SVC(), {"C": 1}).fit(X, y)
    with pytest.raises(ValueError, match="'C' is empty"):
        BayesSearchCV(SVC(), {"C": []}).fit(X, y)
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(ImportError, match=r"foldwise\[optuna\]"):
        BayesSearchCV(SVC(), {"C": [1]}).fit(X, y)


def tried(space, name="alpha", **keywords):
    search = BayesSearchCV(Ridge(), space, cv=2, random_state=0, **{"n_iter": 14, **keywords})
    return search.fit(*load_diabetes(return_X_y=True)), [
        p[name] for p in search.cv_results_["params"]
    ]


def test_tuples_are_ranges_with_their_priors():
    uniform, log = (tried({"alpha": (1e-3, 1e3, *prior)})[1] for prior in ([], ["log-uniform"]))
    assert len(set(uniform)) == len(set(log)) == 14
    assert np.median(log[:10]) < 30 < np.median(uniform[:10])
    whole = tried({"alpha": (1, 5)})[1]
    assert sorted(whole) == [1, 2, 3, 4, 5]
    assert set(map(type, whole)) == {int}
    assert sorted(tried({"alpha": (1, 5, 9)})[1]) == [1, 5, 9]
    assert sorted(tried({"positive": (True, False)}, "positive")[1]) == [False, True]


@pytest.mark.parametrize("given", [(5, 1), (0, 1, "log-uniform"), (1, 2, "loguniform")])
def test_a_bad_range_is_explained(given):
    with pytest.raises(ValueError, match=r"range for 'alpha'.*pass the list"):
        tried({"alpha": given})


def test_the_study_holds_the_parameters_own_values():
    space = [
        {"alpha": stats.loguniform(1e-3, 10), "solver": ["svd", "lsqr"], "tol": [1e-4, 1e-3, 1e-2]},
        {"alpha": stats.randint(3, 9), "positive": [False], "max_iter": [None, 50]},
    ]
    search, _ = tried(space)
    assert search.study_.best_params == search.best_params_
    assert search.study_.best_value == pytest.approx(search.best_score_)
    assert [trial.params for trial in search.study_.trials] == search.cv_results_["params"]


def test_a_discrete_distribution_keeps_its_fractions():
    weighted = stats.rv_discrete(values=([0.25, 1.0, 2.5], [0.2, 0.6, 0.2]))
    assert sorted(tried({"alpha": weighted})[1]) == [0.25, 1.0, 2.5]


@pytest.mark.filterwarnings("ignore:BruteForceSampler")
def test_samplers_that_stop_their_study():
    values = [0.5, 2, 7]
    for sampler in (samplers.BruteForceSampler(0), samplers.GridSampler({"alpha": values})):
        assert sorted(tried({"alpha": values}, sampler=sampler)[1]) == values


def test_the_bar_remembers_the_best_of_earlier_batches(monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "is_interactive", lambda: True)
    search, _ = tried({"alpha": (1e-3, 1e3, "log-uniform")}, sampler=samplers.RandomSampler(1))
    assert search.best_index_ < 10
    assert f"best {search.best_score_:.4g}" in capsys.readouterr().err.split("\r")[-1]
