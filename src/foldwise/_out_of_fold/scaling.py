"""Calibrates probabilities: a slope and offsets on a classifier's out-of-fold scores."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from foldwise._utils.typing import Array, FloatArray, IntArray

# Added to probabilities before their logarithm, since forests and neighbours give exact zeros.
_FLOOR = 1e-4
# Rows times classes. More would not change so few coefficients.
_MAX_VALUES = 200_000


class Scaling(NamedTuple):
    """Platt scaling for two classes. For more, temperature scaling, with or without offsets."""

    slope: float = 1.0
    offset: float | list[float] = 0.0

    def probabilities(self, scores: Array) -> FloatArray:
        """Return the classes' probabilities for decision values, or for `as_scores` of others."""
        return np.asarray(np.exp(self._logs(scores)))

    def _logs(self, scores: Array) -> FloatArray:
        if scores.ndim == 1:
            second = np.full(len(scores), -np.asarray(self.offset) / self.slope)
            return np.asarray(log_softmax(self.slope * np.column_stack([second, scores]), axis=1))
        return np.asarray(log_softmax(self.slope * scores + self.offset, axis=1))

    @classmethod
    def fit(
        cls, scores: Array, y: IntArray, weights: FloatArray, class_offsets: bool = False
    ) -> "Scaling":
        """Minimise the log loss. `y` holds positions among the classes."""
        if len(np.unique(y)) < 2:
            return cls()
        rows = capped_sample(len(y), _MAX_VALUES * len(y) // scores.size)
        scores, y, weights = scores[rows], y[rows], weights[rows] / weights[rows].sum()
        columns = np.column_stack([np.zeros(len(y)), scores]) if scores.ndim == 1 else scores
        n_classes = columns.shape[1]
        # Slight label smoothing keeps the slope finite when no row is misclassified.
        targets = (np.eye(n_classes)[y] + 1 / (len(y) * n_classes)) / (1 + 1 / len(y))

        def loss(coefficients: Array) -> tuple[float, Array]:
            logs = log_softmax(coefficients[0] * columns + coefficients[1:], axis=1)
            excess = weights[:, None] * (np.exp(logs) - targets)
            gradient = np.r_[(excess * columns).sum(), excess.sum(axis=0)]
            return -float(weights @ (targets * logs).sum(axis=1)), gradient

        free = (None, None) if class_offsets or scores.ndim == 1 else (0, 0)
        bounds = [(1e-6, None), (0, 0), *[free] * (n_classes - 1)]
        start = np.r_[1.0, np.zeros(n_classes)]
        slope, *offsets = minimize(loss, start, jac=True, bounds=bounds).x.tolist()
        return cls(slope, offsets if scores.ndim > 1 and class_offsets else offsets[1])


def as_scores(probabilities: Array) -> FloatArray:
    """Return the logarithms of probabilities; of two classes, the second's log odds."""
    logs = np.log(probabilities + _FLOOR, dtype=np.float64)
    return np.asarray(logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs)


def capped_sample(n_rows: int, most: int) -> IntArray:
    """Return the positions of all the rows, or of a fixed random sample of `most`."""
    everything = np.arange(n_rows)
    return everything if n_rows <= most else np.random.default_rng(0).permutation(n_rows)[:most]
