"""Turns fitted models into scores, by the cheapest route that gives the scorer's own result."""

import numbers
import traceback
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import get_tags

from foldwise._compat import _MultimetricScorer, _PassthroughScorer, _Scorer
from foldwise._engine.execution.folds import ScoredRows, private_copy
from foldwise._engine.request import Data, RequestedOutputs
from foldwise._metrics.vectorised import BatchMetric, ValidatedTarget, find_metric
from foldwise._utils.provenance import is_importable
from foldwise.sharing.rule import Fitted, FittedEstimator, StepAside, Terms
from foldwise.sharing.spec import library_name

METHODS = ("predict", "predict_proba", "decision_function", "predict_log_proba")
_REFUSED = object()


class ScoreResult(NamedTuple):
    """A score, or scores by metric; and why, and for which metrics, the error score stands in."""

    score: Any
    error: str | None = None
    unscored: tuple[str, ...] = ()


class ShortcutError(Exception):
    """A rule could not make one of its estimators; the argument is what it raised."""


class ResponseCache:
    """A batch of models' responses on some rows, each computed once.

    `model` is an estimator of their kind, fitted or not: it shows which methods they have.
    What a rule or a vectorised metric raises unexpectedly is added to `errors`.
    """

    def __init__(self, fitted: Fitted, model: Any, X: Any, errors: list[Exception]) -> None:
        self.fitted, self.model, self.X, self.errors = fitted, model, X, errors
        self.is_plain = type(fitted) is FittedEstimator
        self.given: dict[str, Any] = {}

    def get(self, method: str) -> Any:
        """Return what `method` gives for every member, or raise what it raised the first time."""
        if method not in self.given:
            try:
                self.given[method] = self.fitted.respond(method, self.X)
            except Exception as error:
                self.given[method] = error
                if not (self.is_plain or isinstance(error, StepAside)):
                    self.errors.append(error)
        if isinstance(self.given[method], Exception):
            raise self.given[method]
        return self.given[method]


def estimator_of(fitted: Fitted, position: int) -> Any:
    """Return a member as an ordinary estimator, or raise `ShortcutError`."""
    try:
        return fitted.estimator(position)
    except Exception as error:
        raise ShortcutError(error) from error


