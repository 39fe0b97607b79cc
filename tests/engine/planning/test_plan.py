"""The prefix tree of a round's candidates, and the work that it saves."""

import numpy as np
import pytest
from sklearn.datasets import load_iris, make_regression
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from foldwise import GridSearchCV, register_rule
from foldwise._engine.preparation import plan_round
from foldwise._engine.request import Data, RequestedOutputs
from foldwise.sharing import FittedEstimator, Rule, StepAside, registry
from foldwise.testing import check_rule
from tests.support.compare import assert_same_search
from tests.support.estimators import Logged, Threshold, notes, rows

X, y = load_iris(return_X_y=True)


def test_a_pipelines_candidates_form_a_tree_by_prefix():
    pipeline = Pipeline(
        [("a", Logged()), ("b", make_pipeline(Logged(), Logged())), ("c", Threshold())]
    )
    candidates = [
        {"b__logged-2__factor": factor, "c__cut": cut} for factor in (1, 2) for cut in (0, 1)
    ]
    execution_plan = plan_round(pipeline, candidates, Data(X, y), RequestedOutputs(), exact=True)
    assert [("/".join(node.path), node.candidates) for node in execution_plan.nodes] == [
        ("a", [0, 1, 2, 3]),
        ("b/logged-1", [0, 1, 2, 3]),
        ("b/logged-2", [0, 1]), ("c", [0]), ("c", [1]),
        ("b/logged-2", [2, 3]), ("c", [2]), ("c", [3]),
    ]  # fmt: skip


def test_the_longest_work_comes_first():
    grids = [{"n_estimators": 10, "bootstrap": True}, {"n_estimators": 900, "bootstrap": False}]
    execution_plan = plan_round(
        RandomForestClassifier(random_state=0), grids, Data(X, y), RequestedOutputs(), exact=True
    )
    assert [node.candidates for node in execution_plan.roots] == [[1], [0]]


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_each_prefix_is_fitted_once_per_fold(n_jobs, tmp_path):
    log = tmp_path / "log"
    pipeline = Pipeline([("a", Logged(7, log)), ("b", Logged(log=log)), ("c", Threshold())])
    GridSearchCV(
        pipeline, {"b__factor": [1, 2], "c__cut": range(4)}, cv=3, n_jobs=n_jobs, refit=False
    ).fit(*rows())
    assert sorted(notes(log)) == ["1"] * 3 + ["2"] * 3 + ["7"] * 3


def test_shared_time_is_divided(monkeypatch):
    clock = iter(range(10**6))
    monkeypatch.setattr("time.perf_counter", lambda: float(next(clock)))
    times = [
        GridSearchCV(KNeighborsClassifier(), {"n_neighbors": ks})
        .fit(X, y)
        .cv_results_["mean_fit_time"]
        for ks in ([1, 2], [1, 2, 3, 4])
    ]
    np.testing.assert_allclose(times[0].sum(), times[1].sum())
    np.testing.assert_allclose(times[1], times[1].sum() / 4)


class OneMiddle(Rule):
    """Fits once, and changes the cut afterwards."""

    parameters = frozenset(Threshold().get_params())

    def __init__(self, error=0.0, stop_after=99):
        self.error, self.stop_after = error, stop_after

    def group(self, spec, terms):
        return spec.key(without=["cut"])

    def describe(self, spec):
        return "one middle serves every cut"

    def fit(self, specs, training):
        first = specs[0].build().fit(training.X, training.y)
        for member, spec in enumerate(specs):
            if member == self.stop_after:
                raise StepAside("that is enough")
            model = spec.build()
            model.classes_, model.middle_ = first.classes_, first.middle_ + self.error
            yield FittedEstimator(member, model)


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize(("rule", "n_fits"), [(OneMiddle(), 3), (OneMiddle(stop_after=2), 9)])
def test_a_users_rule_serves_and_plain_fits_cover_for_it(
    rule, n_fits, n_jobs, monkeypatch, tmp_path
):
    monkeypatch.setattr(registry, "_registered", {})
    register_rule(Threshold, rule)
    grid = {"cut": [0, 2, 5, 9]}
    assert_same_search(Threshold(), grid, *rows(), cv=3, n_jobs=n_jobs)
    GridSearchCV(Threshold(log=tmp_path / "log"), grid, cv=3, n_jobs=n_jobs, refit=False).fit(
        *rows()
    )
    assert len(notes(tmp_path / "log")) == n_fits


def test_check_rule_passes_a_sound_rule_and_catches_a_wrong_one():
    class Careless(OneMiddle):
        def inert(self, spec):
            return ["cut"]

    check_rule(OneMiddle(), Threshold(), {"cut": [0, 5]}, *rows())
    with pytest.raises(AssertionError, match="predict differs"):
        check_rule(OneMiddle(error=0.5), Threshold(), {"cut": [0, 5]}, *rows())
    with pytest.raises(AssertionError, match="inert"):
        check_rule(Careless(), Threshold(), {"cut": [0, 5]}, *rows())


def test_fit_parameters_reach_into_nested_pipelines_whose_steps_are_still_shared():
    X, y = make_regression(60, 3, noise=30, random_state=0)
    inner = Pipeline([("scale", StandardScaler()), ("model", Ridge())])
    nested, grid = Pipeline([("inner", inner)]), {"inner__model__alpha": [1, 30]}
    weights = {
        f"inner__{name}__sample_weight": np.arange(60.0) ** i
        for i, name in enumerate(inner.named_steps, 1)
    }
    ours = assert_same_search(nested, grid, X, y, cv=3, fit=weights)
    assert "step 'inner__scale': 1 fit per fold" in str(ours.plan_)
