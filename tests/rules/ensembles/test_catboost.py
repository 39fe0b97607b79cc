import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification

from tests.support.compare import assert_same_search, counting
from tests.support.draws import picker

catboost = pytest.importorskip("catboost")
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
X, y = make_classification(90, 5, n_informative=3, n_classes=3, random_state=0)


@pytest.mark.parametrize("seed", range(8))
def test_the_longest_fit_serves_every_number_of_iterations(seed):
    pick, classify = picker(seed), seed % 2
    cls = catboost.CatBoostClassifier if classify else catboost.CatBoostRegressor
    extra = pick({}, {"rsm": 0.6}, {"grow_policy": "Depthwise"}, {"bootstrap_type": "Bernoulli"})
    rows, target = pd.DataFrame(X), pick(y, y > 0) if classify else X[:, 0] + y
    if seed % 4 < 2:
        rows[0], extra = (X[:, 0] * 3).astype(int).astype(str), {**extra, "cat_features": (0,)}
    model = cls(learning_rate=0.2, depth=3, **QUIET, **extra)
    grid = {pick("iterations", "n_estimators"): [2, 5, 9]}
    scoring = pick(None, "neg_log_loss" if classify else "r2")
    search = assert_same_search(model, grid, rows, target, cv=2, scoring=scoring)
    with counting(cls) as calls:
        search.set_params(refit=False).fit(rows, target)
    assert calls.total() == 2


@pytest.mark.parametrize(("rate", "n_fits"), [({"learning_rate": 0.05}, 2), ({}, 4)])
def test_iterations_that_change_the_defaults_are_fitted_apart(rate, n_fits):
    model = catboost.CatBoostClassifier(depth=1, **QUIET, **rate)
    grid, splits = {"iterations": [20, 199, 200, 210]}, [(np.arange(60), np.arange(60, 90))]
    search = assert_same_search(model, grid, X, y > 0, cv=splits, scoring="neg_log_loss")
    assert search.plan_.n_fits == n_fits
