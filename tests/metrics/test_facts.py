import math

import pytest
from sklearn import metrics
from sklearn.metrics import get_scorer, make_scorer

from foldwise._metrics.facts import BY_FUNCTION, METRICS, SHORT_NAMES
from foldwise._metrics.scorers import Metric


def test_the_table_names_real_functions_and_scorers():
    assert [name for name in BY_FUNCTION if not hasattr(metrics, name)] == []
    assert set(SHORT_NAMES.values()) <= set(METRICS)


@pytest.mark.parametrize("name", METRICS)
def test_a_row_agrees_with_scikit_learns_scorer(name):
    metric, facts = Metric.from_scorer(get_scorer(name)), METRICS[name]
    assert (metric.name, metric.function, metric.methods) == (name, facts.function, facts.methods)
    assert facts.bounds == BY_FUNCTION[facts.function].bounds


@pytest.mark.parametrize(
    ("scorer", "bounds"),
    [
        (get_scorer("accuracy"), (0, 1)),
        (get_scorer("r2"), (-math.inf, 1)),
        (get_scorer("neg_log_loss"), (-math.inf, 0)),
        (get_scorer("neg_mean_poisson_deviance"), (-math.inf, 0)),
        (make_scorer(metrics.accuracy_score, normalize=False), (-math.inf, math.inf)),
        (make_scorer(metrics.balanced_accuracy_score, adjusted=True), (-math.inf, math.inf)),
        (lambda model, X, y: 0.5, (-math.inf, math.inf)),
    ],
)
def test_bounds_follow_the_sign_and_the_keywords(scorer, bounds):
    assert Metric.from_scorer(scorer).bounds == bounds
