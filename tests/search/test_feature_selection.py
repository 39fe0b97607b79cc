import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn import feature_selection
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GroupKFold, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import foldwise
from tests.support.compare import counting

X, y = make_classification(90, 7, random_state=0)
ROWS = [X, np.asfortranarray(X), pd.DataFrame(X, columns=list("abcdefg")), csr_array(X.round())]
MODELS = [
    RandomForestClassifier(4, random_state=0),
    LogisticRegression(),
    SVC(kernel="linear"),
    RidgeClassifier(),
]


def by_width(model, X, y):
    return model.score(X, y) - X.shape[1] / 100


@pytest.mark.parametrize("seed", range(12))
def test_rfecv_equals_scikit_learns(seed):
    model, rows = MODELS[seed % 4], ROWS[(seed + seed // 4) % 4]
    scoring = [None, "roc_auc", by_width][seed % 3]
    keywords = {"step": [1, 3, 0.3][seed // 4], "scoring": scoring, "cv": 3}
    theirs = feature_selection.RFECV(model, **keywords).fit(rows, y)
    ours = foldwise.RFECV(model, n_jobs=2 if seed == 1 else None, **keywords).fit(rows, y)
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for name in ("cv_results_", "ranking_", "support_", "n_features_"):
        np.testing.assert_equal(getattr(ours, name), getattr(theirs, name))
    np.testing.assert_array_equal(ours.predict(rows), theirs.predict(rows))
    assert vars(ours).keys() == vars(theirs).keys()


@pytest.mark.parametrize("seed", range(8))
def test_sequential_selection_equals_scikit_learns(seed):
    model, rows = [*MODELS[:3], KNeighborsClassifier()][seed % 4], ROWS[(seed + seed // 4) % 4]
    keywords = {
        "direction": ["forward", "backward"][seed // 4],
        "scoring": [None, by_width][seed % 2],
    }
    keywords |= {"tol": 0.001} if seed % 3 else {"n_features_to_select": 4}
    theirs, ours = (
        cls(model, cv=KFold(2, shuffle=True, random_state=np.random.RandomState(0)), **keywords)
        for cls in (feature_selection.SequentialFeatureSelector, foldwise.SequentialFeatureSelector)
    )
    np.testing.assert_array_equal(ours.fit(rows, y).support_, theirs.fit(rows, y).support_)


@pytest.mark.parametrize("selector", [foldwise.RFECV, foldwise.SequentialFeatureSelector])
def test_the_selectors_fit_by_rules(selector):
    model = RandomForestClassifier(4, random_state=0)
    selector(model, cv=2).fit(X, y)  # The self-checks make plain fits.
    with counting(type(model), method="predict") as calls:
        selector(model, cv=2).fit(X, y)
    assert calls.total() == 0


def test_rfecv_splits_by_the_groups():
    groups = np.arange(len(X)) % 9
    model = RidgeClassifier()
    theirs = feature_selection.RFECV(model, cv=GroupKFold(3)).fit(X, y, groups=groups)
    ours = foldwise.RFECV(model, cv=GroupKFold(3)).fit(X, y, groups=groups)
    np.testing.assert_equal(ours.cv_results_, theirs.cv_results_)


def test_a_checkpoint_tells_sets_of_columns_apart(tmp_path):
    selector = (
        foldwise.RFECV(RidgeClassifier(), cv=2),
        foldwise.SequentialFeatureSelector(SVC(), cv=2),
    )
    for step in selector:
        model = make_pipeline(step, SVC())
        kept = foldwise.nested_cv(model, X, y, cv=2, checkpoint=tmp_path / "fits.db")
        assert kept.score == foldwise.nested_cv(model, X, y, cv=2).score
