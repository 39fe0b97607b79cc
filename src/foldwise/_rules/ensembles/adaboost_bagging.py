"""The sharing rules for AdaBoost and bagging, whose members are clones of an ``estimator``."""

import copy
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.validation import validate_data

from foldwise._compat.boosting import (
    _check_X,
    _compute_proba_from_decision,
    _get_median_predict,
    _make_estimator,
    _seeds,
    _set_oob_score,
)
from foldwise._compat.patching import patched
from foldwise._rules.common import seed_or_default
from foldwise._rules.ensembles.base import LongestFit, select_stages
from foldwise._rules.ensembles.tree_members import (
    MemberConfig,
    TreeEnsembleRule,
    can_be_template,
    member_data,
)
from foldwise._rules.trees import TreeRule
from foldwise._rules.trees.factory import TreeFactory
from foldwise._rules.trees.params import MAX_INT, TreeParams, resolve_params
from foldwise._utils.typing import Array, ArrayLike, Estimator, FloatArray, IntArray, MatrixLike
from foldwise.sharing._trust import is_trusted_part
from foldwise.sharing.registry import ParameterValidator
from foldwise.sharing.rule import StepAside, Terms, Training
from foldwise.sharing.spec import Spec

_TREES = (DecisionTreeClassifier, DecisionTreeRegressor)
_MEMBER_PREFIX = "estimator__"


class _AdaBoostFit(LongestFit):
    def __init__(self, spec: Spec, training: Training, stops: Sequence[int]) -> None:
        self.model = spec.build(random_state=seed_or_default(spec.params["random_state"], training))
        _fit_with_fast_trees(self.model, spec, training)

    def truncate(self, model: Estimator, n_iter: int) -> None:
        model.estimators_ = model.estimators_[:n_iter]
        model.estimator_weights_ = model.estimator_weights_[:n_iter].copy()
        model.estimator_errors_ = model.estimator_errors_[:n_iter].copy()
        if model.estimator is not None:
            model.estimator_ = model.estimator

    def staged(self, method: str, X: MatrixLike, stops: Sequence[int]) -> Sequence[Array]:
        model = self.model
        X = _check_X(model)(X)
        rows = _as_tree_input(X)
        members = model.estimators_[: stops[-1]]
        predictions = (_member_output(member, "predict", X, rows) for member in members)
        if not is_classifier(model):
            return self._medians(predictions, X, stops)
        if model.n_classes_ == 1:
            raise StepAside("there is only one class")
        totals = select_stages(self._running_votes(predictions), stops)
        # Not a running sum of the weights, which would round differently from ``predict``.
        return [
            self._output_from_votes(method, total / model.estimator_weights_[:stop].sum())
            for total, stop in zip(totals, stops, strict=True)
        ]

    def _medians(
        self, predictions: Iterable[Array], X: MatrixLike, stops: Sequence[int]
    ) -> list[Array]:
        model = copy.copy(self.model)
        model.estimators_ = list(map(_StoredPrediction, predictions))
        return [_get_median_predict(model)(X, stop) for stop in stops]

    def _running_votes(self, predictions: Iterable[Array]) -> Iterator[FloatArray]:
        """Yield the running vote for each row and class, stored by class.

        Follows ``AdaBoostClassifier.decision_function``.
        """
        classes, total = self.model.classes_[:, None], np.zeros(())
        against = -1 / (len(classes) - 1)
        for prediction, weight in zip(predictions, self.model.estimator_weights_, strict=False):
            total = total + np.where(prediction == classes, weight, against * weight).T
            yield total

    def _output_from_votes(self, method: str, votes: FloatArray) -> Array:
        model, binary = self.model, self.model.n_classes_ == 2
        output: Array = votes[:, 1] - votes[:, 0] if binary else votes
        if method == "predict":
            output = model.classes_.take(output > 0 if binary else output.argmax(axis=1))
        elif method != "decision_function":
            output = _compute_proba_from_decision(model)(output, model.n_classes_)
        return np.log(output) if method == "predict_log_proba" else output


