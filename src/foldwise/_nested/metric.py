"""The one metric that a nested run reports: its scorer, its name and its range."""

import inspect
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sklearn.metrics import check_scoring, get_scorer, get_scorer_names

from foldwise._compat import _PassthroughScorer, _Scorer
from foldwise._engine import default_metric, is_sklearn_function, methods_of
from foldwise._nested.inner_search import last_step, search_in
from foldwise._utils.fingerprint import Fingerprinter, Unfingerprintable

RESPONSES = ("predict", "predict_proba", "decision_function")
_DEFAULTS = {"accuracy_score": "accuracy", "r2_score": "r2"}
_SHARES = """
    accuracy_score balanced_accuracy_score top_k_accuracy_score roc_auc_score f1_score fbeta_score
    average_precision_score precision_score recall_score jaccard_score rand_score v_measure_score
    completeness_score homogeneity_score fowlkes_mallows_score normalized_mutual_info_score
"""
_CORRELATIONS = "matthews_corrcoef cohen_kappa_score adjusted_rand_score adjusted_mutual_info_score"
_EXPLAINED = """
    r2_score explained_variance_score d2_absolute_error_score d2_pinball_score d2_tweedie_score
    d2_log_loss_score d2_brier_score
"""
_RANGES = {
    **dict.fromkeys(_SHARES.split(), (0.0, 1.0)),
    **dict.fromkeys(_CORRELATIONS.split(), (-1.0, 1.0)),
    **dict.fromkeys(_EXPLAINED.split(), (-math.inf, 1.0)),
}


@dataclass(frozen=True)
class Metric:
    """A scorer, and what is known about it."""

    scorer: Any
    name: str

    @property
    def function(self) -> str:
        """The name of scikit-learn's function behind the scorer; empty for any other."""
        function = getattr(self.scorer, "_score_func", None)
        return getattr(function, "__name__", "") if is_sklearn_function(function) else ""

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest score."""
        name, keywords = self.function, getattr(self.scorer, "_kwargs", {})
        low, high = -math.inf, math.inf
        if name.endswith(("_error", "_loss", "_deviance", "likelihood_ratio")):
            low = 0.0
        if keywords.get("normalize", True) and not keywords.get("adjusted"):
            low, high = _RANGES.get(name, (low, high))
        return (low, high) if getattr(self.scorer, "_sign", 1) > 0 else (-high, 0.0 - low)

    @property
    def averages_rows(self) -> bool:
        """Whether it is a mean over rows, and so as good on one row as on many."""
        return self.function == "accuracy_score" or self.function.startswith("mean_")

    @property
    def methods(self) -> tuple[str, ...]:
        """The responses of which the scorer reads one; none if it may want the model itself."""
        methods = methods_of(self.scorer) if type(self.scorer) is _Scorer else ()
        return methods if set(methods) <= set(RESPONSES) else ()

    def takes_weights(self) -> bool:
        """Tell whether the scorer accepts ``sample_weight``."""
        function = getattr(self.scorer, "_score_func", self.scorer)
        if type(function) is _PassthroughScorer:
            return True  # Each model's own score method decides.
        accepted = inspect.signature(function).parameters.values()
        return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in accepted)

    def same_as(self, other: "Metric | None") -> bool:
        """Tell whether the two give the same scores."""
        return other is not None and _identity(self.scorer) == _identity(other.scorer)


def choose_metric(scoring: Any, estimators: Mapping[str, Any]) -> Metric:
    """Return the metric asked for, or else the one that the estimators are tuned for."""
    if isinstance(scoring, list | tuple | set | dict):
        raise ValueError("scoring takes one metric here: a name or a scorer. Run once for each.")
    if scoring is not None:
        return _resolve(scoring, next(iter(estimators.values())))
    stated = {
        name: estimator
        for name, estimator in estimators.items()
        if getattr(search_in(estimator), "scoring", None) is not None
    }
    metrics = {name: own_metric(estimator) for name, estimator in (stated or estimators).items()}
    first, *others = metrics.values()
    if first is None or not all(map(first.same_as, others)):
        found = ", ".join(f"{k}: {v.name if v else 'several'}" for k, v in metrics.items())
        raise ValueError(f"There is no one metric to report ({found}). Pass scoring= to choose.")
    return first


def own_metric(estimator: Any) -> Metric | None:
    """Return the metric that the estimator's search chooses by, or that of its ``score``."""
    search = search_in(estimator)
    if search is None:
        return _resolve(None, estimator)
    scoring = search.scoring
    if isinstance(scoring, list | tuple | set | dict):
        key = getattr(search.refit, "metric", search.refit)
        if not isinstance(key, str) or key not in scoring:
            return None
        scoring = scoring[key] if isinstance(scoring, dict) else key
    elif callable(scoring) and isinstance(search.refit, str):
        return Metric(_OneOf(scoring, search.refit), search.refit)
    return _resolve(scoring, search.estimator)


@dataclass(frozen=True)
class _OneOf:
    """One of the scores of a callable that returns several."""

    scorer: Any
    key: str

    def __call__(self, *arguments: Any, **params: Any) -> Any:
        scores = self.scorer(*arguments, **params)
        return scores[self.key] if isinstance(scores, dict) else scores


def _resolve(scoring: Any, estimator: Any) -> Metric:
    if scoring is None:
        function = default_metric(last_step(estimator)[0])
        scoring = _DEFAULTS.get(getattr(function, "__name__", ""))
    scorer = check_scoring(estimator, scoring)
    if isinstance(scoring, str):
        return Metric(scorer, scoring)
    function = getattr(scorer, "_score_func", scorer)
    name = getattr(function, "__name__", None) or getattr(function, "name", "score")
    return Metric(scorer, next(_names_of(scorer), name))


def _names_of(scorer: Any) -> Iterator[str]:
    known = get_scorer_names() if type(scorer) is _Scorer else ()
    return (name for name in known if _identity(get_scorer(name)) == _identity(scorer))


def _identity(scorer: Any) -> Any:
    if type(scorer) is _Scorer:
        return scorer._score_func, scorer._sign, repr(scorer._kwargs), methods_of(scorer)
    if isinstance(scorer, _PassthroughScorer):
        return _PassthroughScorer
    # Cloning a search copies its scorer, so an object is known by what it holds.
    try:
        return Fingerprinter()(scorer)
    except Unfingerprintable:
        return id(scorer)
