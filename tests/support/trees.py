"""Awkward data, and comparisons with plain fits down to the last bit."""

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import ParameterGrid

from foldwise.sharing.registry import rule_for
from foldwise.sharing.rule import Training
from foldwise.sharing.spec import Spec
from foldwise.testing import check_rule_on_fold
from tests.support.draws import picker
from tests.support.rules import assert_identical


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


def random_case(seed, classes):
    """Return an estimator, X, y and fit parameters; `classes` alternate classifier, regressor."""
    rng = np.random.default_rng(seed)
    pick = picker(rng)

    template = classes[seed % 4](
        max_features=pick("sqrt", "log2", None, 1, 5, 0.4, 50),
        max_depth=pick(None, None, None, 1, 4, 9),
        min_samples_split=pick(2, 2, 2, 7, 0.1),
        min_samples_leaf=pick(1, 1, 1, 2, 9, 0.04),
        min_weight_fraction_leaf=pick(0.0, 0.0, 0.0, 0.03),
        min_impurity_decrease=pick(0.0, 0.0, 0.0, 0.004),
        random_state=seed,
    )
    n_rows = pick(12, 40, 130, 400, 1100)
    if seed % 2:
        X, y = make_data(seed, n_rows, None)
        y = pick(y, y, y.round(1), (y * 4).round() / 4, (y * 1e9).round(), y.astype(np.float32))
    else:
        X, y = make_data(seed, n_rows, pick(2, 2, 3, min(30, n_rows // 3)))
        template.criterion = pick("gini", "gini", "entropy", "log_loss")
        template.class_weight = pick(None, None, None, "balanced", {0: 3, 1: 1}, {0: 0.3})
    if hasattr(template, "n_estimators"):
        template.set_params(n_estimators=3, bootstrap=pick(True, True, False))
        if template.bootstrap:
            template.max_samples = pick(None, None, 0.9, n_rows - 1)
        if seed % 2 == 0 and rng.random() < 0.15:
            template.class_weight = "balanced_subsample"
    fractions = rng.random(n_rows) + 0.01
    whole = rng.integers(0, 4, n_rows) + (np.arange(n_rows) < 8)
    weights = pick(None, None, None, None, whole, whole * 1000, fractions, np.float32(fractions))
    return template, X, y, {} if weights is None else {"sample_weight": weights}


def serve(template, grid, X, y, **training):
    """Yield (spec, batch, position in the batch) for each candidate, grouped as the engine does."""
    rule, training = rule_for(type(template)), Training(X, y, **training)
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


def assert_responds_like(batch, position, estimator, X):
    for method in ["predict", "predict_proba"] if is_classifier(estimator) else ["predict"]:
        assert_identical(batch.respond(method, X)[position], getattr(estimator, method)(X), method)


def assert_matches_plain_fits(template, grid, X, y, X_test=None, **training):
    rule, X_test = rule_for(type(template)), X if X_test is None else X_test
    check_rule_on_fold(rule, template, grid, Training(X, y, **training), X_test)
