"""Steps, models, metrics and scorers with side effects that are harmless under scikit-learn."""

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import make_scorer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer


def dense(X):
    if type(X).__module__.startswith("polars"):
        return np.array(X.to_numpy(), order="C")  # The layout of its own array is by chance.
    return np.asarray(X.toarray() if scipy.sparse.issparse(X) else X)


def roll_in_place(values, shift=1):
    if isinstance(values, np.ndarray) and values.flags.writeable:
        values[:] = np.roll(values, shift, axis=0)


class Step(TransformerMixin, BaseEstimator):
    def __init__(self, amount=1):
        self.amount = amount

    def fit(self, X, y=None):
        self.fitted_ = True
        return self


class ReusesBuffer(Step):
    def fit(self, X, y=None):
        self.buffer_ = np.zeros((200, dense(X).shape[1]))
        return self

    def transform(self, X):
        X = dense(X)
        self.buffer_[: len(X)] = X * self.amount
        return self.buffer_[: len(X)]


class DrawsInTransform(Step):
    def fit(self, X, y=None):
        self.generator_ = np.random.RandomState(0)
        return self

    def transform(self, X):
        return dense(X) + self.amount * self.generator_.normal(size=dense(X).shape)


class CountsCalls(Step):
    """Behaves on its first two calls, and not from the third on."""

    def transform(self, X):
        self.calls_ = getattr(self, "calls_", 0) + 1
        return dense(X) * (-self.amount if self.calls_ > 2 else 1)


class WritesToTarget(Step):
    def fit(self, X, y=None):
        roll_in_place(y, self.amount)
        return super().fit(X)

    def transform(self, X):
        return X


class ReturnsView(Step):
    def transform(self, X):
        return dense(X)[:, ::-1]


class SeedsGlobal(Step):
    def fit(self, X, y=None):
        np.random.seed(self.amount)
        return super().fit(X)

    def transform(self, X):
        return X


class Overwriting(BaseEstimator):
    """Writes into its rows, its target and its weights, in fit and in predict."""

    def __init__(self, shift=1):
        self.shift = shift

    def fit(self, X, y, sample_weight=None):
        for values in (X, y, sample_weight):
            roll_in_place(values, self.shift)
        self.model_ = self.inner().fit(dense(X), y, sample_weight=sample_weight)
        self.classes_ = getattr(self.model_, "classes_", None)
        return self

    def predict(self, X):
        roll_in_place(X, self.shift)
        return self.model_.predict(dense(X))


class OverwritingRegressor(RegressorMixin, Overwriting):
    inner = Ridge


class OverwritingClassifier(ClassifierMixin, Overwriting):
    inner = RidgeClassifier

    def decision_function(self, X):
        roll_in_place(X, self.shift)
        return self.model_.decision_function(dense(X))


def closeness(y, predicted, weights=None):
    y, predicted = np.asarray(y), np.asarray(predicted)
    numeric = y.dtype.kind in "iuf"
    return float(np.average(-abs(y - predicted) if numeric else y == predicted, weights=weights))


def writes_to_all(y, predicted, sample_weight=None):
    for shift, values in enumerate((y, predicted, sample_weight), 1):
        roll_in_place(values, shift)
    return closeness(y, predicted, sample_weight)


def writes_to_rows(estimator, X, y):
    score = closeness(y, estimator.predict(X))
    roll_in_place(X)
    roll_in_place(y, 2)
    return score + closeness(y, estimator.predict(X))


def edits_the_model(estimator, X, y):
    for part in [step for _, step in getattr(estimator, "steps", [("", estimator)])]:
        members = getattr(part, "estimators_", [part])
        for member in np.ravel(members) if isinstance(members, np.ndarray) else members[:1]:
            if hasattr(member, "tree_"):
                member.tree_.threshold[:] += 0.3
        for name in ("coef_", "components_", "scale_", "scores_", "theta_", "idf_"):
            roll_in_place(vars(part).get(name) if hasattr(part, "__dict__") else None)
    return closeness(y, estimator.predict(X))


def with_gaps(X):
    X = dense(X).astype(float)
    X[::3, 0] = np.nan
    return X


def steps():
    """Return pairs of a step and its grid."""
    amount = {"amount": [1, 2]}
    imputer = IterativeImputer(
        sample_posterior=True, max_iter=1, random_state=0, skip_complete=True
    )
    imputing = Pipeline([("gaps", FunctionTransformer(with_gaps)), ("fill", imputer)])
    kinds = ReusesBuffer, DrawsInTransform, CountsCalls, WritesToTarget, ReturnsView, SeedsGlobal
    return [*((kind(), amount) for kind in kinds), (imputing, {"fill__random_state": [0, 1]})]


METRIC = make_scorer(writes_to_all)
SCORERS = [METRIC, {"a": METRIC, "b": METRIC}, writes_to_rows, edits_the_model]
