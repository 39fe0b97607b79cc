"""Shared work keeps to one budget, whatever the numbers of candidates, rows and classes."""

import tracemalloc

import numpy as np
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.tree import DecisionTreeClassifier

from foldwise import GridSearchCV
from foldwise.sharing import memory
from tests.support.compare import assert_same_search

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
X, y = RNG.normal(size=(3000, 3)), RNG.integers(0, 20, 3000)
ONE_SPLIT = [(np.arange(600), np.arange(600, 3000))]
STUMP = DecisionTreeClassifier(max_depth=1)
CASES = [
    (RandomForestClassifier(max_depth=2, random_state=0), "n_estimators", y, "neg_log_loss"),
    (BaggingClassifier(STUMP, random_state=0), "n_estimators", y, "neg_log_loss"),
    (GaussianNB(), "var_smoothing", y, "neg_log_loss"),
    (RidgeClassifier(), "alpha", np.array(["a long label" * 4, "b"])[y % 2], None),
]


@pytest.fixture(autouse=True)
def _small_container(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 16 << 20)


def peak_bytes(search, X, y):
    search.fit(X, y)  # Imports and self-checks are not counted.
    tracemalloc.start()
    search.fit(X, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize(("model", "name", "labels", "scoring"), CASES)
def test_memory_does_not_grow_with_the_candidates(model, name, labels, scoring):
    keywords = {"cv": ONE_SPLIT, "scoring": scoring, "refit": False, "return_train_score": True}
    few, many = (
        peak_bytes(GridSearchCV(model, {name: range(1, 1 + count)}, **keywords), X, labels)
        for count in (3, 30)
    )
    assert many < 1.5 * few
    plan = assert_same_search(model, {name: range(1, 9)}, X, labels, **keywords).plan_
    assert plan.n_fits == 1


def test_neighbours_are_scored_in_batches_with_the_same_result():
    grid = {"n_neighbors": range(1, 9)}
    assert_same_search(KNeighborsClassifier(), grid, X, y, cv=ONE_SPLIT, scoring="neg_log_loss")


def test_the_outputs_of_branches_are_not_all_kept():
    wide = RNG.normal(size=(3000, 200))
    model = make_pipeline(ColumnTransformer([("scale", MinMaxScaler(), slice(0, 200))]), Ridge())

    def grid(count):
        return {"columntransformer__scale__feature_range": [(0, 1 + i) for i in range(count)]}

    searches = (GridSearchCV(model, grid(count), cv=2, refit=False) for count in (12, 36))
    few, many = (peak_bytes(search, wide, y) for search in searches)
    assert many < 1.5 * few
    assert_same_search(model, grid(4), wide, y, cv=2)


def test_workers_divide_a_containers_limit(monkeypatch):
    monkeypatch.setattr(memory.os, "cpu_count", lambda: 8)
    assert memory.MemoryBudget.for_worker(4, 1).n_bytes == 1 << 20


def test_limits_are_read_from_either_version_of_control_groups(tmp_path):
    files = {"a/b/memory.max": "max", "a/memory.max": "7", "memory/memory.limit_in_bytes": "9"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory.cgroup_limits("0::/a/b\n4:memory:/docker/x\n3:cpu:/a\n", tmp_path) == [7, 9]
