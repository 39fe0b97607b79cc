"""The work on one outer fold: tune and fit a family, and keep what the result needs."""

import math
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from typing import Any, Self, TypedDict

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags

from foldwise._engine import (
    Data,
    FitResult,
    Options,
    RequestedOutputs,
    Run,
    Split,
    capture_warnings,
    fit_with_groups,
)
from foldwise._metrics.replay import Responses
from foldwise._metrics.scorers import RESPONSES, Metric
from foldwise._out_of_fold.pooling import take_scored_rows
from foldwise._out_of_fold.scaling import capped_sample
from foldwise._search.routing import last_step, route_to_estimator, search_in
from foldwise._utils.nesting import HoldsSearch, InnerRound
from foldwise._utils.typing import Array, ArrayLike, Estimator, MatrixLike, Params

# Nearest neighbours take far longer to predict their training rows than to be fitted.
_MOST_TRAINING_ROWS = 5000


class OuterFoldEstimator(HoldsSearch, BaseEstimator):  # type: ignore[misc]
    """The engine's candidate for one family, which it fits under `options` as ``model_``.

    All families thus take the same fit parameters, and can be candidates of one round.
    """

    def __init__(self, family: Any = None, options: Any = None) -> None:
        self.family, self.options = family, options

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.family is not None:
            tags.input_tags.pairwise = get_tags(self.family).input_tags.pairwise
        return tags

    def fit(self, X: MatrixLike, y: ArrayLike = None, **params: Any) -> Self:
        """Tune and fit the family."""
        self.model_ = fit_family(self.family, Data(X, y, params), self.options)
        return self

    def _inner_round(self, X: MatrixLike, y: ArrayLike) -> InnerRound | None:
        family = self.family
        if self.options.fit_timeout is not None:
            return None
        if isinstance(family, HoldsSearch):
            _apply_options(family, self.options)
            return family._inner_round(X, y)  # noqa: SLF001
        # A dummy is too quick to keep the other families out of threads.
        return InnerRound(family, [] if _is_dummy(family) else [{}], exact=self.options.exact)


class OuterFoldResult(TypedDict):
    """What is kept of a family on one outer fold; a dictionary, which a checkpoint can store."""

    responses: dict[str, Array]
    classes: Array | None
    train_score: float
    packed_params: dict[str, Any]


def outer_fold_result(responses: Responses, chosen: Params, seconds: float = 0.0) -> FitResult:
    """Return a fold's result for responses that were derived from others, and not from a fit."""
    kept = OuterFoldResult(
        responses=dict(responses.by_method),
        classes=responses.classes,
        train_score=math.nan,
        packed_params={name: [value] for name, value in chosen.items()},
    )
    return FitResult(0, 0, math.nan, fit_time=seconds, inspection=kept)


@dataclass(frozen=True)
class OuterFoldInspector:
    """The engine's `Inspector` for an `OuterFoldEstimator`."""

    metric: Metric

    @property
    def runs_user_code(self) -> bool:
        """Whether the metric is not one of scikit-learn's."""
        return not self.metric.function

    def __call__(self, estimator: Estimator, train: Data, test: Data) -> OuterFoldResult:
        """Score the training rows, and predict the test rows."""
        model = estimator.model_
        train_score = training_score(self.metric, model, train)
        classes = getattr(model, "classes_", None)
        return OuterFoldResult(
            responses=dict(self._responses(model, test.X)),
            classes=classes if isinstance(classes, np.ndarray) else None,
            train_score=train_score,
            packed_params=_pack_params(model),
        )

    def _responses(self, model: Estimator, X: MatrixLike) -> Iterator[tuple[str, Array]]:
        """Yield every response that the model gives. Only the metric's own must succeed."""
        methods = [method for method in RESPONSES if hasattr(model, method)]
        needed = next((method for method in self.metric.methods if method in methods), None)
        for method in methods:
            try:
                response = getattr(model, method)(X)
            except Exception:
                if method == needed:
                    raise
                continue
            if hasattr(response, "__array__"):
                yield method, np.asarray(response)


