"""The sharing rule for Ridge and RidgeClassifier."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cache, partial
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.linear_model import Ridge

from foldwise._rules.linear.family import LinearRule, reproduces, tightened
from foldwise._rules.linear.models import Array, Kin, Solution
from foldwise._rules.linear.moments import Table
from foldwise._rules.linear.ridge_exact import serve_exactly
from foldwise._rules.linear.source import Source
from foldwise._rules.linear.spectrum import decompose_table, leave_one_out, solve_shifted
from foldwise.sharing.rule import Fitted, StepAside, Terms, Training
from foldwise.sharing.spec import Spec

_ITERATION = ("max_iter", "random_state", "tol")
_DIRECT = ("auto", "cholesky", "svd")
_SPARSE_SOLVERS = ("auto", "lsqr", "sparse_cg")
# With more sparse columns than this, iterating costs less than decomposing.
_MOST_SPARSE_FEATURES = 500


class RidgeRule(LinearRule):
    """Solves for every ``alpha`` from one Gram matrix."""

    parameters = frozenset(
        {*_ITERATION, "alpha", "class_weight", "copy_X", "fit_intercept", "positive", "solver"}
    )

    def inert(self, spec: Spec) -> Sequence[str]:
        """Name the settings of iterative solvers beside a direct one."""
        return _ITERATION if spec.params["solver"] in ("cholesky", "svd") else ()

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all that changes the Gram matrix and, if exact, by the solver."""
        params = spec.params
        if params["positive"] or params["solver"] == "lbfgs":
            raise StepAside("its coefficients are constrained")
        if not isinstance(params["alpha"], Real):
            raise StepAside("alpha is an array")
        if terms.exact and params["solver"] in ("sag", "saga"):
            raise StepAside("its solver draws random numbers")
        return spec.key(("alpha", *_ITERATION, *(() if terms.exact else ("solver",))))

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        if spec.params["solver"] in ("auto", "cholesky"):
            return "one Gram matrix serves every alpha"
        return "the rows are checked and centred once for every alpha"

    def inexact_gain(self, spec: Spec) -> str:
        """Say what ``exact=False`` adds."""
        return "one decomposition would serve every alpha, and one Gram matrix all folds"

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Guess the time of the checks, the copies and the Gram matrix or the decomposition."""
        per_product = 4e-10 if spec.params["solver"] == "svd" else 3e-11
        return 1e-3 + shape[0] * shape[1] * (5e-9 + per_product * min(shape))

    def serve(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Solve by a decomposition where that is allowed and pays, and else as scikit-learn."""
        exact, X = training.terms.exact, training.X
        if scipy.sparse.issparse(X) and not exact:
            if any(spec.params["solver"] not in _SPARSE_SOLVERS for spec in specs):
                raise StepAside("a solver draws random numbers, or is not for sparse data")
            exact = X.shape[1] > min(_MOST_SPARSE_FEATURES, X.shape[0])
        if not exact:
            return _serve_by_decomposition(specs, training)
        if not _proven():
            raise StepAside("this scikit-learn solves ridge regression in another way")
        return serve_exactly(specs, training)


def _serve_by_decomposition(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    source = Source(specs[0], training)
    table, n_features = source.table, source.shape[1]
    coefs, means = _solve(source, np.array([spec.params["alpha"] for spec in specs], dtype=float))
    intercepts = (means[n_features:] - coefs @ means[:n_features]).astype(table.dtype)
    members = np.flatnonzero(np.isfinite(intercepts).all(axis=1)).tolist()
    coefs = (coefs[:, 0] if coefs.shape[1] == 1 else coefs).astype(table.dtype, copy=False)
    intercepts = intercepts.reshape(len(specs), *table.target_shape)
    details = {"n_iter_": None, "solver_": "cholesky"}
    return Kin(specs, table.probe, training.memory, partial(_converging, table)).batches(
        Solution(at, coefs[at], intercepts[at] if table.centred else 0.0, details) for at in members
    )


def _solve(source: Source, alphas: Array) -> tuple[Array, Array]:
    """Return the coefficients by alpha and target, and the means of features and targets."""
    table, (n_rows, n_features) = source.table, source.shape
    if source.left_out is not None and len(source.left_out) == 1:
        spectrum = source.once("spectrum", lambda: decompose_table(table))
        if found := leave_one_out(table, spectrum, source.left_out[0], alphas):
            return found
    if n_features <= n_rows:
        moments = source.moments()
        return solve_shifted(moments.gram, moments.cross, alphas), moments.means
    X, Y = np.hsplit(source.own.deviations(slice(None)), [n_features])
    duals = solve_shifted(X @ X.T, Y, alphas)
    coefs = duals.reshape(-1, len(X)) @ X
    return coefs.reshape(len(alphas), -1, n_features), source.own.means


def _converging(table: Table, spec: Spec) -> dict[str, Any]:
    """Return the parameters under which the estimator's own fit solves the problem fully."""
    if scipy.sparse.issparse(table.X):
        return tightened(spec, table.dtype, 1e-12, 100_000)
    return {} if spec.params["solver"] in _DIRECT else {"solver": "cholesky"}


@cache
def _proven() -> bool:
    return all(reproduces(serve_exactly, Ridge(0.3), 3, n_rows) for n_rows in (12, 4))
