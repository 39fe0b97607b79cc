"""Turns foldwise's estimators into scikit-learn's, which load without foldwise."""

import copy
import inspect
from typing import Any

from foldwise._compat import BaseSearchCV, GridSearchCV
from foldwise._search.refit_rules import OneStandardError
from foldwise._utils.nesting import HoldsOutRows
from foldwise._utils.typing import Estimator
from foldwise.sharing.spec import all_estimators_in, library_name

_OWN_ATTRIBUTES = frozenset(
    {"failures_", "n_cells_", "n_left_out_", "plan_", "study_", "warnings_"}
)


def without_foldwise(estimator: Estimator) -> Any:
    """Return a deep copy in which scikit-learn's estimators stand for ours, at any depth."""
    top = sklearn_counterpart(estimator) if _is_ours(estimator) else estimator
    inner = [each for each in all_estimators_in(top) if _is_ours(each)]
    copied = copy.deepcopy(top, {id(each): without_foldwise(each) for each in inner})
    if inner and isinstance(copied, BaseSearchCV):
        _refill_parameter_columns(getattr(copied, "cv_results_", {}))
    return copied


def _refill_parameter_columns(results: dict[str, Any]) -> None:
    """Set them from ``params``: a masked array copies its objects itself, and has kept ours."""
    for row, params in enumerate(results.get("params", ())):
        for name, value in params.items():
            results[f"param_{name}"].data[row] = value


def sklearn_counterpart(ours: Estimator) -> Any:
    """Return what stands for one of our estimators, with the same parts and fitted attributes."""
    state = vars(ours)
    if isinstance(ours, HoldsOutRows):
        return state.get("estimator_", state["estimator"])
    cls = next(base for base in type(ours).__mro__ if _is_sklearns(base))
    changes: dict[str, Any] = {}
    has_own_strategy = isinstance(ours, BaseSearchCV) and type(ours).__name__ != cls.__name__
    if has_own_strategy and "cv_results_" in state:
        tried = state["cv_results_"]["params"]
        cls, changes["param_grid"] = GridSearchCV, [{k: [v] for k, v in p.items()} for p in tried]
    if isinstance(state.get("refit"), OneStandardError):
        several = state.get("multimetric_")
        changes["refit"] = state["refit"].key_in(state["cv_results_"]) if several else True
    given = state | changes
    counterpart = cls(**{k: given[k] for k in inspect.signature(cls).parameters if k in given})
    fitted = {key for key in state if key.endswith("_") and not key.startswith("_")}
    vars(counterpart).update({key: state[key] for key in fitted - _OWN_ATTRIBUTES})
    return counterpart


def _is_ours(estimator: Estimator) -> bool:
    return any(library_name(base)[0] == "foldwise" for base in type(estimator).__mro__)


def _is_sklearns(cls: type) -> bool:
    return library_name(cls)[0] == "sklearn" and not inspect.isabstract(cls)
