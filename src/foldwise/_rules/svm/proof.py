"""Checks, on small problems, that the kernels reproduce the installed scikit-learn."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC, SVR

from foldwise._rules.svm.batches import fit_batches
from foldwise.sharing.rule import Training
from foldwise.sharing.spec import Spec


def prove() -> bool:
    """Tell whether every attribute and decision value agrees to the last bit."""
    random = np.random.RandomState(0)
    # An odd width past BLAS's unrolling reaches its main loop and its tail, at either alignment.
    X = random.standard_normal((60, 3)) @ random.standard_normal((3, 37)) / 2
    X[50:] = X[:10]
    noisy = X[:, 0] + random.standard_normal(60)
    labels = np.searchsorted(np.quantile(noisy, [0.3, 0.7]), noisy)
    weights = random.uniform(0.5, 2, 60)
    cases = [
        (SVC(C=30, gamma=0.01, random_state=0), labels, "decision_function"),
        (SVC(C=0.3, kernel="linear", random_state=0), labels % 2, "predict"),
        (SVC(kernel="sigmoid", coef0=-0.5, random_state=0), labels % 2, "decision_function"),
        (SVR(C=10, kernel="poly", coef0=1.0), noisy, "predict"),
    ]
    with config_context(skip_parameter_validation=True):
        return all(
            _agrees(template, Training(X, y, {"sample_weight": weights}), method)
            for template, y, method in cases
        )


def _agrees(template: Any, training: Training, method: str) -> bool:
    spec = Spec(template)
    (fitted,) = fit_batches([spec], [0], training)
    # SVR always draws its unused seed from NumPy's global generator, which must not move.
    plain = spec.build()
    plain.random_state = 0
    plain.fit(training.X, training.y, **training.fit_params)
    plain.random_state = template.random_state
    ours, theirs = vars(fitted.estimator(0)), vars(plain)
    new = training.X[:16] * 1.1
    return (
        ours.keys() == theirs.keys()
        and all(np.array_equal(ours[name], theirs[name]) for name in theirs)
        and np.array_equal(fitted.respond(method, new)[0], getattr(plain, method)(new))
    )
