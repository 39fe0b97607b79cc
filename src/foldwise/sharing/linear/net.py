"""The sharing rule for Lasso and ElasticNet."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.linear_model import ElasticNet

from foldwise.sharing.linear.active_set import Quadratic
from foldwise.sharing.linear.descent import paths, penalties, serve_from_zero, serve_warmly
from foldwise.sharing.linear.family import LinearRule, count_columns, reproduces, tightened
from foldwise.sharing.linear.models import Kin, Solution
from foldwise.sharing.linear.moments import Table
from foldwise.sharing.linear.source import Source
from foldwise.sharing.rule import Fitted, StepAside, Terms, Training
from foldwise.sharing.spec import Spec

_SOLVING = ("alpha", "l1_ratio", "max_iter", "random_state", "selection", "tol", "warm_start")
# With more features, a linear system costs more than coordinate descent from a warm start.
_MOST_FEATURES = 500
# No coordinate descent has run, and the conditions for a minimum hold.
_DETAILS = {"n_iter_": 0, "dual_gap_": 0.0}


class ElasticNetRule(LinearRule):
    """Prepares the rows once for all penalties and, if allowed, follows the path between them."""

    parameters = frozenset({*_SOLVING, "copy_X", "fit_intercept", "positive", "precompute"})

    def inert(self, spec: Spec) -> Sequence[str]:
        """Name ``warm_start``, as every fit is a first, and the seed of a cyclic descent."""
        return ("warm_start",) + ("random_state",) * (spec.params["selection"] == "cyclic")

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

    def inexact_gain(self, spec: Spec) -> str:
        """Say what ``exact=False`` adds."""
        return "each alpha would start from the solution for the one before"

    def count_fits(self, specs: Sequence[Spec]) -> int:
        """Count a solve for each spec."""
        return len(specs)

    def serve(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Solve from zero if exact, and else along a path."""
        n_features = 0 if training.terms.exact else count_columns(training.X)
        if 0 < n_features <= _MOST_FEATURES:
            return _serve_from_moments(specs, training)
        if not _proven():
            raise StepAside("this scikit-learn runs coordinate descent in another way")
        if training.terms.exact:
            return serve_from_zero(specs, training)
        return serve_warmly(specs, training, n_features)


def _serve_from_moments(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    source = Source(specs[0], training)
    table = source.table
    if table.target_shape:
        raise StepAside("the target has columns")
    moments = source.moments()
    gram, size = np.ascontiguousarray(moments.gram), moments.products[-1, -1]
    quadratic = Quadratic(gram, moments.cross[:, 0], size, bool(specs[0].params["positive"]))

    def solutions() -> Iterator[Solution]:
        for path in paths(specs):
            training.crew.check()
            l1s, l2s = np.array([penalties(specs[at].params, moments.weight) for at in path]).T
            solved = dict(quadratic.path(l1s, l2s))
            coefs = np.array([*solved.values()]).reshape(len(solved), len(gram))
            intercepts = (moments.means[-1] - coefs @ moments.means[:-1]).astype(table.dtype)
            for at, *model in zip(solved, coefs.astype(table.dtype), intercepts, strict=True):
                yield Solution(path[at], model[0], model[1], _DETAILS)

    kin = Kin(specs, table.probe, source.shape[0], partial(_converging, table))
    return kin.batches(solutions()) if np.isfinite(moments.products).all() else iter(())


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
