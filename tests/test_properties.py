"""Drawn searches give scikit-learn's results to the bit, or fail where scikit-learn's do."""

import os

import numpy as np
import pytest
from sklearn import model_selection
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

import foldwise
from foldwise._engine.planning.plan import ExecutionPlan
from foldwise._engine.preparation import plan_round
from foldwise._engine.request import Data, RequestedOutputs
from foldwise.kernels import _loader as loader
from foldwise.sharing.registry import BUILT_IN
from tests.support import draws
from tests.support.compare import assert_same_results

pytestmark = pytest.mark.filterwarnings("ignore")

# A longer hunt: FOLDWISE_SEEDS=1000:3000 pytest tests/test_properties.py
SEEDS = range(*map(int, os.environ.get("FOLDWISE_SEEDS", "0:100").split(":")))
# Seeds with which a hunt found a difference.
FOUND_SEARCHES, FOUND_FUNCTIONS = [608, 681, 5175, 6546, 7075], [5075, 5180]
WRAPPED = SEEDS[::7] if len(SEEDS) <= 300 else SEEDS


@pytest.fixture(autouse=True)
def _kernels_however_small_the_work(monkeypatch):
    monkeypatch.setattr(loader.Kernels, "ready", lambda self, seconds=0.0: self.load())


class Case:
    def __init__(self, seed, wrappers=0):
        self.rng = rng = np.random.default_rng(seed)
        classify, text = rng.random() < 0.6, rng.random() < 0.1
        ill = seed % 5 < 2  # Steps, models and scorers that have side effects.
        X, self.y = draws.draw_data(rng, classify)
        self.X = draws.as_text(X) if text else draws.draw_container(rng, X)
        self.estimator, self.grid = draws.draw_estimator(rng, classify, text, ill)
        self.shared = {
            "cv": draws.draw_splitter(rng),
            "scoring": draws.draw_scoring(rng, classify, ill),
        }
        self.n_jobs = draws.pick(rng, [None, None, None, 2])
        for _ in range(wrappers):
            self.estimator, self.grid = draws.draw_wrapper(
                rng, self.estimator, self.grid, classify, narrow=X.shape[1] < 6 and not text
            )
        self.fit = {}
        piped = isinstance(self.estimator, Pipeline)
        model = self.estimator[-1] if piped else self.estimator
        if rng.random() < 0.25 and has_fit_parameter(model, "sample_weight"):
            weights = draws.pick(rng, [rng.random(len(X)) + 0.1, rng.integers(0, 4, len(X)) * 1.0])
            self.fit = {"model__sample_weight" if piped else "sample_weight": weights}


def depth(seed):
    return 1 + seed % 2


def outcome(call):
    try:
        return call()
    except Exception as error:
        return error


@pytest.mark.parametrize(
    ("seed", "wrappers"),
    [(seed, 0) for seed in [*SEEDS, *FOUND_SEARCHES]] + [(seed, depth(seed)) for seed in WRAPPED],
)
def test_search(seed, wrappers):
    case = Case(seed, wrappers)
    several = isinstance(case.shared["scoring"], dict)
    keywords = {**case.shared, "return_train_score": case.rng.random() < 0.3}
    keywords["refit"] = "a" if several else True
    kind, extra = draws.pick(
        case.rng,
        [("GridSearchCV", {})] * 3
        + [("RandomizedSearchCV", {"n_iter": 4, "random_state": 0})]
        + [("HalvingGridSearchCV", {"random_state": 0, "min_resources": 25, "factor": 2})],
    )

    def search(library, **more):
        made = getattr(library, kind)(case.estimator, case.grid, **keywords, **extra, **more)
        fresh = Case(seed)  # A refit may overwrite the caller's rows.
        return outcome(lambda: made.fit(fresh.X, fresh.y, **fresh.fit))

    theirs, ours = search(model_selection), search(foldwise, n_jobs=case.n_jobs)
    if isinstance(ours, ValueError) and "finite mean" in str(ours):
        if not isinstance(theirs, Exception):
            means = theirs.cv_results_["mean_test_a" if several else "mean_test_score"]
            assert not np.isfinite(means[theirs.best_index_])
    elif isinstance(theirs, Exception):
        assert type(ours) is type(theirs), ours
    else:
        assert not isinstance(ours, Exception), repr(ours)
        assert_same_results(ours, theirs)
        for method in ("predict", "predict_proba", "decision_function"):
            if hasattr(theirs, method):
                got, wanted = (getattr(each, method)(Case(seed).X) for each in (ours, theirs))
                np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("seed", [*SEEDS[::3], *FOUND_FUNCTIONS])
def test_function(seed):
    case = Case(seed + 100_000)
    name, values = next(iter(case.grid.items()))
    scored = {**case.shared}
    if isinstance(scored["scoring"], dict):
        scored["scoring"] = None
    function, keywords = draws.pick(
        case.rng,
        [
            ("cross_val_score", scored),
            ("cross_val_predict", {"cv": 3}),
            ("cross_val_predict", {"cv": 3, "method": "predict_proba"}),
            ("validation_curve", {**scored, "param_name": name, "param_range": values}),
            (
                "learning_curve",
                {**scored, "train_sizes": [0.6, 1.0], "shuffle": True, "random_state": 1},
            ),
            ("permutation_test_score", {**scored, "n_permutations": 2}),
        ],
    )

    def call(library, **more):
        arguments = case.estimator, case.X, case.y
        return outcome(
            lambda: getattr(library, function)(*arguments, params=case.fit, **keywords, **more)
        )

    theirs, ours = call(model_selection), call(foldwise, n_jobs=case.n_jobs)
    if isinstance(theirs, Exception):
        assert isinstance(ours, Exception)
    else:
        np.testing.assert_equal(ours, theirs)


def nodes_of(plan):
    for node in plan.nodes:
        yield node
        for wrapped in node.wrapped:
            yield from nodes_of(wrapped)


def test_the_draws_reach_every_rule_and_pairs_of_rules():
    met, combined = set(), 0
    wrapped = [Case(seed, depth(seed)) for seed in range(0, 300, 3)]
    for case in [*map(Case, range(300)), *wrapped]:
        candidates = list(model_selection.ParameterGrid(case.grid))
        tree: ExecutionPlan = plan_round(
            case.estimator, candidates, Data(case.X, case.y), RequestedOutputs(), True
        )
        rules = {type(node.rule).__name__ for node in nodes_of(tree) if node.rule}
        met |= rules
        combined += len(rules) > 1
    tested_apart = {"CatBoostRule", "EarlyStoppingRule", "ImputedCategoriesRule"}
    assert met == {location.rpartition(".")[2] for location in BUILT_IN} - tested_apart
    assert combined > 30