class _StoredPrediction(NamedTuple):
    """Replaces a member that has already predicted the rows in question."""

    prediction: Array

    def predict(self, X: MatrixLike) -> Array:
        return self.prediction


class _BaggingFit(LongestFit):
    def __init__(self, spec: Spec, training: Training, stops: Sequence[int]) -> None:
        self._spec = spec
        self._serial = spec.params["n_jobs"] in (None, 1)
        seed = seed_or_default(spec.params["random_state"], training)
        self.model = model = spec.build(random_state=seed, **{"n_jobs": 1} if self._serial else {})
        self._oob_data: list[Array] = []
        if not self._serial:
            model.fit(training.X, training.y, **training.fit_params)
            return
        # Each number of members has its own out-of-bag score, so `truncate` computes it.
        with patched(model, _set_oob_score, lambda *data: self._oob_data.extend(data)):
            _fit_with_fast_trees(model, spec, training)

    def truncate(self, model: Estimator, n_iter: int) -> None:
        model.estimators_ = model.estimators_[:n_iter]
        model.estimators_features_ = model.estimators_features_[:n_iter]
        _seeds.set(model, _seeds(model)[:n_iter].copy())
        if model.estimator is not None:
            model.estimator_ = model.estimator
        if model.oob_score:
            _set_oob_score(model)(*self._oob_data)

    def staged(self, method: str, X: MatrixLike, stops: Sequence[int]) -> Sequence[Array]:
        model, classifies = self.model, is_classifier(self.model)
        member_method = "predict_proba" if classifies else "predict"
        # With several jobs, members are added up in as many parts, which depend on their number.
        is_running_sum = self._serial and method in ("predict", member_method)
        if not (is_running_sum and hasattr(model.estimators_[0], member_method)):
            return [getattr(self._prefix(stop), method)(X) for stop in stops]
        X = validate_data(
            model, X, accept_sparse=["csr", "csc"], dtype=None, ensure_all_finite=False, reset=False
        )
        totals = select_stages(self._running_sums(member_method, X), stops)
        means = [total / stop for total, stop in zip(totals, stops, strict=True)]
        if classifies and method == "predict":
            return [model.classes_.take(mean.argmax(axis=1)) for mean in means]
        return means

    def _prefix(self, n_members: int) -> Estimator:
        spec = self._spec.vary({"n_estimators": n_members, "oob_score": False})
        return self.estimator(spec, n_members)

    def _running_sums(self, method: str, X: MatrixLike) -> Iterator[FloatArray]:
        """Follow ``_parallel_predict_proba`` and ``_parallel_predict_regression`` of bagging."""
        model = self.model
        rows = _as_tree_input(X) if type(model.estimator_) in _TREES else None
        total: Any = 0  # An integer, so that the members' dtype is kept.
        for member, columns in zip(model.estimators_, model.estimators_features_, strict=True):
            part = (X if rows is None else rows)[:, columns]
            output = _member_output(member, method, part, None if rows is None else part)
            if method == "predict_proba":
                proba, output = output, np.zeros((len(output), model.n_classes_))
                output[:, member.classes_] = proba
            total = total + output
            yield total


