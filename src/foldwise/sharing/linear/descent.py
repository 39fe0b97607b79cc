"""scikit-learn's coordinate descent, on rows that are validated and centred once."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils.validation import validate_data

from foldwise.sharing.linear._private import (
    check_weights,
    coordinate_descent,
    prepare_descent,
    set_order,
)
from foldwise.sharing.linear.family import blank
from foldwise.sharing.linear.models import Array, Kin, Solution
from foldwise.sharing.rule import Fitted, StepAside, Training
from foldwise.sharing.spec import Spec

# The solver takes a seed from it, which cyclic descent never uses.
_UNUSED_GENERATOR = np.random.RandomState(0)
# A cold start, as in the refit, needs more passes than the warm ones that gave the scores.
_PATIENCE = 10
_MOST_GRAM_FEATURES = 4000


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
    problem = _Problem(specs[0], training, specs[0].params["precompute"])
    solutions = (problem.solve(at, spec.params, None) for at, spec in enumerate(specs))
    return Kin(specs, problem.probe, problem.n_rows).batches(filter(None, solutions))


def serve_warmly(specs: Sequence[Spec], training: Training, n_features: int) -> Iterator[Fitted]:
    """Yield models that each start from the one before, and stop at their own ``tol``."""
    gram_pays = len(specs) > 3 and n_features <= _MOST_GRAM_FEATURES
    problem = _Problem(specs[0], training, gram_pays and "auto")

    def changes(spec: Spec) -> dict[str, Any]:
        return {"max_iter": _PATIENCE * spec.params["max_iter"]}

    def solutions() -> Iterator[Solution]:
        for path in paths(specs):
            start = None
            for at in path:
                params = {**specs[at].params, **changes(specs[at])}
                if solution := problem.solve(at, params, start):
                    start = solution.coef
                    yield solution

    return Kin(specs, problem.probe, problem.n_rows, changes).batches(solutions())


class _Problem:
    """One fold, in the form that the solver takes."""

    def __init__(self, spec: Spec, training: Training, precompute: bool | str) -> None:
        self.probe, self._training = blank(spec), training
        centred = self.probe.fit_intercept
        X, y = validate_data(
            self.probe,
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
        self.n_rows, weights = len(y), training.fit_params.get("sample_weight")
        self._weights = None
        if weights is not None and not isinstance(weights, Number):
            weights = check_weights(weights, X, dtype=X.dtype)
            self._weights = weights * (self.n_rows / weights.sum())
        X, y, self._X_mean, self._y_mean, _, self._gram, self._cross = prepare_descent(
            X, y.astype(X.dtype), None, precompute, centred, not centred, True, self._weights
        )
        self._X, self._y = set_order(X, y, order="F")

    def solve(self, member: int, params: Mapping[str, Any], start: Array | None) -> Solution | None:
        """Descend from `start`, or from zero. None if the result is not finite."""
        self._training.crew.check()
        X, shuffled = self._X, params["selection"] == "random"
        generator = _UNUSED_GENERATOR
        if shuffled:
            seed = params["random_state"]
            generator = np.random.RandomState(self._training.seed if seed is None else seed)
        if scipy.sparse.issparse(X):
            descend = coordinate_descent.sparse_enet_coordinate_descent
            data: tuple[Any, ...] = (X.data, X.indices, X.indptr, self._y)
            data += (self._weights, self._X_mean.astype(X.dtype))
        elif isinstance(self._gram, np.ndarray):
            descend = coordinate_descent.enet_coordinate_descent_gram
            data = self._gram, self._cross, self._y
        else:
            descend, data = coordinate_descent.enet_coordinate_descent, (X, self._y)
        coef, gap, _, n_iter = descend(
            np.zeros(X.shape[1], X.dtype) if start is None else start.copy(),
            *penalties(params, self.n_rows),
            *data,
            params["max_iter"],
            params["tol"],
            generator,
            shuffled,
            params["positive"],
        )
        intercept = self._y_mean - self._X_mean @ coef if self.probe.fit_intercept else 0.0
        if not (np.isfinite(coef).all() and np.isfinite(intercept)):
            return None
        details = {"n_iter_": n_iter, "dual_gap_": X.dtype.type(gap / self.n_rows)}
        return Solution(member, coef, intercept, details, n_iter >= params["max_iter"])
