"""The metric by which an estimator is tuned, or scores itself."""

from dataclasses import dataclass
from typing import Any

from sklearn.metrics import check_scoring
from sklearn.model_selection import TunedThresholdClassifierCV

from foldwise._metrics.facts import BY_FUNCTION
from foldwise._metrics.scorers import Metric, default_metric
from foldwise._search.cv_results import refit_metric
from foldwise._search.routing import last_step, search_in
from foldwise._utils.typing import Estimator, Scorer


def stated_scoring(estimator: Estimator) -> Any:
    """Return the ``scoring`` of the search, or the tuned threshold, that an estimator ends in."""
    last, _ = last_step(estimator)
    tunes = search_in(estimator) is not None or isinstance(last, TunedThresholdClassifierCV)
    return last.scoring if tunes else None


def own_metric(estimator: Estimator) -> Metric | None:
    """Return the metric that the estimator's search chooses by, or that of its ``score``."""
    search = search_in(estimator)
    if search is None:
        return resolve_metric(stated_scoring(estimator), estimator)
    scoring = search.scoring
    if isinstance(scoring, list | tuple | set | dict):
        key = refit_metric(search.refit)
        if key is None or key not in scoring:
            return None
        scoring = scoring[key] if isinstance(scoring, dict) else key
    elif callable(scoring) and isinstance(search.refit, str):
        return Metric(_SelectedScore(scoring, search.refit), search.refit)
    return resolve_metric(scoring, search.estimator)


@dataclass(frozen=True)
class _SelectedScore:
    """One of the scores of a callable that returns several."""

    scorer: Scorer
    key: str

    def __call__(self, *arguments: Any, **params: Any) -> Any:
        scores = self.scorer(*arguments, **params)
        return scores[self.key] if isinstance(scores, dict) else scores


def resolve_metric(scoring: str | Scorer | None, estimator: Estimator) -> Metric:
    """Return the metric that `scoring` stands for; None stands for the estimator's ``score``."""
    if scoring is None and (function := default_metric(last_step(estimator)[0])):
        scoring = BY_FUNCTION[function.__name__].name
    scorer = check_scoring(estimator, scoring)
    return Metric(scorer, scoring) if isinstance(scoring, str) else Metric.from_scorer(scorer)
