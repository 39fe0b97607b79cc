"""The built-in families of models: an estimator behind an encoder, with its grid and cost."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import ParameterGrid
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from foldwise._utils.typing import Estimator, Params
from foldwise.study._models import costs, grids
from foldwise.study._models.log_target import SkewedTarget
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
        The values to try for parameters of the estimator, and for ``log_target``.
    cost : FitCost
        The estimated cost of fitting the estimator.
    encode_seconds : callable
        The estimated seconds of the encoder on so many rows.
    optional : bool
        Whether to skip it rather than compare the others on fewer folds or rows.
    seldom_helps : bool
        Whether it adds so little to a blend of the others that it runs only where it is cheap.
    is_custom, light : bool
        Whether it is the user's own, and whether it is the smaller form that saves time.
    skewed : SkewedTarget or None
        How a skewed target is transformed.
    prefix : str
        What leads to the estimator's parameters: it may be inside a transformer of the target.
    """

    name: str
    title: str
    pipeline: Pipeline
    grid: grids.Grid
    cost: costs.FitCost
    encode_seconds: costs.SecondsForRows
    optional: bool = False
    seldom_helps: bool = False
    is_custom: bool = False
    light: bool = False
    skewed: SkewedTarget | None = None
    prefix: str = "model__"

    @property
    def candidates(self) -> list[Params]:
        """Each combination of the grid's values."""
        return list(ParameterGrid(self.grid))

    def pipeline_params(self, candidate: Params) -> Params:
        """Return a candidate as parameters of the pipeline."""
        params = {self.prefix + k: v for k, v in candidate.items() if k != grids.LOG_TARGET}
        if self.skewed is not None:
            log = candidate.get(grids.LOG_TARGET, False)
            params["model__transformer"] = self.skewed.transformer(log)
        return params

    def configured(self, candidate: Params) -> Pipeline:
        """Return an unfitted pipeline with a candidate's values."""
        return clone(self.pipeline).set_params(**self.pipeline_params(candidate))

    def wrapped(self, model: Estimator) -> "ModelFamily":
        """Return the family with a ``TransformedTargetRegressor`` as its last step."""
        pipeline = Pipeline([self.pipeline.steps[0], ("model", model)])
        return replace(self, pipeline=pipeline, prefix="model__regressor__")

    def for_skewed(self, skewed: SkewedTarget) -> "ModelFamily":
        """Return the family for a skewed target."""
        return replace(self.wrapped(skewed.wrap(self.pipeline[-1])), skewed=skewed)

    def fit_seconds(self, n_rows: float) -> float:
        """Estimate one fit of the pipeline."""
        return self.encode_seconds(n_rows) + self.cost.seconds(n_rows)

    def fold_seconds(self, n_rows: float) -> float:
        """Estimate all the candidates on one fold of so many training rows."""
        n_fits = self.cost.fits_per_grid * len(self.grid.get(grids.LOG_TARGET, [False]))
        return 1.3 * self.encode_seconds(n_rows) + n_fits * self.cost.seconds(n_rows)


def make_family(
    profile: Profile,
    names: tuple[str, str],
    steps: tuple[Estimator, Estimator],
    grid: grids.Grid,
    cost: costs.FitCost,
    *,
    optional: bool = True,
    seldom_helps: bool = False,
    tries_log: bool = False,
) -> ModelFamily:
    """Return the family of this name and title, with this encoder and estimator."""
    encoder, estimator = steps
    family = ModelFamily(
        *names,
        Pipeline([("encode", encoder), ("model", estimator)]),
        {**grid, **grids.log_target(profile, tries_log)},
        cost,
        costs.encoding(profile, sparse=bool(encoder.sparse_threshold)),
        optional,
        seldom_helps,
        light=profile.light,
    )
    return family.for_skewed(profile.skewed) if profile.skewed else family


def _linear(profile: Profile) -> ModelFamily:
    if profile.is_classification:
        title, estimator = "logistic regression", LogisticRegression(max_iter=1000)
    else:
        title, estimator = "ridge regression", Ridge()
    steps = profile.encoders.scaled(sparse=profile.encoders.has_long_text), estimator
    grid, cost = grids.linear(profile), costs.linear(profile)
    return make_family(
        profile, ("linear", title), steps, grid, cost, optional=False, tries_log=True
    )


