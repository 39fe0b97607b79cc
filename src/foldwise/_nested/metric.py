"""Chooses the metrics that a nested run reports. The first decides."""

from collections.abc import Mapping
from typing import Any

from sklearn.metrics import brier_score_loss, get_scorer, make_scorer, recall_score

from foldwise._compat.metrics import _kwargs, _response_method, _score_func, _sign
from foldwise._metrics.scorers import Metric
from foldwise._search.own_metric import own_metric, resolve_metric, stated_scoring
from foldwise._utils.typing import Array, Estimator, Scorer

# scikit-learn's scorers for which the positive class is 1, and which fail on other labels.
_OF_CLASS_ONE = ("average_precision", "f1", "jaccard", "neg_brier_score", "precision", "recall")
_OURS = ("brier", "sensitivity", "specificity")


def choose_metrics(
    scoring: Any, estimators: Mapping[str, Estimator], labels: Array | None
) -> list[Metric]:
    """Return the metrics asked for, or else the one that the estimators are tuned for."""
    if scoring is None:
        return [_shared_metric(estimators)]
    first, estimator = None, next(iter(estimators.values()))
    named = _by_name(scoring)
    if (deciding := named[0][1]) == "brier":
        raise ValueError('The first metric decides, so greater must be better: "neg_brier_score".')
    if deciding not in _OURS:
        first = resolve_metric(deciding, estimator)
    positive, metrics = positive_class(first, labels), []
    for name, each in named:
        metric = _of_two_classes(each, labels, positive) or resolve_metric(each, estimator)
        metrics.append(Metric(metric.scorer, name or metric.name))
    if len({metric.name for metric in metrics}) < len(metrics):
        raise ValueError("Two of the metrics have the same name. Pass a dict, which names them.")
    return metrics


def positive_class(metric: Metric | None, labels: Array | None) -> Any:
    """Return which of two classes the scorer takes as positive; the second, unless it says."""
    if labels is None or len(labels) != 2:
        return None
    classes = labels.tolist()
    stated = None if metric is None or metric.name == "specificity" else metric.positive
    return classes[classes.index(stated)] if stated in classes else classes[1]


def _by_name(scoring: Any) -> list[tuple[str | None, Any]]:
    if isinstance(scoring, set | frozenset):
        raise ValueError("The first metric decides, and a set has no order. Pass a list or a dict.")
    if isinstance(scoring, Mapping):
        named: list[tuple[str | None, Any]] = list(scoring.items())
    else:
        named = [
            (None, each) for each in (scoring if isinstance(scoring, list | tuple) else [scoring])
        ]
    if not named:
        raise ValueError("scoring is empty. Name at least one metric.")
    return named


def _shared_metric(estimators: Mapping[str, Estimator]) -> Metric:
    stated = {name: each for name, each in estimators.items() if stated_scoring(each) is not None}
    metrics = {name: own_metric(estimator) for name, estimator in (stated or estimators).items()}
    first, *others = metrics.values()
    if first is None or not all(map(first.same_as, others)):
        found = ", ".join(f"{k}: {v.name if v else 'several'}" for k, v in metrics.items())
        raise ValueError(f"There is no one metric to report ({found}). Pass scoring= to choose.")
    return first


def _of_two_classes(
    name: str | Scorer | None, labels: Array | None, positive: Any
) -> Metric | None:
    """Return a metric that needs to be told the positive class; None for any other."""
    if not isinstance(name, str) or name not in (*_OURS, *_OF_CLASS_ONE):
        return None
    if labels is None or positive is None:
        if name in _OURS:
            raise ValueError(f"{name} is for a classifier of two classes. Choose another metric.")
        return None
    if name == "brier":
        scorer = make_scorer(brier_score_loss, response_method="predict_proba", pos_label=positive)
    elif name in _OURS:
        negative = next(label for label in labels.tolist() if label != positive)
        scorer = make_scorer(
            recall_score, pos_label=positive if name == "sensitivity" else negative
        )
    elif positive == 1:
        return None
    else:
        usual = get_scorer(name)
        scorer = make_scorer(
            _score_func(usual),
            response_method=_response_method(usual),
            greater_is_better=_sign(usual) > 0,
            **_kwargs(usual) | {"pos_label": positive},
        )
    return Metric(scorer, name)
