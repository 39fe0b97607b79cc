"""What all ensembles have in common: a short fit is a prefix of a longer one.

An iteration is one step of boosting or, in bagging, one member.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from types import MethodType
from typing import ClassVar

import numpy as np
from sklearn.base import is_classifier

from foldwise._compat.boosting import _loss, _other_params, _staged_raw_predict
from foldwise._rules.common import only_sample_weight, require_integer_seed
from foldwise._rules.self_check import matches_plain_fits, self_check
from foldwise._utils.typing import (
    Array,
    ArrayLike,
    BoolArray,
    Estimator,
    FloatArray,
    MatrixLike,
    Params,
)
from foldwise.sharing.rule import Fitted, Rule, StepAside, Terms, Training, serves_every
from foldwise.sharing.spec import Spec, freeze


class LongestFit(ABC):
    """The longest fit of a group. A subclass for each estimator fits it and truncates it.

    Attributes
    ----------
    model : estimator
        Fitted. Its parameters may differ from a spec's in ways that do not affect the result.
    """

    model: Estimator

    @abstractmethod
    def __init__(self, spec: Spec, training: Training, stops: Sequence[int]) -> None:
        """Fit `spec`; `stops` are the numbers of iterations that may be asked for."""

    def truncate(self, model: Estimator, n_iter: int) -> None:
        """Replace the fitted attributes that `model` shares with this fit by shorter ones."""
        raise NotImplementedError  # A subclass has this method or its own `estimator`.

    @abstractmethod
    def staged(self, method: str, X: MatrixLike, stops: Sequence[int]) -> Sequence[Array]:
        """Return what `method` gives after each of these ascending numbers of iterations."""

    def max_reached(self, limit: str) -> float:
        """Return the greatest depth or number of leaves of any tree, as `limit` measures it."""
        return math.inf

    def estimator(self, spec: Spec, n_iter: int) -> Estimator:
        """Return the estimator that a plain fit of `spec` gives."""
        model: Estimator = spec.build()
        copy_fitted_state(self.model, model)
        self.truncate(model, n_iter)
        return model


class EnsembleRule(Rule):
    """Serves every number of iterations, and every limit that did not bind, from one fit.

    Attributes
    ----------
    longest_fit : type
        The `LongestFit` for these estimators.
    iterations_param : str
        The parameter that counts iterations.
    loose_from : mapping
        Parameters that limit a tree, each with a rough estimate of the value from which it often
        does not bind. Tighter values get groups of their own, which run in parallel.
    """

    longest_fit: ClassVar[type[LongestFit]]
    iterations_param: ClassVar[str] = "n_estimators"
    loose_from: ClassVar[Mapping[str, int]] = {}

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all but the iterations and the loose limits."""
        require_integer_seed(spec.params)
        if not (isinstance(self._n_iter(spec), Integral) and self._n_iter(spec) > 0):
            raise StepAside(f"{self.iterations_param} is not a positive integer")
        limits = self._limits(spec)
        tight = {name: value for name, value in limits.items() if value < self.loose_from[name]}
        for name in tight.keys() - {"max_depth"}:
            if tight[name] > 2 ** tight.get("max_depth", math.inf):  # More leaves than can grow.
                del tight[name]
        return spec.key((self.iterations_param, *self.loose_from)), freeze(tight)

    def count_fits(self, specs: Sequence[Spec]) -> int:
        """Count the distinct limits."""
        return len({tuple(self._limits(spec).values()) for spec in specs})

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        limits = ", and every limit that does not bind" if self.loose_from else ""
        return f"the longest fit serves every {self.iterations_param}{limits}"

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Name the iterations and the loose limits, if they vary."""
        iterations = serves_every("the longest fit", specs, [self.iterations_param])
        limits = serves_every("one fit", specs, self.loose_from)
        return "; ".join(filter(None, [iterations, limits and f"{limits} that does not bind"]))

    def blocking_seconds(self, specs: Sequence[Spec], shape: tuple[int, int]) -> float:
        """Guess the time of one iteration."""
        return max(self.seconds(spec, shape) / self._n_iter(spec) for spec in specs)

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Fit the loosest and longest spec that is left, until none is."""
        only_sample_weight(training)
        cls: type = type(specs[0].template)
        params = self._self_check_params(specs[0])
        key = cls, freeze(params), self._self_check_key()
        prefix_check.require(self, cls, params, key=key)
        return self._fit_prefixes(specs, training)

    def matches_library(self, template: Estimator) -> bool:
        """Tell whether a prefix of a small fit equals a plain fit with fewer iterations."""
        X = np.arange(180.0).reshape(60, 3) ** 2 % 23
        y = (X.sum(axis=1) + np.arange(60) % 7) // 9 % 2
        specs = [Spec(template, {self.iterations_param: n_iter}) for n_iter in (3, 4)]
        method = "predict_proba" if is_classifier(template) else "predict"
        training = Training(X, y, terms=Terms(needs_estimators=True))
        return matches_plain_fits(self._fit_prefixes, specs, training, [method], members=[0])

    def _fit_prefixes(
        self, specs: Sequence[Spec], training: Training, longest_fit: type[LongestFit] | None = None
    ) -> Iterator[Fitted]:
        longest_fit = longest_fit or self.longest_fit
        n_iters, limits = list(map(self._n_iter, specs)), list(map(self._limits, specs))
        waiting = sorted(range(len(specs)), key=lambda i: (*limits[i].values(), n_iters[i]))
        while waiting:
            loosest = waiting[-1]
            longest = longest_fit(specs[loosest], training, [n_iters[i] for i in waiting])
            shorter = [i for i in waiting if n_iters[i] <= n_iters[loosest]]
            served = _with_same_trees(longest, limits, loosest, shorter)
            waiting = [i for i in waiting if i not in served]
            classes = getattr(longest.model, "classes_", None)
            width = math.prod(np.shape(training.y)[1:]) if classes is None else len(classes)
            step = training.memory.batch_size(width, classes)
            for start in range(0, len(served), step):
                yield _EnsemblePrefixes(longest, specs, n_iters, served[start : start + step])

    def _n_iter(self, spec: Spec) -> int:
        n_iter: int = spec.params[self.iterations_param]
        return n_iter

    def _limits(self, spec: Spec) -> dict[str, float]:
        """Return the limits on each tree, with infinity for none."""
        values = {name: spec.params[name] for name in self.loose_from}
        return {name: value if value and value > 0 else math.inf for name, value in values.items()}

    def _self_check_params(self, spec: Spec) -> Params:
        """Return the parameters under which a small fit takes the same code path as `spec`."""
        return {}

    def _self_check_key(self) -> Hashable:
        """Return whatever else decides the code path."""
        return None


