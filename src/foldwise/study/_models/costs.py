"""Estimates of the seconds that one core takes to fit each built-in family.

Every constant here is a rough estimate. Together they decide which families are skipped, and how
many folds and rows are used (see `budget`). A study plans on estimates rather than on measured
times so that it makes the same plan on every run, and so can resume from its checkpoint.
Changing a constant can therefore change a study's results.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from foldwise.study._models.grids import Grid
from foldwise.study._models.profile import Profile

SecondsForRows: TypeAlias = Callable[[float], float]


@dataclass(frozen=True)
class FitCost:
    """The seconds of one fit, and how many such fits the whole grid costs on one fold."""

    seconds: SecondsForRows
    fits_per_grid: float


def encoding(profile: Profile, sparse: bool) -> SecondsForRows:
    """Estimate a pipeline's first step."""
    encoders = profile.encoders
    per_row = 5e-7 * len(encoders.categories) + 5e-8 * len(encoders.numbers)
    for name, length in encoders.mean_length.items():
        per_character = 7e-7 if encoders.uses_char_ngrams(name, sparse) else 1e-7
        per_row += (length + 20) * per_character
    return lambda n_rows: 0.012 + 2e-5 * encoders.width + per_row * n_rows


def linear(profile: Profile) -> FitCost:
    """Estimate logistic or ridge regression: linear in the size of X."""
    per_value = 1.5e-8 * profile.n_outputs if profile.is_classification else 4e-9
    per_row = profile.encoders.width * per_value
    return FitCost(lambda n_rows: 0.003 + per_row * n_rows, 5 * _n_class_weights(profile))


def boosting(profile: Profile, grid: Grid) -> FitCost:
    """Estimate the grid's largest model. Each tree costs by its leaves, and by the rows."""
    width, leaves = profile.encoders.ordinal_width, grid["max_leaf_nodes"]
    n_trees: int = grid["max_iter"][-1] * profile.n_outputs
    for_leaves: float = (1.5e-5 + 3e-7 * width) * leaves[-1]
    return FitCost(
        lambda n_rows: 0.01 + n_trees * (for_leaves + 3e-9 * n_rows * (width + 5)),
        0.4 + 0.7 * len(leaves),
    )


def forest(profile: Profile, grid: Grid, n_trees: int, is_extra: bool) -> FitCost:
    """Estimate a forest at the grid's largest ``max_features``: n log n for each feature tried."""
    width = profile.encoders.width
    share: float = grid["max_features"][-1] if "max_features" in grid else width**-0.5
    per_feature = 1e-9 if profile.is_classification and not is_extra else 2.5e-9
    per_row = per_feature * (share * width + 4)
    return FitCost(
        lambda n_rows: n_trees * (1e-4 + per_row * n_rows * math.log2(n_rows)),
        (1.6 if profile.light else 2.5) * _n_class_weights(profile),
    )


def svm(profile: Profile) -> FitCost:
    """Estimate an SVM: quadratic in the rows."""
    per_pair = profile.encoders.width + 30 + 2 * profile.n_outputs
    return FitCost(
        lambda n_rows: 0.003 + 1.5e-10 * n_rows**2 * per_pair, 3 * _n_class_weights(profile)
    )


def neighbors(profile: Profile) -> FitCost:
    """Estimate a brute-force neighbour search: quadratic in the rows."""
    per_pair = profile.encoders.width + 40
    return FitCost(lambda n_rows: 0.003 + 3e-11 * n_rows**2 * per_pair, 3)


def _n_class_weights(profile: Profile) -> int:
    return 2 if profile.tunes_class_weight else 1
