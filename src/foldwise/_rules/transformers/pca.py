"""The sharing rule for PCA: one decomposition serves every ``n_components``."""

import copy
from collections.abc import Hashable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from foldwise.sharing.rule import Fitted, FittedEstimator, Rule, StepAside, Terms, Training
from foldwise.sharing.spec import Spec

_SHARED = ("n_components", "whiten")
_SOLVER_SETTINGS = ("iterated_power", "n_oversamples", "power_iteration_normalizer", "tol")
_BY_COMPONENT = ("explained_variance_", "explained_variance_ratio_", "singular_values_")


class PCARule(Rule):
    """Cuts each ``n_components`` from one whole decomposition, where the solver makes one."""

    parameters = frozenset({*_SHARED, *_SOLVER_SETTINGS, "copy", "random_state", "svd_solver"})
    transforms = True

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all but the number of components and their scaling."""
        if spec.params["svd_solver"] in ("arpack", "randomized"):
            raise StepAside("its solver's result depends on n_components")
        return spec.key(_SHARED)

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "one decomposition serves every n_components that gets a full solver"

    def refits(self, spec: Spec, terms: Terms) -> bool:
        """Leave the refit to the estimator: a lone fit has nothing to share."""
        return False

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Guess the time of a decomposition."""
        return 5e-4 + shape[0] * shape[1] * (5e-9 + 1e-10 * min(shape))

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Run each spec's own ``fit_transform``, which picks the solver, on shared factors."""
        if len(specs) > 1 and not _proven():
            raise StepAside("this scikit-learn cuts components in another way")
        return _serve(specs, training)


def _serve(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    factors = _Factors()
    for member, spec in enumerate(specs):
        model = spec.build()
        seed = model.random_state
        model.random_state = training.seed if seed is None else seed
        if len(specs) > 1:
            model._fit_full = partial(factors.cut, model)
        rows = model.fit_transform(training.X, training.y, **training.fit_params)
        vars(model).pop("_fit_full", None)
        model.random_state = seed
        yield FittedEstimator(member, model, rows)


class _Factors:
    """A fold's whole decomposition. Which full solver makes it depends on the shape alone."""

    def __init__(self) -> None:
        self._whole: Any = None
        self._factors: tuple[Any, ...] = ()

    def cut(self, model: Any, X: Any, n_components: Any, *rest: Any) -> Any:
        """Stand in for ``model._fit_full``."""
        if n_components == "mle" or n_components > min(X.shape):
            return PCA._fit_full(model, X, n_components, *rest)
        if self._whole is None:
            self._whole = copy.copy(model)
            self._factors = PCA._fit_full(self._whole, X, min(X.shape), *rest)
        whole, (left, singular, right, *others) = self._whole, self._factors
        if len(singular) > whole.n_components_:  # A wide covariance, whose tail was not kept.
            return PCA._fit_full(model, X, n_components, *rest)
        if 0 < n_components < 1:
            explained = np.cumsum(whole.explained_variance_ratio_)
            n_components = np.searchsorted(explained, n_components, side="right") + 1
        left_out = whole.explained_variance_[n_components:]
        model.mean_ = whole.mean_.copy()
        model.noise_variance_ = left_out.mean() if len(left_out) else 0.0
        model.n_samples_, model.n_components_ = whole.n_samples_, n_components
        model.components_ = right[:n_components].copy(order="K")
        for name in _BY_COMPONENT:
            setattr(model, name, getattr(whole, name)[:n_components].copy())
        # The caller scales the left vectors in place, and returns a view with their strides.
        return None if left is None else left.copy(order="K"), singular, right, *others


@cache
def _proven() -> bool:
    """Compare with a plain fit, under both solvers."""
    X = np.arange(48.0).reshape(12, 4) ** 2 % 11
    for solver in ("full", "covariance_eigh"):
        specs = [Spec(PCA(size, svd_solver=solver)) for size in (3, 0.6)]
        _, shared = _serve(specs, Training(X, None))
        if not np.array_equal(shared.transformed(0), specs[1].build().fit_transform(X)):
            return False
    return True
