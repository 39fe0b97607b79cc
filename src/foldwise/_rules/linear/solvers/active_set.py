"""An active-set method for a quadratic with an L1 penalty: it finds the nonzero coefficients.

Given the signs of the solution, it is that of a linear system. From a nearby start few signs
change, so few systems are solved, however much the columns are correlated.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from foldwise._rules.linear.solvers.cholesky import DAMPING, factorise, solve_factored
from foldwise._utils.typing import Array

# A gradient this small, relative to the largest that its column could have, is rounding error.
_GRADIENT_RTOL = 1e-10
# A rough estimate. Up to so many active coefficients, one eigendecomposition for the rest of the
# path is quicker than a solve for each penalty.
_MAX_BATCHED_COEFFICIENTS = 48


@dataclass
class Quadratic:
    """The function ``w @ gram @ w / 2 - linear_term @ w``, to which penalties are added.

    `scale` is about how far the function can fall, and sets the tolerance on the gradient.
    """

    gram: Array
    linear_term: Array
    scale: float
    positive: bool = False

    def __post_init__(self) -> None:
        self._gradient_tol = _GRADIENT_RTOL * np.sqrt(self.gram.diagonal() * self.scale)

    def minimise(self, l1: Array, l2: float, start: Array) -> Array | None:
        """Return the minimum with ``l1 @ abs(w) + l2 * w @ w / 2`` added, or None on failure."""
        w, is_stationary = start.copy(), False
        for _ in range(50 + 2 * len(w)):
            neg_gradient = self.linear_term - self.gram @ w - l2 * w
            signs = np.sign(w)
            entering = self._entering(neg_gradient, l1, signs)
            if is_stationary and not len(entering):
                return w
            signs[entering] = np.sign(neg_gradient[entering])
            is_stationary = self._minimise_within_signs(w, neg_gradient - l1 * signs, signs, l1, l2)
            if not is_stationary:
                break
        return None

    def path(self, l1s: Array, l2s: Array) -> Iterator[tuple[int, Array]]:
        """Yield the position and minimum of each pair of penalties that is solved, in order."""
        w, i = np.zeros(len(self.linear_term)), 0
        while i < len(l1s):
            found = self.minimise(np.full(len(w), l1s[i]), l2s[i], w)
            i += 1
            if found is None:
                continue
            yield i - 1, found
            w, n_before, n_after = found, np.count_nonzero(w), np.count_nonzero(found)
            if n_before == n_after <= _MAX_BATCHED_COEFFICIENTS and len(l1s) - i > 3:
                for w in self._solve_fixed_signs(np.sign(found), l1s[i:], l2s[i:]):
                    yield i, w
                    i += 1

    def _entering(self, neg_gradient: Array, l1: Array, signs: Array) -> Array:
        """Return the zero coefficients whose gradient exceeds their penalty, the worst if many."""
        excess = (neg_gradient if self.positive else np.abs(neg_gradient)) - l1
        entering: Array = ((excess > self._gradient_tol) & (signs == 0)).nonzero()[0]
        max_entering = 16 + np.count_nonzero(signs) // 2
        if len(entering) > max_entering:
            worst_first = np.argsort(self._gradient_tol[entering] / excess[entering])
            entering = entering[worst_first[:max_entering]]
        return entering

    def _minimise_within_signs(
        self, w: Array, rhs: Array, signs: Array, l1: Array, l2: float
    ) -> bool:
        """Move `w` to the minimum within these signs, dropping those that reach zero on the way."""
        (active,) = signs.nonzero()
        system, rhs = self.gram.take(active, 0).take(active, 1), rhs[active]
        diagonal = system.reshape(-1)[:: len(active) + 1]
        diagonal += DAMPING * diagonal + l2
        while len(active):
            factor = factorise(system)
            if factor is None:
                return False
            current, step = w[active], solve_factored(factor, rhs)
            crossing = (current + step) * signs[active] * l1[active] < 0
            if not crossing.any():
                w[active] = current + step
                break
            step, kept = _truncate_step(system, rhs, current, step, crossing)
            w[active] = (current + step) * kept
            rhs = (rhs - system @ step)[kept]
            active, system = active[kept], system[kept][:, kept]
        return True

    def _solve_fixed_signs(self, signs: Array, l1s: Array, l2s: Array) -> Array:
        """Solve for many penalties at once, and return the first few, for which `signs` hold."""
        (active,) = signs.nonzero()
        columns = self.gram[active]
        values, vectors = np.linalg.eigh(columns[:, active])
        w = np.zeros((len(l1s), len(signs)))
        targets = l1s[:, None] * signs
        with np.errstate(all="ignore"):
            rotated = (
                (self.linear_term[active] - targets[:, active]) @ vectors / (values + l2s[:, None])
            )
            w[:, active] = rotated @ vectors.T
            neg_gradients = self.linear_term - w[:, active] @ columns - l2s[:, None] * w
            excess = (neg_gradients if self.positive else np.abs(neg_gradients)) - l1s[:, None]
            errors = np.where(signs, np.abs(neg_gradients - targets), excess)
            holds = ((errors <= self._gradient_tol) & (np.sign(w) == signs)).all(axis=1)
        return w if holds.all() else w[: holds.argmin()]


def _truncate_step(
    system: Array, rhs: Array, current: Array, step: Array, crossing: Array
) -> tuple[Array, Array]:
    """Return a step that takes no coefficient across zero, and which of them stay active."""
    step_to_zero = np.full(len(current), np.inf)
    step_to_zero[crossing] = -current[crossing] / step[crossing]
    first = step_to_zero.min()
    truncated, clipped = first * step, np.where(crossing, -current, step)
    if rhs @ clipped - clipped @ system @ clipped / 2 > rhs @ truncated * (1 - first / 2):
        return clipped, ~crossing
    return truncated, step_to_zero > first
