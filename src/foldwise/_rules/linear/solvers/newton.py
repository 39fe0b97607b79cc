"""A logistic regression's regularisation path, from small C to large, by Newton's method."""

import math

import numpy as np

from foldwise._rules.linear.logistic_data import ClassificationData
from foldwise._rules.linear.solvers.active_set import Quadratic
from foldwise._rules.linear.solvers.cholesky import DAMPING, factorise, solve_factored
from foldwise._rules.linear.solvers.logistic_loss import DesignMatrix, Iterate, LogisticLoss
from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import Array

_MAX_STEPS = 100
_MAX_HALVINGS = 40
# Newton's method may stop after a step whose predicted decrease is below this share of the
# objective. It converges quadratically, so far less is then left.
_FINAL_DECREASE = 1e-6
# A decrease below this share is lost in the objective's rounding.
_ROUNDING_DECREASE = 1e-14
# Conjugate gradients (CG) stop at this share of the squared residual, or after so many iterations.
_CG_RTOL = 1e-2
_MAX_CG_ITERATIONS = 200
# With many columns, most directions have only the penalty's curvature, so the diagonal
# preconditioner gives the loss this small a weight.
_DIAGONAL_SHARE = 0.1
# The Hessian's diagonal blocks are not computed if they would hold more values than this.
_MAX_BLOCK_VALUES = 1 << 23
# Rough estimates, in CG iterations. The first decides whether the whole Hessian is cheap enough to
# solve every step directly; the second, whether the first step already computes its blocks.
_MAX_DIRECT_COST, _MAX_INITIAL_BLOCKS_COST = 3.0, 12.0


