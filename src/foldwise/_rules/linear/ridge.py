"""The sharing rule for Ridge and RidgeClassifier."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from sklearn.base import is_classifier
from sklearn.linear_model import Ridge
from sklearn.utils.validation import validate_data

from foldwise._compat.linear import (
    _check_sample_weight,
    _preprocess_data,
    _rescale_data,
    _ridge_regression,
)
from foldwise._rules.linear.base import (
    LinearGroup,
    LinearRule,
    Solution,
    matches_on_sample,
    stricter_stopping,
    unfitted_copy,
)
from foldwise._rules.linear.solvers.gram import GramSource, RegressionData, prepare_classifier_data
from foldwise._rules.linear.solvers.spectral import decompose_data, leave_one_out, solve_shifted
from foldwise._rules.self_check import self_check
from foldwise._utils.typing import Array
from foldwise.sharing.rule import Fitted, StepAside, Terms, Training
from foldwise.sharing.spec import Spec

_ITERATIVE_PARAMS = ("max_iter", "random_state", "tol")
_DIRECT_SOLVERS = ("auto", "cholesky", "svd")
_SPARSE_SOLVERS = ("auto", "lsqr", "sparse_cg")
# A rough estimate. With more sparse columns than this, iterating costs less than decomposing.
_MAX_SPARSE_FEATURES = 500
_FIXED_ATTRIBUTES = {"n_iter_": None, "solver_": "cholesky"}


class RidgeRule(LinearRule):
    """Solves for every ``alpha`` from one Gram matrix."""

    parameters = frozenset(
        {"alpha", "class_weight", "copy_X", "fit_intercept", "positive", "solver"}
        | {*_ITERATIVE_PARAMS}
    )

    def inert(self, spec: Spec) -> Sequence[str]:
        """Name the settings of iterative solvers, if the solver is a direct one."""
        return _ITERATIVE_PARAMS if spec.params["solver"] in ("cholesky", "svd") else ()

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all that changes the Gram matrix and, if exact, by the solver."""
        params = spec.params
        if params["positive"] or params["solver"] == "lbfgs":
            raise StepAside("its coefficients are constrained")
        if not isinstance(params["alpha"], Real):
            raise StepAside("alpha is an array")
        if terms.exact and params["solver"] in ("sag", "saga"):
            raise StepAside("its solver draws random numbers")
        return spec.key(("alpha", *_ITERATIVE_PARAMS, *(() if terms.exact else ("solver",))))

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        if spec.params["solver"] in ("auto", "cholesky"):
            return "one Gram matrix serves every alpha"
        return "the rows are checked and centred once for every alpha"

    def inexact_gain(self, spec: Spec) -> str:
        """Say what ``exact=False`` adds."""
        return "one decomposition would serve every alpha, and one Gram matrix all folds"

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Estimate roughly the time of validation and of the Gram matrix or the SVD."""
        per_product = 4e-10 if spec.params["solver"] == "svd" else 3e-11
        return 1e-3 + shape[0] * shape[1] * (5e-9 + per_product * min(shape))

    def serve(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Solve by a decomposition where that is allowed and quicker, and else as scikit-learn."""
        exact, X = training.terms.exact, training.X
        if scipy.sparse.issparse(X) and not exact:
            if any(spec.params["solver"] not in _SPARSE_SOLVERS for spec in specs):
                raise StepAside("a solver draws random numbers, or is not for sparse data")
            exact = X.shape[1] > min(_MAX_SPARSE_FEATURES, X.shape[0])
        if not exact:
            return _fit_by_decomposition(specs, training)
        ridge_check.require()
        return _fit_exactly(specs, training)


