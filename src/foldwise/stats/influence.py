"""Intervals and tests from each row's, or group's, influence on a cross-validated score.

The variance that the draw of the rows causes is that of Bayle et al. (2020) and LeDell et al.
(2015). Alone it is too small, since the models vary too. The allowances for that are heuristics of
ours, whose constants come from simulation.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from foldwise._utils.typing import FloatArray
from foldwise.stats.corrected import Difference, wilson

# How many times the variance between repeats is added on the side of worse scores, and of better
# ones: the final model has more rows than any that was scored.
_WORSE, _BETTER, _BETTER_IF_BOUNDED = 0.8, 2.0, 1.0
# For a difference: so many times that variance, up to the units' own, which is raised a little.
_PAIRED, _PAIRED_MARGIN = 5.0, 0.1
# The share of the degrees of freedom that the worse side of an unbounded metric keeps.
_TAIL_SHARE = 0.4
# How many times the variance that independent rows would give the folds is put down to chance.
_CHANCE_SHIFTS = 1.7
_LEVEL = 0.975
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Influence:
    """A score, and what each independent unit adds to its error in each repeat of the folds.

    Attributes
    ----------
    values : ndarray of shape (n_units, n_repeats)
        Each column sums to about zero.
    unseen : float
        With one repeat, what refitting is taken to add, as a multiple of `variance`.
    least : float
        A floor for `variance`: that of single rows, since a few groups may agree by chance.
    gain : float
        How many standard errors better the model may be for being fitted on all the rows.
    optimism : float
        How much too high the score may be for the way in which the folds were drawn.
    fold_shifts : ndarray of shape (n_folds, n_repeats), optional
        How much better each fold's rows score than they do over all the repeats.
    """

    score: float
    values: FloatArray
    unseen: float
    least: float = 0.0
    gain: float = 0.0
    optimism: float = 0.0
    fold_shifts: FloatArray | None = None

    @property
    def means(self) -> FloatArray:
        """Each unit's influence, averaged over the repeats."""
        return np.asarray(self.values.mean(axis=1))

    @property
    def deviations(self) -> FloatArray:
        """`means`, scaled so that their squares sum to the whole variance of the score."""
        return self.means * math.sqrt(1 + self.refitting(_WORSE) / (self.variance or 1))

    @property
    def variance(self) -> float:
        """The part of the score's variance that is due to which units were drawn."""
        return max(float((self.means**2).sum()), self.least)

    @property
    def degrees(self) -> float:
        """Satterthwaite's degrees of freedom of `variance`; few if a few units dominate it."""
        squares, n_units = self.means**2, len(self.values)
        spread = float(((squares / (squares.sum() or 1)) ** 2).sum()) - 1 / n_units
        return min(n_units - 1, 2 / spread) if spread > 0 else n_units - 1

    @property
    def instability(self) -> float:
        """The variance of the true score from one fit to the next, where it clearly shows.

        The final model is one such fit. Rows that moved independently would also shift the folds.
        """
        if self.fold_shifts is None:
            return 0.0
        n_folds, n_repeats = self.fold_shifts.shape
        seen = float((self.fold_shifts**2).mean()) * n_repeats / (n_repeats - 1)
        return max(seen - self.refitting(_CHANCE_SHIFTS * n_folds), 0.0)

    def refitting(self, times: float) -> float:
        """Return so many times the variance between repeats; with one, the share `unseen`."""
        if self.values.shape[1] == 1:
            return self.unseen * self.variance
        return times * float(self.values.var(axis=1, ddof=1).sum())

    def interval(self, bounds: tuple[float, float], n_rows: float) -> tuple[float, float]:
        """Return the 95% interval within the metric's range; a perfect score counts `n_rows`."""
        lowest, best = bounds
        if best == math.inf and lowest > -math.inf:  # A loss that is reported as it is.
            low, high = replace(self, score=-self.score).interval((-best, -lowest), n_rows)
            return 0.0 - high, 0.0 - low
        quantile = float(stdtrit(self.degrees, _LEVEL))
        times = _WORSE, _BETTER_IF_BOUNDED if lowest > -math.inf else _BETTER
        down, up = (math.sqrt(self.variance + self.refitting(k) + self.instability) for k in times)
        down += self.optimism / quantile
        up += self.gain * math.sqrt(self.variance) / quantile
        score = min(max(self.score, lowest), best)
        if lowest > -math.inf:
            low = _proportion_ends(score, bounds, quantile, down, n_rows)[0]
            return low, _proportion_ends(score, bounds, quantile, up, n_rows)[1]
        if best == math.inf:
            return score - quantile * down, score + quantile * up
        if (loss := best - score) <= _ROUNDING * best:
            return (wilson(1.0, n_rows, quantile)[0] if best else best), best
        # A mean of errors is skewed: large ones are rare, and a sample may lack them. Then it
        # also understates their kurtosis, so the worse side gets fewer degrees of freedom.
        fall = float(stdtrit(max(self.degrees * _TAIL_SHARE, min(self.degrees, 4)), _LEVEL)) * down
        return best - loss * math.exp(min(fall / loss, 700)), min(score + quantile * up, best)

    def less(self, other: "Influence") -> Difference:
        """Return this score less another's on the same units."""
        paired = Influence(self.score - other.score, self.values - other.values, self.unseen)
        added = paired.refitting(_PAIRED)
        if paired.values.shape[1] > 1:
            added = min(added, paired.variance) + _PAIRED_MARGIN * paired.variance
        error, tiny = math.sqrt(paired.variance + added), _ROUNDING * abs(self.score)
        mean = paired.score * (abs(paired.score) > tiny)
        return Difference(mean, error * (error > tiny), paired.degrees)


def _proportion_ends(
    score: float, bounds: tuple[float, float], quantile: float, error: float, n_rows: float
) -> tuple[float, float]:
    """Return Wilson's interval for a proportion that has this standard error."""
    lowest, span = bounds[0], bounds[1] - bounds[0]
    share = (score - lowest) / span
    defined = error > _ROUNDING and _ROUNDING < share < 1 - _ROUNDING
    size = share * (1 - share) * (span / error) ** 2 if defined else n_rows
    low, high = wilson(share, size, quantile)
    return lowest + span * max(low, 0.0), lowest + span * min(high, 1.0)
