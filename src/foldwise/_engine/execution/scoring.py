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

from foldwise._compat import MultimetricScorer, PassthroughScorer, Scorer
from foldwise._engine.execution.folds import Rows, private_copy
from foldwise._engine.request import Data, Measure
from foldwise._metrics.vectorised import Metric, Truth, find_metric
from foldwise._utils.provenance import is_importable
from foldwise.sharing.rule import Fitted, FittedEstimator, StepAside, Terms
from foldwise.sharing.spec import library_name

METHODS = ("predict", "predict_proba", "decision_function", "predict_log_proba")
_REFUSED = object()


class Outcome(NamedTuple):
    """A score, or scores by metric; and why, and for which metrics, the error score stands in."""

    score: Any
    error: str | None = None
    unscored: tuple[str, ...] = ()


class ShortcutError(Exception):
    """A rule could not make one of its estimators; the argument is what it raised."""


class Answers:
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


class Judge:
    """Applies a measure's scorer."""

    def __init__(self, measure: Measure, data: Data) -> None:
        self._scorer, self._error_score = measure.scorer, measure.error_score
        self.several = isinstance(self._scorer, MultimetricScorer)
        lone = {} if self._scorer is None else {"score": self._scorer}
        self._parts: dict[str, Any] = self._scorer._scorers if self.several else lone
        routed = bool(data.score_params) and get_config()["enable_metadata_routing"]
        kinds = {type(part) for part in self._parts.values()}
        self._only_default = kinds == {PassthroughScorer}
        # Routed metadata may be meant for a pipeline's steps, through its own score method.
        self.needs_whole = bool(kinds - ({Scorer} if routed else {Scorer, PassthroughScorer}))
        self._direct = not (self.needs_whole or routed) and set(data.score_params) <= {
            "sample_weight"
        }
        self._positives = {
            part._get_pos_label() for part in self._parts.values() if type(part) is Scorer
        } - {None}
        methods = {name for part in self._parts.values() for name in methods_of(part)}
        self.predicts_again = len(self._parts) > 1 or len(measure.predictions) > 1
        self._terms = (
            self.needs_whole or measure.estimators,
            frozenset({*methods, *measure.predictions}),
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

    def score_batch(self, answers: Answers, rows: Rows, piped: bool) -> list[Outcome]:
        """Score every member on rows that have passed the pipeline's steps, if `piped`."""
        columns = self._vectorised(answers, rows) if self._direct else None
        if columns is None:
            return [
                self._replay(answers, at, rows, piped) for at in range(len(answers.fitted.members))
            ]
        outcomes = [
            Outcome(dict(zip(self._parts, scores, strict=True)) if self.several else scores[0])
            for scores in columns.T.tolist()
        ]
        for at in np.flatnonzero(~np.isfinite(columns).all(axis=0)).tolist():
            outcomes[at] = self._replay(answers, at, rows, piped)
        return outcomes

    def score_estimator(self, estimator: Any, rows: Rows, piped: bool = False) -> Outcome:
        """Call the scorer on a real estimator, and deal with its failures."""
        try:
            scores = self._call(estimator, rows, piped)
        except Exception:
            if self.several or self._error_score == "raise":
                raise
            return Outcome(self._error_score, self._warn(traceback.format_exc()), ("score",))
        error, unscored = None, []
        for name, score in scores.items() if self.several else ():
            if isinstance(score, str):  # The traceback of a metric that failed.
                scores[name], error = self._error_score, self._warn(score)
                unscored.append(name)
        return Outcome(self._as_numbers(scores), error, tuple(unscored))

    def _vectorised(self, answers: Answers, rows: Rows) -> Any:
        """Return the scores by metric and member, or None unless all metrics have a shortcut."""
        shortcuts = [_shortcut(part, answers.model) for part in self._parts.values()]
        if rows.y is None or None in shortcuts:
            return None
        if "truth" not in rows.memo:
            rows.memo["truth"] = Truth(rows.y, rows.score_params.get("sample_weight"))
        truth, classes = rows.memo["truth"], self._classes(answers)
        if not truth.usable or classes is _REFUSED:
            return None
        columns = np.empty((len(shortcuts), len(answers.fitted.members)))
        for at, (metric, method, sign) in enumerate(filter(None, shortcuts)):
            responses = _stacked(answers, method, len(truth.y))
            if responses is None:
                return None
            try:
                with np.errstate(all="ignore"):
                    columns[at] = sign * metric(truth, responses, classes)
            except Exception as error:
                answers.errors.append(error)
                return None
        return columns

    def _classes(self, answers: Answers) -> Any:
        """Return the classes if a scorer looks at them; `_REFUSED` if it would find fault."""
        if self._only_default or not is_classifier(answers.model):
            return None
        classes = getattr(answers.fitted, "classes", None)
        if not isinstance(classes, np.ndarray) or not self._positives <= set(classes.tolist()):
            return _REFUSED
        return classes

    def _replay(self, answers: Answers, at: int, rows: Rows, piped: bool) -> Outcome:
        """Let the scorer read one member's responses. Its metric may write to its arguments."""
        if answers.is_plain:
            # Its predict may overwrite the rows, so what it has answered is not asked again.
            model = _StandIn(answers, at) if answers.given else answers.fitted.estimator(at)
            return self.score_estimator(model, rows.with_own_targets(), piped)
        with suppress(Exception):
            scores = self._call(_StandIn(answers, at), rows.with_own_targets(), piped)
            return Outcome(self._as_numbers(scores))
        member = estimator_of(answers.fitted, at)
        return self.score_estimator(member, rows.with_own_targets(), piped)

    def _call(self, estimator: Any, rows: Rows, piped: bool) -> Any:
        # A pipeline hands y to its last step even if it is None.
        bare = rows.y is None and not (piped and type(self._scorer) is PassthroughScorer)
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

    def __init__(self, answers: Answers, at: int) -> None:
        self._answers, self._at = answers, at

    def __sklearn_tags__(self) -> Any:
        return get_tags(self._answers.model)

    @property
    def classes_(self) -> Any:
        return self._answers.fitted.classes

    def score(self, X: Any, *y: Any, **params: Any) -> Any:
        metric = default_metric(self._answers.model)
        if metric is None:
            return self._answers.fitted.estimator(self._at).score(X, *y, **params)
        return metric(*y, self.predict(X), **params)

    def __getattr__(self, method: str) -> Callable[[Any], Any]:
        if method not in METHODS or not hasattr(self._answers.model, method):
            raise AttributeError(method)

        def respond(X: Any) -> Any:
            return private_copy(self._answers.get(method)[self._at])

        respond.__name__ = method
        return respond


def _stacked(answers: Answers, method: str, n_rows: int) -> Any:
    """Return the members' responses as one array, unless that fails or changes a precision."""
    try:
        responses = answers.get(method)
        members = responses if isinstance(responses, list) else ()
        dtypes = {getattr(each, "dtype", None) for each in members}
        stacked = np.ascontiguousarray(responses)
    except Exception:
        return None  # scikit-learn's scorer meets the same trouble and reports it.
    return stacked if len(dtypes) <= 1 and stacked.shape[1:2] == (n_rows,) else None


def methods_of(scorer: Any) -> tuple[str, ...]:
    """Return the responses that a scorer may read, in the order in which it looks for them."""
    method = scorer._response_method if type(scorer) is Scorer else "predict"
    return (method,) if isinstance(method, str) else tuple(method)


def _shortcut(scorer: Any, model: Any) -> tuple[Metric, str, int] | None:
    method = next((name for name in methods_of(scorer) if hasattr(model, name)), None)
    function, sign = default_metric(model), 1
    keywords: Mapping[str, Any] = {}
    if type(scorer) is Scorer:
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
