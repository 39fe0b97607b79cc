"""scikit-learn's coordinate descent, on rows that are validated and centred once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils.validation import validate_data

from foldwise._compat.linear import (
    _cd_fast,
    _check_sample_weight,
    _pre_fit,
    _set_order,
    sparse_coordinate_descent,
)
from foldwise._rules.common import seed_or_default
from foldwise._rules.linear.base import LinearGroup, Solution, unfitted_copy
from foldwise._utils.typing import Array, Estimator, MatrixLike, Params
from foldwise.sharing.rule import Fitted, StepAside, Training
from foldwise.sharing.spec import Spec

# The solver takes a seed from it, which cyclic descent never uses.
_UNUSED_GENERATOR = np.random.RandomState(0)
# A cold start needs more iterations to get as far as a chain of warm starts.
_MAX_ITER_FACTOR = 10
# A column joins the working set if its gradient is at least this share of the L1 penalty.
_WORKING_SET_THRESHOLD = 0.9


def l1_l2_penalties(params: Params, weight: float) -> tuple[float, float]:
    """Return the L1 and L2 penalties on a sum of squares over rows of this total weight."""
    alpha, ratio = params["alpha"], params.get("l1_ratio", 1.0)
    return alpha * ratio * weight, alpha * (1.0 - ratio) * weight


def regularisation_paths(specs: Sequence[Spec]) -> list[list[int]]:
    """Return the specs' positions, for each ``l1_ratio``, from the largest alpha down."""
    by_l1_ratio: dict[float, list[int]] = {}
    for i in sorted(range(len(specs)), key=lambda i: -specs[i].params["alpha"]):
        by_l1_ratio.setdefault(specs[i].params.get("l1_ratio", 1.0), []).append(i)
    return list(by_l1_ratio.values())


