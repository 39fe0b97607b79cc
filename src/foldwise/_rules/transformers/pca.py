"""The sharing rule for PCA: one decomposition serves every ``n_components``."""

import copy
from collections.abc import Hashable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from foldwise._compat.patching import patched
from foldwise._compat.transformers import _fit_full
from foldwise._rules.common import lent_seed
from foldwise._rules.self_check import matches_plain_fits, self_check
from foldwise._utils.typing import Array, Estimator, MatrixLike
from foldwise.sharing.rule import Fitted, FittedEstimator, Rule, StepAside, Terms, Training
from foldwise.sharing.spec import Spec

_SHARED_PARAMS = ("n_components", "whiten")
_SOLVER_SETTINGS = ("iterated_power", "n_oversamples", "power_iteration_normalizer", "tol")
_PER_COMPONENT = ("explained_variance_", "explained_variance_ratio_", "singular_values_")


class PCARule(Rule):
    """Truncates one full decomposition to each ``n_components``, where the solver makes one."""

    parameters = frozenset(
        {*_SHARED_PARAMS, *_SOLVER_SETTINGS, "copy", "random_state", "svd_solver"}
    )
    transforms = True

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all but the number of components and their scaling."""
        if spec.params["svd_solver"] in ("arpack", "randomized"):
            raise StepAside("its solver's result depends on n_components")
        return spec.key(_SHARED_PARAMS)

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "one decomposition serves every n_components that gets a full solver"

    def refits(self, spec: Spec, terms: Terms) -> bool:
        """Leave the refit to the estimator: a lone fit has nothing to share."""
        return False

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Estimate roughly the time of a decomposition."""
        return 5e-4 + shape[0] * shape[1] * (5e-9 + 1e-10 * min(shape))

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Run each spec's own ``fit_transform``, which picks the solver, on shared factors."""
        if len(specs) > 1:
            truncation_check.require()
        return _fit_group(specs, training)


def _fit_group(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    decomposition = _SharedDecomposition()
    for member, spec in enumerate(specs):
        model = spec.build()
        sharing = patched(model, _fit_full, partial(decomposition.fit_full, model))
        with lent_seed(model, training.seed), sharing if len(specs) > 1 else nullcontext():
            output = model.fit_transform(training.X, training.y, **training.fit_params)
        yield FittedEstimator(member, model, output)


class _SharedDecomposition:
    """A fold's full decomposition. Which full solver makes it depends on the shape alone."""

    def __init__(self) -> None:
        self._full_model: Estimator | None = None
        self._factors: tuple[Array, ...] = ()

    def fit_full(self, model: Estimator, X: MatrixLike, n_components: Any, *rest: Any) -> Any:
        """Replace scikit-learn's ``PCA._fit_full``: decompose once, and truncate as it does."""
        if n_components == "mle" or n_components > min(X.shape):
            return _fit_full(PCA)(model, X, n_components, *rest)
        if self._full_model is None:
            self._full_model = copy.copy(model)
            self._factors = _fit_full(PCA)(self._full_model, X, min(X.shape), *rest)
        full_model, (left, singular, right, *others) = self._full_model, self._factors
        if len(singular) > full_model.n_components_:  # A wide covariance, whose tail was not kept.
            return _fit_full(PCA)(model, X, n_components, *rest)
        if 0 < n_components < 1:
            explained = np.cumsum(full_model.explained_variance_ratio_)
            n_components = np.searchsorted(explained, n_components, side="right") + 1
        left_out = full_model.explained_variance_[n_components:]
        model.mean_ = full_model.mean_.copy()
        model.noise_variance_ = left_out.mean() if len(left_out) else 0.0
        model.n_samples_, model.n_components_ = full_model.n_samples_, n_components
        model.components_ = right[:n_components].copy(order="K")
        for name in _PER_COMPONENT:
            setattr(model, name, getattr(full_model, name)[:n_components].copy())
        # The caller scales the left vectors in place, and returns a view with their strides.
        return None if left is None else left.copy(order="K"), singular, right, *others


@self_check("this scikit-learn cuts components in another way")
def truncation_check() -> bool:
    """Compare a truncated decomposition with a plain fit, under both full solvers."""
    training = Training(np.arange(48.0).reshape(12, 4) ** 2 % 11, None)
    groups = (
        [Spec(PCA(size, svd_solver=solver)) for size in (3, 0.6)]
        for solver in ("full", "covariance_eigh")
    )
    return all(
        matches_plain_fits(_fit_group, specs, training, ["fit_transform"], members=[1])
        for specs in groups
    )
