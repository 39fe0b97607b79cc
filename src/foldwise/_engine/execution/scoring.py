"""Turns fitted models into scores, by the cheapest route that gives the scorer's own result."""

import numbers
import traceback
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score

from foldwise._compat import _MultimetricScorer, _PassthroughScorer, _Scorer
from foldwise._compat.metrics import _get_pos_label, _kwargs, _score_func, _scorers, _sign
from foldwise._engine.execution.folds import ScoredRows, private_copy
from foldwise._engine.request import Data, RequestedOutputs
from foldwise._metrics.replay import Replay, Responses, replay_member
from foldwise._metrics.scorers import default_metric, is_sklearn_function, methods_of
from foldwise._metrics.vectorised import BatchMetric, ValidatedTarget, find_metric
from foldwise._utils.typing import Estimator, MatrixLike, Params
from foldwise.sharing.rule import Fitted, FittedEstimator, StepAside, Terms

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

    `model` is an estimator of their class, fitted or not: it shows which methods they have.
    What a rule or a vectorised metric raises unexpectedly is added to `errors`.
    """

    def __init__(
        self, fitted: Fitted, model: Estimator, X: MatrixLike, errors: list[Exception]
    ) -> None:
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

    def by_member(self, max_bytes: float) -> list[Responses] | None:
        """Return the responses so far, unless there are none or a member's are too large."""
        given = {k: v for k, v in self.given.items() if not isinstance(v, Exception)}
        if not 0 < sum(getattr(each[0], "nbytes", np.inf) for each in given.values()) <= max_bytes:
            return None
        if self.is_plain:  # The model may write its next response over this one.
            given = {method: [np.array(output)] for method, (output,) in given.items()}
        classes = getattr(self.fitted, "classes", None) if is_classifier(self.model) else None
        members = zip(*given.values(), strict=True)
        return [Responses(dict(zip(given, each, strict=True)), classes) for each in members]


def estimator_of(fitted: Fitted, position: int) -> Any:
    """Return a member as an ordinary estimator, or raise `ShortcutError`."""
    try:
        return fitted.estimator(position)
    except Exception as error:
        raise ShortcutError(error) from error


