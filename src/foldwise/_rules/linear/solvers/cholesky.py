"""Cholesky solves that are quick when small, and keep to one BLAS when large.

NumPy and SciPy each bring their own. If calls alternate between them, the idle threads of one
spin on the cores that the other needs, and each switch costs milliseconds.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from foldwise._utils.typing import Array

# Added to a diagonal, relative to it: dependent columns then give a long step, not an error.
DAMPING = 1e-12
# Below this size SciPy's routine starts no threads.
_MIN_THREADED_SIZE = 64


def factorise(system: Array, min_pivot: float = 0.0) -> Array | None:
    """Return the upper factor, or None if a pivot is under `min_pivot` of its diagonal entry."""
    factor: Array
    if len(system) < _MIN_THREADED_SIZE:
        factor, failed = dpotrf(system)
        if failed:
            return None
    else:
        try:
            factor = np.linalg.cholesky(system).T
        except np.linalg.LinAlgError:
            return None
    if min_pivot and not (factor.diagonal() ** 2 >= min_pivot * system.diagonal()).all():
        return None
    return factor


def solve_factored(factor: Array, rhs: Array) -> Array:
    """Solve for one right-hand side, which starts no threads."""
    solution: Array = dpotrs(factor, rhs)[0]
    return solution
