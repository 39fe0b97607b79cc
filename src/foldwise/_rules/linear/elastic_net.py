"""The sharing rule for Lasso and ElasticNet."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.linear_model import ElasticNet

from foldwise._rules.linear.base import Array, Kin, LinearRule, Solution, reproduces, tightened
from foldwise._rules.linear.solvers.active_set import Quadratic
from foldwise._rules.linear.solvers.cholesky import factorise
from foldwise._rules.linear.solvers.coordinate_descent import (
    Descent,
    paths,
    patient,
    penalties,
    serve_from_zero,
    serve_warmly,
)
from foldwise._rules.linear.solvers.gram import Moments, Source, Table
from foldwise.sharing.rule import Fitted, StepAside, Terms, Training, serves_every
from foldwise.sharing.spec import Spec

_SOLVING = ("alpha", "l1_ratio", "max_iter", "random_state", "selection", "tol", "warm_start")
# Linear systems beat coordinate descent always, on correlated columns, and never, up to these.
_FEW_FEATURES, _SOME_FEATURES, _MANY_FEATURES = 80, 500, 4000
# The share of a column's variance that those before it must leave unexplained.
_LEAST_NOVELTY = 0.02
# No coordinate descent has run, and the conditions for a minimum hold.
_DETAILS = {"n_iter_": 0, "dual_gap_": 0.0}


class ElasticNetRule(LinearRule):
    """Prepares the rows once for all penalties and, if allowed, follows the path between them."""

    parameters = frozenset({*_SOLVING, "copy_X", "fit_intercept", "positive", "precompute"})

    def inert(self, spec: Spec) -> Sequence[str]:
        """Name ``warm_start``, as every fit is a first, and the seed of a cyclic descent."""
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
        return spec.key(_SOLVING)

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "the rows are checked and centred once for every alpha and l1_ratio"

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Name the solver's parameters that vary."""
        work = "one check and centring of the rows" if terms.exact else "one path"
        return serves_every(work, specs, _SOLVING)

    def inexact_gain(self, spec: Spec) -> str:
        """Say what ``exact=False`` adds."""
        return "each alpha would start from the solution for the one before"

    def count_fits(self, specs: Sequence[Spec]) -> int:
        """Count a solve for each spec."""
        return len(specs)

    def serve(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Solve from zero if exact, and else along a path."""
        if not _proven():
            raise StepAside("this scikit-learn runs coordinate descent in another way")
        if training.terms.exact:
            return serve_from_zero(specs, training)
        if _gram_pays(training.X, len(specs)):
            return _serve_from_moments(specs, training)
        return serve_warmly(specs, training)


def _gram_pays(X: Any, n_specs: int) -> bool:
    """Tell whether a Gram matrix costs less than the passes over the rows that it saves."""
    n_rows, n_features = np.shape(X)
    most = _SOME_FEATURES
    if not scipy.sparse.issparse(X):
        most = min(max(most, 200 * n_specs), _MANY_FEATURES)
    return bool(n_features <= max(_FEW_FEATURES, min(n_rows, most)))


def _serve_from_moments(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    source = Source(specs[0], training)
    table, moments = source.table, source.moments()
    if table.target_shape or not np.isfinite(moments.products).all():
        raise StepAside("the target has columns, or the squares overflow")
    gram, cross = np.ascontiguousarray(moments.gram), moments.cross[:, 0].copy()
    squares = moments.products[-1, -1:]
    changes: Callable[[Spec], dict[str, Any]] = partial(_converging, table)
    if _suits_active_set(gram):
        quadratic = Quadratic(gram, cross, squares[0], bool(specs[0].params["positive"]))
        solutions = _by_active_set(specs, quadratic, moments)
    else:
        # Of the target, the solver reads only its sum of squares.
        means, changes = (moments.means[:-1], moments.means[-1]), patient
        descent = Descent(gram, np.sqrt(squares), moments.weight, means, training, cross)
        solutions = descent.follow(specs)
    if table.dtype == np.float32:
        solutions = (
            each._replace(coef=each.coef.astype(np.float32), intercept=np.float32(each.intercept))
            for each in solutions
        )
    return Kin(specs, table.probe, training.memory, changes).batches(solutions)


def _suits_active_set(gram: Array) -> bool:
    """Tell whether columns are few, or some so nearly depend on others that descent crawls."""
    if not _FEW_FEATURES < len(gram) <= _SOME_FEATURES:
        return len(gram) <= _FEW_FEATURES
    return factorise(gram, _LEAST_NOVELTY) is None


def _by_active_set(
    specs: Sequence[Spec], quadratic: Quadratic, moments: Moments
) -> Iterator[Solution]:
    X_mean, y_mean = moments.means[:-1], moments.means[-1]
    for path in paths(specs):
        l1s, l2s = np.array([penalties(specs[at].params, moments.weight) for at in path]).T
        for at, coef in quadratic.path(l1s, l2s):
            yield Solution(path[at], coef, y_mean - X_mean @ coef, _DETAILS)


def _converging(table: Table, spec: Spec) -> dict[str, Any]:
    """Return the parameters under which the estimator's own fit reaches the minimum."""
    changes = tightened(spec, table.dtype, 1e-10, 1_000_000)
    # On the Gram matrix, so many passes take no longer for many rows than for few.
    if isinstance(table.X, np.ndarray) and table.X.shape[0] > table.X.shape[1]:
        changes["precompute"] = True
    return changes


@cache
def _proven() -> bool:
    return reproduces(serve_from_zero, ElasticNet(0.05, random_state=0), 3)
