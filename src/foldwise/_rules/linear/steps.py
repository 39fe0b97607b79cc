"""Newton steps for the logistic loss under an L2 penalty, from as few Hessians as will do."""

import numpy as np

from foldwise._rules.linear.cholesky import DAMPING, factorise, substitute
from foldwise._rules.linear.likelihood import Likelihood, Point
from foldwise._rules.linear.models import Array

# Conjugate gradients stop at this share of the squared residual, or after so many rounds.
_RESIDUAL = 1e-2
_MOST_ROUNDS = 200
# With many columns, most directions feel only the penalty, so the guide leans towards it.
_DIAGONAL_SHARE = 0.1
_MOST_BLOCK_VALUES = 1 << 23
# Costs are in rounds of conjugate gradients. Up to these, every step, or the first, has a Hessian.
_ALWAYS_WORTH, _WORTH_AT_ONCE = 3.0, 12.0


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