class _ClonedMembersRule(TreeEnsembleRule):
    """An ensemble of clones of its ``estimator``."""

    def knows(self, name: str) -> bool:
        """Accept the members' parameters too, which `group` looks at."""
        return name in self.parameters or name.startswith(_MEMBER_PREFIX)

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all but the number of members, if their estimator is trusted."""
        member = spec.params["estimator"]
        if member is not None and not (
            hasattr(member, "get_params")
            and is_trusted_part(type(member), _member_spec(spec).params)
        ):
            raise StepAside("its estimator may write into its input or draw random numbers")
        if type(member) in _TREES:
            ParameterValidator().check(TreeRule(), _member_spec(spec))
        return super().group(spec, terms)

    def inexact_gain(self, spec: Spec) -> str:
        """Say what ``exact=False`` adds, if the members are trees."""
        of_trees = spec.params["estimator"] is None or type(spec.params["estimator"]) in _TREES
        return super().inexact_gain(spec) if of_trees else ""

    def _tree_params(self, spec: Spec, shape: tuple[int, int]) -> TreeParams | None:
        member = spec.params["estimator"]
        if member is None:
            return resolve_params(Spec(self._default_member(is_classifier(spec.template))), shape)
        return resolve_params(_member_spec(spec), shape) if type(member) in _TREES else None

    def _default_member(self, classifies: bool) -> DecisionTreeClassifier | DecisionTreeRegressor:
        return DecisionTreeClassifier() if classifies else DecisionTreeRegressor()


class AdaBoostRule(_ClonedMembersRule):
    """AdaBoost: the longest fit serves every ``n_estimators``."""

    parameters = frozenset({"estimator", "learning_rate", "loss", "n_estimators", "random_state"})
    longest_fit = _AdaBoostFit

    def _default_member(self, classifies: bool) -> DecisionTreeClassifier | DecisionTreeRegressor:
        if classifies:
            return DecisionTreeClassifier(max_depth=1)
        return DecisionTreeRegressor(max_depth=3)


class BaggingRule(_ClonedMembersRule):
    """Bagging: the largest ensemble serves every ``n_estimators``."""

    parameters = frozenset(
        {"bootstrap", "bootstrap_features", "estimator", "max_features", "max_samples"}
        | {"n_estimators", "n_jobs", "oob_score", "random_state", "verbose", "warm_start"}
    )
    longest_fit = _BaggingFit

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all but the number of members."""
        params = spec.params
        if params["verbose"] or (params["oob_score"] and params["n_jobs"] not in (None, 1)):
            raise StepAside("it is verbose, or scores out of bag with several jobs")
        return super().group(spec, terms)

    def inexact_gain(self, spec: Spec) -> str:
        """Promise nothing for a classifier, whose trees only add up integers."""
        return "" if is_classifier(spec.template) else super().inexact_gain(spec)


def _member_spec(spec: Spec) -> Spec:
    overrides = {
        name.removeprefix(_MEMBER_PREFIX): value
        for name, value in spec.overrides.items()
        if name.startswith(_MEMBER_PREFIX)
    }
    return Spec(spec.params["estimator"], overrides)


def _fit_with_fast_trees(model: Estimator, spec: Spec, training: Training) -> None:
    """Run an ensemble's own ``fit``, but make its trees without cloning or validating."""
    members, make_plain_member = _MemberFactory(spec, training), _make_estimator(model)

    def make_member(append: bool = True, random_state: Any = None) -> object:
        training.thread_pool.raise_if_cancelled()
        if type(model.estimator_) not in _TREES:
            return make_plain_member(append, random_state)
        proxy = _TreeProxy(members, model.estimator_, members.draw_seed(random_state))
        if append:
            model.estimators_.append(proxy)
        return proxy

    with patched(model, _make_estimator, make_member):
        model.fit(training.X, training.y, **training.fit_params)
    model.estimators_ = [
        member.fitted if isinstance(member, _TreeProxy) else member for member in model.estimators_
    ]


