"""The grids of the built-in families. Keys are parameters of a pipeline's last step.

They vary what the engine can share between candidates: C and alpha, the number of neighbours or
of boosting iterations, and an SVM's C for each gamma.
"""

from typing import Any

from foldwise._compat.version import FROM_1_10
from foldwise.study._models.profile import Profile

type Grid = dict[str, list[Any]]

# The one key that is not a parameter: whether the model is fitted to the target's logarithm.
LOG_TARGET = "log_target"
_ITERATIONS = (20, 40, 70, 110, 170, 250, 350, 500, 700)


def linear(profile: Profile) -> Grid:
    """Return the grid of logistic or ridge regression."""
    if profile.is_classification:
        alphas = [300.0, 50.0, 10.0, 1.0, 0.1, 0.01]
        grid = {"alpha": alphas} if FROM_1_10 else {"C": [_two_digits(1 / a) for a in alphas]}
        return grid | _class_weights(profile)
    return {"alpha": [0.01, 0.1, 1.0, 10.0, 100.0, 1e3, 1e4]}


def boosting(profile: Profile) -> Grid:
    """Return the grid of histogram boosting; shorter for many classes, as each has its trees."""
    most = 250 if profile.n_rows < 10_000 else 350
    most *= 1 if profile.is_classification else 2  # A number with little noise repays more.
    if profile.light or profile.n_outputs > 1:
        most = 110 if profile.light or profile.n_rows < 10_000 else 170
    return {"max_iter": [count for count in _ITERATIONS if count <= most]}


def shallow_boosting(profile: Profile) -> Grid:
    """Return the grid of subsampled boosting of small trees."""
    most = 110 if profile.light else 170 if profile.n_outputs > 1 else 350
    most = most if profile.light or profile.is_classification else 500
    return {"n_estimators": [count for count in _ITERATIONS[1:] if count <= most]}


def forest(profile: Profile) -> Grid:
    """Return the grid of a random forest or of extra trees."""
    return {"min_samples_leaf": [2] if profile.light else [1, 5], **_class_weights(profile)}


def network(profile: Profile) -> Grid:
    """Return the grid of a small neural network. A pass over more rows takes more steps."""
    most = 150 if profile.n_rows < 1500 else 60 if profile.n_rows < 20_000 else 25
    return {"max_iter": [count for count in (4, 10, 25, 60, 150) if count <= most][-3:]}


def svm(profile: Profile) -> Grid:
    """Return the grid of an RBF SVM, with gamma relative to the inputs' total variance."""
    encoders = profile.encoders
    variance = len(encoders.numbers) + len(encoders.categories) / 2 + len(encoders.texts) / 2
    gammas = [_two_digits(factor / variance) for factor in (0.2, 1.2)]
    factors = [0.4, 1.5, 6.0]
    if profile.is_classification:
        return {"C": factors, "gamma": gammas, **_class_weights(profile)}
    # In regression, C is in the target's units.
    scale = profile.target_scale
    return {"C": [_two_digits(factor * scale) for factor in factors], "gamma": gammas}


def neighbors(profile: Profile) -> Grid:
    """Return the grid of nearest neighbours."""
    return {"n_neighbors": [k for k in (1, 3, 10, 30) if k <= profile.n_rows / 6]}


def log_target(profile: Profile, tries_both: bool) -> Grid:
    """Return the scales on which a skewed target is fitted. Relative errors call for logs."""
    if profile.skewed is None:
        return {}
    if profile.skewed.is_relative:
        return {LOG_TARGET: [True]}
    return {LOG_TARGET: [False, True]} if tries_both else {}


def _class_weights(profile: Profile) -> Grid:
    return {"class_weight": [None, "balanced"]} if profile.tunes_class_weight else {}


def _two_digits(value: float) -> float:
    return float(f"{value:.2g}")
