"""A 95% interval for each predicted number, from the out-of-fold errors of similar predictions."""

from dataclasses import dataclass

import numpy as np

from foldwise._utils.typing import Array, FloatArray, IntArray
from foldwise.study._held_out import HeldOutPredictions

_TAIL = 0.025
# Errors often grow with the prediction, so rows are binned by it. Each bin needs its tails.
_MIN_BIN_ROWS, _MAX_BINS = 150, 10


@dataclass(frozen=True)
class ErrorQuantiles:
    """The low and high errors around some predictions; with `log`, all as logarithms of 1 + y."""

    predictions: list[float]
    low: list[float]
    high: list[float]
    log: bool

    @classmethod
    def fit(cls, predicted: Array, y: Array, n_rows: int, log: bool) -> "ErrorQuantiles":
        """Take conformal quantiles in each bin. Repeats have more errors than `n_rows`."""
        predicted, y = (np.log1p(each) if log else each for each in (predicted, y))
        n_bins = int(np.clip(n_rows // _MIN_BIN_ROWS, 1, _MAX_BINS))
        bins = np.array_split(np.argsort(predicted, kind="stable"), n_bins)
        # The k-th of n errors exceeds a new one with probability k / (n + 1).
        tail = max((_TAIL * (n_rows / n_bins + 1) - 1) / max(n_rows / n_bins - 1, 1), 0)
        levels = [tail, 1 - tail]
        low, high = np.transpose([np.quantile((y - predicted)[rows], levels) for rows in bins])
        centres = [float(np.median(predicted[rows])) for rows in bins]
        return cls(centres, np.minimum(low, 0).tolist(), np.maximum(high, 0).tolist(), log)

    def interval(self, predicted: Array) -> FloatArray:
        """Return a low and a high end for each prediction, as two columns."""
        at = np.log1p(predicted) if self.log else predicted
        ends = np.column_stack(
            [at + np.interp(at, self.predictions, e) for e in (self.low, self.high)]
        )
        return np.maximum(np.expm1(ends), 0) if self.log else ends


def error_quantiles(held: HeldOutPredictions, log: bool) -> tuple[ErrorQuantiles, float]:
    """Return them, and the share of held-out rows within the intervals that other rows give."""
    predicted = held.get("predictions")
    assert predicted is not None
    predicted = np.ravel(predicted)

    def fit(known: IntArray) -> ErrorQuantiles:
        n_rows = len(np.unique(held.splits.tested[known]))
        return ErrorQuantiles.fit(predicted[known], held.y[known], n_rows, log)

    def covered(positions: IntArray, known: IntArray) -> Array:
        if not len(known):
            return np.zeros(0, dtype=bool)
        (low, high), y = fit(known).interval(predicted[positions]).T, held.y[positions]
        return np.asarray((low <= y) & (y <= high))

    return fit(np.arange(len(predicted))), float(held.cross_fitted(covered).mean())
