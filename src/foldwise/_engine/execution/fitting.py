"""Calls an estimator's own ``fit``, as a search or a pipeline would."""

from typing import Any

from foldwise._engine.execution.folds import Fold
from foldwise._engine.inner_cv import groups_inside
from foldwise._engine.planning.pipeline_steps import Routes
from foldwise._engine.request import Data
from foldwise._utils.typing import ArrayLike, Estimator, MatrixLike, Params
from foldwise.sharing.rule import StepAside


def routed(routes: Routes, method: str, fit_params: Params) -> dict[str, Any]:
    """Return the fit parameters that a pipeline would pass to this method of a step."""
    return {keyword: fit_params[source] for called, keyword, source in routes if called == method}


def fit_with_groups(estimator: Estimator, data: Data) -> None:
    """Fit an estimator on all the rows, with every ``cv`` inside it following their groups."""
    with groups_inside(estimator, data.y, data.groups):
        _fit_whole(estimator, data.X, data.y, data.fit_params)


def _fit_whole(estimator: Estimator, X: MatrixLike, y: ArrayLike, fit_params: Params) -> None:
    """Fit a candidate; an unsupervised one's ``fit`` need not take a target at all."""
    estimator.fit(X, *(() if y is None else (y,)), **fit_params)


def fit_model(model: Estimator, fold: Fold, routes: Routes | None) -> None:
    """Fit a pipeline's last step or, without `routes`, a whole candidate."""
    if routes is None:
        _fit_whole(model, fold.X, fold.y, fold.fit_params)
    else:
        model.fit(fold.X, fold.y, **routed(routes, "fit", fold.fit_params))


def fit_step(step: Estimator, fold: Fold, routes: Routes) -> tuple[MatrixLike, ArrayLike]:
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


def is_sampler(step: Estimator) -> bool:
    """Tell whether a step resamples the training rows, and leaves the scored ones alone."""
    return hasattr(step, "fit_resample") and not hasattr(step, "transform")
