"""Ridge by scikit-learn's own steps, with those that do not depend on alpha taken once."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from foldwise._compat.linear import (
    _check_sample_weight,
    _preprocess_data,
    _rescale_data,
    _ridge_regression,
)
from foldwise._rules.linear.family import blank
from foldwise._rules.linear.models import Array, Kin, Solution
from foldwise._rules.linear.moments import classifier_data
from foldwise.sharing.rule import Fitted, StepAside, Training
from foldwise.sharing.spec import Spec

_DETAILS = {"n_iter_": None, "solver_": "cholesky"}


def serve_exactly(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    """Yield the models that plain fits would give, to the bit."""
    problem = _Problem(specs[0], training)
    dense = isinstance(problem.X, np.ndarray)
    solver = specs[0].params["solver"]
    if dense and solver in ("auto", "cholesky"):
        solutions = problem.by_cholesky(specs)
    elif solver in ("auto", "lsqr", "sparse_cg") or (dense and solver == "svd"):
        solutions = problem.by_own_solver(specs)
    else:
        raise StepAside("its solver draws random numbers, or is not for sparse data")
    yield from Kin(specs, problem.probe, training.memory).batches(solutions)


class _Problem:
    """One fold, validated and centred."""

    def __init__(self, spec: Spec, training: Training) -> None:
        self.probe, self._thread_pool = blank(spec), training.thread_pool
        X, y, weights = training.X, training.y, training.fit_params.get("sample_weight")
        if is_classifier(self.probe):
            X, _, weights, y = classifier_data(self.probe, X, y, weights)
        else:
            X, y = validate_data(
                self.probe,
                X,
                y,
                accept_sparse=["csr", "csc", "coo"],
                dtype=[np.float64, np.float32],
                force_writeable=True,
                multi_output=True,
                y_numeric=True,
            )
        self._weights = None if weights is None else _check_sample_weight(weights, X, dtype=X.dtype)
        self.X, self._y, self._X_mean, self._y_mean, self._scale, _ = _preprocess_data(
            X,
            y,
            fit_intercept=self.probe.fit_intercept,
            sample_weight=self._weights,
            rescale_with_sw=False,
        )

    def by_cholesky(self, specs: Sequence[Spec]) -> Iterator[Solution]:
        """Solve from one Gram matrix: that of the columns, or for wide data that of the rows."""
        X, Y = self.X, self._y.reshape(len(self._y), -1)
        if self._weights is not None:
            X, Y, _ = _rescale_data(X, Y, _check_sample_weight(self._weights, X, dtype=X.dtype))
        wide = X.shape[1] > X.shape[0]
        gram, sides = (X @ X.T, Y) if wide else (X.T @ X, X.T @ Y)
        # From this alpha on, the condition number cannot reach that at which SciPy warns.
        safe = 4 * len(gram) * np.finfo(X.dtype).eps * gram.trace()
        if not (np.isfinite(safe) and np.isfinite(sides).all()):
            return
        for member, spec in enumerate(specs):
            self._thread_pool.raise_if_cancelled()
            system, alpha = gram.copy(), X.dtype.type(spec.params["alpha"])
            system.flat[:: len(gram) + 1] += alpha
            try:
                solved = scipy.linalg.solve(system, sides, assume_a="pos", check_finite=False)
            except np.linalg.LinAlgError:
                continue
            coef = (X.T @ solved if wide else solved).T
            coef = coef.ravel() if len(coef) == 1 else coef
            yield Solution(member, *self._with_intercept(coef), _DETAILS, alpha <= safe)

    def by_own_solver(self, specs: Sequence[Spec]) -> Iterator[Solution]:
        """Call the estimator's solver for each alpha."""
        probe, offsets = self.probe, {}
        if scipy.sparse.issparse(self.X) and probe.fit_intercept:
            offsets = {"X_offset": self._X_mean, "X_scale": self._scale}
        for member, spec in enumerate(specs):
            self._thread_pool.raise_if_cancelled()
            coef, n_iter, solver = _ridge_regression(
                self.X,
                self._y,
                spec.params["alpha"],
                self._weights,
                spec.params["solver"],
                spec.params["max_iter"],
                spec.params["tol"],
                return_n_iter=True,
                return_solver=True,
                check_input=False,
                fit_intercept=probe.fit_intercept,
                **offsets,
            )
            details = {"n_iter_": n_iter, "solver_": solver}
            yield Solution(member, *self._with_intercept(coef), details, solver == "sparse_cg")

    def _with_intercept(self, coef: Array) -> tuple[Array, Any]:
        if not self.probe.fit_intercept:
            return coef, 0.0
        # Dividing by ones sets the layout, on which the rounding of later products depends.
        coef = coef.astype(self._X_mean.dtype, copy=False) / self._scale
        return coef, self._y_mean - self._X_mean @ coef.T