class NewtonPath:
    """Minima for one set of rows and one ``l1_ratio``, each found from those before.

    Parameters
    ----------
    constant : float
        The value of the intercept's column; zero for no intercept.
    free_intercept : bool
        Whether there is an intercept that is not penalised.
    """

    def __init__(
        self,
        data: ClassificationData,
        l1_ratio: float,
        constant: float,
        free_intercept: bool,
        thread_pool: NestedThreadPool,
    ) -> None:
        self._design = DesignMatrix(data.X, constant, free_intercept)
        self._loss = LogisticLoss(self._design, data)
        self._step_solver = NewtonStepSolver(self._loss)
        self._l1_ratio, self._constant, self._thread_pool = l1_ratio, constant, thread_pool
        self._penalised = np.ones(self._design.shape[1])
        self._penalised[-1] = not free_intercept
        self._l1 = self._l2 = self._penalised
        self._initial = self._loss.initial_iterate(free_intercept)
        self._last_minima: list[tuple[float, Iterate]] = []

    def solve(self, C: float, tol: float) -> tuple[Array, Array, int] | None:
        """Return the coefficients, the intercepts and the number of steps, or None on failure."""
        strength = self._penalised / (C * self._loss.total_weight)
        self._l1, self._l2 = self._l1_ratio * strength, (1 - self._l1_ratio) * strength
        try:
            with np.errstate(all="ignore"):
                found = self._minimise(self._warm_start(math.log(C)), tol)
        except np.linalg.LinAlgError:
            return None
        if found is None:
            return None
        point, n_steps = found
        self._last_minima = [*self._last_minima[-1:], (math.log(C), point)]
        if not self._constant:
            return point.coef, np.zeros(len(point.coef)), n_steps
        intercept = point.coef[:, -1] * self._constant - point.coef @ self._design.means
        return point.coef[:, :-1], intercept - intercept.mean() * (len(intercept) > 1), n_steps

    def _warm_start(self, log_C: float) -> Iterate:
        """Return the last minimum or, if better, a linear extrapolation from the last two."""
        if len(self._last_minima) < 2:
            return self._last_minima[-1][1] if self._last_minima else self._initial
        (older_log_C, older), (last_log_C, last) = self._last_minima
        ratio = (
            (log_C - last_log_C) / (last_log_C - older_log_C) if last_log_C > older_log_C else 0.0
        )
        coef = last.coef + ratio * (last.coef - older.coef)
        if self._l1_ratio:
            coef[(coef * last.coef <= 0) & (self._l1 > 0)] = 0
        extrapolated = self._loss.evaluate(coef, self._design.scores(coef))
        return extrapolated if self._objective(extrapolated) < self._objective(last) else last

    def _minimise(self, point: Iterate, tol: float) -> tuple[Iterate, int] | None:
        value, is_near = self._objective(point), False
        for n_steps in range(_MAX_STEPS):
            self._thread_pool.raise_if_cancelled()
            gradient = self._loss.gradient(point) + self._l2 * point.coef
            if is_near and self._max_gradient(point, gradient) <= tol:
                return point, n_steps
            step, score_change, solved = self._step(point, gradient, value)
            decrease = -np.vdot(gradient, step)
            if self._l1_ratio:
                decrease += ((np.abs(point.coef) - np.abs(point.coef + step)) @ self._l1).sum()
            if solved and abs(decrease) <= _ROUNDING_DECREASE * value:
                last = self._loss.evaluate(point.coef + step, point.scores + score_change)
                return last, n_steps + 1
            is_near = solved and decrease <= _FINAL_DECREASE * value
            found = self._line_search(point, step, score_change, value, decrease)
            if found is None:
                return (point, n_steps) if is_near else None
            point, value = found
        return None

    def _step(self, point: Iterate, gradient: Array, value: float) -> tuple[Array, Array, bool]:
        if not self._l1_ratio:
            return self._step_solver.step(point, gradient, self._l2)
        n_outputs, start = len(gradient), point.coef.ravel()
        hessian = self._loss.hessian(point)
        hessian.flat[:: len(hessian) + 1] += np.tile(self._l2, n_outputs)
        model = Quadratic(hessian, hessian @ start - gradient.ravel(), value)
        target = model.minimise(np.tile(self._l1, n_outputs), 0.0, start)
        if target is None:
            raise np.linalg.LinAlgError("the Hessian is singular")
        step = (target - start).reshape(gradient.shape)
        return step, self._design.scores(step), True

    def _line_search(
        self, point: Iterate, step: Array, score_change: Array, value: float, decrease: float
    ) -> tuple[Iterate, float] | None:
        """Halve the step until it meets Armijo's condition of sufficient decrease."""
        for _ in range(_MAX_HALVINGS if decrease > 0 else 0):
            trial = self._loss.evaluate(point.coef + step, point.scores + score_change)
            reached = self._objective(trial)
            if reached <= value - 1e-2 * decrease:
                return trial, reached
            step, score_change, decrease = step / 2, score_change / 2, decrease / 2
        return None

    def _objective(self, point: Iterate) -> float:
        value = point.loss + np.vdot(point.coef, self._l2 * point.coef) / 2
        return float(value + (np.abs(point.coef) @ self._l1).sum() if self._l1_ratio else value)

    def _max_gradient(self, point: Iterate, gradient: Array) -> float:
        """Return what ``tol`` limits: the gradient's largest entry, for the uncentred columns."""
        if self._l1_ratio:
            subgradient = np.clip(-gradient, -self._l1, self._l1)
            gradient = gradient + np.where(point.coef, np.sign(point.coef) * self._l1, subgradient)
        return float(np.abs(gradient + gradient[:, -1:] * self._design.means).max())