class BatchScorer:
    """Applies a measure's scorer."""

    def __init__(self, requested: RequestedOutputs, data: Data) -> None:
        self._scorer, self._error_score = requested.scorer, requested.error_score
        self.several = isinstance(self._scorer, _MultimetricScorer)
        lone = {} if self._scorer is None else {"score": self._scorer}
        self._parts: dict[str, Any] = self._scorer._scorers if self.several else lone
        routed = bool(data.score_params) and get_config()["enable_metadata_routing"]
        kinds = {type(part) for part in self._parts.values()}
        self._only_default = kinds == {_PassthroughScorer}
        # Routed metadata may be meant for a pipeline's steps, through its own score method.
        self.needs_whole = bool(kinds - ({_Scorer} if routed else {_Scorer, _PassthroughScorer}))
        self._direct = not (self.needs_whole or routed) and set(data.score_params) <= {
            "sample_weight"
        }
        self._positives = {
            part._get_pos_label() for part in self._parts.values() if type(part) is _Scorer
        } - {None}
        methods = {name for part in self._parts.values() for name in methods_of(part)}
        self.predicts_again = len(self._parts) > 1 or len(requested.predictions) > 1
        self._terms = (
            self.needs_whole or requested.estimators,
            frozenset({*methods, *requested.predictions}),
        )

    def terms(self, exact: bool) -> Terms:
        """Return what this asks of the rules."""
        return Terms(*self._terms, exact=exact)

    @property
    def runs_foreign_code(self) -> bool:
        """Whether some scorer or metric is the user's own."""
        functions = [getattr(part, "_score_func", accuracy_score) for part in self._parts.values()]
        return self.needs_whole or not all(map(is_sklearn_function, functions))

    def failed(self) -> Any:
        """Return the score of a model that could not be fitted."""
        return dict.fromkeys(self._parts, self._error_score) if self.several else self._error_score

    def score_batch(
        self, responses_cache: ResponseCache, rows: ScoredRows, piped: bool
    ) -> list[ScoreResult]:
        """Score every member on rows that have passed the pipeline's steps, if `piped`."""
        columns = self._vectorised(responses_cache, rows) if self._direct else None
        if columns is None:
            return [
                self._replay(responses_cache, at, rows, piped)
                for at in range(len(responses_cache.fitted.members))
            ]
        outcomes = [
            ScoreResult(dict(zip(self._parts, scores, strict=True)) if self.several else scores[0])
            for scores in columns.T.tolist()
        ]
        for at in np.flatnonzero(~np.isfinite(columns).all(axis=0)).tolist():
            outcomes[at] = self._replay(responses_cache, at, rows, piped)
        return outcomes

    def score_estimator(self, estimator: Any, rows: ScoredRows, piped: bool = False) -> ScoreResult:
        """Call the scorer on a real estimator, and deal with its failures."""
        try:
            scores = self._call(estimator, rows, piped)
        except Exception:
            if self.several or self._error_score == "raise":
                raise
            return ScoreResult(self._error_score, self._warn(traceback.format_exc()), ("score",))
        error, unscored = None, []
        for name, score in scores.items() if self.several else ():
            if isinstance(score, str):  # The traceback of a metric that failed.
                scores[name], error = self._error_score, self._warn(score)
                unscored.append(name)
        return ScoreResult(self._as_numbers(scores), error, tuple(unscored))

    def _vectorised(self, responses_cache: ResponseCache, rows: ScoredRows) -> Any:
        """Return the scores by metric and member, or None unless all metrics have a shortcut."""
        shortcuts = [_shortcut(part, responses_cache.model) for part in self._parts.values()]
        if rows.y is None or None in shortcuts:
            return None
        if "truth" not in rows.memo:
            rows.memo["truth"] = ValidatedTarget(rows.y, rows.score_params.get("sample_weight"))
        truth, classes = rows.memo["truth"], self._classes(responses_cache)
        if not truth.usable or classes is _REFUSED:
            return None
        columns = np.empty((len(shortcuts), len(responses_cache.fitted.members)))
        for at, (metric, method, sign) in enumerate(filter(None, shortcuts)):
            responses = _stacked(responses_cache, method, len(truth.y))
            if responses is None:
                return None
            try:
                with np.errstate(all="ignore"):
                    columns[at] = sign * metric(truth, responses, classes)
            except Exception as error:
                responses_cache.errors.append(error)
                return None
        return columns

    def _classes(self, responses_cache: ResponseCache) -> Any:
        """Return the classes if a scorer looks at them; `_REFUSED` if it would find fault."""
        if self._only_default or not is_classifier(responses_cache.model):
            return None
        classes = getattr(responses_cache.fitted, "classes", None)
        if not isinstance(classes, np.ndarray) or not self._positives <= set(classes.tolist()):
            return _REFUSED
        return classes

    def _replay(
        self, responses_cache: ResponseCache, at: int, rows: ScoredRows, piped: bool
    ) -> ScoreResult:
        """Let the scorer read one member's responses. Its metric may write to its arguments."""
        if responses_cache.is_plain:
            # Its predict may overwrite the rows, so what it has answered is not asked again.
            model = (
                _StandIn(responses_cache, at)
                if responses_cache.given
                else responses_cache.fitted.estimator(at)
            )
            return self.score_estimator(model, rows.with_own_targets(), piped)
        with suppress(Exception):
            scores = self._call(_StandIn(responses_cache, at), rows.with_own_targets(), piped)
            return ScoreResult(self._as_numbers(scores))
        member = estimator_of(responses_cache.fitted, at)
        return self.score_estimator(member, rows.with_own_targets(), piped)

    def _call(self, estimator: Any, rows: ScoredRows, piped: bool) -> Any:
        # A pipeline hands y to its last step even if it is None.
        bare = rows.y is None and not (piped and type(self._scorer) is _PassthroughScorer)
        return self._scorer(estimator, rows.X, *(() if bare else (rows.y,)), **rows.score_params)

    def _as_numbers(self, scores: Any) -> Any:
        if isinstance(scores, dict):
            return {name: _as_number(score, name) for name, score in scores.items()}
        return _as_number(scores, self._scorer)

    def _warn(self, details: str) -> str:
        warnings.warn(
            f"Scoring failed. The score on this train-test partition for these parameters will "
            f"be set to {self._error_score}. Details: \n{details}",
            UserWarning,
            stacklevel=2,
        )
        return details