def fit_from_zero(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    """Yield the models that plain fits would give, to the bit."""
    validator = unfitted_copy(specs[0])
    descent = _prepare_fold(validator, training, validator.precompute)
    solutions = (descent.solve(i, spec.params, None) for i, spec in enumerate(specs))
    return LinearGroup(specs, validator, training).batches(filter(None, solutions))


def fit_warm_start(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    """Yield models that each start from the one before, and stop at their own ``tol``."""
    validator = unfitted_copy(specs[0])
    descent = _prepare_fold(validator, training, False)
    group = LinearGroup(specs, validator, training, with_more_iterations)
    return group.batches(descent.solve_paths(specs))


def with_more_iterations(spec: Spec) -> dict[str, Any]:
    """Return the parameters that let a cold start, as in the refit, get as far as a warm one."""
    return {"max_iter": _MAX_ITER_FACTOR * spec.params["max_iter"]}


@dataclass
class CoordinateDescent:
    """One fold, in the form that scikit-learn's ``enet_path`` hands to its compiled solvers.

    Attributes
    ----------
    X : array or sparse matrix
        Column-major. If dense, it is centred and weighted. If `Xy` is given, the Gram matrix.
    weight : float
        The number of rows, or their total weight.
    means : tuple or None
        Of the features and of the target, if there is an intercept.
    Xy : ndarray or None
        The features' products with the target.
    """

    X: MatrixLike
    y: Array
    weight: float
    means: tuple[Array, float] | None
    training: Training
    Xy: Array | None = None
    row_weights: Array | None = None

    def solve_paths(self, specs: Sequence[Spec]) -> Iterator[Solution]:
        """Solve each spec from the solution for the next larger alpha."""
        for path in regularisation_paths(specs):
            start = np.zeros(self.X.shape[1], self.X.dtype)
            for i in path:
                params = {**specs[i].params, **with_more_iterations(specs[i])}
                if solution := self.solve(i, params, start):
                    start = solution.coef
                    yield solution

    def solve(self, member: int, params: Params, start: Array | None) -> Solution | None:
        """Descend from `start`, or from zero as a plain fit does. None if that is not finite."""
        self.training.thread_pool.raise_if_cancelled()
        coef = np.zeros(self.X.shape[1], self.X.dtype) if start is None else start.copy()
        if start is None or self.Xy is not None:
            coef, gap, n_iter = self._descend(params, coef, None)
        else:
            gap, n_iter = self._descend_on_working_set(params, coef)
        intercept = 0.0 if self.means is None else self.means[1] - self.means[0] @ coef
        if not (np.isfinite(coef).all() and np.isfinite(intercept)):
            return None
        attributes = {"n_iter_": n_iter, "dual_gap_": self.X.dtype.type(gap / self.weight)}
        return Solution(member, coef, intercept, attributes, n_iter >= params["max_iter"])

    def _descend_on_working_set(self, params: Params, coef: Array) -> tuple[float, int]:
        """Descend on a growing set of columns, until no other's gradient exceeds the penalty."""
        l1, _ = l1_l2_penalties(params, self.weight)
        working_set = (coef != 0) | (self._abs_gradient(coef) >= _WORKING_SET_THRESHOLD * l1)
        gap, n_iter = 0.0, 0
        while working_set.any():
            coef[working_set], gap, n_iter = self._descend(
                params, coef[working_set], np.flatnonzero(working_set)
            )
            violating = (self._abs_gradient(coef) > l1) & ~working_set
            if n_iter >= params["max_iter"] or not violating.any():
                break
            working_set |= violating
        return gap, n_iter

    def _abs_gradient(self, coef: Array) -> Array:
        residuals = self.y - self.X @ coef
        if scipy.sparse.issparse(self.X):
            # With an intercept, the weighted residuals then sum to zero, so no mean is left over.
            residuals += 0 if self.means is None else self.means[0] @ coef
            residuals *= 1 if self.row_weights is None else self.row_weights
        abs_gradient: Array = np.abs(self.X.T @ residuals)
        return abs_gradient

    def _descend(
        self, params: Params, coef: Array, columns: Array | None
    ) -> tuple[Array, float, int]:
        shuffled, generator = params["selection"] == "random", _UNUSED_GENERATOR
        if shuffled:
            seed = seed_or_default(params["random_state"], self.training)
            generator = np.random.RandomState(seed)
        routine, *data = self._arguments(columns)
        limits = params["max_iter"], params["tol"]
        coef, gap, _, n_iter = routine(
            coef,
            *l1_l2_penalties(params, self.weight),
            *data,
            *limits,
            generator,
            shuffled,
            params["positive"],
        )
        return coef, gap, n_iter

    def _arguments(self, columns: Array | None) -> tuple[Any, ...]:
        """Return the routine for this form of data, and the data on these columns, or on all."""
        if self.Xy is not None:
            return _cd_fast.enet_coordinate_descent_gram, self.X, self.Xy, self.y
        X = self.X if columns is None else self.X[:, columns]
        if not scipy.sparse.issparse(X):
            return _cd_fast.enet_coordinate_descent, np.asfortranarray(X), self.y
        means = np.zeros(self.X.shape[1]) if self.means is None else self.means[0]
        means = (means if columns is None else means[columns]).astype(X.dtype)
        return (
            sparse_coordinate_descent,
            X.data,
            X.indices,
            X.indptr,
            self.y,
            self.row_weights,
            means,
        )


def _prepare_fold(validator: Estimator, training: Training, precompute: bool) -> CoordinateDescent:
    """Validate, centre and weigh the rows as scikit-learn's ``ElasticNet.fit`` does."""
    centred = validator.fit_intercept
    X, y = validate_data(
        validator,
        training.X,
        training.y,
        accept_sparse="csc",
        accept_large_sparse=False,
        dtype=[np.float64, np.float32],
        order="F",
        copy=centred,
        force_writeable=True,
        multi_output=True,
        y_numeric=True,
    )
    if y.ndim > 1:
        raise StepAside("the target has columns")
    given, weights = training.fit_params.get("sample_weight"), None
    if given is not None and not isinstance(given, Number):
        weights = _check_sample_weight(given, X, dtype=X.dtype)
        weights = weights * (len(y) / weights.sum())
    X, y, X_mean, y_mean, _, gram, Xy = _pre_fit(
        X, y.astype(X.dtype), None, precompute, centred, not centred, True, weights
    )
    X, y = _set_order(X, y, order="F")
    means = (X_mean, y_mean) if centred else None
    return CoordinateDescent(X if Xy is None else gram, y, len(y), means, training, Xy, weights)