@dataclass(frozen=True)
class ModelScorer:
    """Scores the model in an `OuterFoldEstimator`. If `lenient`, an undefined score is NaN."""

    metric: Metric
    lenient: bool = False

    def __call__(
        self, estimator: Estimator, X: MatrixLike, y: ArrayLike = None, **params: Any
    ) -> float:
        """Return the score."""
        return self.score(estimator.model_, X, y, **params)

    def score(self, model: Estimator, X: MatrixLike, y: ArrayLike = None, **params: Any) -> float:
        """Return the score of a fitted family."""
        model = model.best_estimator_ if search_in(model) is model else model
        try:
            with capture_warnings() if self.lenient else nullcontext():
                return float(self.metric.scorer(model, X, *(() if y is None else (y,)), **params))
        except Exception:
            if not self.lenient:
                raise
            return math.nan


def training_score(metric: Metric, model: Estimator, train: Data) -> float:
    """Return a fitted family's score on its own rows, or NaN."""
    if metric.function and (n_rows := train.shape[0]) > _MOST_TRAINING_ROWS:
        train = take_scored_rows(train, capped_sample(n_rows, _MOST_TRAINING_ROWS))
    return ModelScorer(metric, lenient=True).score(model, train.X, train.y, **train.score_params)


def fit_family(family: Estimator, data: Data, options: Options) -> Estimator:
    """Return a clone fitted under `options`, through the engine even if it has no search."""
    model: Estimator = clone(family)
    params = data.fit_params
    if _is_dummy(model):  # The other keywords are meant for the real families.
        params = {name: value for name, value in params.items() if name == "sample_weight"}
    data = route_to_estimator(model, data.X, data.y, params)
    if search_in(model) is not None or _is_dummy(model):
        _apply_options(model, options)
        fit_with_groups(model, data)
        return model
    with Run(data, RequestedOutputs(estimators=True), options) as run:
        if options.fit_timeout is None:
            return run.refit(model, {})
        ((result,),) = run.evaluate(model, [{}], [Split(None, None)], 1)
        assert result is not None
        fitted: Estimator = result.estimator
    return fitted


def _apply_options(estimator: Any, options: Options) -> None:
    """Give the estimator's search those of the run's keywords that the caller has set."""
    search, defaults = search_in(estimator), asdict(Options())
    if search is not None:
        own, given = search.get_params(deep=False), asdict(options).items()
        search.set_params(**{k: v for k, v in given if k in own and v != defaults[k]})


def choices_of(model: Estimator) -> dict[str, Any]:
    """Return what a fitted estimator has chosen: a search's parameters, and a tuned threshold."""
    search = search_in(model)
    chosen = dict(getattr(model if search is None else search, "best_params_", {}))
    last, _ = last_step(getattr(search, "best_estimator_", model))
    if hasattr(last, "best_threshold_"):
        chosen["threshold"] = float(last.best_threshold_)
    return chosen


def _pack_params(model: Estimator) -> dict[str, Any]:
    """Return the chosen parameters in a storable form: an object as its position in the grid."""
    search = search_in(model)
    chosen = choices_of(model)
    positions = {id(value): {"position": i} for i, value in enumerate(_listed_values(search))}
    plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in chosen.items()}
    return {
        name: value if isinstance(value, str | int | float) else positions.get(id(value), [value])
        for name, value in plain.items()
    }


def unpack_params(packed: Params, family: Estimator) -> dict[str, Any]:
    """Return the parameters that `OuterFoldResult` holds in a storable form."""
    listed = list(_listed_values(search_in(family)))

    def unpack(value: Any) -> Any:
        if isinstance(value, dict):
            return listed[value["position"]]
        return value[0] if isinstance(value, list) else value

    return {name: unpack(value) for name, value in packed.items()}


def _listed_values(search: Estimator | None) -> Iterator[Any]:
    space = getattr(search, "param_grid", None) or getattr(search, "param_distributions", [])
    for grid in [space] if isinstance(space, Mapping) else space:
        for values in grid.values():
            yield from values if isinstance(values, list | tuple) else ()


def _is_dummy(estimator: Estimator) -> bool:
    inner = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
    return type(inner) in (DummyClassifier, DummyRegressor)
