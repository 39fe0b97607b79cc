"""Gets a user's estimator, and any search in it, ready to be fitted inside the outer folds."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from sklearn import get_config, model_selection
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from foldwise import _sklearn
from foldwise.engine.request import Options
from foldwise.search import grid, halving
from foldwise.search.base import EngineSearch
from foldwise.search.groups import choose_splitter, is_fold_count
from foldwise.selection.design import Design, most_folds, require_grouped

_OURS = {
    model_selection.GridSearchCV: grid.GridSearchCV,
    model_selection.RandomizedSearchCV: grid.RandomizedSearchCV,
    _sklearn.HalvingGridSearchCV: halving.HalvingGridSearchCV,
    _sklearn.HalvingRandomSearchCV: halving.HalvingRandomSearchCV,
}


def last_step(estimator: Any) -> tuple[Any, str]:
    """Return what a pipeline ends in and the prefix of its parameters; or `estimator` itself."""
    prefix = ""
    while isinstance(estimator, Pipeline) and estimator.steps:
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return estimator, prefix


def search_in(estimator: Any) -> Any:
    """Return the search that `estimator` is or ends in, or else None."""
    last, _ = last_step(estimator)
    return last if isinstance(last, _sklearn.BaseSearchCV) else None


def adopt(estimator: Any, scoring: Any) -> Any:
    """Return a clone whose search is foldwise's, if it was scikit-learn's, and refits."""
    estimator = clone(estimator)
    search, prefix = last_step(estimator)
    if type(search) in _OURS:
        search = _OURS[type(search)](**search.get_params(deep=False))
        estimator = estimator.set_params(**{prefix[:-2]: search}) if prefix else search
    if search_in(estimator) is not None and search.refit is False:
        several = isinstance(search.scoring, list | tuple | set | dict)
        if several and not (isinstance(scoring, str) and scoring in search.scoring):
            raise ValueError(
                "The search has several metrics and refit=False, so it chooses no model to score. "
                "Set its refit to the metric that should choose."
            )
        search.refit = scoring if several else True
    return estimator


def with_inner_cv(estimator: Any, design: Design, y: Any, cv: Any = None) -> Any:
    """Return a clone whose search splits as the outer folds do; by `cv`, if that is given."""
    estimator = clone(estimator)
    search = search_in(estimator)
    if search is None:
        return estimator
    inner = search.cv if cv is None else cv
    if not is_fold_count(inner):
        if design.groups is not None:
            require_grouped(inner, "the search's cv" if cv is None else "final_cv")
        fixed = isinstance(inner, model_selection.PredefinedSplit) or not hasattr(inner, "split")
        if fixed and cv is None:
            raise ValueError(
                "The search's cv lists fixed rows, but each outer fold hands it other rows. "
                "Give the search a number of folds or a splitter."
            )
    else:
        if inner is None:
            inner = min(5, *(most_folds(search, y, design.groups, s.train) for s in design.splits))
        if design.groups is not None:
            inner = choose_splitter(inner, y, search, design.groups)
        elif design.gap is not None:
            inner = model_selection.TimeSeriesSplit(inner, gap=design.gap)
    search.cv = inner
    return estimator


def hand_down(estimator: Any, options: Options) -> None:
    """Give the estimator's search those of the run's keywords that the caller has set."""
    search, defaults = search_in(estimator), asdict(Options())
    if search is not None:
        own = search.get_params(deep=False)
        given = asdict(options).items()
        search.set_params(**{k: v for k, v in given if k in own and v != defaults[k]})


def route(estimator: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fit parameters that bring groups and weights to where `estimator` takes them.

    A search in it is told where its own estimator takes the weights.
    """
    routed = dict(params)
    groups = routed.pop("groups", None)
    if get_config()["enable_metadata_routing"]:
        consumed = get_routing_for_object(estimator).consumes("fit", ["groups"])
        plain = search_in(estimator) is None and not isinstance(estimator, Pipeline)
        if plain and not has_fit_parameter(estimator, "sample_weight"):
            routed.pop("sample_weight", None)
        return {**routed, "groups": groups} if consumed and groups is not None else routed
    search, prefix = search_in(estimator), last_step(estimator)[1]
    if search is not None and groups is not None:
        routed[f"{prefix}groups"] = groups
    if "sample_weight" in routed:
        weights, key = routed.pop("sample_weight"), weight_keyword(estimator)
        if isinstance(search, EngineSearch):
            search._weight_keyword = weight_keyword(search.estimator)
        if key is not None:
            routed[key] = weights
    return routed


def weight_keyword(estimator: Any) -> str | None:
    """Return the keyword under which ``fit`` takes sample weights, if it does."""
    model, prefix = last_step(estimator)
    takes = any(has_fit_parameter(model, name) for name in ("sample_weight", *_CATCH_ALLS))
    return f"{prefix}sample_weight" if takes else None


# What scikit-learn's meta-estimators call the keywords that they pass on.
_CATCH_ALLS = ("params", "fit_params")


def warn_if_unweighted(name: str, estimator: Any) -> None:
    """Say so if the model cannot be fitted with weights."""
    search = search_in(estimator)
    model = estimator if search is None else search.estimator
    if weight_keyword(model) is None:
        warnings.warn(
            f"{type(last_step(model)[0]).__name__} takes no sample_weight, so {name!r} is fitted "
            "without the weights. It is scored with them.",
            UserWarning,
            stacklevel=5,
        )
