"""What the engine fits on each outer fold: one family, which then gives an account of itself."""

import math
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from foldwise._compat import _num_samples
from foldwise._engine import (
    Data,
    Options,
    RequestedOutputs,
    RoundSpec,
    Run,
    Split,
    ThreadSafety,
    assess_thread_safety,
    capture_warnings,
    cut_fold,
    fit_whole,
    groups_inside,
    plan_round,
    refit_by_rule,
    refit_plainly,
)
from foldwise._metrics.scorers import RESPONSES, Metric
from foldwise._nested.inner_search import route, search_in
from foldwise._search.base import EngineSearch

SCORE_PREFIX = "score:"
_MOST_TRAINING_ROWS = 5000


class Failure(NamedTuple):
    """An error in predicting. A checkpoint cannot store this, so the fold is tried again."""

    reason: str


class OuterFoldEstimator(BaseEstimator):  # type: ignore[misc]
    """Fits a family; `account` then says all that a nested run keeps, in a storable form.

    Fit parameters that start with `SCORE_PREFIX` are for the score on the training rows.
    """

    def __init__(
        self,
        family: Any = None,
        metric: Any = None,
        options: Any = None,
        strict: bool = True,
    ) -> None:
        self.family, self.metric, self.options, self.strict = family, metric, options, strict

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.family is not None:
            tags.input_tags.pairwise = get_tags(self.family).input_tags.pairwise
        return tags

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Tune and fit the family, and score it on its own training rows."""
        scoring = {name: params.pop(name) for name in list(params) if name.startswith(SCORE_PREFIX)}
        self.model_ = fit_family(self.family, Data(X, y, params), self.options)
        scoring = {name.removeprefix(SCORE_PREFIX): value for name, value in scoring.items()}
        # Nearest neighbours take far longer to predict their training rows than to be fitted.
        if self.metric.function and (n_rows := _num_samples(X)) > _MOST_TRAINING_ROWS:
            rows = np.random.default_rng(0).choice(n_rows, _MOST_TRAINING_ROWS, replace=False)
            sample = cut_fold(Data(X, y, {}, scoring), Split(rows[:1], rows), None, False).test
            assert sample is not None
            X, y, scoring = sample.X, sample.y, dict(sample.score_params)
        self.train_score_ = ModelScorer(self.metric, lenient=True)(self, X, y, **scoring)
        return self

    def account(self, X: Any) -> dict[str, Any] | Failure:
        """Return the responses on test rows, the classes, the training score and the choice."""
        model = self.model_
        found = {"train": self.train_score_, "params": pack_choice(model)}
        methods = [method for method in RESPONSES if hasattr(model, method)]
        needed = next((method for method in self.metric.methods if method in methods), None)
        for method in methods:
            try:
                response = getattr(model, method)(X)
            except Exception as error:
                if method != needed:
                    continue
                if self.strict:
                    raise
                return Failure(f"{type(error).__name__}: {error}")
            if hasattr(response, "__array__"):
                found[method] = np.asarray(response)
        classes = getattr(model, "classes_", None)
        return {**found, "classes": classes if isinstance(classes, np.ndarray) else None}

    def _thread_safety(self, data: Data, n_repeats: int) -> ThreadSafety:
        """Tell the engine where this may run."""
        family = self.family
        if self.options.fit_timeout is not None or not self.metric.function:
            return ThreadSafety.UNKNOWN
        if isinstance(family, EngineSearch):
            return family._thread_safety(data, n_repeats)
        if _is_dummy(family):
            return ThreadSafety.THREADED  # Too quick to keep the others out of threads.
        rows, requested = Data(data.X, data.y), RequestedOutputs(estimators=True)
        tree = plan_round(family, [{}], rows, requested, self.options.exact)
        return assess_thread_safety(RoundSpec(tree, requested, self.options, 0, n_repeats), rows)


@dataclass(frozen=True)
class ModelScorer:
    """Shows a scorer the model itself. If `lenient`, an undefined score is quietly NaN."""

    metric: Metric
    lenient: bool = False

    def __call__(self, outer_estimator: Any, X: Any, y: Any = None, **params: Any) -> float:
        """Return the score."""
        model = outer_estimator.model_
        model = model.best_estimator_ if search_in(model) is model else model
        try:
            with capture_warnings() if self.lenient else nullcontext():
                return float(self.metric.scorer(model, X, *(() if y is None else (y,)), **params))
        except Exception:
            if not self.lenient:
                raise
            return math.nan


def fit_family(family: Any, data: Data, options: Options) -> Any:
    """Return a fitted clone. An estimator without a search gets the engine's quicker fit too."""
    model = clone(family)
    params = data.fit_params
    if _is_dummy(model):  # The other keywords are meant for the real families.
        params = {name: value for name, value in params.items() if name == "sample_weight"}
    data = Data(data.X, data.y, route(model, params), groups=params.get("groups"))
    if search_in(model) is not None or _is_dummy(model):
        with groups_inside(model, data.y, data.groups):
            fit_whole(model, data.X, data.y, data.fit_params)
        return model
    with Run(data, RequestedOutputs(estimators=True), options) as run:
        if options.fit_timeout is not None:
            ((fit_result,),) = run.evaluate(model, [{}], [Split(None, None)], 1)
            assert fit_result is not None
            return fit_result.estimator
        if (fitted := refit_by_rule(run, model, {})) is not None:
            return fitted
        refit_plainly(run, model)
    return model


def pack_choice(model: Any) -> dict[str, Any]:
    """Return the chosen parameters; one that is no number or text as its place in the grid."""
    search = search_in(model)
    chosen = getattr(model if search is None else search, "best_params_", {})
    places = {id(value): {"place": place} for place, value in enumerate(_listed_values(search))}
    plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in chosen.items()}
    return {
        name: value if isinstance(value, str | int | float) else places.get(id(value), [value])
        for name, value in plain.items()
    }


def unpack_choice(packed: Mapping[str, Any], family: Any) -> dict[str, Any]:
    """Undo `pack_choice`."""
    listed = list(_listed_values(search_in(family)))

    def unpack(value: Any) -> Any:
        if isinstance(value, dict):
            return listed[value["place"]]
        return value[0] if isinstance(value, list) else value

    return {name: unpack(value) for name, value in packed.items()}


def _listed_values(search: Any) -> Iterator[Any]:
    space = getattr(search, "param_grid", None) or getattr(search, "param_distributions", [])
    for grid in [space] if isinstance(space, Mapping) else space:
        for values in grid.values():
            yield from values if isinstance(values, list | tuple) else ()


def _is_dummy(estimator: Any) -> bool:
    inner = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
    return type(inner) in (DummyClassifier, DummyRegressor)