class NewtonStepSolver:
    """Solves for Newton steps under an L2 penalty: directly, or by preconditioned CG.

    The preconditioner is at first the Hessian's diagonal. Whenever the CG iterations since it was
    made have cost as much as a new one, it is replaced by the Hessian's diagonal blocks, one for
    each output. Costs are counted, never timed, so that results repeat.
    """

    def __init__(self, loss: LogisticLoss) -> None:
        self._loss = loss
        n_outputs = loss.n_outputs
        self._blocks_cost = _cost_of_blocks(loss)
        hessian_cost = self._blocks_cost * (n_outputs + 1) / 2
        self.is_direct = hessian_cost <= _MAX_DIRECT_COST * min(n_outputs, 4)
        self._cost_since_blocks = (
            self._blocks_cost if self._blocks_cost <= _MAX_INITIAL_BLOCKS_COST else 0.0
        )
        self._blocks: list[Array] = []
        self._factors: list[Array] = []
        self._factored_for: Array | None = None

    def step(self, point: Iterate, gradient: Array, l2: Array) -> tuple[Array, Array, bool]:
        """Return the step, its change to the scores, and whether it was solved for in full."""
        loss, design = self._loss, self._loss.design
        if self.is_direct:
            factor = _factorise_damped(loss.hessian(point), np.tile(l2, len(gradient)))
            step = _centre_over_classes(
                -solve_factored(factor, gradient.ravel()).reshape(gradient.shape)
            )
            return step, design.scores(step), True
        curvature = loss.curvature(point)
        new_blocks = self._cost_since_blocks >= self._blocks_cost
        if new_blocks:
            self._blocks = [design.gram(weights) for weights in curvature]
            self._cost_since_blocks = 0.0
        if new_blocks or l2 is not self._factored_for:
            self._factors = [_factorise_damped(block, l2) for block in self._blocks]
            self._factored_for = l2
        if new_blocks and len(gradient) == 1:
            step = self._precondition(-gradient, None)
            return step, design.scores(step), True
        return self._conjugate_gradients(point, curvature, -gradient, l2)

    def _conjugate_gradients(
        self, point: Iterate, curvature: Array, residual: Array, l2: Array
    ) -> tuple[Array, Array, bool]:
        loss = self._loss
        diagonal = None
        if not self._factors:
            diagonal = _DIAGONAL_SHARE * loss.design.gram_diagonals(curvature) + l2
        step, score_change = np.zeros_like(residual), np.zeros_like(point.scores)
        direction = self._precondition(residual, diagonal)
        residual_norm = np.vdot(residual, direction)
        goal = _CG_RTOL * residual_norm
        for _ in range(int(min(_MAX_CG_ITERATIONS, 2 * self._blocks_cost + 10))):
            direction_scores = loss.design.scores(direction)
            hessian_direction = (
                loss.hessian_product(point, curvature, direction_scores) + l2 * direction
            )
            direction_curvature = np.vdot(direction, hessian_direction)
            if not direction_curvature > 0:
                break
            length = residual_norm / direction_curvature
            step += length * direction
            score_change += length * direction_scores
            residual -= length * hessian_direction
            preconditioned = self._precondition(residual, diagonal)
            residual_norm, previous_norm = np.vdot(residual, preconditioned), residual_norm
            if residual_norm <= goal:
                break
            self._cost_since_blocks += 1
            direction = preconditioned + residual_norm / previous_norm * direction
        return step, score_change, bool(residual_norm <= goal)

    def _precondition(self, residual: Array, diagonal: Array | None) -> Array:
        if diagonal is not None:
            return _centre_over_classes(residual / diagonal)
        pairs = zip(self._factors, residual, strict=True)
        return _centre_over_classes(
            np.array([solve_factored(factor, rhs) for factor, rhs in pairs])
        )


def _cost_of_blocks(loss: LogisticLoss) -> float:
    """Return what the Hessian's blocks cost in CG iterations, from rough times in nanoseconds."""
    design, n_outputs = loss.design, loss.n_outputs
    (n_rows, width), n_values = design.shape, design.n_values
    if n_outputs * width**2 > _MAX_BLOCK_VALUES:
        return np.inf
    if design.is_dense:
        gram, product = n_values * (1.2 + width / 25), n_values * (0.5 + n_outputs / 8)
    else:
        gram, product = 2e5 + 5 * n_values**2 / n_rows, 3e4 + n_values * (1.5 + n_outputs)
    return float(
        n_outputs * (1e4 + gram + width**3 / 50) / (3e4 + product + 3 * n_outputs * n_rows)
    )


def _factorise_damped(hessian: Array, l2: Array) -> Array:
    system = hessian.copy()
    diagonal = system.reshape(-1)[:: len(system) + 1]
    diagonal += DAMPING * diagonal + l2
    factor = factorise(system)
    if factor is None:
        raise np.linalg.LinAlgError("the Hessian is singular")
    return factor


def _centre_over_classes(step: Array) -> Array:
    """Remove what all classes have in common: it changes no probability, and adds penalty."""
    if len(step) > 1:
        step -= step.sum(axis=0) / len(step)
    return step
