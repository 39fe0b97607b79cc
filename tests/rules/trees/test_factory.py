"""What the kernel does not cover goes to scikit-learn's builder, or to a plain fit."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from foldwise._rules.trees import factory
from foldwise.sharing.rule import StepAside
from tests.support.trees import assert_matches_plain_fits, make_data, serve

X, LABELS = make_data(0, n_classes=2)
TARGETS = make_data(0, n_classes=None)[1]
WITH_NAN = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
RISING = [1, 0, -1] * 4
SIZES = {"n_estimators": [1, 3]}


@pytest.mark.parametrize(
    ("template", "X", "y"),
    [
        (DecisionTreeRegressor(), sparse.csc_matrix(X), TARGETS),
        (RandomForestClassifier(max_leaf_nodes=7), X, LABELS),
        (RandomForestClassifier(monotonic_cst=RISING), X, LABELS),
        (RandomForestRegressor(monotonic_cst=RISING), X, TARGETS),
        (RandomForestRegressor(criterion="absolute_error"), X, TARGETS),
        (RandomForestRegressor(criterion="poisson"), X, np.exp(TARGETS)),
        (DecisionTreeClassifier(splitter="random"), WITH_NAN, LABELS),
    ],
)
def test_unsupported_input_uses_scikit_learns_builder(template, X, y, grown):
    grid = SIZES if hasattr(template, "n_estimators") else {}
    assert_matches_plain_fits(template, grid | {"random_state": [0]}, X, y)
    assert set(grown) == {"plain"}


@pytest.mark.filterwarnings("ignore:invalid value encountered in log")
def test_negative_weights_use_scikit_learns_builder(grown):
    weights = {"sample_weight": np.where(np.arange(len(X)) % 9, 1.0, -0.25)}
    template = DecisionTreeClassifier(random_state=0)
    assert_matches_plain_fits(template, {}, X, LABELS, fit_params=weights)
    assert set(grown) == {"plain"}


@pytest.mark.parametrize("X_test", [WITH_NAN, sparse.csr_array(X)])
def test_kernel_trees_predict_any_input(X_test, grown):
    assert_matches_plain_fits(RandomForestClassifier(random_state=0), SIZES, X, LABELS, X_test)
    assert set(grown) == {"kernel"}


def test_unsorted_sparse_input_is_left_alone(grown):
    matrix = sparse.csc_array((np.float32([1, 2, 3]), np.int32([2, 0, 1]), np.int32([0, 3])))
    list(serve(DecisionTreeClassifier(random_state=0), {}, matrix, [0, 1, 0]))
    assert matrix.indices.tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    ("params", "fit_params"),
    [
        ({"random_state": np.random.RandomState(0)}, {}),
        ({"oob_score": True, "bootstrap": False}, {}),
        ({"oob_score": lambda truth, guess: 0.0}, {}),
        ({"monotonic_cst": np.int8(RISING)}, {}),
        ({}, {"unknown": 1}),
    ],
)
def test_steps_aside(params, fit_params):
    with pytest.raises(StepAside):
        list(serve(RandomForestClassifier(**params), {}, X, LABELS, fit_params=fit_params))


@pytest.mark.parametrize(
    ("params", "X", "y", "message"),
    [
        ({}, X, TARGETS, "Unknown label type"),
        ({}, X * 1e30, LABELS, "too large"),
        ({"bootstrap": False, "max_samples": 0.5}, X, LABELS, "max_sample"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_bad_input_raises_scikit_learns_error(params, X, y, message, grown):
    with pytest.raises(ValueError, match=message):
        list(serve(RandomForestClassifier(**params), {}, X, y))


def test_a_failed_self_check_means_scikit_learns_builder(grown, monkeypatch):
    # As if scikit-learn had changed its sort.
    monkeypatch.setattr(factory, "MAX_INSERTION_SORT", 16 - factory.MAX_INSERTION_SORT)
    monkeypatch.setattr(factory.growth_check, "results", {})
    assert_matches_plain_fits(RandomForestRegressor(random_state=0), SIZES, X, TARGETS)
    assert grown == {"plain": 3}


def test_a_fit_switches_to_the_kernel_once_it_is_compiled(grown, monkeypatch):
    monkeypatch.setattr(factory, "_CHUNK_SECONDS", 1e-9)
    monkeypatch.setattr(factory.KERNELS, "ready", lambda seconds=0.0: grown["plain"] >= 2)
    assert_matches_plain_fits(RandomForestClassifier(5, random_state=0), {}, X, LABELS)
    assert grown == {"plain": 2, "kernel": 3}


def test_a_small_fit_loads_no_kernel():
    program = """
import sys
from sklearn.ensemble import RandomForestClassifier
from foldwise.sharing.rule import Training
from foldwise.sharing.spec import Spec
from foldwise._rules.trees import ForestRule

rule, specs, X = ForestRule(), [Spec(RandomForestClassifier(5))], [[0], [1]]
rule.prepare(specs, (2, 1), 5)
for batch in rule.fit(specs, Training(X, [0, 1])):
    batch.respond("predict", X)
assert "llvmlite" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
