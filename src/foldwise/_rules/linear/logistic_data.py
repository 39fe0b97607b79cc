"""A fold's rows as logistic regression takes them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from foldwise._compat.linear import _check_sample_weight, _check_solver
from foldwise._rules.linear.base import Array, blank
from foldwise.sharing.rule import StepAside, Training
from foldwise.sharing.spec import Spec, freeze

# Only beside small folds does validation count; the engine keeps as many alive anyway.
_KEPT_BYTES = 4 << 20


class Labelled(NamedTuple):
    """Validated rows, each one's position among the classes, and its weight with its class's."""

    probe: Any
    X: Any
    codes: Array
    weights: Array | None

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return len(self.probe.classes_)


def labelled(spec: Spec, training: Training) -> Labelled:
    """Validate the fold, or recall a small one that another group has validated."""
    X, y = training.X, training.y
    if type(X) is not np.ndarray or training.fit_params or X.nbytes > _KEPT_BYTES:
        return _validate(spec, training)
    # An entry holds its arrays, so that their addresses are not used again.
    kept = training.memo.setdefault(__name__, {})
    key = id(X), id(y), freeze(spec.params["class_weight"])
    entry = kept.get(key)
    if entry is None:
        if len(kept) * X.nbytes > _KEPT_BYTES:
            kept.clear()
        entry = kept[key] = _validate(spec, training), X, y
    rows: Labelled = entry[0]
    return rows


def _validate(spec: Spec, training: Training) -> Labelled:
    probe, weights = blank(spec), training.fit_params.get("sample_weight")
    X, y = validate_data(
        probe,
        training.X,
        training.y,
        accept_sparse="csr",
        dtype=[np.float64, np.float32],
        order="C",
    )
    check_classification_targets(y)
    classes = probe.classes_ = np.unique(y)
    if len(classes) < 2:
        raise StepAside("the training rows hold a single class")
    codes = classes.searchsorted(y)
    if weights is not None or probe.class_weight is not None:
        weights = _check_sample_weight(weights, X, dtype=np.float64, copy=True)
    if probe.class_weight is not None:
        by_class = compute_class_weight(
            probe.class_weight, classes=classes, y=y, sample_weight=weights
        )
        weights *= by_class[codes]
    return Labelled(probe, X, codes, weights)


class Penalty(NamedTuple):
    """The ``C`` that takes effect, infinite for no penalty, and the L1 share."""

    C: Any
    l1_ratio: float


def read_penalty(params: Mapping[str, Any]) -> Penalty:
    """Return the penalty, or raise `StepAside` if ``fit`` would refuse the parameters."""
    name, ratio = params["penalty"], params["l1_ratio"]
    if name == "deprecated":
        name = {0: "l2", 1: "l1"}.get(ratio or 0, "elasticnet") if params["C"] < np.inf else None
    ratio = {"l1": 1.0, "elasticnet": ratio}.get(name, 0.0)
    try:
        _check_solver(params["solver"], name, params["dual"])
    except ValueError:
        raise StepAside("its solver does not take this penalty") from None
    if ratio is None or (params["dual"] and ratio):
        raise StepAside("l1_ratio is missing, or does not go with dual")
    return Penalty(np.inf if name is None else params["C"], float(ratio))


def warn_of_spelling(spec: Spec) -> None:
    """Issue the warnings that ``fit`` has for the parameters, by letting it run up to the data."""
    params = spec.params
    usual = params["penalty"] == "deprecated" and params["n_jobs"] is None
    if not usual or params["l1_ratio"] is None or params["C"] == np.inf:
        with suppress(_ReachedData):
            blank(spec).fit(_Tripwire(), [0])


class _ReachedData(Exception):
    """``fit`` has done with its parameters."""


class _Tripwire:
    def __array__(self, *args: Any, **keywords: Any) -> Any:
        raise _ReachedData
