"""Checks, on small problems, that the kernels reproduce the installed scikit-learn."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC, SVR

from foldwise._rules.self_check import matches_plain_fits
from foldwise._rules.svm.batches import fit_batches
from foldwise.sharing.rule import Fitted, Training
from foldwise.sharing.spec import Spec


def matches_sklearn() -> bool:
    """Tell whether every attribute and decision value agrees to the last bit."""
    rng = np.random.RandomState(0)
    # An odd width past BLAS's unrolling reaches its main loop and its tail, at either alignment.
    X = rng.standard_normal((60, 3)) @ rng.standard_normal((3, 37)) / 2
    X[50:] = X[:10]
    noisy = X[:, 0] + rng.standard_normal(60)
    labels = np.searchsorted(np.quantile(noisy, [0.3, 0.7]), noisy)
    fit_params, X_test = {"sample_weight": rng.uniform(0.5, 2, 60)}, X[:16] * 1.1
    cases = [
        (SVC(C=30, gamma=0.01), labels, "decision_function"),
        (SVC(C=0.3, kernel="linear"), labels % 2, "predict"),
        (SVC(kernel="sigmoid", coef0=-0.5), labels % 2, "decision_function"),
        (SVR(C=10, kernel="poly", coef0=1.0), noisy, "predict"),
    ]
    with config_context(skip_parameter_validation=True):
        return all(
            matches_plain_fits(
                _fit, [Spec(model)], Training(X, y, fit_params), [method], X_test=X_test, state=True
            )
            for model, y, method in cases
        )


def _fit(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    return fit_batches(specs, range(len(specs)), training)
