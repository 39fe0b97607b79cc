"""How much of an outcome one column explains."""

import numpy as np
import pandas as pd

from foldwise._utils.typing import Array, FloatArray, IntArray
from foldwise.study._problem.splitter import sample_rows

_SAMPLE_ROWS = 5000


def sample_for_checks(y: Array, labels: list[str]) -> IntArray:
    """Return the rows, in order, on which columns are compared with the target."""
    strata = y if labels else np.zeros(len(y), dtype=int)
    return sample_rows(strata, _SAMPLE_ROWS, np.random.default_rng(0))


def as_outcome(y: Array, labels: list[str]) -> FloatArray:
    """Return a column for a number, or one for each class."""
    return np.asarray(np.eye(len(labels))[y] if labels else y[:, None])


def group_means(groups: IntArray, outcome: FloatArray) -> tuple[FloatArray, IntArray]:
    """Return each group's mean outcome, and its size."""
    sizes = np.bincount(groups)
    sums = np.column_stack([np.bincount(groups, column) for column in outcome.T])
    return sums / np.maximum(sizes, 1)[:, None], sizes


def explained_share(values: pd.Series, outcome: FloatArray) -> float:
    """Return the R² with which the means of the column's bins predict rows that they never saw."""
    is_label = values.dtype == object
    bins = pd.factorize(values.to_numpy(), sort=not is_label)[0] + 1  # 0 where it is missing.
    sizes = np.bincount(bins)
    if is_label or len(sizes) <= 21:
        bins = np.where(sizes[bins] > 1, bins, len(sizes))
    else:
        n_bins = np.clip(len(values) // 12, 4, 100)
        ranks = (np.cumsum(sizes) - sizes / 2) / len(values)
        bins = np.where(bins, np.ceil(ranks[bins] * n_bins).astype(int), 0)
    means, n_rows = group_means(bins, outcome)
    n_alike, centred = n_rows[bins, None], outcome - outcome.mean(axis=0)
    errors = (outcome - means[bins]) * n_alike / np.maximum(n_alike - 1, 1)
    errors = np.where(n_alike > 1, errors, centred)
    return float(1 - (errors**2).sum() / ((centred**2).sum() or 1))
