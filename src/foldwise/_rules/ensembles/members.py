"""The members of AdaBoost and Bagging: which may be shared, and how trees are made quickly."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from foldwise._rules.ensembles.grown import GrownRule
from foldwise._rules.ensembles.soil import SEED_BOUND, Planting, Soil, is_plain
from foldwise._rules.trees import TreeRule
from foldwise._rules.trees.recipe import Recipe, resolve
from foldwise.sharing._trust import is_trusted
from foldwise.sharing.registry import ParameterValidator
from foldwise.sharing.rule import StepAside, Terms, Training
from foldwise.sharing.spec import Spec

TREES = (DecisionTreeClassifier, DecisionTreeRegressor)
_NESTED = "estimator__"


class MembersRule(GrownRule):
    """An ensemble of clones of its ``estimator``."""

    def knows(self, name: str) -> bool:
        """Accept the members' parameters too, which `group` looks at."""
        return name in self.parameters or name.startswith(_NESTED)

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all but the number of members, if those are known to behave."""
        member = spec.params["estimator"]
        if member is not None and not (
            hasattr(member, "get_params") and is_trusted(type(member), _member(spec).params)
        ):
            raise StepAside("its estimator may write into its input or draw random numbers")
        if type(member) in TREES:
            ParameterValidator().check(TreeRule(), _member(spec))
        return super().group(spec, terms)

    def inexact_gain(self, spec: Spec) -> str:
        """Say what ``exact=False`` adds, if the members are trees."""
        of_trees = spec.params["estimator"] is None or type(spec.params["estimator"]) in TREES
        return super().inexact_gain(spec) if of_trees else ""

    def _recipe(self, spec: Spec, shape: tuple[int, int]) -> Recipe | None:
        member = spec.params["estimator"]
        if member is None:
            return resolve(Spec(self._default_member(is_classifier(spec.template))), shape)
        return resolve(_member(spec), shape) if type(member) in TREES else None

    def _default_member(self, classifies: bool) -> Any:
        return DecisionTreeClassifier() if classifies else DecisionTreeRegressor()


def _member(spec: Spec) -> Spec:
    nested = {key: value for key, value in spec.overrides.items() if key.startswith(_NESTED)}
    return Spec(spec.params["estimator"], {key[len(_NESTED) :]: nested[key] for key in nested})


def fit_with_saplings(model: Any, spec: Spec, training: Training) -> None:
    """Run an ensemble's own ``fit``, but make its trees without cloning or validating."""
    bed = _Bed(spec, training)

    def make_member(append: bool = True, random_state: Any = None) -> Any:
        training.thread_pool.raise_if_cancelled()
        if type(model.estimator_) not in TREES:
            return type(model)._make_estimator(model, append, random_state)
        sapling = _Sapling(bed, model.estimator_, bed.draw_seed(random_state))
        if append:
            model.estimators_.append(sapling)
        return sapling

    model._make_estimator = make_member
    model.fit(training.X, training.y, **training.fit_params)
    del model._make_estimator
    model.estimators_ = [
        member.tree if isinstance(member, _Sapling) else member for member in model.estimators_
    ]


def as_rows(X: Any) -> Any:
    """Return `X` as trees read it, or None if it is sparse, has gaps or is not numeric."""
    if type(X) is not np.ndarray or X.ndim != 2 or X.dtype.kind not in "biuf":
        return None
    with np.errstate(over="ignore"):
        rows = X.astype(np.float32, copy=False)
    return rows if np.isfinite(rows).all() else None


def ask(member: Any, method: str, X: Any, rows: Any) -> Any:
    """Call a member's method on `X`; a tree reads `rows`, which is ``as_rows(X)``, directly."""
    if rows is None or type(member) not in TREES or member.n_outputs_ > 1:
        return getattr(member, method)(X)
    values, leaves = member.tree_.value[:, 0], member.tree_.apply(rows)
    if type(member) is DecisionTreeRegressor:
        return values[:, 0].take(leaves)
    if method == "predict":
        return member.classes_.take(values.argmax(axis=1)).take(leaves)
    return values.take(leaves, axis=0)


class _Bed:
    """What one ensemble's saplings share. The first is a plain fit, and a mould for the rest."""

    def __init__(self, spec: Spec, training: Training) -> None:
        self._spec, self._training = spec, training
        self._planting: Planting | None = None
        self._generator = np.random.RandomState(0)  # Slow to make, quick to seed.
        self._mould: Any = None
        self._soil: Soil | None = None
        self._planted: tuple[Any, Any] = None, None
        self._read: tuple[Any, Any] = None, None

    def draw_seed(self, random_state: Any) -> int:
        if not isinstance(random_state, np.random.RandomState):
            self._generator.seed(random_state)
            random_state = self._generator
        return int(random_state.randint(SEED_BOUND))

    def rows(self, X: Any) -> Any:
        if X is not self._read[0]:
            self._read = X, as_rows(X)
        return self._read[1]

    def fit(self, template: Any, seed: int, X: Any, y: Any, weights: Any) -> Any:
        if self._mould is not None and (X is not self._planted[0] or y is not self._planted[1]):
            self._planted, self._soil = (X, y), self._prepare(X, y, weights)
        if self._soil is None or not (weights is None or np.isfinite(weights.sum())):
            tree = clone(template).set_params(random_state=seed).fit(X, y, sample_weight=weights)
            self._mould = tree
            return tree
        self._generator.seed(seed)
        weights = np.ones(len(y)) if weights is None else weights.astype(np.float64)
        return self._soil.grow(weights, self._generator, seed)

    def _prepare(self, X: Any, y: Any, weights: Any) -> Soil | None:
        mould, rows = self._mould, as_rows(X)
        if rows is None or y.ndim > 1 or not is_plain(mould):
            return None
        if is_classifier(mould):
            if weights is None:
                return None  # The rows are a sample, which may lack a class.
            y = np.searchsorted(mould.classes_, y)
        # Bagging's weights count draws, and add up to the same in every member.
        counted = weights is not None and weights.dtype.kind == "i"
        total = len(y) if weights is None else weights.sum() if counted else np.inf
        self._planting = self._planting or Planting(mould, rows.shape, self._spec, self._training)
        return Soil(self._planting, rows, y, float(total))


class _Sapling:
    """Plays a tree estimator while its ensemble is being fitted."""

    def __init__(self, bed: _Bed, template: Any, seed: int) -> None:
        self._bed, self._template, self._seed = bed, template, seed

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> None:
        self.tree = self._bed.fit(self._template, self._seed, X, y, sample_weight)
        self.classes_ = getattr(self.tree, "classes_", None)

    def predict(self, X: Any) -> Any:
        return ask(self.tree, "predict", X, self._bed.rows(X))
