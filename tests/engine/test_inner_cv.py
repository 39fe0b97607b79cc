"""Groups and the order of time reach every cv inside an estimator, or the call fails."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn import model_selection
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, TargetEncoder

import foldwise
from foldwise import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit, cross_val_score, nested_cv
from foldwise._splitters import choose_splitter

RNG = np.random.default_rng(0)
GROUPS = RNG.permutation(np.arange(120) % 20)
X = np.column_stack([np.arange(120.0), np.arange(120.0)])
y = np.arange(120) // 2 % 2
ASKED = []


class Spy(ClassifierMixin, BaseEstimator):
    """Notes the rows that it was fitted on and asked about; each feature is the row's number."""

    def __init__(self, a=0):
        self.a = a

    def fit(self, X, y):
        self.rows_, self.classes_ = X[:, 0].astype(int), np.unique(y)
        return self

    def predict_proba(self, X):
        rows = X[:, 0].astype(int)
        if not set(rows) <= set(self.rows_):
            ASKED.append((self.rows_, rows))
        share = 0.1 + 0.2 * ((rows + self.a) % 4)
        return np.column_stack([1 - share, share])

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class OwnWrapper(ClassifierMixin, BaseEstimator):
    def __init__(self, inner=None, shuffles=False):
        self.inner, self.shuffles = inner, shuffles

    def fit(self, X, y):
        order = np.random.default_rng(0).permutation(len(y)) if self.shuffles else slice(None)
        self.inner_ = clone(self.inner).fit(X[order], y[order])
        self.classes_ = self.inner_.classes_
        return self

    def predict(self, X):
        return self.inner_.predict(X)


def search(kind=GridSearchCV, estimator=None, grid=None, cv=2):
    return kind(estimator or Spy(), grid or {"a": [0, 1]}, cv=cv)


def theirs(*arguments, **keywords):
    return search(model_selection.GridSearchCV, *arguments, **keywords)


def stacked(member):
    return StackingClassifier([("a", member)], LogisticRegression(), cv=2)


WRAPPED = {
    "calibrated": CalibratedClassifierCV(Spy(), cv=2),
    "calibrated search": CalibratedClassifierCV(search(), cv=2),
    "calibrated, their search": CalibratedClassifierCV(theirs(), cv=2, ensemble=False),
    "stacked": stacked(search()),
    "three deep": stacked(CalibratedClassifierCV(make_pipeline(FunctionTransformer(), theirs()))),
    "voting": VotingClassifier([("a", search()), ("b", theirs(cv=GroupKFold(2)))], voting="soft"),
    "one against the rest": OneVsRestClassifier(search()),
    "threshold": model_selection.TunedThresholdClassifierCV(search(), cv=0.3, random_state=0),
    "selection step": make_pipeline(SequentialFeatureSelector(Spy(), cv=2), Spy()),
    "own wrapper": OwnWrapper(search()),
    "search of a wrapper": search(GridSearchCV, CalibratedClassifierCV(Spy()), {"cv": [2, 3]}),
    "offered in a grid": theirs(OwnWrapper(), {"inner": [CalibratedClassifierCV(Spy(), cv=2)]}),
}


@pytest.fixture(autouse=True)
def _forget():
    ASKED.clear()


def assert_groups_stayed_whole(n_outer):
    assert len(ASKED) > n_outer
    assert not any(set(GROUPS[train]) & set(GROUPS[test]) for train, test in ASKED)


@pytest.mark.parametrize("name", WRAPPED)
def test_groups_reach_every_cv(name):
    cross_val_score(WRAPPED[name], X, y, groups=GROUPS, cv=2, error_score="raise")
    assert_groups_stayed_whole(2)
    ASKED.clear()
    nested_cv(WRAPPED[name], X, y, groups=GROUPS, cv=2)
    # For the training score, a calibrated model's members are asked about their own rows too.
    ASKED[:] = [(train, test) for train, test in ASKED if not set(train) <= set(test)]
    assert_groups_stayed_whole(2)


@pytest.mark.parametrize("name", WRAPPED)
def test_groups_reach_every_cv_of_a_refit(name):
    model = make_pipeline(FunctionTransformer(), WRAPPED[name])
    GridSearchCV(model, {}, cv=2, error_score="raise").fit(X, y, groups=GROUPS)
    assert_groups_stayed_whole(2)


def test_groups_reach_a_cv_under_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        cross_val_score(WRAPPED["calibrated, their search"], X, y, params={"groups": GROUPS}, cv=2)
    assert_groups_stayed_whole(2)


