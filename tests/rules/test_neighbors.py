import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import config_context
from sklearn.datasets import load_iris
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from foldwise import GridSearchCV
from foldwise._rules.neighbors import NeighborsRule, classification, query, rule
from foldwise._rules.neighbors.query import NeighborQuery
from foldwise.testing import check_rule
from tests.support.compare import assert_same_search, counting
from tests.support.data import shared_file
from tests.support.draws import pick

WEIGHTS = ["uniform", "distance"]


@pytest.mark.parametrize("seed", range(50))
def test_every_k_equals_a_plain_model_despite_ties(seed):
    rng = np.random.default_rng(seed)
    n_rows = pick(rng, [40, 150, 700])
    X = rng.integers(0, pick(rng, [2, 4, 9]), (n_rows, pick(rng, [2, 5, 17]))) + 0.0
    X = pick(rng, [X, X / 10, scale(X), X.astype("f4"), X.astype(int), pd.DataFrame(X)])
    cls = pick(rng, [KNeighborsClassifier, KNeighborsRegressor])
    y = rng.integers(0, pick(rng, [2, 5]), n_rows)
    if cls is KNeighborsRegressor:
        y = pick(
            rng, [y, y / 7, rng.normal(size=n_rows).astype("f4"), rng.normal(size=(n_rows, 2))]
        )
    metric = pick(rng, ["minkowski", "minkowski", "manhattan", "chebyshev", "cosine", "hamming"])
    trees = ["auto"] if metric in ("cosine", "hamming") else ["auto", "kd_tree", "ball_tree"]
    algorithm = pick(rng, ["brute", *trees])
    if algorithm == "brute" and metric in ("minkowski", "manhattan") and rng.random() < 0.3:
        X = scipy.sparse.csr_array(np.asarray(X, dtype=float))
    model = cls(metric=metric, p=pick(rng, [1, 2, 2, 3]), algorithm=algorithm, leaf_size=5)
    if scipy.sparse.issparse(X):
        model.p = 1
    grid = {"n_neighbors": [1, 2, 3, 5, 8, 14, 15, 29], "weights": WEIGHTS}
    with (
        config_context(pairwise_dist_chunk_size=pick(rng, [21, 256])),
        threadpool_limits(1 + seed % 2),
    ):
        check_rule(NeighborsRule(), model, grid, X, y)


def test_iris_takes_one_fit_per_fold():
    X, y = load_iris(return_X_y=True)
    grid = {"n_neighbors": range(1, 31), "weights": WEIGHTS}
    search = assert_same_search(KNeighborsClassifier(), grid, X, y, cv=10)
    assert search.best_params_ == {"n_neighbors": 13, "weights": "uniform"}
    with (
        counting(KNeighborsClassifier) as fits,
        counting(KNeighborsClassifier, method="predict") as predictions,
    ):
        search.fit(X, y)
    assert (fits.total(), predictions.total()) == (10 + 1, 0)


@pytest.mark.parametrize("scaled", [False, True])
def test_letters_are_queried_again_only_where_a_tie_matters(scaled, monkeypatch):
    table = pd.read_csv(shared_file("letterdata.csv"), nrows=3000)
    X, y = table.drop(columns="letter").to_numpy(float), table["letter"]
    requeried, requery = [], NeighborQuery.requery_tied_rows

    def counted(self, k, rows, fused_vote):
        requeried.append(len(rows))
        return requery(self, k, rows, fused_vote)

    monkeypatch.setattr(NeighborQuery, "requery_tied_rows", counted)
    grid = {"n_neighbors": [1, 4, 9], "weights": WEIGHTS}
    assert_same_search(KNeighborsClassifier(), grid, scale(X) if scaled else X, y, cv=3)
    assert sum(requeried) < 0.1 * 3 * len(X)
    assert scaled or requeried


@pytest.mark.filterwarnings("ignore")
def test_too_many_neighbours_fail_alone():
    X, y = load_iris(return_X_y=True)
    search = assert_same_search(KNeighborsClassifier(), {"n_neighbors": [3, 70, 500, 0]}, X, y)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [False, False, True, True]


def test_a_failed_self_check_steps_aside(monkeypatch):
    monkeypatch.setattr(rule.tie_check, "passes", lambda *args, **kwargs: False)
    X, y = load_iris(return_X_y=True)
    search = assert_same_search(KNeighborsClassifier(), {"n_neighbors": [1, 5]}, X, y)
    assert "another way" in search.plan_.stepped_aside[0]


def test_a_subclass_and_a_weight_function_get_plain_fits():
    class Contrary(KNeighborsClassifier):
        def predict(self, X):
            return 2 - super().predict(X)

    X, y = load_iris(return_X_y=True)
    assert assert_same_search(Contrary(), {"n_neighbors": [1, 5]}, X, y).plan_.n_fits == 10
    plan = GridSearchCV(KNeighborsClassifier(weights=np.exp), {"n_neighbors": [1, 5]}).explain(X, y)
    assert "weights is a function" in plan.not_shared[0]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_single_precision_distances_are_divided_in_single_precision(metric):
    values = np.random.default_rng(0).normal(size=(80, 5)).astype("f4")
    X, y = scipy.sparse.csr_array(values[:, 1:]), values[:, 0]
    grid = {"n_neighbors": [2, 7], "weights": WEIGHTS}
    check_rule(NeighborsRule(), KNeighborsRegressor(metric=metric), grid, X, y)


def test_members_of_different_precision_are_each_scored_in_their_own():
    values = np.random.default_rng(0).normal(size=(80, 5))
    grid = {"n_neighbors": [2, 7], "weights": WEIGHTS}
    assert_same_search(KNeighborsRegressor(), grid, values[:, 1:], values[:, 0].astype("f4"))


@pytest.mark.parametrize("weights", WEIGHTS)
def test_many_classes_are_counted_for_each_k_separately(weights, monkeypatch):
    monkeypatch.setattr(classification, "_RunningCounts", None)
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 6, (600, 3)) / 3, rng.integers(0, 40, 600)
    check_rule(
        NeighborsRule(), KNeighborsClassifier(weights=weights), {"n_neighbors": [7, 30]}, X, y
    )


def test_equal_metrics_and_all_leaf_sizes_share_one_search_by_the_kernel(monkeypatch):
    assert query.KERNELS.load()
    searches, search = [], query.Index.query
    monkeypatch.setattr(query.Index, "query", lambda *args: searches.append(1) or search(*args))
    X, y = np.random.default_rng(0).normal(size=(300, 4)), np.arange(300) % 3
    grid = {"metric": ["minkowski", "euclidean", "l1", "cityblock"], "leaf_size": [2, 30]}
    assert_same_search(KNeighborsClassifier(), grid, X, y, cv=3)
    assert len(searches) == 2 * 3