class _StandIn:
    """Plays one member of a batch before a scorer that wants nothing but its responses."""

    def __init__(self, responses_cache: ResponseCache, at: int) -> None:
        self._responses_cache, self._at = responses_cache, at

    def __sklearn_tags__(self) -> Any:
        return get_tags(self._responses_cache.model)

    @property
    def classes_(self) -> Any:
        return self._responses_cache.fitted.classes

    def score(self, X: Any, *y: Any, **params: Any) -> Any:
        metric = default_metric(self._responses_cache.model)
        if metric is None:
            return self._responses_cache.fitted.estimator(self._at).score(X, *y, **params)
        return metric(*y, self.predict(X), **params)

    def __getattr__(self, method: str) -> Callable[[Any], Any]:
        if method not in METHODS or not hasattr(self._responses_cache.model, method):
            raise AttributeError(method)

        def respond(X: Any) -> Any:
            return private_copy(self._responses_cache.get(method)[self._at])

        respond.__name__ = method
        return respond


def _stacked(responses_cache: ResponseCache, method: str, n_rows: int) -> Any:
    """Return the members' responses as one array, unless that fails or changes a precision."""
    try:
        responses = responses_cache.get(method)
        members = responses if isinstance(responses, list) else ()
        dtypes = {getattr(each, "dtype", None) for each in members}
        stacked = np.ascontiguousarray(responses)
    except Exception:
        return None  # scikit-learn's scorer meets the same trouble and reports it.
    return stacked if len(dtypes) <= 1 and stacked.shape[1:2] == (n_rows,) else None


def methods_of(scorer: Any) -> tuple[str, ...]:
    """Return the responses that a scorer may read, in the order in which it looks for them."""
    method = scorer._response_method if type(scorer) is _Scorer else "predict"
    return (method,) if isinstance(method, str) else tuple(method)


def _shortcut(scorer: Any, model: Any) -> tuple[BatchMetric, str, int] | None:
    method = next((name for name in methods_of(scorer) if hasattr(model, name)), None)
    function, sign = default_metric(model), 1
    keywords: Mapping[str, Any] = {}
    if type(scorer) is _Scorer:
        function, sign, keywords = scorer._score_func, scorer._sign, scorer._kwargs
    if method is None or not is_sklearn_function(function):
        return None
    metric = find_metric(function, keywords, method)
    return None if metric is None else (metric, method, sign)


def is_sklearn_function(function: Any) -> bool:
    """Tell whether this is scikit-learn's very own function, not a wrapper that took its name."""
    module = getattr(function, "__module__", None) or ""
    return module.startswith("sklearn.") and is_importable(function)


def default_metric(model: Any) -> Any:
    """Return the metric behind the model's ``score`` method, if it is the usual one."""
    score = getattr(type(model), "score", None)
    if score is ClassifierMixin.score or library_name(type(model)) == _SCORES_AS_ITS_MIXIN:
        return accuracy_score
    return r2_score if score is RegressorMixin.score else None


_SCORES_AS_ITS_MIXIN = ("sklearn", "KNeighborsClassifier")


def _as_number(score: Any, source: Any) -> Any:
    if hasattr(score, "item"):
        with suppress(ValueError):
            score = score.item()
    if not isinstance(score, numbers.Number):
        raise ValueError(
            f"scoring must return a number, got {score} ({type(score)}) instead. (scorer={source})"
        )
    return score
