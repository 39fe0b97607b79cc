"""Brings groups, weights and other keywords to the splitter, the estimator and the scorer."""

from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.validation import has_fit_parameter

from foldwise._compat import BaseSearchCV
from foldwise._engine import Data, GroupedSplitter
from foldwise._splitters import choose_splitter
from foldwise._utils.typing import Array, ArrayLike, Estimator, MatrixLike, Params, Scorer, Splitter

# What scikit-learn's meta-estimators call the keywords that they pass on.
_CATCH_ALLS = ("params", "fit_params")


class GroupedCV(NamedTuple):
    """A splitter that follows `groups`, which any ``cv`` inside the estimator is to follow too."""

    splitter: Splitter
    groups: Array | None


def is_routing_enabled() -> bool:
    """Tell whether scikit-learn's metadata routing is on."""
    return bool(get_config()["enable_metadata_routing"])


def resolve_cv(
    cv: Any, estimator: Estimator, X: MatrixLike, y: ArrayLike, groups: ArrayLike
) -> GroupedCV:
    """Return the splitter that `cv` stands for, given the caller's groups or a parent run's."""
    if isinstance(cv, GroupedSplitter):
        cv, groups = cv.cv, cv.groups_of(X, y) if groups is None else groups
    groups = None if groups is None else np.asarray(groups)
    return GroupedCV(choose_splitter(cv, y, is_classifier(estimator), groups), groups)


def route_for_function(
    name: str, estimator: Estimator, splitter: Splitter, scorer: Scorer | None, params: Params
) -> Bunch:
    """Route the ``params`` of the function `name`, under metadata routing."""
    router = MetadataRouter(owner=name)
    parts = {
        "splitter": (splitter, "split"),
        "estimator": (estimator, "fit"),
        "scorer": (scorer, "score"),
    }
    for role, (part, method) in parts.items():
        if part is not None:
            mapping = MethodMapping().add(caller="fit", callee=method)
            router.add(method_mapping=mapping, **{role: part})
    try:
        return process_routing(router, "fit", **params)
    except UnsetMetadataPassedError as error:
        # The router speaks of a fit method, which a function does not have.
        error.args = (str(error).replace(f"{name}.fit", name),)
        raise


def route_to_estimator(estimator: Estimator, X: MatrixLike, y: ArrayLike, params: Params) -> Data:
    """Return the data for a fit in which ``groups`` and ``sample_weight`` need no prefix.

    Weights go to the last step of a pipeline, and are dropped for a model that takes none.
    """
    routed = dict(params)
    groups = routed.pop("groups", None)
    search = search_in(estimator)
    if not is_routing_enabled():
        if hasattr(search, "_weight_keyword") and "sample_weight" in routed:
            search._weight_keyword = weight_keyword(search.estimator)  # noqa: SLF001
        return Data(X, y, rename_weights(routed, weight_keyword(estimator)), groups=groups)
    is_model = search is None and not isinstance(estimator, Pipeline)
    if is_model and not has_fit_parameter(estimator, "sample_weight"):
        routed.pop("sample_weight", None)
    if groups is not None and get_routing_for_object(estimator).consumes("fit", ["groups"]):
        routed["groups"] = groups
    return Data(X, y, routed, groups=groups)


def route_to_scorer(scorer: Scorer, params: Params) -> Params:
    """Return the scorer's keywords: the weights, and what it requests under metadata routing."""
    routed = {name: value for name, value in params.items() if name == "sample_weight"}
    if is_routing_enabled() and hasattr(scorer, "set_score_request"):
        requests = get_routing_for_object(scorer).score.requests
        sources = {key: key if asked is True else asked for key, asked in requests.items()}
        routed |= {key: params[source] for key, source in sources.items() if source in params}
        routed = {key: value for key, value in routed.items() if sources.get(key) is not False}
    return routed


def rename_weights(params: Params, keyword: str | None) -> Params:
    """Return `params` with ``sample_weight`` under `keyword`, or without it if that is None."""
    names = {name: name for name in params} | {"sample_weight": keyword}
    return {key: value for name, value in params.items() if (key := names[name])}


def weight_keyword(estimator: Estimator) -> str | None:
    """Return the keyword under which ``fit`` takes sample weights, if it does."""
    model, prefix = last_step(estimator)
    takes = any(has_fit_parameter(model, name) for name in ("sample_weight", *_CATCH_ALLS))
    return f"{prefix}sample_weight" if takes else None


def last_step(estimator: Estimator) -> tuple[Estimator, str]:
    """Return what a pipeline ends in and the prefix of its parameters; or `estimator` itself."""
    prefix = ""
    while isinstance(estimator, Pipeline) and estimator.steps:
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return estimator, prefix


def search_in(estimator: Estimator) -> Any:
    """Return the search that `estimator` is or ends in, or else None."""
    last, _ = last_step(estimator)
    return last if isinstance(last, BaseSearchCV) else None
