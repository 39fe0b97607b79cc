"""Each shortcut gives scikit-learn's result, and really saves the trees that it should."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from foldwise._rules.trees import factory
from foldwise._utils.threads import NestedThreadPool
from foldwise.sharing.registry import rule_for
from foldwise.sharing.rule import Terms
from tests.support.rules import assert_identical
from tests.support.trees import (
    assert_matches_plain_fits,
    assert_responds_like,
    make_data,
    serve,
)

FORESTS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]
LIMITS = {"max_depth": [2, 5, None], "min_samples_split": [2, 12]}


def data_for(template, seed=0, n_rows=150):
    return make_data(seed, n_rows, 3 if is_classifier(template) else None)


@pytest.mark.parametrize("cls", [*FORESTS, DecisionTreeClassifier, DecisionTreeRegressor])
def test_every_parameter_is_known(cls):
    assert set(cls().get_params()) <= rule_for(cls).parameters


@pytest.mark.parametrize("cls", FORESTS)
def test_smaller_forests_are_prefixes(cls, builder, grown):
    template = cls(random_state=0)
    assert_matches_plain_fits(template, {"n_estimators": [7, 1, 3]}, *data_for(template))
    assert grown == {builder: 7}


def test_equal_spellings_share_their_trees(builder, grown):
    grid = {"criterion": ["entropy", "log_loss"], "max_features": ["sqrt", "log2", 3, 0.25]}
    assert_matches_plain_fits(RandomForestClassifier(3, random_state=0), grid, *make_data(0))
    assert grown == {builder: 3}


def test_limits_that_do_not_bind_share_their_trees(builder, grown):
    template = RandomForestClassifier(3, min_samples_leaf=3, random_state=0)
    grid = {"max_depth": [30, 50, None], "min_samples_split": [2, 6, 0.01]}
    assert_matches_plain_fits(template, grid, *make_data(0))
    assert grown == {builder: 3}


def test_a_size_limit_does_not_bind_on_shallow_trees(grown):
    template = RandomForestClassifier(3, max_depth=1, random_state=0)
    assert_matches_plain_fits(template, {"min_samples_split": [2, 5, 10]}, *make_data(0))
    assert grown == {"kernel": 3}


def test_limits_are_judged_tree_by_tree(grown):
    X, y = make_data(0)
    template = RandomForestClassifier(12, random_state=0)
    depths = np.array([tree.get_depth() for tree in template.fit(X, y)])
    limit = int(np.median(depths)) + 1
    assert_matches_plain_fits(template, {"max_depth": [limit, None]}, X, y)
    assert 12 < grown["kernel"] == 12 + (depths >= limit).sum() < 24


@pytest.mark.parametrize("seed", range(8))
def test_limits_at_every_margin(seed, grown):
    cls = [DecisionTreeClassifier, DecisionTreeRegressor][seed % 2]
    template = cls(max_features=3, max_leaf_nodes=9 if seed > 5 else None, random_state=seed)
    grid = {"max_depth": [*range(3, 12), None], "min_samples_split": range(2, 7)}
    assert_matches_plain_fits(template, grid, *data_for(template, seed, 40))
    assert grown.total() < 50


def test_limits_with_different_numbers_of_trees(grown):
    grid = [
        {"max_depth": [40], "n_estimators": [2]},
        {"max_depth": [None], "n_estimators": [5]},
        {"max_depth": [50], "n_estimators": [1]},
    ]
    assert_matches_plain_fits(RandomForestClassifier(random_state=0), grid, *make_data(0))
    assert grown == {"kernel": 5}


@pytest.mark.parametrize("template", [DecisionTreeRegressor(), RandomForestClassifier(1)])
def test_pruning_works_on_a_copy(template, builder, grown):
    grid = {"ccp_alpha": [0.01, 0.0, 0.002, 5.0], "random_state": [0]}
    assert_matches_plain_fits(template, grid, *data_for(template))
    assert grown == {builder: 1}


@pytest.mark.parametrize("cls", FORESTS)
@pytest.mark.parametrize(("random_state", "exact"), [(None, True), (0, False)])
def test_one_deep_forest_is_truncated_for_all_limits(cls, random_state, exact, builder, grown):
    template = cls(4, random_state=random_state)
    X, y = data_for(template)
    grid = LIMITS | {"ccp_alpha": [0.0, 0.01]}
    for spec, batch, position in serve(template, grid, X, y, terms=Terms(exact=exact)):
        forest = batch.estimator(position)
        assert forest.get_params() == spec.build().get_params()
        assert_responds_like(batch, position, forest, X)
        for tree in (member.tree_ for member in forest):
            splits = tree.children_left >= 0
            assert tree.max_depth == tree.compute_node_depths().max() - 1
            assert tree.max_depth <= (forest.max_depth or np.inf)
            assert (tree.n_node_samples[splits] >= forest.min_samples_split).all()
    assert grown.total() == 4


def test_a_truncated_tree_is_the_one_grown_when_no_draw_matters(grown):
    X = np.random.default_rng(0).normal(size=(200, 1))
    y = np.random.default_rng(1).integers(0, 3, 200)
    template = RandomForestClassifier(3, random_state=0)
    assert_matches_plain_fits(template, LIMITS, X, y, terms=Terms(exact=False))
    assert grown == {"kernel": 3}


def test_seeded_forests_are_never_truncated(grown):
    assert_matches_plain_fits(RandomForestClassifier(3, random_state=0), LIMITS, *make_data(0))
    assert grown["kernel"] > 3


@pytest.mark.parametrize(
    "template", [RandomForestClassifier(3), DecisionTreeClassifier(max_features=2)]
)
def test_unseeded_fits_draw_from_the_training_seed_alone(template, builder):
    X, y = make_data(0)

    def fitted(seed):
        ((_, batch, _),) = serve(template, {}, X, y, seed=seed)
        return batch.respond("predict_proba", make_data(1)[0])[0]

    before = np.random.get_state()
    assert_identical(fitted(1), fitted(1))
    assert not np.array_equal(fitted(1), fitted(2))
    assert_identical(np.random.get_state(), before)


def test_only_large_inexact_jobs_sum_in_any_order(grown, monkeypatch):
    X, y = make_data(0, 400, None)
    template = RandomForestRegressor(30, random_state=0)

    def error(exact):
        ((_, batch, _),) = serve(template, {}, X[:300], y[:300], terms=Terms(exact=exact))
        return np.mean((batch.respond("predict", X[300:])[0] - y[300:]) ** 2)

    small = error(exact=False)
    monkeypatch.setattr(factory, "ANY_ORDER_SECONDS", 0.0)
    assert error(exact=True) == small
    assert grown == {"kernel": 60}
    # Whether the kernel happens to be loaded must not change the trees.
    monkeypatch.setattr(factory.KERNELS, "_matches_sklearn", None)
    assert error(exact=False) == pytest.approx(small, rel=0.15)
    assert grown["any order"] == 30


@pytest.mark.parametrize("cls", FORESTS[:2])
def test_threads_change_nothing(cls, builder):
    template = cls(random_state=0)
    X_test = np.tile(make_data(1)[0], (45, 1))
    with NestedThreadPool(3) as thread_pool:
        grid = {"n_estimators": [4, 11]}
        assert_matches_plain_fits(
            template, grid, *data_for(template), X_test, thread_pool=thread_pool
        )


def test_a_forest_with_its_own_n_jobs(builder):
    X, y = make_data(0)
    ((spec, batch, _),) = serve(RandomForestClassifier(6, n_jobs=2, random_state=0), {}, X, y)
    assert_identical(batch.estimator(0), spec.build().fit(X, y))


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("cls", FORESTS[:2])
def test_out_of_bag_scores_follow_the_number_of_trees(cls, builder):
    template = cls(oob_score=True, random_state=0)
    assert_matches_plain_fits(template, {"n_estimators": [3, 9]}, *data_for(template))


@pytest.mark.parametrize("dtype", [str, object, "category", bool, float])
def test_data_frames_and_labels(dtype, builder):
    X, y = make_data(0)
    X, y = pd.DataFrame(X).add_prefix("column "), pd.Series(y).astype(dtype)
    y = y.map(str).astype(object) if dtype is object else y
    assert_matches_plain_fits(RandomForestClassifier(2, random_state=0), {}, X, y)
    assert_matches_plain_fits(DecisionTreeClassifier(random_state=0), {}, X, y)


def test_estimators_pickle_without_foldwise(grown):
    X, y = make_data(0)
    ((spec, batch, _),) = serve(RandomForestClassifier(3, random_state=0), {}, X, y)
    pickled = pickle.dumps(batch.estimator(0))
    assert b"foldwise" not in pickled
    forest, plain = pickle.loads(pickled), spec.build().fit(X, y)
    assert_identical(forest.feature_importances_, plain.feature_importances_)
    assert_identical(forest.estimators_samples_, plain.estimators_samples_)
    assert_identical(batch.respond("apply", X)[0], plain.apply(X))
