"""Ridge solutions for every alpha from one decomposition."""

from typing import NamedTuple

import numpy as np

from foldwise._rules.linear.base import Array
from foldwise._rules.linear.solvers.cholesky import factorise, substitute
from foldwise._rules.linear.solvers.gram import Table

# Eigenvalues err by a multiple of the largest, so beyond this ratio too few digits are left.
_WORST_CONDITION = 1e8
# Leaving a row out divides by one less its leverage.
_LEAST_FREEDOM = 1e-6
# With a smaller pivot, the solution is mostly rounding.
_LEAST_PIVOT = 1e-11
# A decomposition costs about as much as this many Cholesky solves.
_SOLVES_PER_DECOMPOSITION = 10


class Spectrum(NamedTuple):
    """A Gram matrix's eigenvalues and eigenvectors, and the right-hand sides in that basis."""

    values: Array
    vectors: Array
    sides: Array

    def is_accurate(self, alphas: Array) -> Array:
        """Tell for which alphas rounding in the decomposition does not matter."""
        accurate: Array = (self.values.min() + alphas) * _WORST_CONDITION > self.values.max()
        return accurate

    def rotate_back(self, rotated: Array) -> Array:
        """Turn solutions by alpha, target and eigenvector into the usual basis."""
        flat: Array = rotated.reshape(-1, len(self.values)) @ self.vectors.T
        return flat.reshape(*rotated.shape[:2], len(self.vectors))


def decompose(gram: Array, sides: Array) -> Spectrum:
    """Return the spectrum of `gram`, with `sides` in its columns."""
    values, vectors = np.linalg.eigh(gram)
    return Spectrum(values, vectors, sides.T @ vectors)


def decompose_table(table: Table) -> Spectrum:
    """Return the spectrum of all the rows; for wide data, within the space that they span."""
    n_rows, n_features = table.X.shape
    if n_features <= n_rows:
        return decompose(table.moments.gram, table.moments.cross)
    rows = table.deviations(slice(None))
    left, singular, right = np.linalg.svd(rows[:, :n_features], full_matrices=False)
    return Spectrum(singular**2, right.T, rows[:, n_features:].T @ left * singular)


def solve_shifted(gram: Array, sides: Array, alphas: Array) -> Array:
    """Solve ``(gram + alpha I) x = sides``, by alpha and target. NaN where that is singular."""
    solutions = np.full((len(alphas), *sides.shape[::-1]), np.nan)
    done = np.zeros(len(alphas), dtype=bool)
    if len(alphas) >= _SOLVES_PER_DECOMPOSITION:
        spectrum = decompose(gram, sides)
        done = spectrum.is_accurate(alphas)
        shifted = spectrum.values + alphas[done, None, None]
        solutions[done] = spectrum.rotate_back(spectrum.sides / shifted)
    # Unlike the eigenvalues, Cholesky's factor does not suffer from columns of unlike scales.
    for at in np.flatnonzero(~done):
        system = gram.copy()
        system.flat[:: len(gram) + 1] += alphas[at]
        factor = factorise(system, _LEAST_PIVOT)
        if factor is not None:
            solutions[at] = [substitute(factor, side) for side in sides.T]
    return solutions


def leave_one_out(
    table: Table, spectrum: Spectrum, row: int, alphas: Array
) -> tuple[Array, Array] | None:
    """Return the coefficients by alpha and target, and the means, of all the rows but one.

    Removing a row changes the Gram matrix by rank one, so the Sherman-Morrison formula corrects
    the solution for all the rows. None if that would be inaccurate for some alpha.
    """
    if not spectrum.is_accurate(alphas).all():
        return None
    n_rows, n_features = table.X.shape
    (deviation,) = table.deviations(slice(row, row + 1))
    x, y = deviation[:n_features] @ spectrum.vectors, deviation[n_features:]
    shifted = spectrum.values + alphas[:, None]
    pull = x / shifted
    freedom = 1 - table.centred / n_rows - pull @ x
    if freedom.min() < _LEAST_FREEDOM:
        return None
    errors = (y - pull @ spectrum.sides.T) / freedom[:, None]
    rotated = spectrum.sides / shifted[:, None] - errors[:, :, None] * pull[:, None]
    return spectrum.rotate_back(rotated), table.means - table.centred * deviation / (n_rows - 1)