class _MemberFactory:
    """Fits the trees of one ensemble: the first plainly, and the rest as copies of it."""

    def __init__(self, spec: Spec, training: Training) -> None:
        self._spec, self._training = spec, training
        self._rng = np.random.RandomState(0)  # Slow to make, quick to seed.
        self._first_tree: Estimator | None = None
        self._config: MemberConfig | None = None
        # Members often get the very same arrays, so what was made of the last ones is kept.
        self._factory: TreeFactory | None = None
        self._fitted_on: tuple[MatrixLike, ArrayLike] = None, None
        self._converted: tuple[MatrixLike, FloatArray | None] = None, None

    def draw_seed(self, random_state: int | np.random.RandomState) -> int:
        """Draw a member's seed, as ``sklearn.ensemble._base._set_random_states`` does."""
        if not isinstance(random_state, np.random.RandomState):
            self._rng.seed(random_state)
            random_state = self._rng
        return int(random_state.randint(MAX_INT))

    def tree_input(self, X: MatrixLike) -> FloatArray | None:
        """Return ``_as_tree_input(X)``."""
        if X is not self._converted[0]:
            self._converted = X, _as_tree_input(X)
        return self._converted[1]

    def fit(
        self, template: Estimator, seed: int, X: MatrixLike, y: Array, weights: Array | None
    ) -> Estimator:
        """Return what a clone of `template` with this seed is after ``fit(X, y, weights)``."""
        first_tree = self._first_tree
        if first_tree is not None and (X is not self._fitted_on[0] or y is not self._fitted_on[1]):
            self._fitted_on, self._factory = (X, y), self._tree_factory(first_tree, X, y, weights)
        factory, finite = self._factory, weights is None or np.isfinite(weights.sum())
        if first_tree is None or factory is None or not finite:
            tree: Estimator = clone(template).set_params(random_state=seed)
            tree.fit(X, y, sample_weight=weights)
            self._first_tree = tree
            return tree
        if self._config is None:
            self._config = MemberConfig(first_tree, factory, self._spec, self._training)
        self._rng.seed(seed)
        weights = np.ones(len(y)) if weights is None else weights.astype(np.float64)
        return self._config.fit_member(factory, weights, self._rng, seed)

    def _tree_factory(
        self, first_tree: Estimator, X: MatrixLike, y: Array, weights: Array | None
    ) -> TreeFactory | None:
        """Return a factory on these rows, or None if they need a plain fit."""
        rows = _as_tree_input(X)
        if rows is None or y.ndim > 1 or not can_be_template(first_tree):
            return None
        if is_classifier(first_tree):
            if weights is None:
                return None  # The rows are a sample, which may lack a class.
            y = np.searchsorted(first_tree.classes_, y)
        # Bagging's integer weights count draws, and add up to the same in every member.
        total = (
            len(y) if weights is None else weights.sum() if weights.dtype.kind == "i" else np.inf
        )
        data = member_data(first_tree, rows, y, float(total))
        return TreeFactory(data, self._training.thread_pool)


class _TreeProxy:
    """Takes the place of a tree estimator while its ensemble is being fitted."""

    def __init__(self, members: _MemberFactory, template: Estimator, seed: int) -> None:
        self._members, self._template, self._seed = members, template, seed

    def fit(
        self, X: MatrixLike, y: Array, sample_weight: Array | None = None, check_input: bool = True
    ) -> None:
        self.fitted = self._members.fit(self._template, self._seed, X, y, sample_weight)
        self.classes_ = getattr(self.fitted, "classes_", None)

    def predict(self, X: MatrixLike) -> Array:
        return _member_output(self.fitted, "predict", X, self._members.tree_input(X))


def _as_tree_input(X: MatrixLike) -> FloatArray | None:
    """Return `X` as float32, or None if it is sparse, not finite or not numeric."""
    if type(X) is not np.ndarray or X.ndim != 2 or X.dtype.kind not in "biuf":
        return None
    with np.errstate(over="ignore"):
        rows = X.astype(np.float32, copy=False)
    return rows if np.isfinite(rows).all() else None


def _member_output(member: Estimator, method: str, X: MatrixLike, rows: FloatArray | None) -> Array:
    """Call a member's method on `X`. A tree skips validation by `rows`, ``_as_tree_input(X)``."""
    if rows is None or type(member) not in _TREES or member.n_outputs_ > 1:
        output: Array = getattr(member, method)(X)
        return output
    by_node: Array = member.tree_.value[:, 0]
    if type(member) is DecisionTreeRegressor:
        by_node = by_node[:, 0]
    elif method == "predict":
        by_node = member.classes_.take(by_node.argmax(axis=1))
    leaves: IntArray = member.tree_.apply(rows)
    return by_node.take(leaves, axis=0)
