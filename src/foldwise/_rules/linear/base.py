"""What the three linear rules have in common."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn import get_config
from sklearn.utils.extmath import softmax
from sklearn.utils.validation import validate_data

from foldwise.sharing.memory import MemoryBudget
from foldwise.sharing.rule import Fitted, Rule, StepAside, Terms, Training
from foldwise.sharing.spec import Spec

Server = Callable[[Sequence[Spec], Training], Iterator[Fitted]]

# Below this many values, a fit is mostly Python, and threads would wait for each other.
_THREADED_VALUES = 100_000
Array = NDArray[Any]


class LinearRule(Rule):
    """A rule for models that predict from a matrix product."""

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Serve the specs, and leave to plain fits those that their solver gave up on."""
        if get_config()["array_api_dispatch"] or hasattr(specs[0].template, "_skl_callbacks"):
            raise StepAside("it has callbacks, or array API dispatch is on")
        if training.fit_params.keys() - {"sample_weight"}:
            raise StepAside("it is given fit parameters other than sample_weight")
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
        """Tell that only coordinate descent in random order uses random numbers."""
        return spec.params.get("selection") == "random" and super().draws(spec)

    def refits(self, spec: Spec, terms: Terms) -> bool:
        """Refit by the rule wherever the scores came by another route than the estimator's."""
        return not terms.exact

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Tell that threads suit data large enough to keep them in BLAS."""
        return shape[0] * shape[1] > _THREADED_VALUES


def blank(spec: Spec) -> Any:
    """Return an estimator on which to validate data: far quicker to make than a clone."""
    return type(spec.template)(**spec.params)


def tightened(spec: Spec, dtype: Any, tol: float, max_iter: int) -> dict[str, Any]:
    """Return a ``tol`` and ``max_iter`` at least this strict, as far as the data's type allows."""
    reachable = max(tol, 1e-5) if dtype == np.float32 else tol
    return {
        "tol": min(spec.params["tol"], reachable),
        "max_iter": max(spec.params["max_iter"] or 0, max_iter),
    }


def reproduces(serve: Server, estimator: Any, n_classes: int, n_rows: int = 12) -> bool:
    """Tell whether `serve` predicts as a plain fit does, to the bit, on a few weighted rows."""
    X = np.sin(np.arange(n_rows * 5.0) ** 2).reshape(n_rows, 5) + 1
    y, weights = np.arange(n_rows) % n_classes, {"sample_weight": 1 + X[:, 0] ** 2}
    method = "predict_proba" if hasattr(estimator, "predict_proba") else "predict"
    (shared,) = serve([Spec(estimator)], Training(X, y, weights))
    plain = getattr(estimator.fit(X, y, **weights), method)(X)
    return np.array_equal(shared.respond(method, X)[0], plain)


class Solution(NamedTuple):
    """What fitting the spec at `member` found. `details` are its other fitted attributes."""

    member: int
    coef: Array
    intercept: Any
    details: Mapping[str, Any]
    may_have_warned: bool = False


@dataclass
class Kin:
    """What the models of one group, on one fold, have in common.

    Attributes
    ----------
    probe : estimator
        Has the attributes that ``fit`` takes from the data alone, such as ``classes_``.
    memory : MemoryBudget
        Limits the batches.
    changes : callable or None
        For models reached by another route than scikit-learn's: gives the parameters under which
        a spec's own ``fit`` reaches the same one. Such models may predict in one matrix product.
    """

    specs: Sequence[Spec]
    probe: Any
    memory: MemoryBudget
    changes: Callable[[Spec], Mapping[str, Any]] | None = None
    _checked: tuple[Any, Any] = field(default=(None, None), init=False)

    def batches(self, solutions: Iterable[Solution]) -> Iterator[Fitted]:
        """Gather solutions. One that may have warned goes alone: a warning counts for a batch."""
        waiting: list[Solution] = []
        classes = getattr(self.probe, "classes_", None)
        for solution in solutions:
            if solution.may_have_warned:
                yield LinearModels(self, [solution])
                continue
            waiting.append(solution)
            width = solution.coef.size // solution.coef.shape[-1]
            if len(waiting) >= self.memory.batch_size(width, classes, solution.coef.size):
                yield LinearModels(self, waiting)
                waiting = []
        if waiting:
            yield LinearModels(self, waiting)

    def check(self, X: Any) -> Any:
        """Validate rows as ``predict`` does."""
        asked, checked = self._checked
        if asked is not X:
            formats = "csr" if hasattr(self.probe, "classes_") else ["csr", "csc", "coo"]
            checked = X
            if not self._is_plainly_valid(X):
                checked = validate_data(self.probe, X, accept_sparse=formats, reset=False)
            self._checked = X, checked
        return checked

    def _is_plainly_valid(self, X: Any) -> bool:
        return (
            type(X) is np.ndarray
            and X.dtype == np.float64
            and X.size > 0
            and X.shape[1:] == (self.probe.n_features_in_,)
            and not hasattr(self.probe, "feature_names_in_")
            and bool(np.isfinite(X).all())
        )


class LinearModels(Fitted):
    """Models that differ in their coefficients."""

    def __init__(self, kin: Kin, solutions: Sequence[Solution]) -> None:
        self.members = [solution.member for solution in solutions]
        self._kin, self._solutions = kin, solutions

    @property
    def classes(self) -> Any:
        """The ``classes_`` of all members."""
        return self._kin.probe.classes_

    def estimator(self, position: int) -> Any:
        """Return an ordinary estimator with this member's coefficients."""
        kin, solution = self._kin, self._solutions[position]
        spec = kin.specs[solution.member]
        model = spec.build(**(kin.changes(spec) if kin.changes else {}))
        learned = {
            name: value for name, value in vars(kin.probe).items() if name not in spec.params
        }
        learned.update(solution.details, coef_=solution.coef, intercept_=solution.intercept)
        vars(model).update(copy.deepcopy(learned))
        return model

    def respond(self, method: str, X: Any) -> Any:
        """Return every member's answer, stacked."""
        if not hasattr(self._kin.probe, method):
            raise StepAside(f"it has no {method}")
        X = self._kin.check(X)
        scores = self._together(X) if self._kin.changes else self._one_by_one(X)
        if not hasattr(self._kin.probe, "classes_"):
            return scores
        if scores.shape[2:] == (1,):
            scores = scores[..., 0]
        if method == "decision_function":
            return scores
        if method == "predict":
            return self.classes.take(scores > 0 if scores.ndim == 2 else scores.argmax(axis=2))
        proba = _probabilities(scores)
        return proba if method == "predict_proba" else np.log(proba)

    def _one_by_one(self, X: Any) -> Array:
        # One product for all would round differently from the estimator's own.
        return np.array([X @ each.coef.T + each.intercept for each in self._solutions])

    def _together(self, X: Any) -> Array:
        coefs = np.array([each.coef for each in self._solutions])
        intercepts = np.array([each.intercept for each in self._solutions], dtype=coefs.dtype)
        scores: Array = coefs.reshape(-1, X.shape[1]) @ X.T
        scores = scores.reshape(len(coefs), -1, X.shape[0])
        scores += intercepts.reshape(len(coefs), -1, 1)
        return scores[:, 0] if coefs.ndim == 2 else scores.transpose(0, 2, 1)


def _probabilities(scores: Array) -> Array:
    if scores.ndim == 2:
        second = expit(scores)
        return np.stack([1 - second, second], axis=2)
    proba: Array = softmax(scores.reshape(-1, scores.shape[2]), copy=False)
    return proba.reshape(scores.shape)
