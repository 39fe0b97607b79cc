"""Ridge solutions for every alpha from one decomposition."""

from typing import NamedTuple

import numpy as np

from foldwise._rules.linear.solvers.cholesky import factorise, solve_factored
from foldwise._rules.linear.solvers.gram import RegressionData
from foldwise._utils.typing import Array

# Eigenvalues err by a multiple of the largest, so beyond this ratio too few digits are left.
_MAX_CONDITION = 1e8
# Leaving a row out divides by one minus its leverage, which must not be smaller than this.
_MIN_RESIDUAL_SHARE = 1e-6
# With a smaller pivot, the solution is mostly rounding.
_MIN_PIVOT = 1e-11
# A rough estimate: a decomposition costs about as much as this many Cholesky solves.
_SOLVES_PER_DECOMPOSITION = 10


class Spectrum(NamedTuple):
    """A Gram matrix's eigenvalues and eigenvectors, and the right-hand sides in that basis."""

    values: Array
    vectors: Array
    rhs: Array

    def is_accurate(self, alphas: Array) -> Array:
        """Tell for each alpha whether rounding in the decomposition is negligible."""
        accurate: Array = (self.values.min() + alphas) * _MAX_CONDITION > self.values.max()
        return accurate

    def rotate_back(self, rotated: Array) -> Array:
        """Turn solutions by alpha, target and eigenvector into the usual basis."""
        flat: Array = rotated.reshape(-1, len(self.values)) @ self.vectors.T
        return flat.reshape(*rotated.shape[:2], len(self.vectors))


def decompose(gram: Array, rhs: Array) -> Spectrum:
    """Return the spectrum of `gram`, with `rhs` in its columns."""
    values, vectors = np.linalg.eigh(gram)
    return Spectrum(values, vectors, rhs.T @ vectors)


def decompose_data(data: RegressionData) -> Spectrum:
    """Return the spectrum of all the rows; for wide data, within the space that they span."""
    n_rows, n_features = data.X.shape
    if n_features <= n_rows:
        return decompose(data.moments.gram, data.moments.Xy)
    rows = data.deviations(slice(None))
    left, singular, right = np.linalg.svd(rows[:, :n_features], full_matrices=False)
    return Spectrum(singular**2, right.T, rows[:, n_features:].T @ left * singular)


def solve_shifted(gram: Array, rhs: Array, alphas: Array) -> Array:
    """Solve ``(gram + alpha I) x = sides``, by alpha and target. NaN where that is singular."""
    solutions = np.full((len(alphas), *rhs.shape[::-1]), np.nan)
    done = np.zeros(len(alphas), dtype=bool)
    if len(alphas) >= _SOLVES_PER_DECOMPOSITION:
        spectrum = decompose(gram, rhs)
        done = spectrum.is_accurate(alphas)
        shifted = spectrum.values + alphas[done, None, None]
        solutions[done] = spectrum.rotate_back(spectrum.rhs / shifted)
    # Unlike the eigenvalues, Cholesky's factor does not suffer from columns of unlike scales.
    for i in np.flatnonzero(~done):
        system = gram.copy()
        system.flat[:: len(gram) + 1] += alphas[i]
        factor = factorise(system, _MIN_PIVOT)
        if factor is not None:
            solutions[i] = [solve_factored(factor, rhs_column) for rhs_column in rhs.T]
    return solutions


def leave_one_out(
    data: RegressionData, spectrum: Spectrum, row: int, alphas: Array
) -> tuple[Array, Array] | None:
    """Return the coefficients by alpha and target, and the means, of all the rows but one.

    Removing a row changes the Gram matrix by rank one, so the Sherman-Morrison formula corrects
    the solution for all the rows. None if that would be inaccurate for some alpha.
    """
    if not spectrum.is_accurate(alphas).all():
        return None
    n_rows, n_features = data.X.shape
    (deviation,) = data.deviations(slice(row, row + 1))
    x, y = deviation[:n_features] @ spectrum.vectors, deviation[n_features:]
    shifted = spectrum.values + alphas[:, None]
    solved_x = x / shifted
    residual_share = 1 - data.centred / n_rows - solved_x @ x
    if residual_share.min() < _MIN_RESIDUAL_SHARE:
        return None
    loo_residuals = (y - solved_x @ spectrum.rhs.T) / residual_share[:, None]
    rotated = spectrum.rhs / shifted[:, None] - loo_residuals[:, :, None] * solved_x[:, None]
    return spectrum.rotate_back(rotated), data.means - data.centred * deviation / (n_rows - 1)
