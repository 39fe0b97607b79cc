"""Racing against the full grid, Bayesian search against Optuna's, and the cost of nesting.

    python -m benchmarks.strategies racing [--seed 0] [TASK ...]
    python -m benchmarks.strategies bayes [--seeds 5] [TASK ...]    # needs optuna-integration
    python -m benchmarks.strategies nesting

Everything runs on one thread, and times are processor seconds.
"""

import argparse
import time
import timeit
import warnings

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import datasets, model_selection
from sklearn.base import is_classifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import ElasticNet, LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import foldwise
from benchmarks import tables, workloads

N_FOLDS, N_TRIALS = 10, 50


def _prepared(model):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    text = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=text
    )
    return Pipeline([("columns", columns), ("model", model)])


def _task(data, model, scoring=None, **space):
    X, y = data
    estimator = (
        _prepared(model)
        if hasattr(X, "columns")
        else Pipeline([("scale", StandardScaler()), ("model", model)])
    )
    return estimator, {f"model__{name}": values for name, values in space.items()}, X, y, scoring


def _head(data, n_rows):
    return tuple(part[:n_rows] for part in data)


def _sms():
    model = Pipeline([("words", CountVectorizer()), ("model", MultinomialNB())])
    grid = {"words__min_df": [1, 3, 10], "model__alpha": np.logspace(-3, 2, 11)}
    return model, grid, *tables.sms(), "f1_macro"


def _diabetes():
    return datasets.load_diabetes(return_X_y=True)


_TREE, _FOREST = DecisionTreeClassifier(random_state=0), RandomForestClassifier(30, random_state=0)
_KERNEL = {"C": np.logspace(-2, 3, 6), "gamma": np.logspace(-4, 0, 5)}
_DEPTHS = {"max_depth": [1, 2, 3, 5, 8, 12, None], "min_samples_leaf": [1, 3, 10, 30, 100]}
_NEAR = {
    "n_neighbors": [1, 2, 3, 5, 8, 12, 20, 30, 50],
    "weights": ["uniform", "distance"],
    "p": [1, 2],
}
GRIDS = {
    "cancer, SVC": lambda: _task(tables.cancer(), SVC(), **_KERNEL),
    "digits, neighbours": lambda: _task(tables.digits(), KNeighborsClassifier(), **_NEAR),
    "diabetes, elastic net": lambda: _task(
        _diabetes(), ElasticNet(), alpha=np.logspace(-2, 2, 9), l1_ratio=[0.1, 0.5, 0.9, 1]
    ),
    "wine, forest": lambda: _task(
        tables.wine(),
        _FOREST,
        max_depth=[3, 6, 12, None],
        min_samples_leaf=[1, 3, 10],
        max_features=[1, 3, 6],
    ),
    "churn, logistic": lambda: _task(
        tables.churn(),
        LogisticRegression(max_iter=1000),
        "neg_log_loss",
        C=np.logspace(-4, 2, 13),
        class_weight=[None, "balanced"],
    ),
    "titanic, tree": lambda: _task(tables.titanic(), _TREE, **_DEPTHS),
    "census, tree": lambda: _task(_head(tables.adult(), 10_000), _TREE, "roc_auc", **_DEPTHS),
    "letters, SVC": lambda: _task(_head(tables.letters(), 1500), SVC(), **_KERNEL),
    "parkinsons, neighbours": lambda: _task(
        _head(tables.parkinsons(), 3000), KNeighborsRegressor(), **_NEAR
    ),
    "sms, naive Bayes": _sms,
}

_log, _whole = stats.loguniform, stats.randint
SPACES = {
    "cancer, SVC": lambda: _task(
        tables.cancer(), SVC(), "roc_auc", C=_log(1e-3, 1e3), gamma=_log(1e-5, 1)
    ),
    "diabetes, SVR": lambda: _task(
        _diabetes(), SVR(), C=_log(0.1, 1e3), gamma=_log(1e-4, 1), epsilon=_log(0.1, 100)
    ),
    "titanic, tree": lambda: _task(
        tables.titanic(),
        _TREE,
        "roc_auc",
        max_depth=_whole(1, 21),
        min_samples_leaf=_whole(1, 101),
        ccp_alpha=_log(1e-5, 0.1),
    ),
    "wine, neighbours": lambda: _task(
        tables.wine(),
        KNeighborsClassifier(),
        n_neighbors=_whole(1, 101),
        weights=["uniform", "distance"],
        p=[1, 2],
    ),
}