@pytest.mark.parametrize("inner", [theirs(Ridge(), {"alpha": [1e-3, 1e3]}), RidgeCV([1e-3, 1e3])])
def test_scores_are_those_of_groups_passed_by_hand(inner):
    rows = RNG.normal(size=(20, 30))[GROUPS] + RNG.normal(size=(120, 30)) / 10
    target = np.exp(RNG.normal(size=20)[GROUPS])
    model = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp)
    expected = []
    for train, test in GroupKFold(3).split(rows, groups=GROUPS):
        splits = list(GroupKFold(inner.cv or 5).split(train, groups=GROUPS[train]))
        fitted = clone(model).set_params(regressor__cv=splits).fit(rows[train], target[train])
        expected.append(fitted.score(rows[test], target[test]))
    for n_jobs in (None, 2):
        found = cross_val_score(model, rows, target, groups=GROUPS, cv=3, n_jobs=n_jobs)
        np.testing.assert_array_equal(found, expected)


def test_fitted_models_keep_their_own_cv_and_load_without_foldwise():
    model = CalibratedClassifierCV(theirs(LogisticRegression(), {"C": [1, 2]}), cv=2)
    best = GridSearchCV(model, {}, cv=2).fit(X, y, groups=GROUPS).best_estimator_
    assert best.cv == best.calibrated_classifiers_[0].estimator.cv == 2
    assert b"foldwise" not in pickle.dumps(best)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (OwnWrapper(search(), shuffles=True), "cannot reach the cv of GridSearchCV.*tune from"),
        (theirs(CalibratedClassifierCV(Spy()), {"cv": [2]}), "Import the search from foldwise"),
    ],
)
def test_where_groups_cannot_reach_the_call_fails(estimator, message):
    with pytest.raises(ValueError, match=message):
        cross_val_score(estimator, X, y, groups=GROUPS, cv=2)


def test_groups_cannot_follow_a_sampler():
    pipeline = pytest.importorskip("imblearn.pipeline")
    sampler = pytest.importorskip("imblearn.under_sampling").RandomUnderSampler
    estimator = pipeline.make_pipeline(sampler(sampling_strategy={0: 9, 1: 9}), theirs())
    with pytest.raises(ValueError, match="cannot reach"):
        cross_val_score(estimator, X, y, groups=GROUPS, cv=2)


@pytest.mark.parametrize("groups", [None, np.arange(120) // 7])
@pytest.mark.parametrize("name", ["calibrated search", "one against the rest", "own wrapper"])
def test_time_order_reaches_every_cv(name, groups):
    splits = [(np.arange(stop), np.arange(stop, stop + 14)) for stop in (84, 98)]
    nested_cv(WRAPPED[name], X, y, cv=splits, groups=groups, refit=False)
    assert len(ASKED) > 8
    unseen = [(train, np.setdiff1d(test, train)) for train, test in ASKED]
    assert all(train.max() < test.min() for train, test in unseen)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (search(cv=KFold(2, shuffle=True)), "search's cv shuffles.*TimeSeriesSplit"),
        (OwnWrapper(theirs(cv=foldwise.ShuffleSplit(2))), "cv of GridSearchCV shuffles"),
        (search(cv=foldwise.RepeatedKFold()), "shuffles"),
        (stacked(Spy()), r"predicts every row.*cv=KFold"),
        (make_pipeline(TargetEncoder(), Spy()), "shuffle=False"),
    ],
)
def test_inner_splits_that_ignore_time_are_refused(estimator, message):
    with pytest.raises(ValueError, match=message):
        foldwise.compare({"one": estimator}, X, y, cv=TimeSeriesSplit(2))


@pytest.mark.filterwarnings("ignore:The least populated")
def test_our_grouped_splitter_leaves_no_fold_empty():
    rng, n_mended = np.random.default_rng(0), 0
    groups = np.repeat(np.arange(5), [3, 5, 2, 2, 5])
    for _ in range(100):
        # StratifiedGroupKFold leaves a fold empty for these labels, and for some that are near.
        labels = np.array([2, 0, 0, 0, 2, 2, 0, 2, 1, 1, 2, 0, 0, 0, 0, 0, 0])
        labels[rng.integers(len(labels))] = rng.integers(3)
        ours = list(choose_splitter(5, labels, True, groups).split(groups, labels, groups))
        plain = list(model_selection.StratifiedGroupKFold(5).split(groups, labels, groups))
        assert sorted(groups[test[0]] for _, test in ours) == list(range(5))
        if all(len(test) for _, test in plain):
            np.testing.assert_equal(ours, plain)
        else:
            n_mended += 1
    assert n_mended
