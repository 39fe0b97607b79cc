"""The sharing rule for naive Bayes: one pass over the rows serves every smoothing."""

import copy
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import _safe_indexing, column_or_1d

from foldwise.sharing.rule import (
    Fitted,
    FittedEstimator,
    Rule,
    StepAside,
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
        kind = "means and variances" if "var_smoothing" in specs[0].params else "counts"
        return serves_every(f"one set of {kind}", specs, _SHARED)

    def refits(self, spec: Spec, terms: Terms) -> bool:
        """Leave the refit to the estimator: a lone fit has nothing to share."""
        return False

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Guess the time, most of it spent on validation."""
        return 1e-3 + shape[0] * (3e-7 + 5e-9 * shape[1])

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Count once, and smooth for each spec."""
        kind: Any = type(specs[0].template)
        if len(specs) == 1:
            yield FittedEstimator(0, _fit(specs[0].build(), training))
        elif _proven(kind):
            yield from _serve(specs, training)
        else:
            raise StepAside("this scikit-learn smooths in another way")


def _fit(model: Any, training: Training) -> Any:
    """Fit a model; on numbered labels if they are Python strings, which are slow to sort."""
    labels = np.asarray(training.y) if hasattr(training.y, "dtype") else np.empty(0)
    names = labels.tolist() if labels.dtype == object and labels.ndim == 1 else []
    rows = dict(zip(names, range(len(names)), strict=True))
    # With many classes scikit-learn warns, which it must be left to do.
    if isinstance(model, GaussianNB) or set(map(type, rows)) != {str} or len(rows) > 20:
        return model.fit(training.X, training.y, **training.fit_params)
    numbers = {name: number for number, name in enumerate(sorted(rows))}
    y = np.fromiter(map(numbers.__getitem__, names), np.intp, len(names))
    model.fit(training.X, y, **training.fit_params)
    examples = column_or_1d(_safe_indexing(training.y, list(rows.values())))
    model.classes_ = LabelBinarizer().fit(examples).classes_
    return model


def _serve(specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
    if "var_smoothing" in specs[0].params:
        base = _fit(specs[0].build(var_smoothing=0), training)
        spread = np.var(base._check_X(training.X), axis=0).max()
    else:
        base, spread = _fit(specs[0].build(), training), None
    n_classes = len(base.classes_)
    step = training.memory.batch_size(n_classes, base.classes_, n_classes * base.n_features_in_)
    for start in range(0, len(specs), step):
        members = range(len(specs))[start : start + step]
        yield _Smoothed(members, [_smooth(base, specs[member], spread) for member in members])


def _smooth(base: Any, spec: Spec, spread: Any) -> Any:
    """Return a copy of a fitted model under the spec's smoothing."""
    model = copy.copy(base)
    vars(model).update({name: spec.params[name] for name in _SHARED if name in spec.params})
    if spread is None:
        model._update_feature_log_prob(model._check_alpha())
        model._update_class_log_prior(class_prior=model.class_prior)
    else:
        model.epsilon_ = model.var_smoothing * spread
        model.var_ = base.var_.copy()
        model.var_ += model.epsilon_  # In place, so that single precision stays single.
    return model


class _Smoothed(Fitted):
    """Models that validate their input alike, so that one does it for all."""

    def __init__(self, members: Sequence[int], models: list[Any]) -> None:
        self.members, self._models = members, models

    @property
    def classes(self) -> Any:
        return self._models[0].classes_

    def estimator(self, position: int) -> Any:
        return copy.deepcopy(self._models[position])

    def respond(self, method: str, X: Any) -> Any:
        X = self._models[0]._check_X(X)
        if method == "predict":
            return self.classes[np.array([_winners(model, X) for model in self._models])]
        return [getattr(_trusting(model), method)(X) for model in self._models]


def _winners(model: Any, X: Any) -> Any:
    """Return each row's likeliest class, by position."""
    if type(model) is GaussianNB and X.dtype == model.var_.dtype == np.float64:
        with np.errstate(all="ignore"):
            if (winners := _clear_winners(model, X)) is not None:
                return winners
    return model._joint_log_likelihood(X).argmax(axis=1)


def _clear_winners(model: Any, X: Any) -> Any:
    """Expand the squares into matrix products. None if their rounding could change a winner."""
    precision, logs = 1 / model.var_, np.log(2 * np.pi * model.var_)
    prior = np.log(model.class_prior_)[:, None]
    squares = precision @ (X * X).T + (precision * model.theta_**2).sum(axis=1, keepdims=True)
    scores = (
        (precision * model.theta_) @ X.T - (squares + logs.sum(axis=1, keepdims=True)) / 2 + prior
    )
    # No term of either formula is larger than these, and each is rounded once per column or so.
    sizes = squares + np.abs(logs).sum(axis=1, keepdims=True) + np.abs(prior)
    doubt = 8 * (X.shape[1] + 8) * np.finfo(np.float64).eps * sizes
    contenders = (scores + doubt >= (scores - doubt).max(axis=0)).sum(axis=0)
    return scores.argmax(axis=0) if (contenders == 1).all() else None


def _trusting(model: Any) -> Any:
    """Return a copy of a model that takes its input as validated."""
    model = copy.copy(model)
    model._check_X = lambda X: X
    return model


@cache
def _proven(kind: Any) -> bool:
    """Compare with a plain fit."""
    X, y = np.arange(36.0).reshape(12, 3) ** 2 % 7, np.arange(12) % 3
    base = Spec(kind())
    spec = base.vary({"alpha" if "alpha" in base.params else "var_smoothing": 0.3})
    shared = next(_serve([base, spec], Training(X, y))).respond("predict_proba", X)[1]
    return np.array_equal(shared, spec.build().fit(X, y).predict_proba(X))
