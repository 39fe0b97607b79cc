import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import foldwise
from foldwise._rules.ensembles import GradientBoostingRule, base, gradient, tree_members
from foldwise._rules.trees.factory import Builder
from foldwise.sharing import Spec, StepAside, Terms
from tests.support.compare import assert_same_search, counting
from tests.support.ensembles import GRID, table, weights
from tests.support.rules import assert_served

LOSSES = [
    *[("log_loss", n_classes) for n_classes in (2, 3, 9)],
    ("exponential", 2),
    *[(loss, 0) for loss in ("squared_error", "absolute_error", "huber", "quantile")],
]


@pytest.mark.usefixtures("_either_builder")
@pytest.mark.parametrize("seed", range(16))
def test_random_models_equal_plain_fits(seed):
    random = np.random.RandomState(seed)
    loss, n_classes = LOSSES[seed % len(LOSSES)]
    options = {
        "subsample": [1.0, 0.6],
        "max_features": [None, "sqrt", 3],
        "max_depth": [1, 3, 6],
        "min_samples_leaf": [1, 4, 0.05],
        "min_weight_fraction_leaf": [0.0, 0.0, 0.05],
        "min_impurity_decrease": [0.0, 0.0, 1e-3],
        "max_leaf_nodes": [None, None, None, 5],
        "ccp_alpha": [0.0, 0.0, 1e-3],
        "init": [None, "zero"],
        "learning_rate": [0.1, 1],
    }
    params = {name: values[random.randint(len(values))] for name, values in options.items()}
    cls = GradientBoostingClassifier if n_classes else GradientBoostingRegressor
    fit = {"sample_weight": weights()} if random.rand() < 0.5 else {}
    model = cls(loss=loss, random_state=seed, **params)
    assert assert_served(model, GRID, *table(seed, n_classes), **fit) == 1


@pytest.mark.parametrize("form", [csr_matrix, pd.DataFrame, np.asfortranarray])
def test_other_containers(form):
    X, y = table()
    assert_served(
        GradientBoostingClassifier(random_state=0), GRID, form(X), np.array(["b", "a"])[y]
    )


@pytest.mark.parametrize("warm_start", [False, True])
def test_iterations_are_clamped_to_those_fitted(warm_start):
    model = GradientBoostingRegressor(
        n_iter_no_change=2, learning_rate=0.9, subsample=0.8, random_state=0, warm_start=warm_start
    )
    X, y = table(n_classes=0)
    assert assert_served(model, {"n_estimators": [2, 40, 60]}, X, y) == 1
    assert model.fit(X, y).n_estimators_ < 40


def test_a_depth_is_shared_only_if_it_is_strictly_beyond_every_tree():
    X, y = np.eye(32), 2.0 ** np.arange(32)
    model = GradientBoostingRegressor(n_estimators=2, max_depth=None, random_state=0)
    kept = np.arange(32) % 4 > 0
    depth = max(tree.get_depth() for tree in model.fit(X[kept], y[kept]).estimators_.flat)
    assert depth >= 16
    assert assert_served(model, {"max_depth": [None, depth + 1]}, X, y) == 1
    assert assert_served(model, {"max_depth": [None, depth]}, X, y) == 2


def test_a_search_fits_one_plain_tree_for_each_fold_and_rate():
    model = GradientBoostingClassifier(min_samples_leaf=3, random_state=0)
    grid = {**GRID, "learning_rate": [0.1, 0.5], "min_samples_split": [2, 6]}
    assert_same_search(model, grid, *table(), scoring="roc_auc", cv=2, return_train_score=True)
    with counting(GradientBoostingClassifier, DecisionTreeRegressor) as calls:
        foldwise.GridSearchCV(model, grid, cv=2, refit=False).fit(*table())
    assert calls == {"GradientBoostingClassifier": 4, "DecisionTreeRegressor": 4}


def test_an_unseeded_search_repeats_and_refits_an_unseeded_model():
    searches = []
    for seed in (0, 0, 1):
        np.random.seed(seed)
        search = foldwise.GridSearchCV(GradientBoostingRegressor(subsample=0.5), GRID, cv=2)
        searches.append(search.fit(*table(n_classes=0)))
    first, same, other = (search.best_score_ for search in searches)
    assert first == same != other
    assert searches[0].best_estimator_.random_state is None


def test_tied_rows_are_added_in_any_order_only_on_request(monkeypatch):
    orders = []

    def record(*arguments):
        config = tree_members.MemberConfig(*arguments)
        orders.append(config.builder is Builder.KERNEL_ANY_ORDER)
        return config

    model, data = GradientBoostingRegressor(n_estimators=20, random_state=0), table(0, 0, 600)
    model.set_params(criterion="squared_error" if model.criterion != "deprecated" else "deprecated")
    exact = assert_same_search(model, {}, *data, cv=2)
    monkeypatch.setattr(tree_members, "_INEXACT_ANY_ORDER_SECONDS", 0.0)
    monkeypatch.setattr(gradient, "MemberConfig", record)
    loose = foldwise.GridSearchCV(model, {}, cv=2, exact=False).fit(*data)
    assert orders.count(True) == 2
    assert not orders[-1]  # The refit is one that its seed reproduces.
    assert loose.best_score_ == pytest.approx(exact.best_score_, abs=0.01)
    np.testing.assert_array_equal(loose.predict(data[0]), exact.predict(data[0]))


def test_a_failed_self_check_means_plain_fits(monkeypatch):
    monkeypatch.setattr(base.prefix_check, "results", {})
    for step in ("_newton_step", "_update_terminal_regions"):
        monkeypatch.setattr(gradient, step, lambda *_: None)
    model = GradientBoostingClassifier(random_state=0)
    assert_same_search(model, GRID, *table(), scoring="neg_brier_score", cv=2)
    assert not any(base.prefix_check.results.values())


def test_sums_by_group_round_as_separate_sums_do():
    random = np.random.RandomState(0)
    terms, groups = random.randn(2, 40_000), np.minimum(random.geometric(0.3, 40_000), 300)
    expected = [[row[groups == group].sum() for group in range(301)] for row in terms]
    np.testing.assert_array_equal(gradient.sum_by_group(terms, groups, 301), expected)


@pytest.mark.parametrize(
    "params", [{"init": Ridge()}, {"verbose": 1}, {"random_state": np.random.RandomState(0)}]
)
def test_it_steps_aside(params):
    with pytest.raises(StepAside):
        GradientBoostingRule().group(Spec(GradientBoostingRegressor(), params), Terms())
