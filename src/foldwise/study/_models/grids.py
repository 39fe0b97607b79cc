"""The grids of the built-in families. Keys are parameters of a pipeline's last step.

They vary what the engine can share between candidates: C and alpha, the number of neighbours or
of boosting iterations, and an SVM's C for each gamma.
"""

import math
from typing import Any, TypeAlias

from foldwise.study._models.profile import Profile

Grid: TypeAlias = dict[str, list[Any]]

# For fewer than so many rows: the numbers of leaves to try, and the most iterations.
_BOOSTING_SIZES = (
    (1000, [4, 12], 150),
    (10_000, [5, 14, 31], 300),
    (50_000, [5, 14, 31], 600),
    (math.inf, [10, 31, 100], 600),
)
_BOOSTING_ITERATIONS = (10, 20, 35, 50, 75, 100, 150, 220, 300, 430, 600)


def linear(profile: Profile) -> Grid:
    """Return the grid of logistic or ridge regression."""
    if profile.is_classification:
        return {"C": [0.001, 0.01, 0.1, 1.0, 10.0, 100.0], **_class_weights(profile)}
    return {"alpha": [0.01, 0.1, 1.0, 10.0, 100.0, 1e3, 1e4]}


def boosting(profile: Profile) -> Grid:
    """Return the grid of gradient boosting; smaller for many classes, as each has its trees."""
    leaves, max_iter = next(size[1:] for size in _BOOSTING_SIZES if profile.n_rows < size[0])
    if profile.light:
        max_iter = 100
    elif profile.n_outputs > 5:
        max_iter = 150
    if profile.n_outputs > 10:
        leaves = leaves[-1:]
    elif profile.light:
        leaves = leaves[1:2]
    iterations = [count for count in _BOOSTING_ITERATIONS if count <= max_iter]
    return {"max_iter": iterations, "max_leaf_nodes": leaves}


def forest(profile: Profile) -> Grid:
    """Return the grid of a random forest or of extra trees."""
    grid: Grid = {}
    if not profile.light:
        max_share = 0.5 if profile.is_classification else 0.8
        grid["max_features"] = ["sqrt", min(max_share, round(40 / profile.encoders.width, 3))]
    return {**grid, "min_samples_leaf": [1, 5], **_class_weights(profile)}


def svm(profile: Profile) -> Grid:
    """Return the grid of an RBF SVM, with gamma relative to the inputs' total variance."""
    encoders = profile.encoders
    variance = len(encoders.numbers) + len(encoders.categories) / 2 + len(encoders.texts) / 2
    gammas = [_two_digits(factor / variance) for factor in (0.1, 0.5, 2)]
    factors = [0.3, 1.0, 3.0, 10.0]
    if profile.is_classification:
        return {"C": factors, "gamma": gammas, **_class_weights(profile)}
    # In regression, C is in the target's units.
    scale = profile.target_scale
    return {"C": [_two_digits(factor * scale) for factor in factors], "gamma": gammas}


def neighbors(profile: Profile) -> Grid:
    """Return the grid of nearest neighbours."""
    counts = [k for k in (1, 3, 5, 10, 20, 40, 80) if k <= profile.n_rows / 6]
    return {"n_neighbors": counts, "weights": ["uniform", "distance"]}


def _class_weights(profile: Profile) -> Grid:
    return {"class_weight": [None, "balanced"]} if profile.tunes_class_weight else {}


def _two_digits(value: float) -> float:
    return float(f"{value:.2g}")