def _boosting(profile: Profile) -> ModelFamily:
    cls = _for_task(profile, HistGradientBoostingClassifier, HistGradientBoostingRegressor)
    n_rows, grid = profile.n_rows, grids.boosting(profile)
    n_leaves = 63 if n_rows >= 100_000 else 31 if n_rows >= 10_000 else 20 if n_rows >= 1500 else 12
    estimator = cls(
        categorical_features=list(range(len(profile.encoders.categories))) or None,
        early_stopping=False,  # Its own validation split would ignore groups and time.
        l2_regularization=1.0,
        learning_rate=0.2 if profile.light else 0.1 if profile.n_outputs > 1 else 0.07,
        max_features=0.3 if profile.encoders.ordinal_width >= 10 else 0.5,
        max_leaf_nodes=n_leaves,
        min_samples_leaf=int(np.clip(n_rows // 100, 3, 20)),
        random_state=profile.seed,
    )
    return make_family(
        profile,
        ("boosting", "gradient boosting"),
        (profile.encoders.ordinal_encoded(), estimator),
        grid,
        costs.boosting(profile, grid, n_leaves),
        optional=profile.slows_boosting,
        tries_log=True,
    )


def _shallow_boosting(profile: Profile) -> ModelFamily:
    estimator = _for_task(profile, GradientBoostingClassifier, GradientBoostingRegressor)(
        learning_rate=0.12 if profile.light else 0.05,
        max_depth=2,
        max_features=0.3,
        min_samples_leaf=int(np.clip(profile.n_rows // 200, 3, 15)),
        random_state=profile.seed,
        subsample=0.6,
    )
    names, grid = ("shallow-boosting", "boosting of shallow trees"), grids.shallow_boosting(profile)
    steps = profile.encoders.target_encoded(), estimator
    cost = costs.shallow_boosting(profile, grid)
    return make_family(profile, names, steps, grid, cost, seldom_helps=profile.slows_boosting)


def _random_forest(profile: Profile) -> ModelFamily:
    cls = _for_task(profile, RandomForestClassifier, RandomForestRegressor)
    return _forest(profile, ("forest", "random forest"), cls, is_extra=False)


def _extra_trees(profile: Profile) -> ModelFamily:
    cls = _for_task(profile, ExtraTreesClassifier, ExtraTreesRegressor)
    family = _forest(profile, ("extra-trees", "extra trees"), cls, is_extra=True)
    return replace(family, optional=not profile.slows_boosting)  # It stands in for boosting.


def _forest(profile: Profile, names: tuple[str, str], cls: type, is_extra: bool) -> ModelFamily:
    n_trees, most = 50 if profile.light else 100, 16 if profile.is_classification else 40
    share = min(0.6 if is_extra else 0.3, round(most / profile.encoders.width, 4))
    estimator = cls(n_estimators=n_trees, max_features=share, random_state=profile.seed)
    steps, cost = (
        (profile.encoders.target_encoded(), estimator),
        costs.forest(profile, share, n_trees, is_extra),
    )
    return make_family(
        profile, names, steps, grids.forest(profile), cost, seldom_helps=not is_extra
    )


def _network(profile: Profile) -> ModelFamily:
    cls = _for_task(profile, MLPClassifier, MLPRegressor)
    estimator = cls(
        hidden_layer_sizes=(64,), alpha=0.3, learning_rate_init=0.005, random_state=profile.seed
    )
    names, grid = ("network", "a neural network"), grids.network(profile)
    steps, cost = (profile.encoders.ranked(), estimator), costs.network(profile, grid)
    family = make_family(
        profile, names, steps, grid, cost, seldom_helps=profile.is_classification, tries_log=True
    )
    if profile.is_classification or profile.skewed:
        return family
    return family.wrapped(TransformedTargetRegressor(estimator, transformer=StandardScaler()))


def _svm(profile: Profile) -> ModelFamily:
    estimator = SVC() if profile.is_classification else SVR(epsilon=profile.target_scale / 10)
    names, steps = ("svm", "support vector machine"), (profile.encoders.ranked(), estimator)
    return make_family(
        profile, names, steps, grids.svm(profile), costs.svm(profile), tries_log=True
    )


def _neighbors(profile: Profile) -> ModelFamily:
    cls = _for_task(profile, KNeighborsClassifier, KNeighborsRegressor)
    steps = profile.encoders.ranked(), cls(algorithm="brute", weights="distance")
    names, grid = ("neighbors", "nearest neighbours"), grids.neighbors(profile)
    return make_family(profile, names, steps, grid, costs.neighbors(profile), seldom_helps=True)


def _for_task(profile: Profile, classifier: type, regressor: type) -> type:
    return classifier if profile.is_classification else regressor


# In the order in which they get time.
BUILT_IN: dict[str, Callable[[Profile], ModelFamily]] = {
    "linear": _linear,
    "boosting": _boosting,
    "extra-trees": _extra_trees,
    "shallow-boosting": _shallow_boosting,
    "network": _network,
    "svm": _svm,
    "forest": _random_forest,
    "neighbors": _neighbors,
}
