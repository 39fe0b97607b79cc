"""A tree's parameters, resolved so that different spellings of the same tree compare equal."""

import math
from numbers import Integral
from typing import Any, NamedTuple

from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from foldwise._utils.typing import Params
from foldwise.sharing.spec import Spec

# Stands for "no limit", and is the bound below which scikit-learn draws seeds.
MAX_INT = 2**31 - 1


class Limits(NamedTuple):
    """The two limits that stop a node from being searched without affecting the search."""

    max_depth: int
    min_split: int


class TreeParams(NamedTuple):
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

    def with_limits(self, limits: Limits) -> "TreeParams":
        """Return these parameters with other limits."""
        return self._replace(max_depth=limits.max_depth, min_split=limits.min_split)

    def plain_seconds(self, n_rows: int) -> float:
        """Guess how long scikit-learn's builder takes to grow one tree.

        The constants are rough estimates. They order tasks, and decide whether the kernel is
        loaded and whether an inexact fit sums ties in any order.
        """
        levels = min(self.max_depth, 1.2 * math.log2(max(2, n_rows / self.min_leaf)))
        per_value = 3e-9 * math.log2(max(2, n_rows)) if self.splitter == "best" else 1e-8
        return 3e-5 + per_value * n_rows * levels * self.max_features


def resolve_params(spec: Spec, shape: tuple[int, int]) -> TreeParams:
    """Return the parameters of a tree, or of a forest's trees, for training data of this shape.

    Fractions and defaults are resolved as in ``sklearn.tree.BaseDecisionTree._fit``.
    """
    params = spec.params
    n_rows, n_features = max(1, shape[0]), max(1, shape[1])
    min_leaf = _count_rows(params["min_samples_leaf"], n_rows)
    extra = isinstance(spec.template, ExtraTreesClassifier | ExtraTreesRegressor)
    return TreeParams(
        criterion=resolve_criterion(params),
        splitter=params.get("splitter", "random" if extra else "best"),
        max_features=min(resolve_max_features(params["max_features"], n_features), n_features),
        min_leaf=min_leaf,
        min_weight_fraction=params["min_weight_fraction_leaf"],
        min_decrease=float(params["min_impurity_decrease"]),
        max_leaves=params["max_leaf_nodes"],
        max_depth=int(params["max_depth"] or MAX_INT),
        min_split=max(_count_rows(params["min_samples_split"], n_rows), 2 * min_leaf),
    )


def resolve_criterion(params: Params) -> str:
    """Return the criterion's name, with ``"entropy"`` for its alias ``"log_loss"``."""
    return "entropy" if params["criterion"] == "log_loss" else str(params["criterion"])


def resolve_max_features(max_features: Any, n_features: int) -> Any:
    """Return a tree's ``max_features_``. An integer keeps its type, which may be NumPy's."""
    if max_features is None:
        return n_features
    if isinstance(max_features, Integral):
        return max_features
    if isinstance(max_features, str):
        return max(1, int((math.sqrt if max_features == "sqrt" else math.log2)(n_features)))
    return max(1, int(max_features * n_features))


def _count_rows(count_or_fraction: float, n_rows: int) -> int:
    if isinstance(count_or_fraction, Integral):
        return int(count_or_fraction)
    return math.ceil(count_or_fraction * n_rows)
