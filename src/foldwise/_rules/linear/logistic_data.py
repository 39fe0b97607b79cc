"""A LogisticRegression's rows and penalty, validated as its own ``fit`` validates them."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple, NoReturn

import numpy as np
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from foldwise._compat.linear import _check_sample_weight, _check_solver
from foldwise._rules.linear.base import unfitted_copy
from foldwise._utils.typing import Array, Estimator, IntArray, MatrixLike, Params
from foldwise.sharing.rule import InvalidParameters, StepAside, Training
from foldwise.sharing.spec import Spec, freeze


class ClassificationData(NamedTuple):
    """Validated rows, their classes as indices, and their sample weights times class weights."""

    validator: Estimator
    X: MatrixLike
    codes: IntArray
    weights: Array | None

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return len(self.validator.classes_)


def classification_data(spec: Spec, training: Training) -> ClassificationData:
    """Validate the fold, or reuse a small one that another group has validated."""
    key = ClassificationData, freeze(spec.params["class_weight"])
    return training.per_fold(key, partial(_validate, spec, training))


def _validate(spec: Spec, training: Training) -> ClassificationData:
    validator, weights = unfitted_copy(spec), training.fit_params.get("sample_weight")
    X, y = validate_data(
        validator,
        training.X,
        training.y,
        accept_sparse="csr",
        dtype=[np.float64, np.float32],
        order="C",
    )
    check_classification_targets(y)
    classes = validator.classes_ = np.unique(y)
    if len(classes) < 2:
        raise StepAside("the training rows hold a single class")
    codes = classes.searchsorted(y)
    if weights is not None or validator.class_weight is not None:
        weights = _check_sample_weight(weights, X, dtype=np.float64, copy=True)
    if validator.class_weight is not None:
        class_weights = compute_class_weight(
            validator.class_weight, classes=classes, y=y, sample_weight=weights
        )
        weights *= class_weights[codes]
    return ClassificationData(validator, X, codes, weights)


class Penalty(NamedTuple):
    """The ``C`` that takes effect, infinite for no penalty, and the L1 share."""

    C: float
    l1_ratio: float


def read_penalty(params: Params) -> Penalty:
    """Return the penalty, or raise `StepAside` if ``fit`` would refuse the parameters."""
    name, ratio = params["penalty"], params["l1_ratio"]
    if name == "deprecated":
        name = {0: "l2", 1: "l1"}.get(ratio or 0, "elasticnet") if params["C"] < np.inf else None
    ratio = {"l1": 1.0, "elasticnet": ratio}.get(name, 0.0)
    try:
        _check_solver(params["solver"], name, params["dual"])
    except ValueError:
        raise InvalidParameters("its solver does not take this penalty") from None
    if ratio is None or (params["dual"] and ratio):
        raise InvalidParameters("l1_ratio is missing, or does not go with dual")
    return Penalty(np.inf if name is None else params["C"], float(ratio))


def emit_parameter_warnings(spec: Spec) -> None:
    """Issue the warnings that ``fit`` has for the parameters, by letting it run up to the data."""
    params = spec.params
    usual = params["penalty"] == "deprecated" and params["n_jobs"] is None
    if not usual or params["l1_ratio"] is None or params["C"] == np.inf:
        with suppress(_FitReachedData):
            unfitted_copy(spec).fit(_RaisingInput(), [0])


class _FitReachedData(Exception):
    """``fit`` has checked its parameters and begun to read the data."""


class _RaisingInput:
    """An ``X`` that stops ``fit`` as soon as it is read."""

    def __array__(self, *args: object, **keywords: object) -> NoReturn:
        raise _FitReachedData
