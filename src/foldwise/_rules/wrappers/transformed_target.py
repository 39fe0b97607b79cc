"""The sharing rule for TransformedTargetRegressor: the target is transformed once."""

import copy
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from foldwise._rules.common import lent_seed, unseeded_parts
from foldwise._rules.wrappers.common import copy_input_attributes
from foldwise._utils.typing import Array, ArrayLike, Estimator, MatrixLike
from foldwise.sharing.rule import Fitted, StepAside, Training
from foldwise.sharing.spec import Spec
from foldwise.sharing.wrapper import WrapperRule, on_rows, refuse_routing


class TransformedTargetRule(WrapperRule):
    """Fits the regressors on one transformed target, and inverts a batch's predictions at once."""

    parameters = frozenset({"check_inverse", "func", "inverse_func", "regressor", "transformer"})
    wraps = ("regressor",)

    def draws(self, spec: Spec) -> bool:
        """Tell whether the transformer has, or may have, no seed."""
        unseeded = spec.overrides.get("transformer__random_state", 0) is None
        return unseeded or bool(unseeded_parts(spec.params["transformer"]))

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Have the wrapper transform the target, and the engine fit the regressors on that."""
        refuse_routing(training)
        key, trusted = self.group(specs[0], training.terms), self.is_trusted(specs[0])
        wrapper = training.per_fold((key, "wrapper"), partial(_fit_to_target, specs[0], training))
        rows = on_rows(training, key, y=wrapper.regressor_.y_)
        wrapped = [self.wrapped(spec)["regressor"] for spec in specs]
        for batch in training.fit_wrapped(wrapped, rows):
            yield _Inverted(specs, batch, wrapper, by_row=trusted)
            del batch


class _TargetRecorder(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def fit(self, X: MatrixLike, y: ArrayLike) -> "_TargetRecorder":
        self.y_ = y
        return self

    def predict(self, X: MatrixLike) -> ArrayLike:
        """Return what it is given, so that the wrapper's ``predict`` inverts that."""
        return X


def _fit_to_target(spec: Spec, training: Training) -> Estimator:
    """Return the wrapper, fitted around a `_TargetRecorder`."""
    wrapper: Estimator = spec.build()
    wrapper.regressor, y = _TargetRecorder(), copy.deepcopy(training.y)
    seeded: list[Any] = [wrapper.transformer]
    with lent_seed(seeded, training.seed):
        seeded.append(wrapper.fit(None, y).transformer_)
    if not np.array_equal(y, training.y):
        raise StepAside("its transformation overwrites the target")
    return wrapper


class _Inverted(Fitted):
    """A batch of regressors. An inverse that works `by_row` takes all their predictions at once."""

    def __init__(
        self, specs: Sequence[Spec], batch: Fitted, wrapper: Estimator, by_row: bool
    ) -> None:
        self.members = batch.members
        self._specs, self._batch, self._wrapper, self._by_row = specs, batch, wrapper, by_row

    @property
    def classes(self) -> ArrayLike:
        raise AttributeError("A regressor has no classes.")

    def respond(self, method: str, X: MatrixLike) -> list[Array]:
        predictions = self._batch.respond(method, X)
        kinds = {(type(each), getattr(each, "dtype", None)) for each in predictions}
        if self._by_row and len(kinds) == 1 and np.ndim(predictions[0]) == 1:
            return np.split(self._wrapper.predict(np.concatenate(predictions)), len(predictions))
        return [self._wrapper.predict(copy.deepcopy(each)) for each in predictions]

    def estimator(self, position: int) -> Estimator:
        model: Estimator = copy.deepcopy(self._wrapper)
        vars(model).update(self._specs[self.members[position]].build().get_params(deep=False))
        model.regressor_ = self._batch.estimator(position)
        copy_input_attributes(model.regressor_, model, ["feature_names_in_"])
        return model
