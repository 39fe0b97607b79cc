"""Every supported parameter and kind of input gives scikit-learn's model, bit for bit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR

from foldwise._utils.threads import NestedThreadPool
from tests.support.data import shared_file
from tests.support.svm import check, noisy_classes

KERNEL_FUNCTIONS = ["linear", "poly", "rbf", "sigmoid"]


def awkward_rows(random):
    n_rows, n_features = random.randint(12, 140), random.choice([1, 2, 5, 17, 40, 130])
    X = random.standard_normal((n_rows, n_features))
    X = [X, X.round(), X > 0.8, np.abs(X), X + 5, X * 1e-4][random.randint(6)] * 1.0
    if random.rand() < 0.4:
        X[:, -1] = 2.0
    if random.rand() < 0.5:
        X[: n_rows // 3] = X[random.randint(n_rows, size=n_rows // 3)]
    return X


def random_grid(random):
    def some(*values):
        return [values[i] for i in random.permutation(len(values))[: random.randint(1, 3)]]

    return {
        "kernel": some(*KERNEL_FUNCTIONS),
        "C": some(0.01, 0.3, 1, 7.7, 100.0),
        "gamma": some("scale", "auto", 0.0, 0.02, 0.5),
        "degree": [random.randint(5)],
        "coef0": [random.choice([0.0, 1.0, -0.7])],
        "shrinking": [bool(random.rand() < 0.8)],
        "tol": [random.choice([1e-3, 1e-3, 1e-6, 0.5])],
        "max_iter": [random.choice([5000, 5000, 5000, 0, 1, 150])],
    }


def random_weights(random, n_rows):
    weights = [None, random.uniform(0.1, 3, n_rows), random.randint(3, size=n_rows) * 1.0]
    chosen = weights[random.randint(3)]
    if chosen is not None:
        chosen[:6] = 1.0
    return chosen


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(80))
def test_random_classifiers(seed):
    random = np.random.RandomState(seed)
    X, n_classes = awkward_rows(random), random.choice([2, 2, 3, 5])
    y = np.where(random.rand(len(X)) < 0.3, random.randint(n_classes, size=len(X)), X[:, 0] > 0.3)
    y[:n_classes] = range(n_classes)
    if random.rand() < 0.3:
        y[5] = 9  # a class of one row
    shape, break_ties = [("ovr", False), ("ovr", True), ("ovo", False)][random.randint(3)]
    template = SVC(decision_function_shape=shape, break_ties=break_ties)
    grid = random_grid(random) | {"class_weight": [None, ["balanced", {1: 2.5}][seed % 2]]}
    X_test = np.vstack([X[:9], X[:12] + random.standard_normal(X[:12].shape)])
    check(template, grid, X, y, X_test, sample_weight=random_weights(random, len(X)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(80))
def test_random_regressors(seed):
    random = np.random.RandomState(seed)
    X = awkward_rows(random)
    y = (X[:, 0] + random.standard_normal(len(X))).round(random.choice([0, 8]))
    grid = random_grid(random) | {"epsilon": [0.1, random.choice([0.0, 0.5, 50.0])]}
    check(SVR(), grid, X, y, X[:20] * 0.9, sample_weight=random_weights(random, len(X)))


@pytest.mark.parametrize(
    "convert",
    [
        lambda X, y: (X.astype(np.float32), y.astype(np.float32)),
        lambda X, y: (np.asfortranarray(X), y.astype(np.uint8)),
        lambda X, y: ((X * 3).astype(int), y > 0),
        lambda X, y: (X.tolist(), y.tolist()),
        lambda X, y: (X, np.array(["pear", "fig", "apple"])[y]),
        lambda X, y: (pd.DataFrame(X, columns=[*"abcde"]), pd.Series(y).map("c{}".format)),
        lambda X, y: (np.broadcast_to(X, X.shape), np.broadcast_to(y, y.shape)),
    ],
    ids=["float32", "fortran", "integers", "lists", "strings", "frame", "read-only"],
)
def test_kinds_of_input(convert):
    X, y = noisy_classes(n_classes=3)
    check(SVC(), {"C": [1, 10], "class_weight": [None, "balanced"]}, *convert(X, y))
    check(SVR(), {"C": [1, 10]}, convert(X, y)[0], y)


def test_long_solves_that_shrink_many_times():
    X, y = load_iris(return_X_y=True)
    (batch,) = check(SVR(epsilon=0.007), {"C": [170, 1001], "gamma": [0.008, 0.7]}, X, y)
    assert batch.solution.outcomes["iterations"].max() > 20_000


def test_unscaled_columns_and_a_hard_margin():
    X, y = load_breast_cancer(return_X_y=True)
    check(SVC(), {"C": [1, np.inf], "gamma": [1e-4, 1.0]}, X, y)


def test_many_classes_with_tied_distances():
    table = pd.read_csv(shared_file("letterdata.csv"), nrows=1500)
    X, y = table.drop(columns="letter"), table["letter"]
    check(SVC(), {"C": [1, 30], "kernel": ["rbf", "linear"]}, X[:1200], y[:1200], X[1200:])


@pytest.mark.parametrize("n_classes", [2, 4])
def test_threads_change_nothing(n_classes):
    X, y = noisy_classes(1300, n_classes=n_classes)
    with NestedThreadPool(3) as thread_pool:
        check(SVC(), {"C": [0.1, 1, 10], "gamma": [0.1, 1]}, scale(X), y, X[:900], thread_pool)


def test_the_iteration_limit_warns_as_scikit_learn_does():
    with pytest.warns(ConvergenceWarning) as caught:
        check(SVC(max_iter=5), {}, *noisy_classes())
    ours, theirs = (str(warning.message) for warning in caught)
    assert ours == theirs


def test_the_estimator_is_an_ordinary_one():
    X, y = noisy_classes(n_classes=3)
    (batch,) = check(SVC(kernel="linear", random_state=np.random.RandomState(1)), {}, X, y)
    pickled = pickle.dumps(batch.estimator(0))
    assert b"foldwise" not in pickled
    assert np.array_equal(pickle.loads(pickled).coef_, SVC(kernel="linear").fit(X, y).coef_)
