"""The built-in families of models: an estimator behind an encoder, with its grid and cost."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, SVR

from foldwise._utils.typing import Estimator
from foldwise.study._models import costs, grids
from foldwise.study._models.profile import Profile


@dataclass(frozen=True)
class ModelFamily:
    """A pipeline and its grid, as one entry of a study's comparison.

    Attributes
    ----------
    name, title : str
        What it is called in options and tables, and in sentences.
    pipeline : Pipeline
        An encoder, then the estimator.
    grid : dict of list
        The values to try for parameters of the estimator.
    cost : FitCost
        The estimated cost of fitting the estimator.
    encode_seconds : callable
        The estimated seconds of the encoder on so many rows.
    optional : bool
        Whether to skip it rather than compare the others on fewer folds or rows.
    is_custom, light : bool
        Whether it is the user's own, and whether it is the smaller form that saves time.
    """

    name: str
    title: str
    pipeline: Pipeline
    grid: grids.Grid
    cost: costs.FitCost
    encode_seconds: costs.SecondsForRows
    optional: bool = False
    is_custom: bool = False
    light: bool = False


def make_family(
    profile: Profile,
    name: str,
    title: str,
    estimator: Estimator,
    grid: grids.Grid,
    cost: costs.FitCost,
    *,
    encoding: Literal["dense", "sparse", "ordinal"] = "dense",
    optional: bool = False,
) -> ModelFamily:
    """Put an estimator behind one of the encoders."""
    encoders, sparse = profile.encoders, encoding == "sparse"
    encoder = encoders.ordinal_encoded() if encoding == "ordinal" else encoders.scaled(sparse)
    pipeline = Pipeline([("encode", encoder), ("model", estimator)])
    encode_seconds = costs.encoding(profile, sparse)
    return ModelFamily(
        name, title, pipeline, grid, cost, encode_seconds, optional, light=profile.light
    )


def _linear(profile: Profile) -> ModelFamily:
    if profile.is_classification:
        title, estimator = "logistic regression", LogisticRegression(max_iter=1000)
    else:
        title, estimator = "ridge regression", Ridge()
    return make_family(
        profile,
        "linear",
        title,
        estimator,
        grids.linear(profile),
        costs.linear(profile),
        encoding="sparse" if profile.encoders.has_long_text else "dense",
    )


def _boosting(profile: Profile) -> ModelFamily:
    cls = _for_task(profile, HistGradientBoostingClassifier, HistGradientBoostingRegressor)
    estimator = cls(
        categorical_features=list(range(len(profile.encoders.categories))) or None,
        early_stopping=False,  # Its own validation split would ignore groups and time.
        l2_regularization=1.0,
        learning_rate=0.2 if profile.light else 0.1,
        max_features=0.5,
        min_samples_leaf=int(np.clip(profile.n_rows // 50, 3, 20)),
        random_state=profile.seed,
    )
    grid = grids.boosting(profile)
    return make_family(
        profile,
        "boosting",
        "gradient boosting",
        estimator,
        grid,
        costs.boosting(profile, grid),
        encoding="ordinal",
        # It grows a tree for each class in every iteration, and scans every word at every node.
        optional=profile.n_outputs > 10 or profile.encoders.has_long_text,
    )


def _random_forest(profile: Profile) -> ModelFamily:
    cls = _for_task(profile, RandomForestClassifier, RandomForestRegressor)
    return _forest(profile, "forest", "random forest", cls, is_extra=False)


def _extra_trees(profile: Profile) -> ModelFamily:
    cls = _for_task(profile, ExtraTreesClassifier, ExtraTreesRegressor)
    return _forest(profile, "extra-trees", "extra trees", cls, is_extra=True)


def _forest(profile: Profile, name: str, title: str, cls: type, is_extra: bool) -> ModelFamily:
    n_trees = 200 if 1000 <= profile.n_rows < 10_000 else 100
    if profile.light:
        n_trees //= 2
    estimator = cls(n_estimators=n_trees, random_state=profile.seed)
    grid = grids.forest(profile)
    cost = costs.forest(profile, grid, n_trees, is_extra)
    return make_family(profile, name, title, estimator, grid, cost, optional=is_extra)


def _svm(profile: Profile) -> ModelFamily:
    estimator = SVC() if profile.is_classification else SVR(epsilon=profile.target_scale / 10)
    title, grid, cost = "support vector machine", grids.svm(profile), costs.svm(profile)
    return make_family(profile, "svm", title, estimator, grid, cost, optional=True)


def _neighbors(profile: Profile) -> ModelFamily:
    estimator = _for_task(profile, KNeighborsClassifier, KNeighborsRegressor)(algorithm="brute")
    title, grid, cost = "nearest neighbours", grids.neighbors(profile), costs.neighbors(profile)
    return make_family(profile, "neighbors", title, estimator, grid, cost, optional=True)


def _for_task(profile: Profile, classifier: type, regressor: type) -> type:
    return classifier if profile.is_classification else regressor


# In the order in which they are run when time is short.
BUILT_IN: dict[str, Callable[[Profile], ModelFamily]] = {
    "linear": _linear,
    "boosting": _boosting,
    "forest": _random_forest,
    "svm": _svm,
    "extra-trees": _extra_trees,
    "neighbors": _neighbors,
}
