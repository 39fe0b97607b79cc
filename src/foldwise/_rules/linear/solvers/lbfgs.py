"""scikit-learn's L-BFGS fit of a logistic regression, step for step, without its wrappers.

It follows the "lbfgs" branch of ``_logistic_regression_path``.
"""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext

import numpy as np
from scipy.optimize import OptimizeResult

from foldwise._compat.linear import (
    _LOGISTIC_SOLVER_CONVERGENCE_MSG,
    HalfBinomialLoss,
    HalfMultinomialLoss,
    _check_optimize_result,
    _lbfgsb,
    _lbfgsb_py,
)
from foldwise._compat.scipy_blas import scipy_blas_on_one_thread
from foldwise._compat.version import FROM_1_10
from foldwise._rules.common import MAX_SERIAL_DOT
from foldwise._rules.linear.base import LinearGroup, LinearModels, Solution
from foldwise._rules.linear.logistic_data import (
    ClassificationData,
    Penalty,
    classification_data,
    emit_parameter_warnings,
    read_penalty,
    solver_attributes,
    split_intercept,
)
from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import Array
from foldwise.sharing.rule import Fitted, StepAside, Training
from foldwise.sharing.spec import Spec

# SciPy's codes for what its routine wants next, and for why it was stopped.
_NEW_POINT, _EVALUATE, _CONVERGED, _STOPPED = 1, 3, 4, 5
_TOO_MANY_EVALUATIONS, _TOO_MANY_ITERATIONS = 502, 504
# SciPy's default maxcor and maxfun; scikit-learn's maxls, and its ftol in machine epsilons.
_CORRECTIONS, _MAX_EVALUATIONS = 10, 15_000
_MAX_LINE_SEARCH_STEPS, _FACTR = 50, 64.0
# OpenBLAS leaves a matrix product of fewer multiplications to one thread.
_MIN_THREADED_PRODUCT = 200_000


