"""The sharing rule for naive Bayes: one pass over the rows serves every smoothing."""

import copy
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import LabelBinarizer

from foldwise._compat.naive_bayes import (
    _check_alpha,
    _check_X,
    _joint_log_likelihood,
    _update_class_log_prior,
    _update_feature_log_prob,
)
from foldwise._compat.patching import patched
from foldwise._rules.common import fit_on_label_codes
from foldwise._rules.self_check import matches_plain_fits, self_check
from foldwise._utils.typing import Array, Estimator, FloatArray, IntArray, MatrixLike
from foldwise.sharing.rule import (
    Fitted,
    FittedEstimator,
    Rule,
    Terms,
    Training,
    serves_every,
)
from foldwise.sharing.spec import Spec

_SHARED = ("alpha", "class_prior", "fit_prior", "force_alpha", "norm", "var_smoothing")


class NaiveBayesRule(Rule):
    """Derives every ``alpha``, prior and ``var_smoothing`` from one set of counts or moments."""

    parameters = frozenset({*_SHARED, "binarize", "priors"})

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all that decides the counts."""
        return spec.key(_SHARED)

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "one set of counts or moments serves every smoothing and prior"

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Name the shared parameters that vary."""
        statistics = "means and variances" if "var_smoothing" in specs[0].params else "counts"
        return serves_every(f"one set of {statistics}", specs, _SHARED)

    def refits(self, spec: Spec, terms: Terms) -> bool:
        """Leave the refit to the estimator: a lone fit has nothing to share."""
        return False

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Estimate the time roughly, most of it spent on validation."""
        return 1e-3 + shape[0] * (3e-7 + 5e-9 * shape[1])

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Count once, and smooth for each spec."""
        if len(specs) == 1:
            yield FittedEstimator(0, _fit(specs[0].build(), training))
        else:
            smoothing_check.require(type(specs[0].template))
            yield from _fit_shared(specs, training)


def _fit(model: Estimator, training: Training) -> Estimator:
    if type(model) is GaussianNB:
        model.fit(training.X, training.y, **training.fit_params)
        return model
    return fit_on_label_codes(model, training, lambda labels: LabelBinarizer().fit(labels).classes_)


def _fit_shared(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    if "var_smoothing" in specs[0].params:
        base = _fit(specs[0].build(var_smoothing=0), training)
        max_variance = np.var(_check_X(base)(training.X), axis=0).max()
    else:
        base, max_variance = _fit(specs[0].build(), training), None
    n_classes = len(base.classes_)
    step = training.memory.batch_size(n_classes, base.classes_, n_classes * base.n_features_in_)
    for start in range(0, len(specs), step):
        members = range(len(specs))[start : start + step]
        models = [_smoothed(base, specs[member], max_variance) for member in members]
        yield _FittedNaiveBayes(members, models)


def _smoothed(base: Estimator, spec: Spec, max_variance: float | None) -> Estimator:
    """Return a copy of a fitted model under the spec's smoothing.

    Follows the end of ``_BaseDiscreteNB.fit`` or, given the largest variance of a feature, of
    ``GaussianNB._partial_fit``.
    """
    model = copy.copy(base)
    vars(model).update({name: spec.params[name] for name in _SHARED if name in spec.params})
    if max_variance is None:
        _update_feature_log_prob(model)(_check_alpha(model)())
        _update_class_log_prior(model)(class_prior=model.class_prior)
    else:
        model.epsilon_ = model.var_smoothing * max_variance
        model.var_ = base.var_.copy()
        model.var_ += model.epsilon_  # In place, so that single precision stays single.
    return model


class _FittedNaiveBayes(Fitted):
    """Models that validate their input alike, so that one does it for all."""

    def __init__(self, members: Sequence[int], models: list[Estimator]) -> None:
        self.members, self._models = members, models

    @property
    def classes(self) -> Array:
        classes: Array = self._models[0].classes_
        return classes

    def estimator(self, position: int) -> Estimator:
        return copy.deepcopy(self._models[position])

    def respond(self, method: str, X: MatrixLike) -> Array | list[Array]:
        X = _check_X(self._models[0])(X)
        if method == "predict":
            codes: IntArray = np.array([_predict_codes(model, X) for model in self._models])
            return self.classes[codes]
        return [_call_without_validation(model, method, X) for model in self._models]


def _call_without_validation(model: Estimator, method: str, X: MatrixLike) -> Array:
    with patched(model, _check_X, lambda X: X):
        output: Array = getattr(model, method)(X)
    return output


def _predict_codes(model: Estimator, X: MatrixLike) -> IntArray:
    """Return each row's likeliest class, as a position in ``classes_``."""
    codes = None
    if type(model) is GaussianNB and X.dtype == model.var_.dtype == np.float64:
        with np.errstate(all="ignore"):
            codes = _predict_by_products(model, X)
    return _joint_log_likelihood(model)(X).argmax(axis=1) if codes is None else codes


def _predict_by_products(model: Estimator, X: FloatArray) -> IntArray | None:
    """Expand the Gaussians' squares into matrix products. None if rounding could change a class."""
    precision, logs = 1 / model.var_, np.log(2 * np.pi * model.var_)
    prior = np.log(model.class_prior_)[:, None]
    squares = precision @ (X * X).T + (precision * model.theta_**2).sum(axis=1, keepdims=True)
    log_joint = (
        (precision * model.theta_) @ X.T - (squares + logs.sum(axis=1, keepdims=True)) / 2 + prior
    )
    # No term of either formula is larger than these, and each is rounded once per column or so.
    magnitudes = squares + np.abs(logs).sum(axis=1, keepdims=True) + np.abs(prior)
    error = 8 * (X.shape[1] + 8) * np.finfo(np.float64).eps * magnitudes
    n_possible = (log_joint + error >= (log_joint - error).max(axis=0)).sum(axis=0)
    return log_joint.argmax(axis=0) if (n_possible == 1).all() else None


@self_check("this scikit-learn smooths in another way")
def smoothing_check(cls: type[Estimator]) -> bool:
    """Compare a model that was smoothed after its fit with a plain fit."""
    X, y = np.arange(36.0).reshape(12, 3) ** 2 % 7, np.arange(12) % 3
    base = Spec(cls())
    specs = [base, base.vary({"alpha" if "alpha" in base.params else "var_smoothing": 0.3})]
    return matches_plain_fits(_fit_shared, specs, Training(X, y), ["predict_proba"], members=[1])