class BatchScorer:
    """Applies the requested scorer to batches of models."""

    def __init__(self, requested: RequestedOutputs, data: Data) -> None:
        self._scorer: Any = requested.scorer
        self._error_score = requested.error_score
        self.is_multimetric = isinstance(self._scorer, _MultimetricScorer)
        single = {} if self._scorer is None else {"score": self._scorer}
        self._parts: dict[str, Any] = _scorers(self._scorer) if self.is_multimetric else single
        routed = bool(data.score_params) and get_config()["enable_metadata_routing"]
        classes = {type(part) for part in self._parts.values()}
        self._only_default = classes == {_PassthroughScorer}
        # Routed metadata may be meant for a pipeline's steps, through its own score method.
        self.needs_whole = bool(classes - ({_Scorer} if routed else {_Scorer, _PassthroughScorer}))
        self._can_vectorise = not (self.needs_whole or routed) and set(data.score_params) <= {
            "sample_weight"
        }
        self._replays_plain_fits = bool(requested.response_bytes) and classes == {_Scorer}
        self._positives = {
            _get_pos_label(part)() for part in self._parts.values() if type(part) is _Scorer
        } - {None}
        methods = {name for part in self._parts.values() for name in methods_of(part)}
        self.predicts_again = len(self._parts) > 1 or len(requested.predictions) > 1
        preferred = {methods_of(part)[0] for part in self._parts.values()}
        self._terms = Terms(
            self.needs_whole or requested.estimators,
            frozenset({*methods, *requested.predictions}),
            fallbacks=frozenset(methods - {*preferred, *requested.predictions}),
        )

    def terms(self, exact: bool) -> Terms:
        """Return what this asks of the rules."""
        return replace(self._terms, exact=exact)

    @property
    def runs_user_code(self) -> bool:
        """Whether some scorer or metric is the user's own."""
        functions = [_score_func(part, accuracy_score) for part in self._parts.values()]
        return self.needs_whole or not all(map(is_sklearn_function, functions))

    def error_scores(self) -> Any:
        """Return the score of a model that could not be fitted."""
        return (
            dict.fromkeys(self._parts, self._error_score)
            if self.is_multimetric
            else self._error_score
        )

    def score_batch(
        self, responses: ResponseCache, rows: ScoredRows, in_pipeline: bool
    ) -> list[ScoreResult]:
        """Score every member on rows that have passed the pipeline's steps, if `in_pipeline`."""
        columns = self._vectorised(responses, rows) if self._can_vectorise else None
        if columns is None:
            if self._replays_plain_fits and responses.is_plain:
                self._ask_first(responses)
            return [
                self._score_member(responses, i, rows, in_pipeline)
                for i in range(len(responses.fitted.members))
            ]
        outcomes = [
            ScoreResult(
                dict(zip(self._parts, scores, strict=True)) if self.is_multimetric else scores[0]
            )
            for scores in columns.T.tolist()
        ]
        for i in np.flatnonzero(~np.isfinite(columns).all(axis=0)).tolist():
            outcomes[i] = self._score_member(responses, i, rows, in_pipeline)
        return outcomes

    def score_estimator(
        self, estimator: Any, rows: ScoredRows, in_pipeline: bool = False
    ) -> ScoreResult:
        """Call the scorer on a real estimator, and deal with its failures."""
        try:
            scores = self._call(estimator, rows, in_pipeline)
        except Exception:
            if self.is_multimetric or self._error_score == "raise":
                raise
            return ScoreResult(self._error_score, self._warn(traceback.format_exc()), ("score",))
        error, unscored = None, []
        for name, score in scores.items() if self.is_multimetric else ():
            if isinstance(score, str):  # The traceback of a metric that failed.
                scores[name], error = self._error_score, self._warn(score)
                unscored.append(name)
        return ScoreResult(self._as_numbers(scores), error, tuple(unscored))

    def _ask_first(self, responses: ResponseCache) -> None:
        """Ask for the first metric's response here, so that it can be kept."""
        methods = methods_of(next(iter(self._parts.values())))
        with suppress(Exception):  # The scorer will meet it again.
            responses.get(next(name for name in methods if hasattr(responses.model, name)))

    def _vectorised(self, responses: ResponseCache, rows: ScoredRows) -> Any:
        """Return the scores by metric and member, or None unless all metrics have a shortcut."""
        shortcuts = [_shortcut(part, responses.model) for part in self._parts.values()]
        if rows.y is None or None in shortcuts:
            return None
        if "target" not in rows.memo:
            rows.memo["target"] = ValidatedTarget(rows.y, rows.score_params.get("sample_weight"))
        target, classes = rows.memo["target"], self._classes(responses)
        if not target.usable or classes is _REFUSED:
            return None
        columns = np.empty((len(shortcuts), len(responses.fitted.members)))
        for i, (metric, method, sign) in enumerate(filter(None, shortcuts)):
            stacked = _stacked(responses, method, len(target.y))
            if stacked is None:
                return None
            try:
                with np.errstate(all="ignore"):
                    columns[i] = sign * metric(target, stacked, classes)
            except Exception as error:
                responses.errors.append(error)
                return None
        return columns

    def _classes(self, responses: ResponseCache) -> Any:
        """Return the classes if a scorer looks at them; `_REFUSED` if it would find fault."""
        if self._only_default or not is_classifier(responses.model):
            return None
        classes = getattr(responses.fitted, "classes", None)
        if not isinstance(classes, np.ndarray) or not self._positives <= set(classes.tolist()):
            return _REFUSED
        return classes

    def _score_member(
        self, responses: ResponseCache, i: int, rows: ScoredRows, in_pipeline: bool
    ) -> ScoreResult:
        """Let the scorer read one member's responses. Its metric may write to its arguments."""
        if responses.is_plain:
            # Its predict may overwrite the rows, so what it has answered is not asked again.
            model = _replay_of(responses, i) if responses.given else responses.fitted.estimator(i)
            return self.score_estimator(model, rows.with_own_targets(), in_pipeline)
        with suppress(Exception):
            scores = self._call(_replay_of(responses, i), rows.with_own_targets(), in_pipeline)
            return ScoreResult(self._as_numbers(scores))
        member = estimator_of(responses.fitted, i)
        return self.score_estimator(member, rows.with_own_targets(), in_pipeline)

    def _call(self, estimator: Any, rows: ScoredRows, in_pipeline: bool) -> Any:
        # A pipeline hands y to its last step even if it is None.
        bare = rows.y is None and not (in_pipeline and type(self._scorer) is _PassthroughScorer)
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


def _replay_of(responses: ResponseCache, position: int) -> Replay:
    def respond(method: str) -> Any:
        return private_copy(responses.get(method)[position])

    return replay_member(responses.model, responses.fitted, position, respond)


def _stacked(responses: ResponseCache, method: str, n_rows: int) -> Any:
    """Return the members' responses as one array, unless that fails or changes a precision."""
    try:
        given = responses.get(method)
        members = given if isinstance(given, list) else ()
        dtypes = {getattr(member, "dtype", None) for member in members}
        stacked = np.ascontiguousarray(given)
    except Exception:
        return None  # scikit-learn's scorer meets the same trouble and reports it.
    return stacked if len(dtypes) <= 1 and stacked.shape[1:2] == (n_rows,) else None


def _shortcut(scorer: Any, model: Estimator) -> tuple[BatchMetric, str, int] | None:
    method = next((name for name in methods_of(scorer) if hasattr(model, name)), None)
    function, sign = default_metric(model), 1
    keywords: Params = {}
    if type(scorer) is _Scorer:
        function, sign, keywords = _score_func(scorer), _sign(scorer), _kwargs(scorer)
    if method is None or not is_sklearn_function(function):
        return None
    metric = find_metric(function, keywords, method)
    return None if metric is None else (metric, method, sign)


def _as_number(score: Any, source: Any) -> Any:
    if hasattr(score, "item"):
        with suppress(ValueError):
            score = score.item()
    if not isinstance(score, numbers.Number):
        raise ValueError(
            f"scoring must return a number, got {score} ({type(score)}) instead. (scorer={source})"
        )
    return score
