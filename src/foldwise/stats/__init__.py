"""Intervals and tests for cross-validation scores: arrays in, numbers out.

Folds share training rows, so their scores are correlated, and the usual standard error of a mean
is too small. Everything here allows for that, given the sizes of the training and test sets.
"""

from foldwise.stats.corrected import (
    Posterior,
    TTest,
    bayesian_ttest,
    corrected_interval,
    corrected_standard_error,
    corrected_ttest,
)
from foldwise.stats.multiplicity import holm, selection_bias

__all__ = [
    "Posterior",
    "TTest",
    "bayesian_ttest",
    "corrected_interval",
    "corrected_standard_error",
    "corrected_ttest",
    "holm",
    "selection_bias",
]
