"""A linear classifier's rows, and a LogisticRegression's penalty, validated as by ``fit``."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
from sklearn import config_context
from sklearn.linear_model import SGDClassifier
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from foldwise._compat.linear import COEF_ORDER, _check_sample_weight
from foldwise._compat.version import FROM_1_10
from foldwise._rules.linear.base import unfitted_copy
from foldwise._utils.typing import Array, Estimator, IntArray, MatrixLike, Params
from foldwise.sharing.rule import InvalidParameters, StepAside, Training
from foldwise.sharing.spec import Spec, freeze

# The default of a parameter that scikit-learn has deprecated.
_UNSET = "deprecated"
_L1_SOLVERS = ("auto", "newton-cd", "newton-cd-gram", "saga")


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
    """The ``C`` that takes effect, infinite for no penalty, the L1 share, and any given alpha."""

    C: float
    l1_ratio: float
    alpha: float | None = None

    def strength(self, total_weight: float = 1) -> float:
        """Return the factor of the penalty beside a mean loss, rounded as in a plain fit."""
        return 1.0 / (self.C * total_weight) if self.alpha is None else self.alpha / total_weight


def read_penalty(params: Params) -> Penalty:
    """Return the penalty, or raise `StepAside` if ``fit`` would refuse the parameters."""
    penalty = _penalty_by_alpha(params) if FROM_1_10 else _penalty_by_name(params)
    solver, dual = params["solver"], is_dual(params)
    takes_l1 = solver in _L1_SOLVERS or (solver == "liblinear" and penalty.l1_ratio == 1)
    if (penalty.l1_ratio and (dual or not takes_l1)) or (dual and solver != "liblinear"):
        raise InvalidParameters("its solver does not take this penalty")
    return penalty


def _penalty_by_alpha(params: Params) -> Penalty:
    C, alpha = params["C"], None
    if C == _UNSET:
        alpha = params["alpha"]
        C = 1 / alpha if alpha else np.inf
    elif params["alpha"] != 1:
        raise InvalidParameters("both alpha and C are set")
    return Penalty(C, float(params["l1_ratio"]) if np.isfinite(C) else 0.0, alpha)


def _penalty_by_name(params: Params) -> Penalty:
    """Read the parameters of scikit-learn 1.8 and 1.9, in which ``penalty`` comes first."""
    name, ratio = params["penalty"], params["l1_ratio"]
    if name == _UNSET:
        name = {0: "l2", 1: "l1"}.get(ratio or 0, "elasticnet") if params["C"] < np.inf else None
    if name == "elasticnet" and (ratio is None or params["solver"] != "saga"):
        raise InvalidParameters("elasticnet needs saga and an l1_ratio")
    ratio = {"l1": 1.0, "elasticnet": ratio}.get(name, 0.0)
    return Penalty(np.inf if name is None else params["C"], float(ratio))


def read_solver(params: Params) -> str:
    """Return the solver's name. "auto" is left only for an L1 penalty, where the shape decides."""
    solver: str = params["solver"]
    return "lbfgs" if solver == "auto" and not read_penalty(params).l1_ratio else solver


def is_dual(params: Params) -> bool:
    """Tell whether ``dual`` is on."""
    return bool(params["dual"] != _UNSET and params["dual"])


def intercept_scaling(params: Params) -> float:
    """Return the value in the column that liblinear adds for the intercept."""
    return 1.0 if params["intercept_scaling"] == _UNSET else float(params["intercept_scaling"])


def solver_attributes(params: Params, data: ClassificationData, n_iter: int) -> dict[str, Any]:
    """Return the fitted attributes that describe the solver's run."""
    attributes: dict[str, Any] = {"n_iter_": np.array([n_iter], dtype=np.int32)}
    if FROM_1_10:
        by_shape = "newton-cd-gram" if data.X.shape[0] >= data.X.shape[1] else "newton-cd"
        attributes["solver_"] = read_solver(params).replace("auto", by_shape)
    return attributes


def emit_parameter_warnings(spec: Spec) -> None:
    """Issue the warnings that ``fit`` has for the parameters, by letting it run up to the data."""
    if _may_warn(spec.params):
        with suppress(_FitReachedData), config_context(skip_parameter_validation=True):
            unfitted_copy(spec).fit(_RaisingInput(), [0])


def _may_warn(params: Params) -> bool:
    if FROM_1_10:
        is_set = (params[name] != _UNSET for name in ("C", "dual", "intercept_scaling"))
        return any(is_set) or params["solver"] == "liblinear"
    usual = params["penalty"] == _UNSET and params["n_jobs"] is None
    return bool(not usual or params["l1_ratio"] is None or params["C"] == np.inf)


class _FitReachedData(Exception):
    """``fit`` has checked its parameters and begun to read the data."""


class _RaisingInput:
    """An ``X`` that stops ``fit`` as soon as it is read."""

    shape = (1, 1)

    def __array__(self, *args: object, **keywords: object) -> NoReturn:
        raise _FitReachedData
