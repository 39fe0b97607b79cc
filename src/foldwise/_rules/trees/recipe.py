"""A tree's parameters, resolved so that spellings of the same tree compare equal."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from foldwise.sharing.spec import Spec

UNLIMITED = 2**31 - 1


class Limits(NamedTuple):
    """The two limits that stop a node from being searched without affecting the search."""

    max_depth: int
    min_split: int


class Recipe(NamedTuple):
    """Everything but the rows and the seed that decides how a tree grows."""

    criterion: str
    splitter: str
    max_features: int
    min_leaf: int
    min_weight_fraction: float
    min_decrease: float
    max_leaves: int | None
    max_depth: int
    min_split: int

    @property
    def limits(self) -> Limits:
        """The depth and size at which nodes stop splitting."""
        return Limits(self.max_depth, self.min_split)

    def within(self, limits: Limits) -> "Recipe":
        """Return this recipe with other limits."""
        return self._replace(max_depth=limits.max_depth, min_split=limits.min_split)


def resolve(spec: Spec, shape: tuple[int, int]) -> Recipe:
    """Return the recipe of a tree or forest for training data of this shape."""
    params = spec.params
    n_rows, n_features = max(1, shape[0]), max(1, shape[1])
    min_leaf = _as_rows(params["min_samples_leaf"], n_rows)
    extra = isinstance(spec.template, ExtraTreesClassifier | ExtraTreesRegressor)
    return Recipe(
        criterion=criterion_of(params),
        splitter=params.get("splitter", "random" if extra else "best"),
        max_features=min(features_per_split(params["max_features"], n_features), n_features),
        min_leaf=min_leaf,
        min_weight_fraction=params["min_weight_fraction_leaf"],
        min_decrease=float(params["min_impurity_decrease"]),
        max_leaves=params["max_leaf_nodes"],
        max_depth=int(params["max_depth"] or UNLIMITED),
        min_split=max(_as_rows(params["min_samples_split"], n_rows), 2 * min_leaf),
    )


def criterion_of(params: Mapping[str, Any]) -> str:
    """Return the criterion under one name."""
    return "entropy" if params["criterion"] == "log_loss" else str(params["criterion"])


def features_per_split(max_features: Any, n_features: int) -> Any:
    """Return a tree's ``max_features_``."""
    if max_features is None:
        return n_features
    if isinstance(max_features, Integral):
        return max_features
    if isinstance(max_features, str):
        return max(1, int((math.sqrt if max_features == "sqrt" else math.log2)(n_features)))
    return max(1, int(max_features * n_features))


def plain_seconds(recipe: Recipe, n_rows: int) -> float:
    """Guess how long scikit-learn's builder takes over one tree."""
    levels = min(recipe.max_depth, 1.2 * math.log2(max(2, n_rows / recipe.min_leaf)))
    per_value = 3e-9 * math.log2(max(2, n_rows)) if recipe.splitter == "best" else 1e-8
    return 3e-5 + per_value * n_rows * levels * recipe.max_features


def _as_rows(amount: Any, n_rows: int) -> int:
    return int(amount) if isinstance(amount, Integral) else math.ceil(amount * n_rows)
