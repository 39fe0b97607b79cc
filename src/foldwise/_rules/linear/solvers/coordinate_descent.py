"""scikit-learn's coordinate descent, on rows that are validated and centred once."""

from collections.abc import Iterator, Mapping, Sequence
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
)
from foldwise._rules.linear.base import Array, Kin, Solution, blank
from foldwise.sharing.rule import Fitted, StepAside, Training
from foldwise.sharing.spec import Spec

# The solver takes a seed from it, which cyclic descent never uses.
_UNUSED_GENERATOR = np.random.RandomState(0)
_PATIENCE = 10
# A column whose slope is this near the penalty is likely to pass it.
_NEARLY = 0.9


def penalties(params: Mapping[str, Any], weight: float) -> tuple[Any, Any]:
    """Return the L1 and L2 penalties on a sum of squares over rows of this total weight."""
    alpha, ratio = params["alpha"], params.get("l1_ratio", 1.0)
    return alpha * ratio * weight, alpha * (1.0 - ratio) * weight


def paths(specs: Sequence[Spec]) -> list[list[int]]:
    """Return the specs' positions, for each ``l1_ratio``, from the largest alpha down."""
    found: dict[float, list[int]] = {}
    for at in sorted(range(len(specs)), key=lambda at: -specs[at].params["alpha"]):
        found.setdefault(specs[at].params.get("l1_ratio", 1.0), []).append(at)
    return list(found.values())


def serve_from_zero(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    """Yield the models that plain fits would give, to the bit."""
    probe = blank(specs[0])
    problem = _from_rows(probe, training, probe.precompute)
    solutions = (problem.solve(at, spec.params, None) for at, spec in enumerate(specs))
    return Kin(specs, probe, training.memory).batches(filter(None, solutions))


def serve_warmly(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    """Yield models that each start from the one before, and stop at their own ``tol``."""
    probe = blank(specs[0])
    problem = _from_rows(probe, training, False)
    return Kin(specs, probe, training.memory, patient).batches(problem.follow(specs))


def patient(spec: Spec) -> dict[str, Any]:
    """Return the parameters that let a cold start, as in the refit, get as far as a warm one."""
    return {"max_iter": _PATIENCE * spec.params["max_iter"]}


@dataclass
class Descent:
    """One fold, in the form that the solver takes.

    Attributes
    ----------
    X : array or sparse matrix
        By columns. If dense, it is centred and weighted; beside `cross`, it is the Gram matrix.
    weight : int
        The number of rows, or their total weight.
    means : tuple or None
        Of the features and of the target, if there is an intercept.
    """

    X: Any
    y: Array
    weight: Any
    means: tuple[Array, Any] | None
    training: Training
    cross: Array | None = None
    row_weights: Array | None = None

    def follow(self, specs: Sequence[Spec]) -> Iterator[Solution]:
        """Solve each spec from the solution for the next larger alpha."""
        for path in paths(specs):
            start = np.zeros(self.X.shape[1], self.X.dtype)
            for at in path:
                if solution := self.solve(at, {**specs[at].params, **patient(specs[at])}, start):
                    start = solution.coef
                    yield solution

    def solve(self, member: int, params: Mapping[str, Any], start: Array | None) -> Solution | None:
        """Descend from `start`, or from zero as a plain fit does. None if that is not finite."""
        self.training.thread_pool.raise_if_cancelled()
        coef = np.zeros(self.X.shape[1], self.X.dtype) if start is None else start.copy()
        if start is None or self.cross is not None:
            coef, gap, n_iter = self._descend(params, coef, None)
        else:
            gap, n_iter = self._descend_by_parts(params, coef)
        intercept = 0.0 if self.means is None else self.means[1] - self.means[0] @ coef
        if not (np.isfinite(coef).all() and np.isfinite(intercept)):
            return None
        details = {"n_iter_": n_iter, "dual_gap_": self.X.dtype.type(gap / self.weight)}
        return Solution(member, coef, intercept, details, n_iter >= params["max_iter"])

    def _descend_by_parts(self, params: Mapping[str, Any], coef: Array) -> tuple[float, int]:
        """Work on the columns that matter, until no other's slope beats the penalty."""
        l1, _ = penalties(params, self.weight)
        chosen = (coef != 0) | (self._slopes(coef) >= _NEARLY * l1)
        gap, n_iter = 0.0, 0
        while chosen.any():
            coef[chosen], gap, n_iter = self._descend(params, coef[chosen], np.flatnonzero(chosen))
            missed = (self._slopes(coef) > l1) & ~chosen
            if n_iter >= params["max_iter"] or not missed.any():
                break
            chosen |= missed
        return gap, n_iter

    def _slopes(self, coef: Array) -> Array:
        residuals = self.y - self.X @ coef
        if scipy.sparse.issparse(self.X):
            # With an intercept, the weighted residuals then sum to zero, so no mean is left over.
            residuals += 0 if self.means is None else self.means[0] @ coef
            residuals *= 1 if self.row_weights is None else self.row_weights
        slopes: Array = np.abs(self.X.T @ residuals)
        return slopes

    def _descend(
        self, params: Mapping[str, Any], coef: Array, columns: Array | None
    ) -> tuple[Array, float, int]:
        shuffled, generator = params["selection"] == "random", _UNUSED_GENERATOR
        if shuffled:
            seed = params["random_state"]
            generator = np.random.RandomState(self.training.seed if seed is None else seed)
        routine, *data = self._arguments(columns)
        limits = params["max_iter"], params["tol"]
        coef, gap, _, n_iter = routine(
            coef,
            *penalties(params, self.weight),
            *data,
            *limits,
            generator,
            shuffled,
            params["positive"],
        )
        return coef, gap, n_iter

    def _arguments(self, columns: Array | None) -> tuple[Any, ...]:
        """Return the routine for this form of data, and the data on these columns, or on all."""
        if self.cross is not None:
            return _cd_fast.enet_coordinate_descent_gram, self.X, self.cross, self.y
        X = self.X if columns is None else self.X[:, columns]
        if not scipy.sparse.issparse(X):
            return _cd_fast.enet_coordinate_descent, np.asfortranarray(X), self.y
        means = np.zeros(self.X.shape[1]) if self.means is None else self.means[0]
        means = (means if columns is None else means[columns]).astype(X.dtype)
        routine = _cd_fast.sparse_enet_coordinate_descent
        return routine, X.data, X.indices, X.indptr, self.y, self.row_weights, means


def _from_rows(probe: Any, training: Training, precompute: bool) -> Descent:
    """Validate, centre and weigh the rows as the estimator's own ``fit`` does."""
    centred = probe.fit_intercept
    X, y = validate_data(
        probe,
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
    X, y, X_mean, y_mean, _, gram, cross = _pre_fit(
        X, y.astype(X.dtype), None, precompute, centred, not centred, True, weights
    )
    X, y = _set_order(X, y, order="F")
    means = (X_mean, y_mean) if centred else None
    return Descent(X if cross is None else gram, y, len(y), means, training, cross, weights)
