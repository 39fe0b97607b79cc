"""Finds nearest rows by comparing all pairs, 32 training rows at a time.

Each distance is summed over the features in order, so it is that of scikit-learn's
``DistanceMetric``. Which of several equally distant rows are found, and in what order, is not.
"""

from foldwise.kernels._neighbors.search import METRICS, Index, find_nearest

ENTRIES = (find_nearest,)

__all__ = ["METRICS", "Index"]