def _folds(estimator, n_folds, seed):
    kind = foldwise.StratifiedKFold if is_classifier(estimator) else foldwise.KFold
    return kind(n_folds, shuffle=True, random_state=seed)


def _seconds(search, X, y):
    start = time.process_time()
    search.fit(X, y)
    return time.process_time() - start


def race(name, seed):
    """Return how racing's choice stands in the full grid's table, and what it cost."""
    estimator, grid, X, y, scoring = GRIDS[name]()
    keywords = {"cv": _folds(estimator, N_FOLDS, seed), "scoring": scoring, "refit": False}
    full = foldwise.GridSearchCV(estimator, grid, **keywords)
    racing = foldwise.RacingSearchCV(estimator, grid, **keywords)
    racing.fit(X, y)  # Whichever runs first would also pay for loading the kernels.
    seconds = {"grid seconds": _seconds(full, X, y), "racing seconds": _seconds(racing, X, y)}
    means = full.cv_results_["mean_test_score"]
    error = full.cv_results_["std_test_score"][full.best_index_] / np.sqrt(N_FOLDS - 1)
    behind = (full.best_score_ - means[racing.best_index_]) / error
    cells = racing.n_cells_ / (len(means) * N_FOLDS)
    return {"candidates": len(means), "errors behind": behind, "cells": cells, **seconds}


def _for_optuna(values):
    from optuna import distributions

    if isinstance(values, list):
        return distributions.CategoricalDistribution(values)
    if hasattr(values, "pmf"):
        return distributions.IntDistribution(*map(int, values.support()))
    return distributions.FloatDistribution(*values.support(), log=True)


def duel(name, n_seeds):
    """Return each search's mean best score and time over the seeds, at equal trials."""
    import optuna
    from optuna_integration import OptunaSearchCV

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    estimator, space, X, y, scoring = SPACES[name]()
    theirs = {key: _for_optuna(values) for key, values in space.items()}
    foldwise.BayesSearchCV(estimator, space, n_iter=2).fit(X, y)  # Loads the kernels.
    rows = []
    for seed in range(n_seeds):
        keywords = {"cv": _folds(estimator, 5, seed), "scoring": scoring, "random_state": seed}
        searches = {
            "foldwise": foldwise.BayesSearchCV(estimator, space, n_iter=N_TRIALS, **keywords),
            "optuna": OptunaSearchCV(estimator, theirs, n_trials=N_TRIALS, **keywords),
        }
        seconds = {f"{key} seconds": _seconds(search, X, y) for key, search in searches.items()}
        rows.append({key: search.best_score_ for key, search in searches.items()} | seconds)
    table = pd.DataFrame(rows)
    return {**table.mean(), "error of difference": (table.foldwise - table.optuna).sem()}


def nesting():
    """Return the least times of the nested-svc workload's search, alone and nested."""
    workload = workloads.nested_svc()
    (X, y), outer = workload.data, foldwise.StratifiedKFold(workload.outer_cv)
    ours, theirs = (
        library.GridSearchCV(workload.estimator, workload.grid, **workload.keywords)
        for library in (foldwise, model_selection)
    )
    calls = {
        "search": (lambda: theirs.fit(X, y), lambda: ours.fit(X, y)),
        "nested, then refitted": (
            lambda: (model_selection.cross_val_score(theirs, X, y, cv=outer), theirs.fit(X, y)),
            lambda: foldwise.nested_cv(theirs, X, y, cv=outer),
        ),
    }
    rows = {}
    for name, pair in calls.items():
        slow, quick = (min(timeit.repeat(call, timer=time.process_time, number=1)) for call in pair)
        rows[name] = {"scikit-learn": slow, "foldwise": quick, "speed-up": slow / quick}
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("strategy", choices=["racing", "bayes", "nesting"])
    parser.add_argument("tasks", nargs="*", help="the tasks whose names start so; all by default")
    parser.add_argument("--seed", type=int, default=0, help="shuffles racing's folds")
    parser.add_argument("--seeds", type=int, default=5, help="how often the Bayesian searches run")
    given = parser.parse_intermixed_args()
    racing = given.strategy == "racing"
    names = [n for n in (GRIDS if racing else SPACES) if n.startswith(tuple(given.tasks) or "")]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        if given.strategy == "nesting":
            rows = nesting()
        else:
            rows = {n: race(n, given.seed) if racing else duel(n, given.seeds) for n in names}
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(table.round(4).to_string())
    if racing:
        close = (table["errors behind"] <= 1).sum()
        print(f"{close} of {len(table)} within one standard error")
        print(f"median share of the cells: {table.cells.median():.0%}")


if __name__ == "__main__":
    main()
