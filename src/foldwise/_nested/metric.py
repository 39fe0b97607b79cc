"""Chooses the one metric that a nested run reports."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sklearn.metrics import check_scoring

from foldwise._metrics.facts import BY_FUNCTION
from foldwise._metrics.scorers import Metric, default_metric
from foldwise._search.cv_results import refit_metric
from foldwise._search.routing import last_step, search_in
from foldwise._utils.typing import Estimator, Scorer


def choose_metric(scoring: str | Scorer | None, estimators: Mapping[str, Estimator]) -> Metric:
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


def own_metric(estimator: Estimator) -> Metric | None:
    """Return the metric that the estimator's search chooses by, or that of its ``score``."""
    search = search_in(estimator)
    if search is None:
        return _resolve(None, estimator)
    scoring = search.scoring
    if isinstance(scoring, list | tuple | set | dict):
        key = refit_metric(search.refit)
        if key is None or key not in scoring:
            return None
        scoring = scoring[key] if isinstance(scoring, dict) else key
    elif callable(scoring) and isinstance(search.refit, str):
        return Metric(_SelectedScore(scoring, search.refit), search.refit)
    return _resolve(scoring, search.estimator)


@dataclass(frozen=True)
class _SelectedScore:
    """One of the scores of a callable that returns several."""

    scorer: Scorer
    key: str

    def __call__(self, *arguments: Any, **params: Any) -> Any:
        scores = self.scorer(*arguments, **params)
        return scores[self.key] if isinstance(scores, dict) else scores


def _resolve(scoring: str | Scorer | None, estimator: Estimator) -> Metric:
    if scoring is None and (function := default_metric(last_step(estimator)[0])):
        scoring = BY_FUNCTION[function.__name__].name
    scorer = check_scoring(estimator, scoring)
    return Metric(scorer, scoring) if isinstance(scoring, str) else Metric.from_scorer(scorer)
