"""What the linear rules have in common: their base class, and batches of fitted models."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import expit
from sklearn import get_config
from sklearn.linear_model import LogisticRegression, SGDRegressor
from sklearn.utils.extmath import softmax
from sklearn.utils.validation import validate_data

from foldwise._compat.sharing import _skl_callbacks
from foldwise._rules.common import only_sample_weight
from foldwise._rules.self_check import SharedFit, matches_plain_fits
from foldwise._utils.recent_rows import RecentRows
from foldwise._utils.typing import Array, ArrayLike, Estimator, MatrixLike, Params
from foldwise.sharing.rule import Fitted, Rule, StepAside, Terms, Training
from foldwise.sharing.spec import Spec

# A rough estimate. Below this many values, a fit is mostly Python, and threads would not help.
_MIN_VALUES_FOR_THREADS = 100_000


class LinearRule(Rule):
    """A rule for models that predict from a matrix product."""

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Serve the specs, and leave to plain fits those that their solver gave up on."""
        if get_config()["array_api_dispatch"] or hasattr(specs[0].template, _skl_callbacks.name):
            raise StepAside("it has callbacks, or array API dispatch is on")
        only_sample_weight(training)
        served = 0
        for fitted in self.serve(specs, training):
            served += len(fitted.members)
            yield fitted
        if served < len(specs):
            raise StepAside("the problem is singular, or its solution is not finite")

    @abstractmethod
    def serve(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Yield each spec at most once."""

    def draws(self, spec: Spec) -> bool:
        """Tell whether it is an unseeded coordinate descent in random order."""
        return spec.params.get("selection") == "random" and super().draws(spec)

    def refits(self, spec: Spec, terms: Terms) -> bool:
        """Refit by the rule wherever the scores came by another route than the estimator's."""
        return not terms.exact

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Tell whether the data is large enough for threads to spend their time in BLAS."""
        return shape[0] * shape[1] > _MIN_VALUES_FOR_THREADS


def unfitted_copy(spec: Spec) -> Estimator:
    """Return an estimator on which to validate data: far quicker to make than a clone."""
    estimator: Estimator = type(spec.template)(**spec.params)
    return estimator


def stricter_stopping(spec: Spec, dtype: DTypeLike, tol: float, max_iter: int) -> dict[str, Any]:
    """Return a ``tol`` and ``max_iter`` at least this strict, as far as the data's type allows."""
    reachable = max(tol, 1e-5) if dtype == np.float32 else tol
    return {
        "tol": min(spec.params["tol"], reachable),
        "max_iter": max(spec.params["max_iter"] or 0, max_iter),
    }


def matches_on_sample(
    fit: SharedFit, estimator: Estimator, n_classes: int, n_rows: int = 12
) -> bool:
    """Tell whether `fit` predicts as a plain fit does, to the bit, on a few weighted rows."""
    X = np.sin(np.arange(n_rows * 5.0) ** 2).reshape(n_rows, 5) + 1
    y, weights = np.arange(n_rows) % n_classes, {"sample_weight": 1 + X[:, 0] ** 2}
    method = next(
        name
        for name in ("predict_proba", "decision_function", "predict")
        if hasattr(estimator, name)
    )
    return matches_plain_fits(fit, [Spec(estimator)], Training(X, y, weights), [method])


class Solution(NamedTuple):
    """The coefficients of the spec at position `member`, and its other fitted `attributes`."""

    member: int
    coef: Array
    intercept: ArrayLike
    attributes: Params
    may_have_warned: bool = False


@dataclass
class LinearGroup:
    """What the models of one group, on one fold, have in common.

    Attributes
    ----------
    specs : sequence of Spec
        The group.
    validator : estimator
        Has the attributes that ``fit`` takes from the data alone, such as ``classes_``.
    training : Training
        The fold.
    refit_params : callable or None
        For models reached by another route than scikit-learn's: gives the parameters under which
        a spec's own ``fit`` reaches the same one. Such models may predict in one matrix product.
    """

    specs: Sequence[Spec]
    validator: Estimator
    training: Training
    refit_params: Callable[[Spec], Params] | None = None

    def __post_init__(self) -> None:
        key = RecentRows, type(self.validator)
        rows = RecentRows(partial(_validate_rows, self.validator))
        self.validate = self.training.per_fold(key, lambda: rows)

    def batches(self, solutions: Iterable[Solution]) -> Iterator[Fitted]:
        """Batch the solutions. One that may have warned goes alone, as a batch shares warnings."""
        waiting: list[Solution] = []
        classes = getattr(self.validator, "classes_", None)
        for solution in solutions:
            if solution.may_have_warned:
                yield LinearModels(self, [solution])
                continue
            waiting.append(solution)
            width = solution.coef.size // solution.coef.shape[-1]
            if len(waiting) >= self.training.memory.batch_size(width, classes, solution.coef.size):
                yield LinearModels(self, waiting)
                waiting = []
        if waiting:
            yield LinearModels(self, waiting)


def _validate_rows(validator: Estimator, X: MatrixLike) -> MatrixLike:
    """Validate rows as ``predict`` does."""
    is_valid = (
        type(X) is np.ndarray
        and X.dtype == np.float64
        and X.size > 0
        and X.shape[1:] == (validator.n_features_in_,)
        and not hasattr(validator, "feature_names_in_")
        and bool(np.isfinite(X).all())
    )
    only_csr = hasattr(validator, "classes_") or isinstance(validator, SGDRegressor)
    formats = "csr" if only_csr else ["csr", "csc", "coo"]
    return X if is_valid else validate_data(validator, X, accept_sparse=formats, reset=False)


class LinearModels(Fitted):
    """Models that differ in their coefficients."""

    def __init__(self, group: LinearGroup, solutions: Sequence[Solution]) -> None:
        self.members = [solution.member for solution in solutions]
        self._group, self._solutions = group, solutions

    @property
    def classes(self) -> ArrayLike:
        """The ``classes_`` of all members."""
        return self._group.validator.classes_

    def estimator(self, position: int) -> Estimator:
        """Return an ordinary estimator with this member's coefficients."""
        group, solution = self._group, self._solutions[position]
        spec = group.specs[solution.member]
        model = spec.build(**(group.refit_params(spec) if group.refit_params else {}))
        learned = {
            name: value for name, value in vars(group.validator).items() if name not in spec.params
        }
        learned.update(solution.attributes, coef_=solution.coef, intercept_=solution.intercept)
        vars(model).update(copy.deepcopy(learned))
        return model

    def respond(self, method: str, X: MatrixLike) -> ArrayLike:
        """Return every member's response, stacked."""
        if not hasattr(self._group.validator, method):
            raise StepAside(f"it has no {method}")
        rows, X = X, self._group.validate(X)
        scores = (
            self._scores_in_one_product(X) if self._group.refit_params else self._scores_by_model(X)
        )
        if not hasattr(self._group.validator, "classes_"):
            return scores
        if scores.shape[2:] == (1,):
            scores = scores[..., 0]
        if method == "decision_function":
            return scores
        if method == "predict":
            return self.classes.take(scores > 0 if scores.ndim == 2 else scores.argmax(axis=2))
        if not isinstance(self._group.validator, LogisticRegression):
            return [getattr(self.estimator(i), method)(rows) for i in range(len(self.members))]
        proba = _probabilities(scores)
        return proba if method == "predict_proba" else np.log(proba)

    def _scores_by_model(self, X: MatrixLike) -> Array:
        # One product for all would round differently from the estimator's own.
        return np.array([X @ solution.coef.T + solution.intercept for solution in self._solutions])

    def _scores_in_one_product(self, X: MatrixLike) -> Array:
        coefs = np.array([solution.coef for solution in self._solutions])
        intercepts = np.array(
            [solution.intercept for solution in self._solutions], dtype=coefs.dtype
        )
        scores: Array = coefs.reshape(-1, X.shape[1]) @ X.T
        scores = scores.reshape(len(coefs), -1, X.shape[0])
        scores += intercepts.reshape(len(coefs), -1, 1)
        return scores[:, 0] if coefs.ndim == 2 else scores.transpose(0, 2, 1)


def _probabilities(scores: Array) -> Array:
    if scores.ndim == 2:
        positive = expit(scores)
        return np.stack([1 - positive, positive], axis=2)
    proba: Array = softmax(scores.reshape(-1, scores.shape[2]), copy=False)
    return proba.reshape(scores.shape)
