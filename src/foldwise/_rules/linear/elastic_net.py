"""The sharing rule for Lasso and ElasticNet."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.linear_model import ElasticNet

from foldwise._rules.linear.base import (
    LinearGroup,
    LinearRule,
    Solution,
    matches_on_sample,
    stricter_stopping,
)
from foldwise._rules.linear.solvers.active_set import Quadratic
from foldwise._rules.linear.solvers.cholesky import factorise
from foldwise._rules.linear.solvers.coordinate_descent import (
    CoordinateDescent,
    fit_from_zero,
    fit_warm_start,
    l1_l2_penalties,
    regularisation_paths,
    with_more_iterations,
)
from foldwise._rules.linear.solvers.gram import GramSource, Moments, RegressionData
from foldwise._rules.self_check import self_check
from foldwise._utils.typing import Array, MatrixLike
from foldwise.sharing.rule import Fitted, StepAside, Terms, Training, serves_every
from foldwise.sharing.spec import Spec

_SOLVER_PARAMS = ("alpha", "l1_ratio", "max_iter", "random_state", "selection", "tol", "warm_start")
# Rough estimates, which choose the solver for exact=False. The active-set method is used on any
# columns up to the first number, and on strongly correlated ones up to the second. Coordinate
# descent takes the rest: on the Gram matrix up to the third number, and on the rows beyond it.
_ALWAYS_ACTIVE_SET_FEATURES = 80
_MAX_ACTIVE_SET_FEATURES = 500
_MAX_GRAM_FEATURES = 4000
# A column is strongly correlated if those before it explain all but this share of its variance.
_MIN_UNEXPLAINED_VARIANCE = 0.02
# The active-set method runs no coordinate descent, and meets the optimality conditions.
_FIXED_ATTRIBUTES = {"n_iter_": 0, "dual_gap_": 0.0}


class ElasticNetRule(LinearRule):
    """Prepares the rows once for all penalties and, if allowed, follows the path between them."""

    parameters = frozenset({*_SOLVER_PARAMS, "copy_X", "fit_intercept", "positive", "precompute"})

    def inert(self, spec: Spec) -> Sequence[str]:
        """Name ``warm_start``, as each fit starts afresh, and the seed of a cyclic descent."""
        cyclic = spec.params["selection"] == "cyclic"
        return ("warm_start", "random_state") if cyclic else ("warm_start",)

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all that changes the prepared rows or the constraint."""
        params = spec.params
        if params["alpha"] == 0 or params["max_iter"] is None:
            raise StepAside("alpha is zero, or max_iter is None")
        if not isinstance(params["precompute"], bool):
            raise StepAside("it is given a Gram matrix")
        if isinstance(params["random_state"], np.random.RandomState):
            raise StepAside("random_state is a generator")
        return spec.key(_SOLVER_PARAMS)

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "the rows are checked and centred once for every alpha and l1_ratio"

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Name the solver's parameters that vary."""
        work = "one check and centring of the rows" if terms.exact else "one path"
        return serves_every(work, specs, _SOLVER_PARAMS)

    def inexact_gain(self, spec: Spec) -> str:
        """Say what ``exact=False`` adds."""
        return "each alpha would start from the solution for the one before"

    def count_fits(self, specs: Sequence[Spec]) -> int:
        """Count a solve for each spec."""
        return len(specs)

    def depends_on_threads(self, specs: Sequence[Spec], shape: tuple[int, int]) -> bool:
        """Return false: a descent amplifies no rounding, and BLAS's threads only slow it down."""
        return False

    def serve(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Solve from zero if exact, and else along a path."""
        descent_check.require()
        if training.terms.exact:
            return fit_from_zero(specs, training)
        if _gram_is_cheaper(training.X, len(specs)):
            return _fit_from_gram(specs, training)
        return fit_warm_start(specs, training)


def _gram_is_cheaper(X: MatrixLike, n_specs: int) -> bool:
    """Tell whether a Gram matrix costs less than the passes over the rows that it saves."""
    n_rows, n_features = np.shape(X)
    max_features = _MAX_ACTIVE_SET_FEATURES
    if not scipy.sparse.issparse(X):
        max_features = min(max(max_features, 200 * n_specs), _MAX_GRAM_FEATURES)
    return bool(n_features <= max(_ALWAYS_ACTIVE_SET_FEATURES, min(n_rows, max_features)))


def _fit_from_gram(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    source = GramSource(specs[0], training)
    data, moments = source.data, source.moments()
    if data.target_shape or not np.isfinite(moments.products).all():
        raise StepAside("the target has columns, or the squares overflow")
    gram, Xy = np.ascontiguousarray(moments.gram), moments.Xy[:, 0].copy()
    y_squared = moments.products[-1, -1:]
    refit_params: Callable[[Spec], dict[str, Any]] = partial(_converged_params, data)
    if _suits_active_set(gram):
        quadratic = Quadratic(gram, Xy, y_squared[0], bool(specs[0].params["positive"]))
        solutions = _solve_by_active_set(specs, quadratic, moments)
    else:
        # Of the target, the solver reads only its sum of squares.
        means, refit_params = (moments.means[:-1], moments.means[-1]), with_more_iterations
        descent = CoordinateDescent(gram, np.sqrt(y_squared), moments.weight, means, training, Xy)
        solutions = descent.solve_paths(specs)
    if data.dtype == np.float32:
        solutions = (
            solution._replace(
                coef=solution.coef.astype(np.float32), intercept=np.float32(solution.intercept)
            )
            for solution in solutions
        )
    return LinearGroup(specs, data.validator, training, refit_params).batches(solutions)


def _suits_active_set(gram: Array) -> bool:
    """Tell whether the columns are few, or so correlated that coordinate descent is slow."""
    if not _ALWAYS_ACTIVE_SET_FEATURES < len(gram) <= _MAX_ACTIVE_SET_FEATURES:
        return len(gram) <= _ALWAYS_ACTIVE_SET_FEATURES
    return factorise(gram, _MIN_UNEXPLAINED_VARIANCE) is None


def _solve_by_active_set(
    specs: Sequence[Spec], quadratic: Quadratic, moments: Moments
) -> Iterator[Solution]:
    X_mean, y_mean = moments.means[:-1], moments.means[-1]
    for path in regularisation_paths(specs):
        l1s, l2s = np.array([l1_l2_penalties(specs[i].params, moments.weight) for i in path]).T
        for i, coef in quadratic.path(l1s, l2s):
            yield Solution(path[i], coef, y_mean - X_mean @ coef, _FIXED_ATTRIBUTES)


def _converged_params(data: RegressionData, spec: Spec) -> dict[str, Any]:
    """Return the parameters under which the estimator's own fit reaches the minimum."""
    refit_params = stricter_stopping(spec, data.dtype, 1e-10, 1_000_000)
    # On the Gram matrix, so many passes take no longer for many rows than for few.
    if isinstance(data.X, np.ndarray) and data.X.shape[0] > data.X.shape[1]:
        refit_params["precompute"] = True
    return refit_params


@self_check("this scikit-learn runs coordinate descent in another way")
def descent_check() -> bool:
    """Compare a descent from zero with a plain fit."""
    return matches_on_sample(fit_from_zero, ElasticNet(0.05, random_state=0), 3)
