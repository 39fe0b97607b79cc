"""Corrections for comparing several models: of p-values, and of the winner's score."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foldwise._utils.docstrings import documented
from foldwise.stats.corrected import as_scores, variance_factor

_N_DRAWS = 4000
# Four fifths of the information choose the winner and the rest scores it, as with five folds.
_NOISE_SCALE = 0.5
# In the winner's standard errors: a model further behind is ignored.
_MAX_GAP = 4.0


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Adjust p-values by Holm's method, which limits the chance of any false positive among them.

    Parameters
    ----------
    p_values : array-like of shape (n_tests,)
        One p-value for each test.

    Returns
    -------
    adjusted : ndarray of shape (n_tests,)
        The adjusted p-values, in the same order.

    Examples
    --------
    >>> holm([0.01, 0.04, 0.03])
    array([0.03, 0.06, 0.06])
    """
    values = np.asarray(p_values, dtype=np.float64)
    if values.ndim != 1 or not ((values >= 0) & (values <= 1)).all():
        raise ValueError("Expected a flat list of p-values, each between 0 and 1.")
    order = np.argsort(values)
    adjusted = np.empty_like(values)
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return np.minimum(adjusted, 1.0)


@documented
def selection_bias(scores: ArrayLike, n_train: float, n_test: float) -> float:
    """Estimate how optimistic the best mean score is, for having been picked as the best.

    Noise with the means' own covariance, added to them once and subtracted once, gives two
    independent copies of the means. One picks a winner and the other scores it. The result is near
    zero for a clear winner, and about one standard error if the models are close.

    Parameters
    ----------
    scores : array-like of shape (n_models, n_splits)
        The models' scores on the same splits. Higher is better.
    {split_sizes}

    Returns
    -------
    bias : float
        What to subtract from the best mean score; never negative.

    Examples
    --------
    >>> close = [[0.8, 0.9, 0.7, 0.8, 0.8], [0.9, 0.7, 0.8, 0.8, 0.8]]
    >>> round(selection_bias(close, n_train=80, n_test=20), 2)
    0.06
    """
    table = as_scores(scores, ndim=2)
    n_splits, means = table.shape[1], table.mean(axis=1)
    scale = math.sqrt(variance_factor(n_splits, n_train, n_test) / (n_splits - 1))
    return bias_of_maximum(means, (table - means[:, None]) * scale)


def bias_of_maximum(means: NDArray[np.float64], deviations: NDArray[np.float64]) -> float:
    """Return `selection_bias` for means whose covariance is ``deviations @ deviations.T``."""
    error = float(np.linalg.norm(deviations[means.argmax()]))
    contending = means >= means.max() - _MAX_GAP * error
    means, deviations = means[contending], deviations[contending]
    if len(means) == 1:
        return 0.0
    root = np.linalg.qr(deviations.T, mode="r")  # root.T @ root is the covariance.
    noise = np.random.default_rng(0).standard_normal((_N_DRAWS, len(root))) @ root
    noise = np.concatenate([noise, -noise])
    picked = (means + _NOISE_SCALE * noise).argmax(axis=1)
    held_out = (means - noise / _NOISE_SCALE)[np.arange(len(noise)), picked]
    # The expected maximum of k errors is at most this, whatever the other models' variances.
    upper_bound = error * math.sqrt(2 * math.log(len(means)))
    return float(np.clip(means.max() - held_out.mean(), 0.0, upper_bound))
