"""Minimises a quadratic with an L1 penalty, by finding which coefficients are not zero.

Given the signs of the solution, it is that of a linear system. From a nearby start few signs
change, so few systems are solved, however much the columns are correlated.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from foldwise._rules.linear.base import Array
from foldwise._rules.linear.solvers.cholesky import DAMPING, factorise, substitute

# A slope this small, relative to the largest that its column could have, is mere rounding.
_SLACK = 1e-10
# Up to so many coefficients, one decomposition for the rest of the path beats a solve for each.
_MOST_RIDDEN = 48


@dataclass
class Quadratic:
    """The function ``w @ gram @ w / 2 - pull @ w``, to which penalties are added.

    `size` is about how far the function can fall, and says which slopes are mere rounding.
    """

    gram: Array
    pull: Array
    size: float
    positive: bool = False

    def __post_init__(self) -> None:
        self._slack = _SLACK * np.sqrt(self.gram.diagonal() * self.size)

    def minimise(self, l1: Array, l2: float, start: Array) -> Array | None:
        """Return the minimum with ``l1 @ abs(w) + l2 * w @ w / 2`` added, or None if stuck."""
        w, settled = start.copy(), False
        for _ in range(50 + 2 * len(w)):
            slope = self.pull - self.gram @ w - l2 * w
            signs = np.sign(w)
            entering = self._entering(slope, l1, signs)
            if settled and not len(entering):
                return w
            signs[entering] = np.sign(slope[entering])
            settled = self._settle(w, slope - l1 * signs, signs, l1, l2)
            if not settled:
                break
        return None

    def path(self, l1s: Array, l2s: Array) -> Iterator[tuple[int, Array]]:
        """Yield the position and minimum of each pair of penalties that is solved, in order."""
        w, at = np.zeros(len(self.pull)), 0
        while at < len(l1s):
            found = self.minimise(np.full(len(w), l1s[at]), l2s[at], w)
            at += 1
            if found is None:
                continue
            yield at - 1, found
            w, n_before, n_now = found, np.count_nonzero(w), np.count_nonzero(found)
            if n_before == n_now <= _MOST_RIDDEN and len(l1s) - at > 3:
                for w in self._ride(np.sign(found), l1s[at:], l2s[at:]):
                    yield at, w
                    at += 1

    def _entering(self, slope: Array, l1: Array, signs: Array) -> Array:
        """Return the zero coefficients whose slope beats their penalty: the keenest, if many."""
        excess = (slope if self.positive else np.abs(slope)) - l1
        entering: Array = ((excess > self._slack) & (signs == 0)).nonzero()[0]
        most = 16 + np.count_nonzero(signs) // 2
        if len(entering) > most:
            entering = entering[np.argsort(self._slack[entering] / excess[entering])[:most]]
        return entering

    def _settle(self, w: Array, force: Array, signs: Array, l1: Array, l2: float) -> bool:
        """Move `w` to the minimum within these signs, dropping those that reach zero on the way."""
        (active,) = signs.nonzero()
        system, force = self.gram.take(active, 0).take(active, 1), force[active]
        diagonal = system.reshape(-1)[:: len(active) + 1]
        diagonal += DAMPING * diagonal + l2
        while len(active):
            factor = factorise(system)
            if factor is None:
                return False
            now, step = w[active], substitute(factor, force)
            crossing = (now + step) * signs[active] * l1[active] < 0
            if not crossing.any():
                w[active] = now + step
                break
            step, kept = _cut_short(system, force, now, step, crossing)
            w[active] = (now + step) * kept
            force = (force - system @ step)[kept]
            active, system = active[kept], system[kept][:, kept]
        return True

    def _ride(self, signs: Array, l1s: Array, l2s: Array) -> Array:
        """Solve for many penalties at once, and return the first few, for which `signs` hold."""
        (active,) = signs.nonzero()
        columns = self.gram[active]
        values, vectors = np.linalg.eigh(columns[:, active])
        w = np.zeros((len(l1s), len(signs)))
        targets = l1s[:, None] * signs
        with np.errstate(all="ignore"):
            rotated = (self.pull[active] - targets[:, active]) @ vectors / (values + l2s[:, None])
            w[:, active] = rotated @ vectors.T
            slopes = self.pull - w[:, active] @ columns - l2s[:, None] * w
            outside = (slopes if self.positive else np.abs(slopes)) - l1s[:, None]
            errors = np.where(signs, np.abs(slopes - targets), outside)
            holds = ((errors <= self._slack) & (np.sign(w) == signs)).all(axis=1)
        return w if holds.all() else w[: holds.argmin()]


def _cut_short(
    system: Array, force: Array, now: Array, step: Array, crossing: Array
) -> tuple[Array, Array]:
    """Return a step that takes no coefficient across zero, and which of them stay active."""
    reach = np.full(len(now), np.inf)
    reach[crossing] = -now[crossing] / step[crossing]
    first = reach.min()
    short, clipped = first * step, np.where(crossing, -now, step)
    if force @ clipped - clipped @ system @ clipped / 2 > force @ short * (1 - first / 2):
        return clipped, ~crossing
    return short, reach > first
