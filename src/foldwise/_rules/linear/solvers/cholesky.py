"""Cholesky solves that are quick when small, and keep to one BLAS when large.

NumPy and SciPy each bring their own. When both run threads in turn, the one's idle threads spin
while the other's want the cores, and each turn costs milliseconds.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from foldwise._rules.linear.base import Array

# Added to a diagonal, relative to it: dependent columns then give a long step, not an error.
DAMPING = 1e-12
# Below this size SciPy's routine starts no threads.
_UNTHREADED = 64


def factorise(system: Array, least_pivot: float = 0.0) -> Array | None:
    """Return the upper factor. None unless each pivot keeps this share of its diagonal entry."""
    factor: Array
    if len(system) < _UNTHREADED:
        factor, failed = dpotrf(system)
        if failed:
            return None
    else:
        try:
            factor = np.linalg.cholesky(system).T
        except np.linalg.LinAlgError:
            return None
    if least_pivot and not (factor.diagonal() ** 2 >= least_pivot * system.diagonal()).all():
        return None
    return factor


def substitute(factor: Array, side: Array) -> Array:
    """Solve for one right-hand side, which starts no threads."""
    solution: Array = dpotrs(factor, side)[0]
    return solution
