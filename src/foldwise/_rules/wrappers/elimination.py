"""Recursive feature elimination, and the sharing rule for RFE: one path serves every count."""

from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import validate_data

from foldwise._compat import is_df_or_series
from foldwise._compat.version import FROM_1_10, MINOR
from foldwise._compat.wrappers import _get_feature_importances
from foldwise._rules.wrappers.common import copy_input_attributes, fit_one, whole_models
from foldwise._utils.typing import ArrayLike, BoolArray, Estimator, IntArray, MatrixLike
from foldwise.sharing.rule import Fitted, FittedEstimator, StepAside, Terms, Training, serves_every
from foldwise.sharing.spec import Spec
from foldwise.sharing.wrapper import WrapperRule, on_rows, refuse_routing

# This decides which of equally important features goes first.
_SORT: Any = "quicksort" if MINOR == "1.8" else "stable"


class Elimination(NamedTuple):
    """The state of the loop in ``RFE._fit``: each feature's rank, 1 until it is dropped."""

    ranking: IntArray

    @classmethod
    def start(cls, n_features: int) -> Elimination:
        """Return the state in which all the features are left."""
        return cls(np.ones(n_features, dtype=int))

    @property
    def support(self) -> BoolArray:
        """Whether each feature is left."""
        return np.asarray(self.ranking == 1)

    @property
    def features(self) -> IntArray:
        """The features that are left."""
        return np.flatnonzero(self.support)

    def drop(self, count: int, model: Estimator, importance_getter: Any) -> Elimination:
        """Return the state without the least important features of a model fitted on those left."""
        importances = _get_feature_importances(model, importance_getter, transform_func="square")
        dropped = ~self.support
        dropped[self.features[np.ravel(np.argsort(importances, kind=_SORT))[:count]]] = True
        return Elimination(self.ranking + dropped)


def features_per_step(step: float, n_features: int) -> int:
    """Return how many features a selector's ``step`` drops at a time."""
    return int(max(1, step * n_features)) if step < 1 else int(step)


def validate_for_elimination(
    selector: Estimator, X: MatrixLike, y: ArrayLike, sparse_format: str
) -> tuple[MatrixLike, ArrayLike]:
    """Check the rows as RFE does, and note their width and names on `selector`."""
    checks = {"ensure_min_features": 2, "ensure_all_finite": False, "multi_output": True}
    checks["skip_check_array"] = FROM_1_10 and is_df_or_series(X)
    X, y = validate_data(selector, X, y, accept_sparse=sparse_format, **checks)
    return X, y


class EliminationRule(WrapperRule):
    """Drops features once, down to the fewest that any candidate selects."""

    parameters = frozenset(
        {"estimator", "importance_getter", "n_features_to_select", "step", "verbose"}
    )
    shares = frozenset({"n_features_to_select"})

    def serves(self, final: bool) -> bool:
        """Serve it as a step, and as a model."""
        return True

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group the specs that are on one path."""
        if callable(spec.params["importance_getter"]):
            raise StepAside("its importance_getter is a function")
        return super().group(spec, terms), self.wrapped(spec)["estimator"].key()

    def wrapped_terms(self, spec: Spec, terms: Terms) -> Terms:
        """Ask for whole models."""
        return whole_models(terms)

    def count_wrapped_fits(self, spec: Spec, shape: tuple[int, int]) -> int:
        """Count the steps."""
        n_dropped = max(shape[1] - _count_selected(spec, shape[1]), 0)
        return n_dropped // features_per_step(spec.params["step"], shape[1]) + 1

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Name the count, if it varies."""
        return serves_every("one path", specs, self.shares)

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Go down the path in whole steps. A count between two steps takes a shorter last one."""
        refuse_routing(training)
        first, wrapped = specs[0].build(), self.wrapped(specs[0])["estimator"]
        X, y = validate_for_elimination(first, training.X, training.y, "csc")
        counts = [_count_selected(spec, X.shape[1]) for spec in specs]
        step, getter = features_per_step(first.step, X.shape[1]), first.importance_getter

        @lru_cache(maxsize=2)
        def fit_on(*features: int) -> Estimator:
            terms, seed = whole_models(training.terms), training.seed + len(features)
            columns = _safe_indexing(X, np.array(features), axis=1)
            rows = on_rows(training, None, X=columns, y=y, terms=terms, seed=seed)
            return fit_one(wrapped, rows)

        path = Elimination.start(X.shape[1])
        for member in sorted(range(len(specs)), key=lambda i: (counts[i] > X.shape[1], -counts[i])):
            if not 0 < counts[member] <= X.shape[1]:
                raise StepAside("it selects no features, or more than there are")
            while len(path.features) - step >= counts[member]:
                path = path.drop(step, fit_on(*path.features), getter)
            excess = len(path.features) - counts[member]
            end = path.drop(excess, fit_on(*path.features), getter) if excess else path
            yield _FittedRFE(member, specs[member], first, end, fit_on(*end.features), training.X)


class _FittedRFE(FittedEstimator):
    def __init__(
        self,
        member: int,
        spec: Spec,
        validated: Estimator,
        end: Elimination,
        model: Estimator,
        X: MatrixLike,
    ) -> None:
        selector = spec.build()
        copy_input_attributes(validated, selector, ["feature_names_in_", "n_features_in_"])
        selector.estimator_, selector.n_features_ = model, end.support.sum()
        selector.support_, selector.ranking_ = end.support, end.ranking.copy()
        super().__init__(member, selector)
        self._X = X

    def transformed(self, position: int) -> MatrixLike:
        return self.estimator(0).transform(self._X)


def _count_selected(spec: Spec, n_features: int) -> int:
    count = spec.params["n_features_to_select"]
    if count is None:
        return n_features // 2
    return int(count if isinstance(count, Integral) else n_features * count)
