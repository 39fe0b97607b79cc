"""Searches of meta-estimators and selectors, in the form that `benchmarks.everyday` runs."""

import numpy as np
from sklearn import datasets, ensemble, feature_selection, linear_model, model_selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from benchmarks.small_calls import scores

FOREST_GRID = {"n_estimators": [50, 100], "max_depth": [4, 8, None]}


def cancer():
    return datasets.load_breast_cancer(return_X_y=True)


def rare():
    return datasets.make_classification(2000, 15, weights=[0.93], random_state=0)


def prices():
    X, y = datasets.make_friedman1(1500, random_state=0)
    return X, np.exp(y / 8)


def forest(n_estimators=100):
    return ensemble.RandomForestClassifier(n_estimators, random_state=0)


def under(prefix, grid):
    return {f"{prefix}__{name}": values for name, values in grid.items()}


def search(lib, model, grid, rows, **keywords):
    return lambda: scores(lib.GridSearchCV(model, grid, **keywords).fit(*rows))


def bare_target(lib):
    """Make the search of `log_target` without its wrapper."""
    X, y = prices()
    return search(lib, ensemble.RandomForestRegressor(random_state=0), FOREST_GRID, (X, np.log(y)))


def log_target(lib):
    model = ensemble.RandomForestRegressor(random_state=0)
    model = TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)
    return search(lib, model, under("regressor", FOREST_GRID), prices())


def fixed_threshold(lib):
    model = model_selection.FixedThresholdClassifier(linear_model.LogisticRegression())
    grid = {"threshold": np.linspace(0.05, 0.95, 19), "estimator__C": [0.1, 1]}
    return search(lib, model, grid, rare(), scoring="f1")


def tuned_threshold(lib):
    model = model_selection.TunedThresholdClassifierCV(forest(30), cv=3)
    grid = {"estimator__min_samples_leaf": [1, 5]}
    return search(lib, model, grid, rare(), scoring="balanced_accuracy", cv=3)


def calibrated(lib):
    grid = {"method": ["sigmoid", "isotonic"], "estimator__max_depth": [4, None]}
    model = CalibratedClassifierCV(forest(50), cv=3)
    return search(lib, model, grid, cancer(), scoring="neg_brier_score")


def voting(lib):
    scaled = make_pipeline(StandardScaler(), linear_model.LogisticRegression())
    voters = [("forest", forest()), ("linear", scaled), ("near", KNeighborsClassifier())]
    grid = {"weights": [[1, 1, 1], [2, 1, 1], [1, 2, 1], [1, 1, 2]], "near__n_neighbors": [5, 15]}
    return search(lib, ensemble.VotingClassifier(voters, voting="soft"), grid, cancer())


def stacking(lib):
    bases = [("forest", forest(40)), ("svc", make_pipeline(StandardScaler(), SVC()))]
    model = ensemble.StackingClassifier(bases, linear_model.LogisticRegression())
    return search(lib, model, {"final_estimator__C": [0.01, 0.1, 1, 10]}, cancer(), cv=3)


def one_vs_rest(lib):
    grid = {"estimator__C": [1, 10, 100], "estimator__gamma": [1e-4, 1e-3]}
    return search(
        lib, OneVsRestClassifier(SVC()), grid, datasets.load_digits(return_X_y=True), cv=3
    )


def multi_output(lib):
    X, y = datasets.make_regression(800, 12, n_targets=3, noise=5, random_state=0)
    grid = {"estimator__C": [0.3, 3, 30], "estimator__epsilon": [0.05, 0.2]}
    return search(lib, MultiOutputRegressor(SVR()), grid, (X, y / y.std()))


def elimination(lib):
    steps = [("scale", StandardScaler()), ("rfe", feature_selection.RFE(SVC(kernel="linear")))]
    grid = {"rfe__n_features_to_select": range(3, 30, 3)}
    return search(lib, Pipeline(steps), grid, cancer())


def from_model(lib):
    selector = feature_selection.SelectFromModel(forest(), threshold=-np.inf)
    model = Pipeline([("select", selector), ("scale", StandardScaler()), ("svc", SVC())])
    return search(lib, model, {"select__max_features": [5, 10, 20], "svc__C": [1, 10]}, cancer())


def sequential(lib):
    selector = feature_selection.SequentialFeatureSelector(linear_model.Ridge(), cv=3)
    model = Pipeline([("select", selector), ("ridge", linear_model.Ridge())])
    grid = {"select__n_features_to_select": [2, 4, 6, 8]}
    return search(lib, model, grid, datasets.load_diabetes(return_X_y=True))


CALLS = [
    log_target,
    fixed_threshold,
    tuned_threshold,
    calibrated,
    voting,
    stacking,
    one_vs_rest,
    multi_output,
    elimination,
    from_model,
    sequential,
]
