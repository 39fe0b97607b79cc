"""A linear classifier's rows, and a LogisticRegression's penalty, validated as by ``fit``."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
from sklearn.linear_model import SGDClassifier
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from foldwise._compat.linear import COEF_ORDER, _check_sample_weight, _check_solver
from foldwise._rules.linear.base import unfitted_copy
from foldwise._utils.typing import Array, Estimator, IntArray, MatrixLike, Params
from foldwise.sharing.rule import InvalidParameters, StepAside, Training
from foldwise.sharing.spec import Spec, freeze


class ClassificationData(NamedTuple):
    """Validated rows, their classes as indices, and their weights.

    `weights` is the product of `sample_weights` and each row's entry in `class_weights`.
    """

    validator: Estimator
    X: MatrixLike
    codes: IntArray
    weights: Array | None
    sample_weights: Array
    class_weights: Array

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return len(self.validator.classes_)


def classification_data(spec: Spec, training: Training) -> ClassificationData:
    """Validate the fold, or reuse what another group has validated."""
    key: Any = ClassificationData, type(spec.template), freeze(spec.params["class_weight"])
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
    is_weighted = weights is not None or validator.class_weight is not None
    own = _check_sample_weight(weights, X, dtype=np.float64, copy=True)
    by_class = np.ones(len(classes))
    if validator.class_weight is not None:
        # SGD balances the classes by their numbers of rows, and the others by their weights.
        counted = None if isinstance(validator, SGDClassifier) else own
        by_class = compute_class_weight(
            validator.class_weight, classes=classes, y=y, sample_weight=counted
        )
    return ClassificationData(
        validator, X, codes, own * by_class[codes] if is_weighted else None, own, by_class
    )


def split_intercept(by_class: Array, has_intercept: bool) -> tuple[Array, Array]:
    """Return ``coef_`` and ``intercept_``, laid out as the estimator's, from a table of both."""
    by_class = by_class.copy(order=COEF_ORDER)
    if has_intercept:
        return by_class[:, :-1], by_class[:, -1]
    return by_class, np.zeros(len(by_class))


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
