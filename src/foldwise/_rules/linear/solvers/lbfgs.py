"""scikit-learn's L-BFGS fit of a logistic regression, step for step, without its wrappers."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from foldwise._compat.linear import (
    _LOGISTIC_SOLVER_CONVERGENCE_MSG,
    COEF_ORDER,
    HalfBinomialLoss,
    HalfMultinomialLoss,
    _check_optimize_result,
    _lbfgsb_py,
)
from foldwise._rules.linear.base import Array, Kin, LinearModels, Solution
from foldwise._rules.linear.logistic_data import Labelled, labelled, read_penalty, warn_of_spelling
from foldwise._utils.threads import NestedThreadPool
from foldwise.sharing.rule import Fitted, StepAside, Training
from foldwise.sharing.spec import Spec

# SciPy's codes for what its routine wants next, and for why it was stopped.
_NEW_POINT, _EVALUATE, _CONVERGED, _STOPPED = 1, 3, 4, 5
_TOO_MANY_EVALUATIONS, _TOO_MANY_ITERATIONS = 502, 504
# SciPy's defaults, and what scikit-learn sets.
_CORRECTIONS, _MOST_EVALUATIONS = 10, 15_000
_LINE_STEPS, _LEAST_PROGRESS = 50, 64.0


def serve_by_lbfgs(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    """Yield the models that plain fits would give. The specs differ at most in ``max_iter``."""
    rows, params = labelled(specs[0], training), specs[0].params
    if rows.X.dtype != np.float64:
        raise StepAside("the data is in single precision")
    loss = _Loss(rows, read_penalty(params).C, bool(params["fit_intercept"]))
    descent = _Descent(loss, params["tol"], training.thread_pool)
    kin = Kin(specs, rows.probe, training.memory)
    for member in sorted(range(len(specs)), key=lambda at: specs[at].params["max_iter"]):
        warn_of_spelling(specs[member])
        max_iter = specs[member].params["max_iter"]
        result = descent.advance(max_iter)
        n_iter = _check_optimize_result(
            "lbfgs", result, max_iter, extra_warning_msg=_LOGISTIC_SOLVER_CONVERGENCE_MSG
        )
        details = {"n_iter_": np.array([n_iter], dtype=np.int32)}
        yield LinearModels(kin, [Solution(member, *loss.split(result.x), details)])


class _Loss:
    """The mean loss with its penalty, by scikit-learn's operations in scikit-learn's order."""

    def __init__(self, rows: Labelled, C: Any, has_intercept: bool) -> None:
        n_rows, self._n_features = rows.X.shape
        self._X, self._X_T, self._weights = rows.X, rows.X.T, rows.weights
        self._targets, self._has_intercept = rows.codes.astype(np.float64), has_intercept
        self._total = n_rows if rows.weights is None else float(rows.weights.sum())
        self._strength = 1.0 / (C * self._total)
        self._binary = rows.n_classes == 2
        self._n_outputs = 1 if self._binary else rows.n_classes
        kind = HalfBinomialLoss() if self._binary else HalfMultinomialLoss(n_classes=rows.n_classes)
        self._pointwise = kind.closs.loss_gradient
        self._losses = np.empty(n_rows)
        self._slopes = np.empty(n_rows if self._binary else (n_rows, rows.n_classes))
        self.size = self._n_outputs * (self._n_features + has_intercept)

    def evaluate(self, point: Array, gradient: Array) -> float:
        """Return the value at `point`, and write its gradient."""
        if not self._binary:
            point, gradient = self._by_class(point), self._by_class(gradient)
        coef, slopes = point[..., : self._n_features], self._slopes
        raw = self._X @ coef.T
        if self._has_intercept:
            raw += point[..., -1]
        self._pointwise(self._targets, raw, self._weights, self._losses, slopes, 1)
        flat = coef.ravel(order="K")
        value = np.add.reduce(self._losses) / self._total + 0.5 * self._strength * (flat @ flat)
        slopes /= self._total
        pulled = self._X_T @ slopes if self._binary else slopes.T @ self._X
        np.add(pulled, self._strength * coef, out=gradient[..., : self._n_features])
        if self._has_intercept:
            gradient[..., -1] = np.add.reduce(slopes)
        return float(value)

    def split(self, point: Array) -> tuple[Array, Array]:
        """Return ``coef_`` and ``intercept_``, laid out as the estimator's."""
        table = self._by_class(point).copy(order=COEF_ORDER)
        if self._has_intercept:
            return table[:, :-1], table[:, -1]
        return table, np.zeros(len(table))

    def _by_class(self, flat: Array) -> Array:
        return flat.reshape((self._n_outputs, -1), order="F")


class _Descent:
    """One run of SciPy's routine, which can be taken up again after an iteration limit."""

    def __init__(self, loss: _Loss, tol: float, thread_pool: NestedThreadPool) -> None:
        n, m = loss.size, _CORRECTIONS
        self._loss, self._thread_pool = loss, thread_pool
        self._point, self._gradient, self._value = np.zeros(n), np.zeros(n), 0.0
        self._task = np.zeros(2, np.int32)
        self._no_bounds = np.zeros(n), np.zeros(n), np.zeros(n, np.int32)
        work = np.zeros((2 * m + 5) * n + (11 * m + 8) * m), np.zeros(3 * n, np.int32)
        saved = np.zeros(4, np.int32), np.zeros(44, np.int32), np.zeros(29)
        line_task = np.zeros(2, np.int32)
        self._state = _LEAST_PROGRESS, tol, *work, self._task, *saved, _LINE_STEPS, line_task
        self._n_iter = self._n_evaluations = 0
        self._evaluated = b""

    def advance(self, max_iter: int) -> Any:
        """Return what ``scipy.optimize.minimize`` would, with this limit."""
        while (ending := self._ending(max_iter)) is None:
            self._step()
        limited = self._n_iter >= max_iter or self._n_evaluations > _MOST_EVALUATIONS
        return OptimizeResult(
            x=self._point,
            nit=self._n_iter,
            status=0 if ending[0] == _CONVERGED else 1 if limited else 2,
            message=f"{_lbfgsb_py.status_messages[ending[0]]}: "
            f"{_lbfgsb_py.task_messages[ending[1]]}",
        )

    def _ending(self, max_iter: int) -> tuple[int, int] | None:
        task, detail = self._task.tolist()
        if task != _NEW_POINT:
            return (task, detail) if task else None
        if self._n_iter >= max_iter:
            return _STOPPED, _TOO_MANY_ITERATIONS
        spent = self._n_evaluations > _MOST_EVALUATIONS
        return (_STOPPED, _TOO_MANY_EVALUATIONS) if spent else None

    def _step(self) -> None:
        """Run until the routine has a new point, or has finished."""
        self._thread_pool.raise_if_cancelled()
        point, gradient, routine = self._point, self._gradient, _lbfgsb_py._lbfgsb.setulb
        while True:
            routine(_CORRECTIONS, point, *self._no_bounds, self._value, gradient, *self._state)
            if self._task[0] != _EVALUATE:
                break
            self._value = self._loss.evaluate(point, gradient)
            # SciPy does not count a point that is asked for twice running.
            before, self._evaluated = self._evaluated, point.tobytes()
            self._n_evaluations += before != self._evaluated
        self._n_iter += int(self._task[0] == _NEW_POINT)
