"""What ``exact=False`` changes, and how it compares with scikit-learn's specialised classes.

Run ``python -m benchmarks.inexact``, or name one part: ``drift``, ``forests`` or ``peers``.
"""

import argparse
import timeit
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn import datasets, linear_model, model_selection
from sklearn.base import clone, is_classifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import ElasticNet, Lasso, LogisticRegression, Ridge
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import foldwise
from benchmarks import tables

CS = np.logspace(-3, 3, 7)
NEWTON = {"solver": "newton-cholesky", "tol": 1e-10}
DESCENT = {"tol": 1e-11, "max_iter": 1_000_000}


def _churn():
    X, y = tables.churn()
    return pd.get_dummies(X, dtype=float).to_numpy(float), y.to_numpy()


def _sms():
    text, y = tables.sms()
    return TfidfVectorizer().fit_transform(text), y.to_numpy(str)


def _scaled(X, y):
    return scale(X), np.asarray(y)


DATA = {
    "churn, unscaled": _churn,
    "cancer": lambda: _scaled(*tables.cancer()),
    "wine": tables.wine,
    "digits": lambda: _scaled(*tables.digits()),
    "SMS, TF-IDF": _sms,
    "diabetes": lambda: datasets.load_diabetes(return_X_y=True),
    "Parkinson's, unscaled": lambda: tuple(map(np.asarray, tables.parkinsons())),
    "50,000 by 50": lambda: tables.classes(50_000, 50),
    "5,000 by 200": lambda: tables.numbers(5000, 200),
    "100 by 1,000": lambda: tables.numbers(100, 1000),
}
# An estimator, its data and scoring, and the parameters that make its fit converge fully.
DRIFT = [
    (LogisticRegression(max_iter=1000), "churn, unscaled", "roc_auc", NEWTON),
    (LogisticRegression(), "cancer", "neg_log_loss", NEWTON),
    (LogisticRegression(), "wine", "accuracy", NEWTON),
    (LogisticRegression(), "digits", "accuracy", {**NEWTON, "solver": "newton-cg"}),
    (LogisticRegression(), "SMS, TF-IDF", "roc_auc", {**NEWTON, "solver": "newton-cg"}),
    (
        LogisticRegression(solver="liblinear", l1_ratio=1, random_state=0),
        "churn, unscaled",
        "roc_auc",
        {"tol": 1e-6, "max_iter": 300},
    ),
    (Lasso(), "diabetes", "r2", DESCENT),
    (Lasso(), "Parkinson's, unscaled", "r2", {**DESCENT, "precompute": True}),
    (Lasso(), "100 by 1,000", "r2", DESCENT),
    (ElasticNet(), "5,000 by 200", "r2", {**DESCENT, "precompute": True}),
    (Ridge(), "Parkinson's, unscaled", "r2", {"solver": "svd"}),
    (Ridge(), "100 by 1,000", "r2", {"solver": "svd"}),
]
PEERS = [
    (Ridge(), "diabetes"),
    (Ridge(), "5,000 by 200"),
    *(
        (estimator, name)
        for estimator in (Lasso(), ElasticNet())
        for name in ("diabetes", "Parkinson's, unscaled", "5,000 by 200", "100 by 1,000")
    ),
    *(
        (LogisticRegression(), name)
        for name in ("churn, unscaled", "cancer", "wine", "digits", "SMS, TF-IDF", "50,000 by 50")
    ),
]


def _grid(estimator, X, y, n_alphas):
    """Return C over six decades, or alpha over the three that scikit-learn's paths cover."""
    if is_classifier(estimator):
        return {"C": CS}
    if isinstance(estimator, Ridge):
        return {"alpha": np.logspace(-3, 3, 13)}
    largest = np.abs((X - X.mean(axis=0)).T @ y).max() / len(y) / estimator.l1_ratio
    return {"alpha": largest * np.logspace(-3, 0, n_alphas)}


def _folds(estimator, y):
    kind = model_selection.StratifiedKFold if is_classifier(estimator) else model_selection.KFold
    return list(kind(5, shuffle=True, random_state=0).split(y, y))


def _scores(estimator, grid, X, y, scoring, search=model_selection.GridSearchCV):
    """Return the scores by split and candidate."""
    fitted = search(estimator, grid, scoring=scoring, cv=_folds(estimator, y), refit=False)
    results = fitted.fit(X, y).cv_results_
    return np.array([results[f"split{split}_test_score"] for split in range(5)])


def _differences(scores, reference):
    """Return the largest change in a split's score and in a mean, and the loss by the winner."""
    means, reference_means = scores.mean(axis=0), reference.mean(axis=0)
    loss = reference_means.max() - reference_means[means.argmax()]
    changes = np.abs(scores - reference).max(), np.abs(means - reference_means).max()
    return *(f"{change:.0e}" if change else "0" for change in changes), (
        "same" if means.argmax() == reference_means.argmax() else f"{loss:.0e}" if loss else "tie"
    )


def _name(estimator):
    return type(estimator).__name__ + " (L1)" * (getattr(estimator, "solver", "") == "liblinear")


def _row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def _header(*cells):
    print()
    _row(*cells)
    _row(*["---"] * len(cells))


inexact_search = partial(foldwise.GridSearchCV, exact=False)


def drift():
    _header("estimator", "data", "score", "default: split", "mean", "winner",
            "converged: split", "mean", "winner")  # fmt: skip
    for estimator, name, scoring, converging in DRIFT:
        X, y = DATA[name]()
        task = _grid(estimator, X, y, 10), X, y, scoring
        ours = _scores(estimator, *task, inexact_search)
        default = _scores(estimator, *task)
        converged = _scores(clone(estimator).set_params(**converging), *task)
        changes = *_differences(ours, default), *_differences(ours, converged)
        _row(_name(estimator), name, scoring, *changes)


def forests():
    _header("estimator", "data", "score", "same seed: split", "mean", "winner",
            "scikit-learn's next seed: split", "mean", "winner")  # fmt: skip
    grid = {"max_depth": [4, 8, None], "min_samples_split": [2, 10]}
    for kind, name, scoring in [
        (RandomForestClassifier, "wine", "accuracy"),
        (RandomForestClassifier, "cancer", "roc_auc"),
        (RandomForestRegressor, "diabetes", "r2"),
    ]:
        task = grid, *DATA[name](), scoring
        ours = _scores(kind(50, random_state=0), *task, inexact_search)
        default, reseeded = (_scores(kind(50, random_state=seed), *task) for seed in (0, 1))
        changes = *_differences(ours, default), *_differences(reseeded, default)
        _row(kind.__name__, name, scoring, *changes)


def peers():
    _header("class", "data", "its ms", "foldwise ms", "ratio")
    for estimator, name in PEERS:
        X, y = DATA[name]()
        grid, folds = _grid(estimator, X, y, 100), _folds(estimator, y)
        ((parameter, values),) = grid.items()
        kind = getattr(linear_model, f"{type(estimator).__name__}CV")
        searches = (
            kind(**{f"{parameter}s": values}, cv=folds),
            inexact_search(estimator, grid, cv=folds),
        )
        theirs, ours = (
            min(timeit.repeat(partial(search.fit, X, y), number=1, repeat=3)) for search in searches
        )
        _row(
            kind.__name__, name, f"{theirs * 1e3:.0f}", f"{ours * 1e3:.0f}", f"{theirs / ours:.1f}"
        )


def main():
    parts = {part.__name__: part for part in (drift, forests, peers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    chosen = parser.parse_args().part
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for name in [chosen] if chosen else parts:
            parts[name]()


if __name__ == "__main__":
    main()
