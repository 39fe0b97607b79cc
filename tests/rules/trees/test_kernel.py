"""The kernel grows scikit-learn's trees, bit for bit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from foldwise._utils.threads import Cancelled, NestedThreadPool
from tests.support.trees import assert_matches_plain_fits, make_data, serve

DATA = Path(__file__).parents[4] / "shared" / "data"
KINDS = [
    RandomForestClassifier,
    RandomForestRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
]


def random_case(seed, kinds=KINDS):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    template = kinds[seed % 4](
        max_features=pick("sqrt", "log2", None, 1, 5, 0.4, 50),
        max_depth=pick(None, None, None, 1, 4, 9),
        min_samples_split=pick(2, 2, 2, 7, 0.1),
        min_samples_leaf=pick(1, 1, 1, 2, 9, 0.04),
        min_weight_fraction_leaf=pick(0.0, 0.0, 0.0, 0.03),
        min_impurity_decrease=pick(0.0, 0.0, 0.0, 0.004),
        random_state=seed,
    )
    n_rows = pick(12, 40, 130, 400, 1100)
    if seed % 2:
        X, y = make_data(seed, n_rows, None)
        y = pick(y, y, y.round(1), (y * 4).round() / 4, (y * 1e9).round(), y.astype(np.float32))
    else:
        X, y = make_data(seed, n_rows, pick(2, 2, 3, min(30, n_rows // 3)))
        template.criterion = pick("gini", "gini", "entropy", "log_loss")
        template.class_weight = pick(None, None, None, "balanced", {0: 3, 1: 1}, {0: 0.3})
    if hasattr(template, "n_estimators"):
        template.set_params(n_estimators=3, bootstrap=pick(True, True, False))
        if template.bootstrap:
            template.max_samples = pick(None, None, 0.9, n_rows - 1)
        if seed % 2 == 0 and rng.random() < 0.15:
            template.class_weight = "balanced_subsample"
    fractions = rng.random(n_rows) + 0.01
    whole = rng.integers(0, 4, n_rows) + (np.arange(n_rows) < 8)
    weights = pick(None, None, None, None, whole, whole * 1000, fractions, np.float32(fractions))
    return template, X, y, {} if weights is None else {"sample_weight": weights}


@pytest.mark.filterwarnings("ignore:Using the fractional value")
@pytest.mark.parametrize("seed", range(400))
def test_random_parameters_on_awkward_data(seed, grown):
    template, X, y, fit_params = random_case(seed)
    X_test, _ = make_data(seed + 1, 50)
    assert_matches_plain_fits(template, {}, X, y, X_test, fit_params=fit_params)
    assert set(grown) == {"kernel"}


@pytest.mark.parametrize("seed", range(40))
def test_random_parameters_without_the_kernel(seed, grown, monkeypatch):
    monkeypatch.setattr("foldwise._rules.trees.nursery.KERNELS.ready", lambda seconds=0.0: False)
    template, X, y, fit_params = random_case(seed)
    assert_matches_plain_fits(template, {}, X, y, fit_params=fit_params)
    assert set(grown) == {"plain"}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("min_samples_leaf", [1, 6])
def test_columns_that_mostly_hold_one_value(kind, min_samples_leaf, grown):
    rng = np.random.default_rng(0)
    rare = rng.random((900, 40)) < np.linspace(0.002, 0.4, 40)
    X = rare * np.hstack([np.ones((900, 24)), -np.ones((900, 4)), rng.normal(size=(900, 12))])
    y = X @ rng.normal(size=40) + rng.normal(size=900)
    y = y if "Regressor" in kind.__name__ else np.digitize(y, [-1, 1])
    template = kind(min_samples_leaf=min_samples_leaf, random_state=0)
    grid = {"n_estimators": [3]} if hasattr(template, "n_estimators") else {}
    assert_matches_plain_fits(template, grid, X, y)
    assert set(grown) == {"kernel"}


@pytest.mark.parametrize("kind", KINDS[:2])
def test_enough_rows_for_several_radix_passes(kind, grown):
    X, y = make_data(0, 20_000, 4 if kind is RandomForestClassifier else None)
    assert_matches_plain_fits(kind(1, max_features=3, random_state=0), {}, X, y)


def test_orders_that_send_the_sort_to_heapsort(grown):
    rising = np.arange(600) // 2
    X = np.column_stack([np.r_[rising, rising[::-1]], np.r_[rising, rising], np.arange(1200) % 97])
    y = np.random.default_rng(0).normal(size=1200)
    assert_matches_plain_fits(DecisionTreeRegressor(), {"random_state": range(6)}, X, y)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_every_split_is_equally_useless(criterion, grown):
    X = np.repeat(np.random.default_rng(0).normal(size=(80, 3)), 3, axis=0)
    template = DecisionTreeClassifier(criterion=criterion, random_state=0)
    assert_matches_plain_fits(template, {}, X, np.arange(240) % 3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("X", "y"),
    [([[1.0]], [0]), ([[1.0], [1.0]], [0, 1]), ([[0.0], [1.0]], [1, 1]), ([[0.0], [1.0]], [0, 1])],
)
def test_degenerate_data(kind, X, y, grown):
    template = kind(random_state=0)
    grid = {"n_estimators": [4]} if hasattr(template, "n_estimators") else {}
    assert_matches_plain_fits(template, grid, X, y)


@pytest.mark.parametrize("kind", KINDS[:2])
def test_growth_resumes_after_any_column(kind, grown, monkeypatch):
    monkeypatch.setattr("foldwise.kernels._trees.builder.VALUES_PER_SLICE", 1)
    X, y = make_data(0, 300, 3 if kind is RandomForestClassifier else None)
    assert_matches_plain_fits(kind(2, random_state=0), {}, X, y)


def test_one_tree_can_be_stopped_part_way(grown, monkeypatch):
    monkeypatch.setattr("foldwise.kernels._trees.builder.VALUES_PER_SLICE", 100)
    thread_pool, checks = NestedThreadPool(), iter(range(10))

    def check():
        if next(checks, None) is None:
            raise Cancelled

    thread_pool.raise_if_cancelled = check
    with pytest.raises(Cancelled):
        list(
            serve(
                DecisionTreeClassifier(random_state=0), {}, *make_data(0), thread_pool=thread_pool
            )
        )


def test_no_input_needs_another_compilation(grown):
    from foldwise.kernels._trees import apply, depth_first, ranking

    X, y = make_data(0)
    frozen = X.astype(np.float32)
    frozen.flags.writeable = False
    for rows in (frozen, np.asfortranarray(X), np.float32(X)[:, ::2], X[:, :1], pd.DataFrame(X)):
        assert_matches_plain_fits(RandomForestClassifier(2, random_state=0), {}, rows, y)
    for function in (ranking._rank, depth_first.grow, apply.add_leaf_values):
        assert len(function.signatures) == 1


@pytest.mark.skipif(not DATA.exists(), reason="the real data sets are not part of the repository")
@pytest.mark.parametrize("kind", KINDS[:2])
def test_wine(kind, grown):
    table = pd.read_csv(DATA / "winequality-red.csv", sep=None, engine="python")
    target = "quality" if kind is RandomForestClassifier else "alcohol"
    X, y = table.drop(columns=target), table[target]
    assert_matches_plain_fits(kind(10, random_state=0), {"bootstrap": [True, False]}, X, y)
