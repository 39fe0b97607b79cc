"""The corrected t interval and test (Nadeau and Bengio, 2003), and its Bayesian counterpart."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri, stdtr, stdtrit

from foldwise._utils.docstrings import documented

# Scores that differ by less than this fraction of their size differ by rounding alone.
_ROUNDING = 1e-12


class TTest(NamedTuple):
    """The result of `corrected_ttest`.

    Attributes
    ----------
    difference : float
        The first model's mean score less the second's.
    statistic : float
        The difference divided by its corrected standard error.
    p_value : float
        The two-sided p-value.
    """

    difference: float
    statistic: float
    p_value: float


class Posterior(NamedTuple):
    """The result of `bayesian_ttest`: three probabilities that sum to one.

    Attributes
    ----------
    better : float
        That the first model is better by more than ``rope``.
    equivalent : float
        That the two differ by at most ``rope``.
    worse : float
        That the first model is worse by more than ``rope``.
    """

    better: float
    equivalent: float
    worse: float


class Difference(NamedTuple):
    """One model's score less another's, as a t distribution."""

    mean: float
    error: float
    degrees: float

    def test(self) -> TTest:
        """Test whether it is zero."""
        statistic = _standardise(self.mean, self.error)
        return TTest(self.mean, statistic, float(2 * stdtr(self.degrees, -abs(statistic))))

    def interval(self) -> tuple[float, float]:
        """Return its 95% interval."""
        margin = float(stdtrit(self.degrees, 0.975)) * self.error
        return self.mean - margin, self.mean + margin

    def posterior(self, rope: float) -> Posterior:
        """Return the probabilities that it is above `rope`, within it, and below ``-rope``."""
        mean, error, degrees = self
        if not error:
            return Posterior(float(mean > rope), float(abs(mean) <= rope), float(mean < -rope))
        better, worse = (float(stdtr(degrees, (side - rope) / error)) for side in (mean, -mean))
        return Posterior(better, max(1 - better - worse, 0.0), worse)


@documented
def corrected_standard_error(scores: ArrayLike, n_train: float, n_test: float) -> float:
    """Return the standard error of a mean over splits that share training rows.

    The variance of the scores is multiplied by ``1 / n_splits + n_test / n_train``.

    Parameters
    ----------
    scores : array-like of shape (n_splits,)
        One finite score for each of at least two splits.
    {split_sizes}

    Returns
    -------
    error : float
        The standard error of the mean score.

    Examples
    --------
    >>> round(corrected_standard_error([0.7, 0.8, 0.9, 0.8, 0.8], n_train=80, n_test=20), 4)
    0.0474
    """
    values = as_scores(scores)
    return math.sqrt(values.var(ddof=1) * variance_factor(len(values), n_train, n_test))


def corrected_interval(
    scores: ArrayLike,
    n_train: float,
    n_test: float,
    *,
    confidence: float = 0.95,
    bounds: tuple[float, float] = (-math.inf, math.inf),
    n_rows: float | None = None,
    credit_repeats: bool = True,
) -> tuple[float, float]:
    """Return the corrected t interval around the mean score.

    A few folds can agree by chance, and near 1.0 they often do. So a metric with bounds (0, 1)
    gets at least Wilson's interval for a proportion of ``n_rows``, and so does any metric on which
    every fold scores 1.0.

    Parameters
    ----------
    scores : array-like of shape (n_splits,)
        One finite score for each of at least two splits.
    n_train, n_test : float
        The numbers of rows in a split's training and test sets.
    confidence : float, default=0.95
        How often the interval should hold the true score.
    bounds : tuple of float, default=(-inf, inf)
        The metric's range, within which the interval stays.
    n_rows : float, optional
        How many distinct rows were scored; by default as many as the splits can hold.
    credit_repeats : bool, default=True
        If false, splits that score the same rows again improve the mean but do not narrow the
        interval. ``nested_cv`` sets this, as the published formula was too narrow in simulation.

    Returns
    -------
    low : float
        The lower end of the interval.
    high : float
        The upper end.

    Examples
    --------
    >>> low, high = corrected_interval([1.0] * 5, n_train=80, n_test=20, bounds=(0, 1))
    >>> round(low, 3), high
    (0.963, 1.0)
    """
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1, such as 0.95; got {confidence}.")
    values, level = as_scores(scores), (1 + confidence) / 2
    mean, n_splits = float(values.mean()), float(len(values))
    n_rows = n_rows or min(n_train + n_test, n_test * n_splits) or math.inf
    if n_test and not credit_repeats:
        n_splits = min(n_splits, 1 + n_train / n_test)
    error = math.sqrt(values.var(ddof=1) * variance_factor(n_splits, n_train, n_test))
    margin = stdtrit(len(values) - 1, level) * error
    low, high = mean - margin, mean + margin
    perfect = bool(np.allclose(values, 1, rtol=0, atol=_ROUNDING))
    if perfect or tuple(bounds) == (0, 1):
        least = wilson(min(max(mean, 0.0), 1.0), n_rows, ndtri(level))
        low, high = min(low, least[0]), max(high, least[1])
    return float(np.clip(low, *bounds)), float(np.clip(high, *bounds))


@documented
def corrected_ttest(a: ArrayLike, b: ArrayLike, n_train: float, n_test: float) -> TTest:
    """Test whether two models, scored on the same splits, differ.

    Parameters
    ----------
    {paired_scores}

    Returns
    -------
    test : TTest
        The mean difference, its t statistic and the two-sided p-value.

    Examples
    --------
    >>> a, b = [0.90, 0.85, 0.95, 0.90, 0.88], [0.88, 0.86, 0.90, 0.87, 0.88]
    >>> round(corrected_ttest(a, b, n_train=80, n_test=20).p_value, 2)
    0.32
    """
    return corrected_difference(a, b, n_train, n_test).test()


@documented
def bayesian_ttest(
    a: ArrayLike, b: ArrayLike, n_train: float, n_test: float, *, rope: float = 0.01
) -> Posterior:
    """Return how probable it is that one model is better than another, equivalent, or worse.

    This is the correlated t-test of Benavoli, Corani, Demšar and Zaffalon (2017).

    Parameters
    ----------
    {paired_scores}
    rope : float, default=0.01
        The region of practical equivalence: a difference up to this size does not matter.

    Returns
    -------
    posterior : Posterior
        The probabilities that ``a`` is better than ``b``, equivalent to it, and worse.

    Examples
    --------
    >>> a, b = [0.90, 0.85, 0.95, 0.90, 0.88], [0.88, 0.86, 0.90, 0.87, 0.88]
    >>> [round(p, 2) for p in bayesian_ttest(a, b, n_train=80, n_test=20)]
    [0.68, 0.24, 0.08]
    """
    if not rope >= 0:
        raise ValueError(f"rope is a size of difference, so it cannot be {rope}.")
    return corrected_difference(a, b, n_train, n_test).posterior(rope)


def variance_factor(n_splits: float, n_train: float, n_test: float) -> float:
    """Return what turns the variance among splits into the variance of their mean."""
    if not (n_train > 0 and n_test >= 0):
        raise ValueError(f"n_train and n_test are numbers of rows; got {n_train} and {n_test}.")
    return 1 / n_splits + n_test / n_train


def as_scores(scores: ArrayLike, ndim: int = 1) -> NDArray[np.float64]:
    """Return scores as an array whose last axis is the splits, or raise if they are invalid."""
    values = np.asarray(scores, dtype=np.float64)
    if values.ndim != ndim or values.shape[-1] < 2:
        raise ValueError(
            f"Expected a {ndim}-D array with the scores of at least two splits, "
            f"got shape {values.shape}."
        )
    if not np.isfinite(values).all():
        raise ValueError("Some scores are NaN or infinite. Find out why those splits failed.")
    return values


def corrected_difference(a: ArrayLike, b: ArrayLike, n_train: float, n_test: float) -> Difference:
    """Return the mean difference of paired scores, with its corrected standard error."""
    first, second = as_scores(a), as_scores(b)
    if len(first) != len(second):
        raise ValueError(
            f"Both models need scores on the same splits; got {len(first)} and {len(second)}."
        )
    differences = first - second
    differences[abs(differences) <= _ROUNDING * abs(first)] = 0
    error = corrected_standard_error(differences, n_train, n_test)
    return Difference(float(differences.mean()), error, len(first) - 1)


def _standardise(mean: float, error: float) -> float:
    if error:
        return mean / error
    return math.copysign(math.inf, mean) if mean else 0.0


def wilson(proportion: float, n: float, z: float) -> tuple[float, float]:
    """Return Wilson's interval for a proportion of `n`, at the quantile `z`."""
    centre = proportion + z * z / (2 * n)
    margin = z * math.sqrt(proportion * (1 - proportion) / n + (z / (2 * n)) ** 2)
    scale = 1 + z * z / n
    return (centre - margin) / scale, max((centre + margin) / scale, proportion)