def fit_by_lbfgs(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    """Yield the models that plain fits would give. The specs differ at most in ``max_iter``."""
    data, params = classification_data(specs[0], training), specs[0].params
    if data.X.dtype != np.float64:
        raise StepAside("the data is in single precision")
    objective = _LbfgsObjective(data, read_penalty(params), bool(params["fit_intercept"]))
    run = _LbfgsRun(objective, params["tol"], training.thread_pool)
    group = LinearGroup(specs, data.validator, training)
    # On so few coefficients, SciPy's routine gives the same result on any number of threads.
    limits_threads = training.serial and objective.is_threaded and objective.size < MAX_SERIAL_DOT
    for member in sorted(range(len(specs)), key=lambda i: specs[i].params["max_iter"]):
        emit_parameter_warnings(specs[member])
        max_iter = specs[member].params["max_iter"]
        with scipy_blas_on_one_thread() if limits_threads else nullcontext():
            result = run.advance(max_iter)
        n_iter = _check_optimize_result(
            "lbfgs", result, max_iter, extra_warning_msg=_LOGISTIC_SOLVER_CONVERGENCE_MSG
        )
        attributes = solver_attributes(specs[member].params, data, n_iter)
        coef, intercept = objective.coef_and_intercept(result.x)
        yield LinearModels(group, [Solution(member, coef, intercept, attributes)])


class _LbfgsObjective:
    """The penalised mean loss, rounded as in scikit-learn's ``LinearModelLoss.loss_gradient``."""

    def __init__(self, data: ClassificationData, penalty: Penalty, has_intercept: bool) -> None:
        n_rows, self._n_features = data.X.shape
        self._X, self._X_T, self._weights = data.X, data.X.T, data.weights
        self._targets, self._has_intercept = data.codes.astype(np.float64), has_intercept
        self._total_weight = n_rows if data.weights is None else float(data.weights.sum())
        self._l2_strength = penalty.strength(self._total_weight)
        self._binary = data.n_classes == 2
        self._n_outputs = 1 if self._binary else data.n_classes
        base_loss = (
            HalfBinomialLoss() if self._binary else HalfMultinomialLoss(n_classes=data.n_classes)
        )
        self._loss_gradient = base_loss.closs.loss_gradient
        self._losses = np.empty(n_rows)
        self._pointwise_gradient = np.empty(n_rows if self._binary else (n_rows, data.n_classes))
        self.size = self._n_outputs * (self._n_features + has_intercept)
        self.is_threaded = data.X.size * self._n_outputs > _MIN_THREADED_PRODUCT

    def evaluate(self, point: Array, gradient: Array) -> float:
        """Return the value at `point`, and write its gradient."""
        if not self._binary:
            point, gradient = self._by_class(point), self._by_class(gradient)
        coef, pointwise_gradient = point[..., : self._n_features], self._pointwise_gradient
        raw = self._X @ coef.T
        if self._has_intercept:
            raw += point[..., -1]
        self._loss_gradient(self._targets, raw, self._weights, self._losses, pointwise_gradient, 1)
        flat = coef.ravel(order="C" if FROM_1_10 else "K")
        penalty = 0.5 * self._l2_strength * (flat @ flat)
        value = np.add.reduce(self._losses) / self._total_weight + penalty
        pointwise_gradient /= self._total_weight
        left, right = (
            (self._X_T, pointwise_gradient) if self._binary else (pointwise_gradient.T, self._X)
        )
        # The same product as ``@``, which would hold the GIL for so small a result.
        data_gradient = np.dot(left, right) if isinstance(self._X, np.ndarray) else left @ right
        np.add(data_gradient, self._l2_strength * coef, out=gradient[..., : self._n_features])
        if self._has_intercept:
            gradient[..., -1] = np.add.reduce(pointwise_gradient)
        return float(value)

    def coef_and_intercept(self, point: Array) -> tuple[Array, Array]:
        """Return ``coef_`` and ``intercept_``, laid out as the estimator's."""
        if FROM_1_10 and self._has_intercept and not self._binary:
            point = point.copy()  # The run may go on from it.
            point[-self._n_outputs :] -= point[-self._n_outputs :].mean()
        return split_intercept(self._by_class(point), self._has_intercept)

    def _by_class(self, flat: Array) -> Array:
        return flat.reshape((self._n_outputs, -1), order="F")


class _LbfgsRun:
    """The loop of SciPy's ``_minimize_lbfgsb``, made resumable after an iteration limit."""

    def __init__(
        self, objective: _LbfgsObjective, tol: float, thread_pool: NestedThreadPool
    ) -> None:
        n, m = objective.size, _CORRECTIONS
        self._objective, self._thread_pool = objective, thread_pool
        self._point, self._gradient, self._value = np.zeros(n), np.zeros(n), 0.0
        self._task = np.zeros(2, np.int32)
        self._no_bounds = np.zeros(n), np.zeros(n), np.zeros(n, np.int32)
        work = np.zeros((2 * m + 5) * n + (11 * m + 8) * m), np.zeros(3 * n, np.int32)
        saved = np.zeros(4, np.int32), np.zeros(44, np.int32), np.zeros(29)
        line_task = np.zeros(2, np.int32)
        self._state = _FACTR, tol, *work, self._task, *saved, _MAX_LINE_SEARCH_STEPS, line_task
        self._n_iter = self._n_evaluations = 0
        self._last_point = b""

    def advance(self, max_iter: int) -> OptimizeResult:
        """Return what ``scipy.optimize.minimize`` would, with this limit."""
        while (codes := self._stop_codes(max_iter)) is None:
            self._step()
        limited = self._n_iter >= max_iter or self._n_evaluations > _MAX_EVALUATIONS
        return OptimizeResult(
            x=self._point,
            nit=self._n_iter,
            status=0 if codes[0] == _CONVERGED else 1 if limited else 2,
            message=f"{_lbfgsb_py.status_messages[codes[0]]}: {_lbfgsb_py.task_messages[codes[1]]}",
        )

    def _stop_codes(self, max_iter: int) -> tuple[int, int] | None:
        task, detail = self._task.tolist()
        if task != _NEW_POINT:
            return (task, detail) if task else None
        if self._n_iter >= max_iter:
            return _STOPPED, _TOO_MANY_ITERATIONS
        exhausted = self._n_evaluations > _MAX_EVALUATIONS
        return (_STOPPED, _TOO_MANY_EVALUATIONS) if exhausted else None

    def _step(self) -> None:
        """Run until the routine has a new point, or has finished."""
        self._thread_pool.raise_if_cancelled()
        point, gradient, routine = self._point, self._gradient, _lbfgsb.setulb
        while True:
            routine(_CORRECTIONS, point, *self._no_bounds, self._value, gradient, *self._state)
            if self._task[0] != _EVALUATE:
                break
            self._value = self._objective.evaluate(point, gradient)
            # SciPy does not count a point that is asked for twice running.
            before, self._last_point = self._last_point, point.tobytes()
            self._n_evaluations += before != self._last_point
        self._n_iter += int(self._task[0] == _NEW_POINT)
