import numpy as np

GRID = {"n_estimators": [1, 4, 7]}


def table(seed=0, n_classes=2, n_rows=120):
    """Return rows full of ties, and classes or, for none, a noisy target."""
    random = np.random.RandomState(seed)
    X = np.column_stack([random.randint(0, [2, 3, 12], (n_rows, 3)), random.randn(n_rows, 2)])
    y = X[:, 0] + X[:, 2] / 6 + X[:, 3] + random.randn(n_rows) / 2
    if n_classes:
        y = y.argsort().argsort() * n_classes // n_rows
    return X, y


def weights(n_rows=120):
    return np.random.RandomState(1).choice([0, 0.3, 1, 2.7], n_rows)
