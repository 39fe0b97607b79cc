"""Calls on which fixed costs or competing threads could make foldwise the slower library.

They have the form that `benchmarks.everyday` runs.
"""

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from benchmarks import tables


def scores(search):
    return [values for key, values in sorted(search.cv_results_.items()) if key.startswith("split")]


def _grid(library, model, **grid):
    X, y = tables.cancer()
    return lambda: scores(library.GridSearchCV(model, grid).fit(scale(X), y))


def _loop(library, models):
    X, y = tables.iris()
    return lambda: [library.cross_val_score(model, X, y) for model in models]


def xgboost_grid(library):
    return _grid(library, XGBClassifier(), max_depth=[2, 4], learning_rate=[0.1, 0.3])


def xgboost_random_train_scores(library):
    X, y = tables.cancer()
    space = {"gamma": np.linspace(0, 0.5), "max_depth": [2, 3, 5], "colsample_bylevel": [0.7, 1]}
    search = library.RandomizedSearchCV(
        XGBClassifier(), space, cv=3, return_train_score=True, random_state=0, n_jobs=-1
    )
    return lambda: scores(search.fit(X, y))


def lightgbm_grid(library):
    return _grid(library, LGBMClassifier(verbose=-1), num_leaves=[7, 31], reg_alpha=[0, 1])


def hist_boosting_grid(library):
    return _grid(library, HistGradientBoostingClassifier(random_state=0), learning_rate=[0.1, 0.3])


def network_grid(library):
    return _grid(library, MLPClassifier(random_state=0), hidden_layer_sizes=[(10,), (50,)])


def logistic_grid(library):
    return _grid(library, LogisticRegression(), C=[0.01, 0.1, 1, 10])


def neighbours_loop(library):
    return _loop(library, [KNeighborsClassifier(k) for k in range(1, 21)])


def mixed_loop(library):
    models = SVC(), DecisionTreeClassifier(random_state=0), LinearRegression()
    return _loop(library, models * 5)


def unknown_loop(library):
    return _loop(library, [LinearDiscriminantAnalysis()] * 20)


CALLS = [
    xgboost_grid,
    xgboost_random_train_scores,
    lightgbm_grid,
    hist_boosting_grid,
    network_grid,
    logistic_grid,
    neighbours_loop,
    mixed_loop,
    unknown_loop,
]
