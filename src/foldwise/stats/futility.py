"""Which candidates are so far behind, after some folds, that the rest will not save them."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

# A candidate's own variance is pooled with at most this many others' worth of the field's.
_BORROWED = 4


def clearly_behind(scores: NDArray[np.float64], n_splits: int, alpha: float) -> NDArray[np.bool_]:
    """Tell which candidates will not catch the leader, by a one-sided paired t-test at `alpha`.

    `scores` is by candidate and fold, for some of `n_splits` folds. The question is about the
    mean over those very folds, so doubt shrinks to nothing as they run out. A few folds say
    little about a variance, so each candidate borrows from the better half of the field.

    Examples
    --------
    >>> scores = np.array([[0.9, 0.8, 0.85], [0.88, 0.82, 0.84], [0.6, 0.52, 0.54]])
    >>> clearly_behind(scores, n_splits=10, alpha=0.05)
    array([False, False,  True])
    """
    n_done = scores.shape[1]
    lags = scores[scores.mean(axis=1).argmax()] - scores
    lag, variance = lags.mean(axis=1), lags.var(axis=1, ddof=1)
    rivals = [at for at in np.argsort(lag) if lags[at].any()]
    field = rivals[: (len(rivals) + 1) // 2]
    if not field:
        return np.zeros(len(scores), dtype=bool)
    borrowed = min(len(field), _BORROWED)
    variance = (variance + borrowed * variance[field].mean()) / (1 + borrowed)
    error = np.sqrt(variance * (1 / n_done - 1 / n_splits))
    # Two folds of a coarse metric often agree by chance.
    telling = (error > 1e-12 * abs(scores).max()) | (n_done > 2)
    return np.asarray(telling & (lag > stdtrit((n_done - 1) * borrowed, 1 - alpha) * error))
