import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.naive_bayes import BernoulliNB, ComplementNB, GaussianNB, MultinomialNB

from tests.support.compare import assert_same_search, counting
from tests.support.rules import assert_served

RANDOM = np.random.RandomState(0)
X, Y = RANDOM.poisson(1.0, (120, 9)), RANDOM.randint(0, 3, 120)
NAMES = np.array(["pear", "apple", "fig"], dtype=object)[Y]
GRID = {"alpha": [1e-3, 1, np.linspace(0.1, 2, 9)], "fit_prior": [True, False]}


@pytest.mark.parametrize("form", [np.asarray, csr_matrix, pd.DataFrame])
@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (MultinomialNB(), {**GRID, "class_prior": [None, [0.2, 0.3, 0.5]]}),
        (ComplementNB(), {**GRID, "norm": [True, False]}),
        (BernoulliNB(binarize=1.0), {"alpha": [0.1, 2], "fit_prior": [True, False]}),
    ],
)
def test_one_count_serves_every_smoothing(model, grid, form):
    assert assert_served(model, grid, form(X), Y, sample_weight=RANDOM.rand(120)) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64, int])
def test_one_set_of_moments_serves_every_var_smoothing(dtype):
    grid = {"var_smoothing": [1e-9, *np.logspace(-3, 0, 3)]}
    assert assert_served(GaussianNB(), grid, (X * 1.7).astype(dtype), NAMES) == 1


@pytest.mark.parametrize(
    "y",
    [NAMES, NAMES.astype(str), list(NAMES), pd.Series(NAMES), pd.Series(NAMES, dtype="category")],
)
@pytest.mark.parametrize("alphas", [[1], [0.5, 1]])
def test_named_classes(y, alphas):
    assert_served(MultinomialNB(), {"alpha": alphas}, X, y)


def test_a_search_counts_once_per_fold():
    grid = {"alpha": [0.01, 0.1, 1, 10]}
    assert_same_search(MultinomialNB(), grid, X, NAMES, scoring="roc_auc_ovr", cv=3)
    with counting(MultinomialNB) as calls:
        assert_same_search(MultinomialNB(), grid, X, NAMES, cv=3)
    assert calls["MultinomialNB"] == (12 + 1) + (3 + 1)


@pytest.mark.filterwarnings("ignore")
def test_an_invalid_alpha_fails_alone():
    search = assert_same_search(MultinomialNB(), {"alpha": [1, np.ones(2), -1, 2]}, X, Y, cv=2)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [False, True, True, False]


@pytest.mark.parametrize(
    ("offset", "twins", "screened"), [(0, False, True), (1e8, False, False), (0, True, False)]
)
def test_gaussian_labels_come_from_products_unless_rounding_could_matter(offset, twins, screened):
    X = np.random.default_rng(0).normal(size=(120, 5)) + offset
    if twins:  # Two classes of the same rows, so that every score ties.
        X[60:] = X[:60]
    y, grid = np.arange(120) // 60, {"var_smoothing": [1e-9, 1e-3, 1]}
    search = assert_same_search(GaussianNB(), grid, X, y, cv=3, refit=False)
    with counting(GaussianNB, method="_joint_log_likelihood") as calls:
        search.fit(X, y)
    assert calls.total() == (0 if screened else 9)
