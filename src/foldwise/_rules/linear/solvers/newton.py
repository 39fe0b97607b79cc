"""Follows a logistic regression's minimum from strong penalties to weak, by Newton's method."""

import math

import numpy as np

from foldwise._rules.linear.base import Array
from foldwise._rules.linear.logistic_data import Labelled
from foldwise._rules.linear.solvers.active_set import Quadratic
from foldwise._rules.linear.solvers.cholesky import DAMPING, factorise, substitute
from foldwise._rules.linear.solvers.logistic_loss import Design, Likelihood, Point
from foldwise._utils.threads import NestedThreadPool

_MOST_STEPS = 100
_MOST_HALVINGS = 40
# The last step is one that promises less than this share of the objective; far less is then left.
_LAST_GAIN = 1e-6
# A gain below this share is lost in the objective's rounding.
_NOISE = 1e-14
# Conjugate gradients stop at this share of the squared residual, or after so many rounds.
_RESIDUAL = 1e-2
_MOST_ROUNDS = 200
# With many columns, most directions feel only the penalty, so the guide leans towards it.
_DIAGONAL_SHARE = 0.1
_MOST_BLOCK_VALUES = 1 << 23
# Costs are in rounds of conjugate gradients. Up to these, every step, or the first, has a Hessian.
_ALWAYS_WORTH, _WORTH_AT_ONCE = 3.0, 12.0


class Path:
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
        rows: Labelled,
        l1_ratio: float,
        constant: float,
        free_intercept: bool,
        thread_pool: NestedThreadPool,
    ) -> None:
        self._design = Design(rows.X, constant, free_intercept)
        self._likelihood = Likelihood(self._design, rows)
        self._stepper = Stepper(self._likelihood)
        self._l1_ratio, self._constant, self._thread_pool = l1_ratio, constant, thread_pool
        self._penalised = np.ones(self._design.shape[1])
        self._penalised[-1] = not free_intercept
        self._l1 = self._l2 = self._penalised
        self._origin = self._likelihood.origin(free_intercept)
        self._trail: list[tuple[float, Point]] = []

    def solve(self, C: float, tol: float) -> tuple[Array, Array, int] | None:
        """Return the coefficients, the intercepts and the number of steps, or None if stuck."""
        strength = self._penalised / (C * self._likelihood.total)
        self._l1, self._l2 = self._l1_ratio * strength, (1 - self._l1_ratio) * strength
        try:
            with np.errstate(all="ignore"):
                found = self._descend(self._start(math.log(C)), tol)
        except np.linalg.LinAlgError:
            return None
        if found is None:
            return None
        point, n_steps = found
        self._trail = [*self._trail[-1:], (math.log(C), point)]
        if not self._constant:
            return point.coef, np.zeros(len(point.coef)), n_steps
        intercept = point.coef[:, -1] * self._constant - point.coef @ self._design.means
        return point.coef[:, :-1], intercept - intercept.mean() * (len(intercept) > 1), n_steps

    def _start(self, position: float) -> Point:
        """Return the last minimum or, if better, the line through the last two carried on."""
        if len(self._trail) < 2:
            return self._trail[-1][1] if self._trail else self._origin
        (earlier, older), (later, last) = self._trail
        reach = (position - later) / (later - earlier) if later > earlier else 0.0
        coef = last.coef + reach * (last.coef - older.coef)
        if self._l1_ratio:
            coef[(coef * last.coef <= 0) & (self._l1 > 0)] = 0
        ahead = self._likelihood.at(coef, self._design.scores(coef))
        return ahead if self._objective(ahead) < self._objective(last) else last

    def _descend(self, point: Point, tol: float) -> tuple[Point, int] | None:
        value, is_near = self._objective(point), False
        for n_steps in range(_MOST_STEPS):
            self._thread_pool.raise_if_cancelled()
            gradient = self._likelihood.gradient(point) + self._l2 * point.coef
            if is_near and self._steepest(point, gradient) <= tol:
                return point, n_steps
            step, change, solved = self._step(point, gradient, value)
            gain = -np.vdot(gradient, step)
            if self._l1_ratio:
                gain += ((np.abs(point.coef) - np.abs(point.coef + step)) @ self._l1).sum()
            if solved and abs(gain) <= _NOISE * value:
                return self._likelihood.at(point.coef + step, point.scores + change), n_steps + 1
            is_near = solved and gain <= _LAST_GAIN * value
            found = self._search_line(point, step, change, value, gain)
            if found is None:
                return (point, n_steps) if is_near else None
            point, value = found
        return None

    def _step(self, point: Point, gradient: Array, value: float) -> tuple[Array, Array, bool]:
        if not self._l1_ratio:
            return self._stepper.step(point, gradient, self._l2)
        count, start = len(gradient), point.coef.ravel()
        hessian = self._likelihood.hessian(point)
        hessian.flat[:: len(hessian) + 1] += np.tile(self._l2, count)
        model = Quadratic(hessian, hessian @ start - gradient.ravel(), value)
        target = model.minimise(np.tile(self._l1, count), 0.0, start)
        if target is None:
            raise np.linalg.LinAlgError("the Hessian is singular")
        step = (target - start).reshape(gradient.shape)
        return step, self._design.scores(step), True

    def _search_line(
        self, point: Point, step: Array, change: Array, value: float, gain: float
    ) -> tuple[Point, float] | None:
        """Halve the step until it brings a fair share of the gain that it promises."""
        for _ in range(_MOST_HALVINGS if gain > 0 else 0):
            trial = self._likelihood.at(point.coef + step, point.scores + change)
            reached = self._objective(trial)
            if reached <= value - 1e-2 * gain:
                return trial, reached
            step, change, gain = step / 2, change / 2, gain / 2
        return None

    def _objective(self, point: Point) -> float:
        value = point.loss + np.vdot(point.coef, self._l2 * point.coef) / 2
        return float(value + (np.abs(point.coef) @ self._l1).sum() if self._l1_ratio else value)

    def _steepest(self, point: Point, gradient: Array) -> float:
        """Return what ``tol`` limits: the largest slope, for the columns as they were given."""
        if self._l1_ratio:
            held = np.clip(-gradient, -self._l1, self._l1)
            gradient = gradient + np.where(point.coef, np.sign(point.coef) * self._l1, held)
        return float(np.abs(gradient + gradient[:, -1:] * self._design.means).max())


