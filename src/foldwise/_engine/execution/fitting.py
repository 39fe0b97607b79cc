"""Calls an estimator's own ``fit``, as a search or a pipeline would."""

from collections.abc import Mapping
from typing import Any

from foldwise._engine.execution.folds import Fold
from foldwise._engine.planning.pipeline_steps import Routes
from foldwise.sharing.rule import StepAside


def routed(routes: Routes, method: str, fit_params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fit parameters that a pipeline would pass to this method of a step."""
    return {keyword: fit_params[source] for called, keyword, source in routes if called == method}


def fit_whole(estimator: Any, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
    """Fit a candidate; an unsupervised one's ``fit`` need not take a target at all."""
    estimator.fit(X, *(() if y is None else (y,)), **fit_params)


def fit_model(model: Any, fold: Fold, routes: Routes | None) -> None:
    """Fit a pipeline's last step or, without `routes`, a whole candidate."""
    if routes is None:
        fit_whole(model, fold.X, fold.y, fold.fit_params)
    else:
        model.fit(fold.X, fold.y, **routed(routes, "fit", fold.fit_params))


def fit_step(step: Any, fold: Fold, routes: Routes) -> tuple[Any, Any]:
    """Fit a transformer or a sampler, and return the next stage's ``X`` and ``y``."""
    X, y, params = fold.X, fold.y, fold.fit_params
    if is_sampler(step):
        X, y = step.fit_resample(X, y, **routed(routes, "fit_resample", params))
    elif hasattr(step, "fit_transform"):
        X = step.fit_transform(X, y, **routed(routes, "fit_transform", params))
    else:
        fitted = step.fit(X, y, **routed(routes, "fit", params))
        X = fitted.transform(X, **routed(routes, "transform", params))
    if not (hasattr(X, "shape") or isinstance(X, list | tuple | dict)):
        raise StepAside("its output might be readable only once")
    return X, y


def is_sampler(step: Any) -> bool:
    """Tell whether a step resamples the training rows, and leaves the scored ones alone."""
    return hasattr(step, "fit_resample") and not hasattr(step, "transform")
