import time
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_diabetes, load_iris, make_classification
from sklearn.tree import DecisionTreeClassifier

import foldwise

IRIS, DIABETES = load_iris(return_X_y=True), load_diabetes(return_X_y=True)
BINARY = make_classification(120, 6, flip_y=0.1, random_state=0)
NUMBERED = np.arange(60.0)[:, None], np.arange(60) % 2


def tree_search(kind=foldwise.GridSearchCV, **keywords):
    tree = DecisionTreeClassifier(random_state=0)
    return kind(tree, {"max_depth": [1, 3, None]}, **{"cv": 2, **keywords})


class Spy(ClassifierMixin, BaseEstimator):
    """Notes the rows that it is fitted and asked on, where the one feature is the row's number."""

    fits: ClassVar = []
    asked: ClassVar = []

    def __init__(self, a=0, seconds=0.0, fails_without=None):
        self.a, self.seconds, self.fails_without = a, seconds, fails_without

    def fit(self, X, y, sample_weight=None):
        self.rows_, self.classes_ = X[:, 0].astype(int), np.unique(y)
        if self.fails_without is not None and self.fails_without not in self.rows_:
            raise ValueError("a row is missing")
        time.sleep(self.seconds)
        Spy.fits.append((self.rows_, sample_weight))
        return self

    def predict(self, X):
        rows = X[:, 0].astype(int)
        if not np.array_equal(rows, self.rows_):
            Spy.asked.append((self.rows_, rows))
        return (rows % 3 == self.a).astype(int)