def _fit_by_decomposition(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    source = GramSource(specs[0], training)
    data, n_features = source.data, source.shape[1]
    alphas = np.array([spec.params["alpha"] for spec in specs], dtype=float)
    coefs, means = _solve_all_alphas(source, alphas)
    intercepts = (means[n_features:] - coefs @ means[:n_features]).astype(data.dtype)
    members = np.flatnonzero(np.isfinite(intercepts).all(axis=1)).tolist()
    coefs = (coefs[:, 0] if coefs.shape[1] == 1 else coefs).astype(data.dtype, copy=False)
    intercepts = intercepts.reshape(len(specs), *data.target_shape)
    group = LinearGroup(specs, data.validator, training, partial(_converged_params, data))
    return group.batches(
        Solution(i, coefs[i], intercepts[i] if data.centred else 0.0, _FIXED_ATTRIBUTES)
        for i in members
    )


def _solve_all_alphas(source: GramSource, alphas: Array) -> tuple[Array, Array]:
    """Return the coefficients by alpha and target, and the means of features and targets."""
    data, (n_rows, n_features) = source.data, source.shape
    if source.left_out is not None and len(source.left_out) == 1:
        spectrum = source.cached("spectrum", lambda: decompose_data(data))
        if found := leave_one_out(data, spectrum, source.left_out[0], alphas):
            return found
    if n_features <= n_rows:
        moments = source.moments()
        return solve_shifted(moments.gram, moments.Xy, alphas), moments.means
    X, Y = np.hsplit(source.fold_data.deviations(slice(None)), [n_features])
    duals = solve_shifted(X @ X.T, Y, alphas)
    coefs = duals.reshape(-1, len(X)) @ X
    return coefs.reshape(len(alphas), -1, n_features), source.fold_data.means


def _converged_params(data: RegressionData, spec: Spec) -> dict[str, Any]:
    """Return the parameters under which the estimator's own fit solves the problem fully."""
    if scipy.sparse.issparse(data.X):
        return stricter_stopping(spec, data.dtype, 1e-12, 100_000)
    return {} if spec.params["solver"] in _DIRECT_SOLVERS else {"solver": "cholesky"}


def _fit_exactly(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    """Yield the models that plain fits would give, to the bit."""
    fold = _CentredFold(specs[0], training)
    dense = isinstance(fold.X, np.ndarray)
    solver = specs[0].params["solver"]
    if dense and solver in ("auto", "cholesky"):
        solutions = fold.solve_by_cholesky(specs)
    elif solver in ("auto", "lsqr", "sparse_cg") or (dense and solver == "svd"):
        solutions = fold.solve_by_sklearn(specs)
    else:
        raise StepAside("its solver draws random numbers, or is not for sparse data")
    yield from LinearGroup(specs, fold.validator, training).batches(solutions)


class _CentredFold:
    """One fold, validated and centred as in scikit-learn's ``_BaseRidge.fit``."""

    def __init__(self, spec: Spec, training: Training) -> None:
        self.validator, self._thread_pool = unfitted_copy(spec), training.thread_pool
        X, y, weights = training.X, training.y, training.fit_params.get("sample_weight")
        if is_classifier(self.validator):
            X, _, weights, y = prepare_classifier_data(self.validator, X, y, weights)
        else:
            X, y = validate_data(
                self.validator,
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
            fit_intercept=self.validator.fit_intercept,
            sample_weight=self._weights,
            rescale_with_sw=False,
        )

    def solve_by_cholesky(self, specs: Sequence[Spec]) -> Iterator[Solution]:
        """Solve from one Gram matrix: that of the columns, or for wide data that of the rows.

        The steps are those of scikit-learn's ``_solve_cholesky`` and ``_solve_cholesky_kernel``.
        """
        X, Y = self.X, self._y.reshape(len(self._y), -1)
        if self._weights is not None:
            X, Y, _ = _rescale_data(X, Y, _check_sample_weight(self._weights, X, dtype=X.dtype))
        wide = X.shape[1] > X.shape[0]
        gram, rhs = (X @ X.T, Y) if wide else (X.T @ X, X.T @ Y)
        # From this alpha on, the condition number cannot reach that at which SciPy warns.
        safe_alpha = 4 * len(gram) * np.finfo(X.dtype).eps * gram.trace()
        if not (np.isfinite(safe_alpha) and np.isfinite(rhs).all()):
            return
        for member, spec in enumerate(specs):
            self._thread_pool.raise_if_cancelled()
            system, alpha = gram.copy(), X.dtype.type(spec.params["alpha"])
            system.flat[:: len(gram) + 1] += alpha
            try:
                solved = scipy.linalg.solve(system, rhs, assume_a="pos", check_finite=False)
            except np.linalg.LinAlgError:
                continue
            coef = (X.T @ solved if wide else solved).T
            coef = coef.ravel() if len(coef) == 1 else coef
            yield Solution(
                member, *self._with_intercept(coef), _FIXED_ATTRIBUTES, alpha <= safe_alpha
            )

    def solve_by_sklearn(self, specs: Sequence[Spec]) -> Iterator[Solution]:
        """Call the estimator's solver for each alpha."""
        validator, offsets = self.validator, {}
        if scipy.sparse.issparse(self.X) and validator.fit_intercept:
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
                fit_intercept=validator.fit_intercept,
                **offsets,
            )
            attributes = {"n_iter_": n_iter, "solver_": solver}
            yield Solution(member, *self._with_intercept(coef), attributes, solver == "sparse_cg")

    def _with_intercept(self, coef: Array) -> tuple[Array, Array | float]:
        if not self.validator.fit_intercept:
            return coef, 0.0
        # Dividing by ones sets the layout, on which the rounding of later products depends.
        coef = coef.astype(self._X_mean.dtype, copy=False) / self._scale
        return coef, self._y_mean - self._X_mean @ coef.T


@self_check("this scikit-learn solves ridge regression in another way")
def ridge_check() -> bool:
    """Compare with plain fits, on tall and on wide data."""
    return all(matches_on_sample(_fit_exactly, Ridge(0.3), 3, n_rows) for n_rows in (12, 4))
