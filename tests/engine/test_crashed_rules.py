"""A rule that crashes is told from one that declines, and plan_ reports what happened."""

import logging

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import foldwise
from foldwise import GridSearchCV, RacingSearchCV, register_rule
from foldwise._metrics import vectorised
from foldwise.sharing import FittedEstimator, Rule, StepAside, registry
from tests.support.compare import assert_same_search
from tests.support.estimators import Threshold, rows

GRID = {"cut": [0, 2, 5]}
METHODS = ["group", "seconds", "prepare", "fit", "respond", "estimator"]


class Faulty(Rule):
    """Fits each spec plainly, but raises `error` from the method named `where`."""

    parameters = frozenset(Threshold().get_params())

    def __init__(self, where, error=KeyError):
        self.where, self.error = where, error

    def fail_in(self, method):
        if method == self.where:
            raise self.error("on purpose")

    def group(self, spec, terms):
        return self.fail_in("group")

    def seconds(self, spec, shape):
        return self.fail_in("seconds") or 0.01

    def prepare(self, specs, shape, n_folds):
        return bool(self.fail_in("prepare"))

    def describe(self, spec):
        return "all at once"

    def count_fits(self, specs):
        return 1

    def refits(self, spec, terms):
        return False

    def fit(self, specs, training):
        self.fail_in("fit")
        for member, spec in enumerate(specs):
            yield FaultyModel(self, member, spec.build().fit(training.X, training.y))


class FaultyModel(FittedEstimator):
    def __init__(self, rule, member, estimator):
        super().__init__(member, estimator)
        self.rule = rule

    def respond(self, method, X):
        return self.rule.fail_in("respond") or super().respond(method, X)

    def estimator(self, position):
        return self.rule.fail_in("estimator") or super().estimator(position)


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


def scoring_for(where):
    return (lambda model, X, y: model.score(X, y)) if where == "estimator" else None


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize("where", METHODS)
def test_a_crash_is_logged_once_and_costs_no_score(where, n_jobs, monkeypatch, caplog):
    monkeypatch.delenv("FOLDWISE_STRICT")
    register_rule(Threshold, Faulty(where))
    keywords = {"cv": 3, "n_jobs": n_jobs, "scoring": scoring_for(where)}
    plan = assert_same_search(Threshold(), GRID, *rows(), **keywords).plan_
    (record,) = caplog.records
    assert (record.name, record.levelno) == ("foldwise", logging.WARNING)
    assert "in fail_in" in record.getMessage()
    assert "crashed with KeyError" in plan.crashed[0]
    assert not plan.stepped_aside
    if where != "respond":
        assert (plan.n_fits, plan.shared) == (9, ())


@pytest.mark.parametrize("where", METHODS)
def test_strict_raises_the_crash_even_from_inside_another_run(where):
    register_rule(Threshold, Faulty(where))
    search = GridSearchCV(Threshold(), GRID, scoring=scoring_for(where))
    with pytest.raises(KeyError, match="on purpose"):
        search.fit(*rows())
    with pytest.raises(KeyError, match="on purpose"):
        foldwise.cross_val_score(search, *rows())


def test_a_rule_that_declines_is_no_crash_and_claims_no_saving(caplog):
    register_rule(Threshold, Faulty("fit", StepAside))
    plan = GridSearchCV(Threshold(), GRID, cv=3).fit(*rows()).plan_
    assert (plan.stepped_aside, plan.crashed) == (("Threshold: on purpose",), ())
    assert (plan.n_fits, plan.shared, caplog.records) == (9, (), [])


@pytest.mark.filterwarnings("ignore")
def test_data_that_a_plain_fit_refuses_too_is_no_crash():
    X, y = rows()
    X[0, 0] = np.nan
    scores = foldwise.validation_curve(Ridge(), X, y, param_name="alpha", param_range=[1, 2])[1]
    assert np.isnan(scores).all()


def test_a_crash_in_a_vectorised_metric_is_reported(monkeypatch):
    monkeypatch.setattr(vectorised, "_mean", None)
    with pytest.raises(TypeError, match="not callable"):
        foldwise.cross_val_score(Threshold(), *rows())


def test_only_the_savings_that_a_grid_uses_are_named():
    X, y = load_iris(return_X_y=True)

    def shared(model, grid):
        return " ".join(GridSearchCV(model, grid).explain(X, y).shared)

    forest = RandomForestClassifier(random_state=0)
    assert shared(forest, {"n_estimators": [1, 2]}).endswith("serves every n_estimators")
    assert not shared(forest, {"max_features": [1, 2]})
    assert "max_iter" not in shared(LogisticRegression(), {"C": [1, 2]})
    assert shared(LogisticRegression(), {"max_iter": [5, 9]}).endswith("every max_iter")
    assert not shared(KNeighborsClassifier(), {"p": [1, 2]})


def test_racing_is_counted_against_the_whole_grid():
    pipeline = make_pipeline(StandardScaler(), Threshold())
    race = RacingSearchCV(pipeline, {"threshold__cut": [0, 1, 30, 40]}).fit(*rows(400))
    plan = race.plan_
    assert (plan.n_candidates, plan.n_splits, plan.n_plain_fits) == (4, 10, 40)
    assert plan.n_fits == race.n_cells_ < 40
    assert len(plan.shared) == 1
