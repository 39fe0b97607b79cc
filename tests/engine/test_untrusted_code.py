"""Code that foldwise cannot see into gets what scikit-learn would give it."""

import functools
import threading

import numpy as np
import pytest
from sklearn import model_selection
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.metrics import make_scorer, r2_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

import foldwise
from tests.support import ill_behaved as ill
from tests.support.compare import assert_same_results
from tests.support.estimators import Logged, notes, rows

X, _ = rows(90)
y = X[:, 0] + rows(90, seed=1)[0][:, 0]
MODELS = {
    "ridge": (Ridge(), {"model__alpha": [0.1, 30]}),
    "neighbors": (KNeighborsRegressor(algorithm="brute"), {"model__n_neighbors": [2, 5]}),
    "forest": (RandomForestRegressor(random_state=0), {"model__n_estimators": [2, 3]}),
    "overwriting": (ill.OverwritingRegressor(), {"model__shift": [1, 2]}),
}
SCORINGS = [None, ["r2", "neg_max_error"], *ill.SCORERS]


def assert_same(steps, model, **keywords):
    estimator, grid = MODELS.get(model, model) if isinstance(model, str) else model
    pipeline = Pipeline(
        [*((f"step{i}", step) for i, step in enumerate(steps)), ("model", estimator)]
    )
    ours, theirs = (
        library.GridSearchCV(pipeline, grid, cv=2, refit=False, **keywords).fit(X.copy(), y.copy())
        for library in (foldwise, model_selection)
    )
    assert_same_results(ours, theirs)
    return ours


@pytest.mark.parametrize("train", [False, True])
@pytest.mark.parametrize("model", ["neighbors", "overwriting"])
@pytest.mark.parametrize("step", [step for step, _ in ill.steps()], ids=lambda s: type(s).__name__)
def test_steps_with_side_effects(step, model, train):
    for scoring in SCORINGS:
        assert_same([step], model, scoring=scoring, return_train_score=train)


@pytest.mark.parametrize("steps", [[], [StandardScaler()]])
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("scoring", ill.SCORERS)
def test_scorers_with_side_effects(scoring, model, steps):
    assert_same(steps, model, scoring=scoring, return_train_score=True)


@pytest.mark.parametrize("scoring", [each for each in SCORINGS if each is not ill.writes_to_rows])
def test_a_step_without_side_effects_is_still_fitted_once_per_fold(scoring, tmp_path):
    pipeline = Pipeline([("step", Logged(log=tmp_path / "log")), ("model", Ridge())])
    keywords = {"scoring": scoring, "refit": False, "return_train_score": True}
    search = foldwise.GridSearchCV(pipeline, MODELS["ridge"][1], cv=2, **keywords).fit(X, y)
    assert len(notes(tmp_path / "log")) == 2
    assert not search.plan_.stepped_aside


def test_the_plan_says_why_a_step_was_not_shared():
    plan = assert_same([ill.ReusesBuffer()], "ridge").plan_
    assert plan.stepped_aside == ("ReusesBuffer: it overwrites an earlier output",)
    assert not plan.shared


def test_a_step_that_seeds_the_global_generator_seeds_the_model_after_it():
    assert_same([ill.SeedsGlobal()], (SGDRegressor(), {"model__alpha": [1e-4, 1e-2]}))
    assert_same([ill.SeedsGlobal()], (RandomForestRegressor(), {"model__n_estimators": [2, 3]}))


def test_a_step_that_cannot_be_copied_gets_whole_fits():
    class Locked(Logged):
        def fit(self, X, y=None):
            self.rows_ = (row for row in X)
            return super().fit(X)

    for scoring in (ill.edits_the_model, ["r2", "neg_max_error"]):
        assert assert_same([Locked()], "ridge", scoring=scoring).plan_.stepped_aside


def test_a_metric_that_borrows_scikit_learns_name_does_not_run_in_threads():
    @functools.wraps(r2_score)
    def in_a_worker(y, predicted):
        return float(any(each.name == "foldwise-observer" for each in threading.enumerate()))

    search = foldwise.GridSearchCV(Ridge(), {"alpha": [1]}, scoring=make_scorer(in_a_worker))
    assert search.set_params(n_jobs=2).fit(X, y).best_score_ == 1


def test_a_shortened_model_does_not_answer_for_the_longest():
    model = HistGradientBoostingRegressor(early_stopping=True, scoring="r2", random_state=0)
    search = assert_same([], (model, {"model__max_iter": [1, 9]}), scoring=ill.writes_to_rows)
    assert search.plan_.n_fits == 2
    assert len(set(search.cv_results_["mean_test_score"])) == 2


@pytest.mark.parametrize(
    ("function", "keywords"),
    [
        ("cross_val_predict", {}),
        ("validation_curve", {"param_name": "max_depth", "param_range": [1, 2]}),
        ("learning_curve", {"train_sizes": [0.5, 1.0]}),
        ("permutation_test_score", {"n_permutations": 2}),
    ],
)
def test_xgboost_draws_its_seeds_from_a_generator_as_under_scikit_learn(function, keywords):
    def call(library):
        model = XGBRegressor(n_estimators=2, subsample=0.5, random_state=np.random.RandomState(0))
        return getattr(library, function)(model, X, y, cv=3, **keywords)

    np.testing.assert_equal(call(foldwise), call(model_selection))
