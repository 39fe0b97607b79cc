"""The futility test by which racing drops candidates after some of the folds."""

import numpy as np
from scipy.special import stdtrit

from foldwise._utils.typing import BoolArray, FloatArray

# The greatest weight of the other candidates' mean variance, against 1 for a candidate's own.
_MAX_PRIOR_WEIGHT = 4


def clearly_behind(scores: FloatArray, n_splits: int, alpha: float) -> BoolArray:
    """Tell which candidates will not catch the leader, by a one-sided paired t-test at `alpha`.

    `scores` is by candidate and fold, for some of `n_splits` folds. The test is about the mean
    over exactly those folds, so the standard error has a finite-population correction. A few
    folds estimate a variance poorly, so each candidate's is pooled with that of the better half
    of the candidates.

    Examples
    --------
    >>> scores = np.array([[0.9, 0.8, 0.85], [0.88, 0.82, 0.84], [0.6, 0.52, 0.54]])
    >>> clearly_behind(scores, n_splits=10, alpha=0.05)
    array([False, False,  True])
    """
    n_done = scores.shape[1]
    gaps = scores[scores.mean(axis=1).argmax()] - scores
    gap, variance = gaps.mean(axis=1), gaps.var(axis=1, ddof=1)
    trailing = [i for i in np.argsort(gap) if gaps[i].any()]
    close = trailing[: (len(trailing) + 1) // 2]
    if not close:
        return np.zeros(len(scores), dtype=bool)
    prior_weight = min(len(close), _MAX_PRIOR_WEIGHT)
    variance = (variance + prior_weight * variance[close].mean()) / (1 + prior_weight)
    error = np.sqrt(variance * (1 / n_done - 1 / n_splits))
    # Two folds of a coarse metric often agree by chance.
    testable = (error > 1e-12 * abs(scores).max()) | (n_done > 2)
    return np.asarray(testable & (gap > stdtrit((n_done - 1) * prior_weight, 1 - alpha) * error))
