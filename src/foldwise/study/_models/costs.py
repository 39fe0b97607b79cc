"""Estimates of the seconds that one core takes to fit each built-in family.

Every constant here is a rough estimate. Together they decide which families are skipped, and how
many folds and rows are used (see `budget`). A study plans on estimates rather than on measured
times so that it makes the same plan on every run, and so can resume from its checkpoint.
Changing a constant can therefore change a study's results.
"""

import math
from dataclasses import dataclass

from foldwise.study._models.grids import Grid
from foldwise.study._models.profile import Profile


@dataclass(frozen=True)
class SecondsForRows:
    """Seconds as a function of the number of rows, by the coefficient of each term."""

    constant: float
    linear: float = 0.0
    n_log_n: float = 0.0
    quadratic: float = 0.0

    def __call__(self, n_rows: float) -> float:
        """Return the seconds."""
        per_row = self.linear + self.n_log_n * math.log2(n_rows) + self.quadratic * n_rows
        return self.constant + per_row * n_rows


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
    return SecondsForRows(0.012 + 2e-5 * encoders.width, per_row)


def linear(profile: Profile) -> FitCost:
    """Estimate logistic or ridge regression: linear in the size of X."""
    per_value = 1.5e-8 * profile.n_outputs if profile.is_classification else 4e-9
    per_row = profile.encoders.width * per_value
    return FitCost(SecondsForRows(0.003, per_row), 5 * _n_class_weights(profile))


def boosting(profile: Profile, grid: Grid, n_leaves: int) -> FitCost:
    """Estimate the grid's largest model. Each tree costs by its leaves, and by the rows."""
    width = profile.encoders.ordinal_width
    n_trees: int = grid["max_iter"][-1] * profile.n_outputs
    for_leaves, per_row = (5e-5 + 1e-6 * width) * n_leaves, 4e-9 * (width + 12)
    return FitCost(SecondsForRows(0.01 + n_trees * for_leaves, n_trees * per_row), 1.2)


def shallow_boosting(profile: Profile, grid: Grid) -> FitCost:
    """Estimate the grid's largest model. Each tree costs by the rows."""
    n_trees: int = grid["n_estimators"][-1] * profile.n_outputs
    per_row = 2e-9 * (profile.encoders.width + 40)
    return FitCost(SecondsForRows(n_trees * 1.5e-4, n_trees * per_row), 1.1)


def forest(profile: Profile, share: float, n_trees: int, is_extra: bool) -> FitCost:
    """Estimate a forest that tries this share of the features: n log n for each."""
    per_feature = 1e-9 if profile.is_classification else 1.5e-9
    per_row = per_feature * (share * profile.encoders.width * (0.5 if is_extra else 1) + 4)
    return FitCost(
        SecondsForRows(n_trees * 1e-4, n_log_n=n_trees * per_row),
        (1.2 if profile.light else 2.0) * _n_class_weights(profile),
    )


def network(profile: Profile, grid: Grid) -> FitCost:
    """Estimate a network's longest run: linear in the rows."""
    per_row: float = grid["max_iter"][-1] * (1.2e-6 + 1.5e-8 * profile.encoders.width)
    return FitCost(SecondsForRows(0.005, per_row), 1.1)


def svm(profile: Profile) -> FitCost:
    """Estimate an SVM: quadratic in the rows."""
    per_pair = 1.5e-10 * (profile.encoders.width + 30 + profile.n_outputs)
    return FitCost(SecondsForRows(0.003, quadratic=per_pair), 3 * _n_class_weights(profile))


def neighbors(profile: Profile) -> FitCost:
    """Estimate a brute-force neighbour search: quadratic in the rows."""
    return FitCost(SecondsForRows(0.003, quadratic=3e-11 * (profile.encoders.width + 40)), 3)


def _n_class_weights(profile: Profile) -> int:
    return 2 if profile.tunes_class_weight else 1