@self_check("this version of the library fits in another way")
def prefix_check(rule: EnsembleRule, cls: type, params: Params) -> bool:
    """Check a rule on a small estimator of this class and with these parameters."""
    return rule.matches_library(cls(**params, random_state=0))


def _with_same_trees(
    longest: LongestFit, limits: Sequence[Mapping[str, float]], fitted: int, others: list[int]
) -> list[int]:
    """Keep the specs whose limits equal the fitted spec's, or like it exceed what any tree reached.

    A limit that is just reached binds: a node there is not searched, so draws no random numbers.
    """
    for name, value in limits[fitted].items():
        if any(limits[i][name] != value for i in others):
            reached = longest.max_reached(name)
            others = [
                i
                for i in others
                if limits[i][name] == value or reached < min(value, limits[i][name])
            ]
    return others


class _EnsemblePrefixes(Fitted):
    """Models that are the first iterations of one fit."""

    def __init__(
        self, longest: LongestFit, specs: Sequence[Spec], n_iters: Sequence[int], members: list[int]
    ) -> None:
        self.members, self._longest = members, longest
        self._specs = [specs[member] for member in members]
        self._n_iters = [int(n_iters[member]) for member in members]

    @property
    def classes(self) -> ArrayLike:
        return self._longest.model.classes_

    def estimator(self, position: int) -> Estimator:
        return self._longest.estimator(self._specs[position], self._n_iters[position])

    def respond(self, method: str, X: MatrixLike) -> list[Array]:
        if not hasattr(self._longest.model, method):
            raise StepAside(f"it has no {method}")
        stops = sorted(set(self._n_iters))
        outputs = dict(zip(stops, self._longest.staged(method, X, stops), strict=True))
        return [outputs[n_iter] for n_iter in self._n_iters]


def copy_fitted_state(fitted: Estimator, model: Estimator) -> None:
    """Give an unfitted model the attributes of a fitted one, except for its parameters."""
    # LightGBM and XGBoost keep extra keywords under these two names.
    params = {*model.get_params(deep=False), _other_params.name, "kwargs"}
    for name, value in vars(fitted).items():
        if name not in params:
            # A method that is stored on the instance would still be bound to the longest fit.
            bound = isinstance(value, MethodType) and value.__self__ is fitted
            vars(model)[name] = MethodType(value.__func__, model) if bound else value


def select_stages(totals: Iterable[FloatArray], stops: Sequence[int]) -> list[FloatArray]:
    """Return the running total after each ascending stop; the last one if the fit ended sooner."""
    selected: list[FloatArray] = []
    for n_iter, total in enumerate(totals, 1):
        if n_iter == stops[len(selected)]:
            selected.append(total)
            if len(selected) == len(stops):
                break
    return selected + [total] * (len(stops) - len(selected))


def staged_raw_predictions(
    model: Estimator, X: MatrixLike, stops: Sequence[int]
) -> list[FloatArray]:
    """Return a scikit-learn gradient boosting model's raw predictions after each stop."""
    return select_stages(_staged_raw_predict(model)(X), stops)


def output_from_raw(
    model: Estimator, method: str, raw: FloatArray, is_positive: Callable[[Array, int], BoolArray]
) -> Array:
    """Return what a gradient boosting model's `method` makes of its raw predictions.

    `is_positive` compares a binary decision with zero; the estimators differ on equality.
    """
    decision = raw.ravel() if raw.shape[1] == 1 else raw
    if method == "decision_function":
        return decision
    if not is_classifier(model):
        targets: Array = _loss(model).link.inverse(decision)
        return targets
    if method == "predict":
        encoded = is_positive(decision, 0).astype(int) if decision.ndim == 1 else raw.argmax(axis=1)
        labels: Array = model.classes_[encoded]
        return labels
    proba: Array = _loss(model).predict_proba(decision)
    if method == "predict_log_proba":
        proba = np.log(proba)
    return proba