class Stepper:
    """Solves for each step directly, or by conjugate gradients with an older Hessian as guide.

    The guide is at first the diagonal. Whenever the rounds since the last guide have cost as much
    as a new one, each output's own block of the Hessian is worked out. Costs are counted, never
    timed, so that results repeat.
    """

    def __init__(self, likelihood: Likelihood) -> None:
        self._likelihood = likelihood
        count = likelihood.n_outputs
        self._cost = _cost_of_blocks(likelihood)
        self.is_direct = self._cost * (count + 1) / 2 <= _ALWAYS_WORTH * min(count, 4)
        self._spent = self._cost if self._cost <= _WORTH_AT_ONCE else 0.0
        self._blocks: list[Array] = []
        self._factors: list[Array] = []
        self._factored_for: Array | None = None

    def step(self, point: Point, gradient: Array, l2: Array) -> tuple[Array, Array, bool]:
        """Return the step, its change to the scores, and whether it was solved for in full."""
        likelihood, design = self._likelihood, self._likelihood.design
        if self.is_direct:
            factor = _factor(likelihood.hessian(point), np.tile(l2, len(gradient)))
            step = _balanced(-substitute(factor, gradient.ravel()).reshape(gradient.shape))
            return step, design.scores(step), True
        curvature = likelihood.curvature(point)
        renewed = self._spent >= self._cost
        if renewed:
            self._blocks, self._spent = [design.gram(each) for each in curvature], 0.0
        if renewed or l2 is not self._factored_for:
            self._factors, self._factored_for = [_factor(each, l2) for each in self._blocks], l2
        if renewed and len(gradient) == 1:
            step = self._guide(-gradient, None)
            return step, design.scores(step), True
        return self._iterate(point, curvature, -gradient, l2)

    def _iterate(
        self, point: Point, curvature: Array, residual: Array, l2: Array
    ) -> tuple[Array, Array, bool]:
        likelihood = self._likelihood
        diagonal = None
        if not self._factors:
            diagonal = _DIAGONAL_SHARE * likelihood.design.diagonals(curvature) + l2
        step, change = np.zeros_like(residual), np.zeros_like(point.scores)
        direction = self._guide(residual, diagonal)
        size = np.vdot(residual, direction)
        goal = _RESIDUAL * size
        for _ in range(int(min(_MOST_ROUNDS, 2 * self._cost + 10))):
            moved = likelihood.design.scores(direction)
            bent = likelihood.bend(point, curvature, moved) + l2 * direction
            stiffness = np.vdot(direction, bent)
            if not stiffness > 0:
                break
            length = size / stiffness
            step += length * direction
            change += length * moved
            residual -= length * bent
            guided = self._guide(residual, diagonal)
            size, before = np.vdot(residual, guided), size
            if size <= goal:
                break
            self._spent += 1
            direction = guided + size / before * direction
        return step, change, bool(size <= goal)

    def _guide(self, residual: Array, diagonal: Array | None) -> Array:
        if diagonal is not None:
            return _balanced(residual / diagonal)
        pairs = zip(self._factors, residual, strict=True)
        return _balanced(np.array([substitute(factor, side) for factor, side in pairs]))


def _cost_of_blocks(likelihood: Likelihood) -> float:
    """Guess what the Hessian's blocks cost, in rounds, from rough times in nanoseconds."""
    design, count = likelihood.design, likelihood.n_outputs
    (n_rows, width), n_values = design.shape, design.n_values
    if count * width**2 > _MOST_BLOCK_VALUES:
        return np.inf
    if design.is_dense:
        gram, product = n_values * (1.2 + width / 25), n_values * (0.5 + count / 8)
    else:
        gram, product = 2e5 + 5 * n_values**2 / n_rows, 3e4 + n_values * (1.5 + count)
    return float(count * (1e4 + gram + width**3 / 50) / (3e4 + product + 3 * count * n_rows))


def _factor(hessian: Array, l2: Array) -> Array:
    system = hessian.copy()
    diagonal = system.reshape(-1)[:: len(system) + 1]
    diagonal += DAMPING * diagonal + l2
    factor = factorise(system)
    if factor is None:
        raise np.linalg.LinAlgError("the Hessian is singular")
    return factor


def _balanced(step: Array) -> Array:
    """Remove what all classes have in common: it changes no probability, and adds penalty."""
    if len(step) > 1:
        step -= step.sum(axis=0) / len(step)
    return step
