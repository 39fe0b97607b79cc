"""What the three linear rules have in common."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn import get_config

from foldwise.sharing.rule import Fitted, Rule, StepAside, Terms, Training
from foldwise.sharing.spec import Spec

Server = Callable[[Sequence[Spec], Training], Iterator[Fitted]]

# Below this many values, a fit is mostly Python, and threads would wait for each other.
_THREADED_VALUES = 100_000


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
