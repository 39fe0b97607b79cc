"""The kernel grows scikit-learn's trees, bit for bit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from foldwise._compat.version import MINOR
from foldwise._utils.threads import Cancelled, NestedThreadPool
from tests.support.trees import assert_matches_plain_fits, make_data, random_case, serve

DATA = Path(__file__).parents[4] / "shared" / "data"
CLASSES = [
    RandomForestClassifier,
    RandomForestRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
]


@pytest.mark.filterwarnings("ignore:Using the fractional value")
@pytest.mark.parametrize("seed", range(400))
def test_random_parameters_on_awkward_data(seed, grown):
    template, X, y, fit_params = random_case(seed, CLASSES)
    X_test, _ = make_data(seed + 1, 50)
    assert_matches_plain_fits(template, {}, X, y, X_test, fit_params=fit_params)
    assert set(grown) == {"kernel"}


@pytest.mark.filterwarnings("ignore:Using the fractional value")
@pytest.mark.parametrize("seed", range(200))
def test_missing_values_and_several_outputs(seed, grown):
    template, X, y, fit_params = random_case(seed, CLASSES)
    X_test, rng = make_data(seed + 1, 50)[0], np.random.default_rng(seed)
    missing, several = seed % 3 > 0, seed % 3 < 2
    for rows in (X, X_test) if missing else ():
        rows[rng.random(rows.shape) < rng.choice([0, 0.02, 0.3, 0.95, 1], rows.shape[1])] = np.nan
    if several:
        y = np.column_stack([y, X[:, 0] > np.median(X[:, 0]), rng.permutation(y)])
        if isinstance(getattr(template, "class_weight", None), dict):
            template.class_weight = None
    assert_matches_plain_fits(template, {}, X, y, X_test, fit_params=fit_params)
    assert set(grown) == {"plain" if missing and MINOR == "1.8" else "kernel"}


@pytest.mark.filterwarnings("ignore:Using the fractional value")
@pytest.mark.parametrize("seed", range(120))
def test_sparse_rows_reach_the_kernel_where_no_sum_is_rounded(seed, grown):
    classes = [
        RandomForestClassifier,
        RandomForestRegressor,
        ExtraTreesClassifier,
        DecisionTreeRegressor,
    ]
    template, X, y, _ = random_case(seed, classes)
    X = sparse.csr_matrix(X * (np.random.default_rng(seed).random(X.shape) < 0.4))
    if seed % 2:
        y = np.round(y) % 50
    else:
        template.class_weight = None
    assert_matches_plain_fits(template, {}, X, y)
    assert set(grown) == {"kernel"}


@pytest.mark.parametrize("cls", CLASSES[:2])
@pytest.mark.parametrize("n_bytes", [1, 20_000])
def test_trees_outgrow_the_room_of_one_call(cls, n_bytes, grown, monkeypatch):
    monkeypatch.setattr("foldwise.kernels._trees.builder.BYTES_PER_CALL", n_bytes)
    X, y = make_data(0, 300, 3 if cls is RandomForestClassifier else None)
    assert_matches_plain_fits(cls(12, random_state=0), {}, X, y)


@pytest.mark.parametrize("seed", range(40))
def test_random_parameters_without_the_kernel(seed, grown, monkeypatch):
    monkeypatch.setattr("foldwise._rules.trees.factory.KERNELS.ready", lambda seconds=0.0: False)
    template, X, y, fit_params = random_case(seed, CLASSES)
    assert_matches_plain_fits(template, {}, X, y, fit_params=fit_params)
    assert set(grown) == {"plain"}


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize("min_samples_leaf", [1, 6])
def test_columns_that_mostly_hold_one_value(cls, min_samples_leaf, grown):
    rng = np.random.default_rng(0)
    rare = rng.random((900, 40)) < np.linspace(0.002, 0.4, 40)
    X = rare * np.hstack([np.ones((900, 24)), -np.ones((900, 4)), rng.normal(size=(900, 12))])
    y = X @ rng.normal(size=40) + rng.normal(size=900)
    y = y if "Regressor" in cls.__name__ else np.digitize(y, [-1, 1])
    template = cls(min_samples_leaf=min_samples_leaf, random_state=0)
    grid = {"n_estimators": [3]} if hasattr(template, "n_estimators") else {}
    assert_matches_plain_fits(template, grid, X, y)
    assert set(grown) == {"kernel"}


@pytest.mark.parametrize("cls", CLASSES[:2])
def test_enough_rows_for_several_radix_passes(cls, grown):
    X, y = make_data(0, 20_000, 4 if cls is RandomForestClassifier else None)
    assert_matches_plain_fits(cls(1, max_features=3, random_state=0), {}, X, y)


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


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize(
    ("X", "y"),
    [([[1.0]], [0]), ([[1.0], [1.0]], [0, 1]), ([[0.0], [1.0]], [1, 1]), ([[0.0], [1.0]], [0, 1])],
)
def test_degenerate_data(cls, X, y, grown):
    template = cls(random_state=0)
    grid = {"n_estimators": [4]} if hasattr(template, "n_estimators") else {}
    assert_matches_plain_fits(template, grid, X, y)


@pytest.mark.parametrize("cls", CLASSES[:2])
def test_growth_resumes_after_any_column(cls, grown, monkeypatch):
    monkeypatch.setattr("foldwise.kernels._trees.builder.VALUES_PER_SLICE", 1)
    X, y = make_data(0, 300, 3 if cls is RandomForestClassifier else None)
    assert_matches_plain_fits(cls(2, random_state=0), {}, X, y)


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


def test_any_layout_of_the_rows_reaches_the_kernel(grown):
    X, y = make_data(0)
    frozen = X.astype(np.float32)
    frozen.flags.writeable = False
    for rows in (frozen, np.asfortranarray(X), np.float32(X)[:, ::2], X[:, :1], pd.DataFrame(X)):
        assert_matches_plain_fits(RandomForestClassifier(2, random_state=0), {}, rows, y)
    assert set(grown) == {"kernel"}


@pytest.mark.skipif(not DATA.exists(), reason="the real data sets are not part of the repository")
@pytest.mark.parametrize("cls", CLASSES[:2])
def test_wine(cls, grown):
    table = pd.read_csv(DATA / "winequality-red.csv", sep=None, engine="python")
    target = "quality" if cls is RandomForestClassifier else "alcohol"
    X, y = table.drop(columns=target), table[target]
    assert_matches_plain_fits(cls(10, random_state=0), {"bootstrap": [True, False]}, X, y)
