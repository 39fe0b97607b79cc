"""Awkward data, and comparisons with plain fits down to the last bit."""

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import ParameterGrid

from foldwise._rules.trees import ForestRule, TreeRule
from foldwise.sharing.rule import Training
from foldwise.sharing.spec import Spec


def awkward_columns(rng, n_rows):
    columns = [
        rng.normal(size=n_rows),
        rng.normal(size=n_rows).round(1),
        rng.integers(0, 2, n_rows),
        rng.integers(0, 6, n_rows),
        rng.random(n_rows) < 0.03,
        np.full(n_rows, 3.0),
        rng.integers(0, 40, n_rows) * 6e-8,  # Neighbours are too close to be split apart.
        1 + rng.integers(0, 5, n_rows) * 2.0**-23,
        rng.integers(0, 2, n_rows) * 5e-8,
        rng.choice([-0.0, 0.0, -1e30, 1e30], n_rows),
        rng.integers(0, n_rows, n_rows),
    ]
    X = np.column_stack([*columns, columns[1]])
    X[rng.integers(0, n_rows, n_rows // 10)] = X[0]
    return X[:, rng.permutation(X.shape[1])]


def make_data(seed, n_rows=150, n_classes=3):
    """Return X and y; `n_classes=None` gives a continuous target."""
    rng = np.random.default_rng(seed)
    X = awkward_columns(rng, n_rows)
    signal = X.argsort(axis=0).argsort(axis=0) @ rng.normal(size=X.shape[1]) / n_rows
    y = signal + rng.normal(scale=0.4, size=n_rows)
    if n_classes is None:
        return X, y
    y = y.argsort().argsort() * n_classes // n_rows
    if n_classes > 2:
        y[0] = n_classes  # A class of one row.
    return X, y


def rule_for(template):
    return ForestRule() if hasattr(template, "n_estimators") else TreeRule()


def serve(template, grid, X, y, **training):
    """Yield (spec, batch, position in the batch) for each candidate, grouped as the engine does."""
    rule, training = rule_for(template), Training(X, y, **training)
    groups = {}
    for params in ParameterGrid(grid):
        spec = Spec(template, params)
        groups.setdefault(rule.group(spec, training.terms), []).append(spec)
    for specs in groups.values():
        batches = list(rule.fit(specs, training))
        assert sorted(m for batch in batches for m in batch.members) == list(range(len(specs)))
        for batch in batches:
            for position, member in enumerate(batch.members):
                yield specs[member], batch, position


def assert_same(ours, theirs, where="value"):
    assert type(ours) is type(theirs), where
    if isinstance(ours, BaseEstimator):
        assert_same(vars(ours), vars(theirs), where)
    elif type(ours).__name__ == "Tree":
        assert_same(ours.__reduce__()[1:], theirs.__reduce__()[1:], where)
    elif isinstance(ours, dict):
        assert ours.keys() == theirs.keys(), where
        for key in ours:
            assert_same(ours[key], theirs[key], f"{where}.{key}")
    elif isinstance(ours, list | tuple):
        for at, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{where}[{at}]")
    elif isinstance(ours, np.ndarray) and ours.dtype.names:
        for name in ours.dtype.names:
            assert_same(ours[name], theirs[name], f"{where}.{name}")
    elif isinstance(ours, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, err_msg=where, strict=True)
    else:
        assert ours == theirs, where


def assert_responds_like(batch, position, estimator, X):
    for method in ["predict", "predict_proba"] if is_classifier(estimator) else ["predict"]:
        assert_same(batch.respond(method, X)[position], getattr(estimator, method)(X), method)


def assert_matches_plain_fits(template, grid, X, y, X_test=None, **training):
    for spec, batch, position in serve(template, grid, X, y, **training):
        plain = spec.build().fit(X, y, **training.get("fit_params", {}))
        assert_same(batch.estimator(position), plain, repr(plain))
        assert_responds_like(batch, position, plain, X if X_test is None else X_test)
