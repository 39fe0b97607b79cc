"""Each formula gives scikit-learn's score, and its derivative by each row's weight."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils import get_tags

from foldwise import KFold, RepeatedKFold, nested_cv
from foldwise._metrics.replay import Replay, Responses
from foldwise._metrics.scorers import Metric
from foldwise._out_of_fold import influence as module
from foldwise._out_of_fold.formulas import Scored, formula_for
from foldwise.stats.influence import Influence
from tests.support.nested import BINARY, DIABETES

NUMBERS = "r2 neg_mean_squared_error neg_root_mean_squared_error neg_mean_absolute_error"
NUMBERS += " neg_mean_absolute_percentage_error"
TWO = "accuracy f1 precision recall roc_auc average_precision neg_brier_score neg_log_loss"
MANY = "balanced_accuracy f1_macro f1_weighted matthews_corrcoef roc_auc_ovr neg_log_loss"
CASES = [(name, n) for names, n in ((NUMBERS, 0), (TWO, 2), (MANY, 3)) for name in names.split()]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_a_formula_is_the_derivative_of_the_scorer(name, n_classes, seed):
    rng, n_rows = np.random.default_rng(seed), 24
    weights, classes = rng.uniform(0.3, 3, n_rows), np.arange(n_classes)
    if n_classes:
        y, shares = np.arange(n_rows) % n_classes, rng.integers(1, 5, (n_rows, n_classes))
        probabilities = shares / shares.sum(axis=1, keepdims=True)  # With ties.
        by_method = {"predict": probabilities.argmax(axis=1), "predict_proba": probabilities}
    else:
        y = rng.normal(5, 1, n_rows)
        by_method = {"predict": y + rng.normal(size=n_rows)}
    metric, responses = Metric(metrics.get_scorer(name), name), Responses(by_method, classes)
    model = Replay(responses, get_tags(DummyClassifier() if n_classes else DummyRegressor()))

    def scored(weights):
        return metric.scorer(model, None, y, sample_weight=weights)

    response = responses.get(next(filter(responses.has, metric.methods)))
    score, influences = formula_for(metric)(Scored(y, response, weights, classes))
    assert score == pytest.approx(scored(weights), rel=1e-12)
    slopes = [(scored(weights * (1 + 1e-6 * row)) - score) / 1e-6 for row in np.eye(n_rows)]
    # An AUC's are enlarged a little, for the centring within each class.
    np.testing.assert_allclose(
        influences, slopes, rtol=0.08 if "auc" in name else 0, atol=2e-3 if "ovr" in name else 1e-5
    )


@pytest.mark.parametrize(
    ("model", "data", "scoring"),
    [
        (Ridge(0.1), DIABETES, "r2"),
        (Ridge(0.1), DIABETES, "neg_mean_absolute_error"),
        (LogisticRegression(), BINARY, "f1_macro"),
    ],
)
def test_the_jackknife_agrees_with_the_formula(model, data, scoring, monkeypatch):
    cv = RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)
    with monkeypatch.context() as patch:
        patch.setattr(module.PredictionScorer, "by_jackknife", None)
        exact = nested_cv(model, *data, cv=cv, scoring=scoring)
    monkeypatch.setattr(module, "formula_for", lambda metric: None)
    rough = nested_cv(model, *data, cv=cv, scoring=scoring)
    assert rough.score == pytest.approx(exact.score)
    assert np.ptp(rough.interval) == pytest.approx(np.ptp(exact.interval), rel=0.25)
    assert rough.interval != exact.interval


def test_a_total_is_not_pooled():
    total = metrics.make_scorer(lambda y, predicted: -np.abs(y - predicted).sum())
    result = nested_cv(Ridge(), *DIABETES, cv=KFold(4), scoring=total)
    assert result.score == result.outer_scores.mean()


def test_identical_repeats_of_a_normal_mean_give_students_interval():
    values = np.random.default_rng(0).uniform(size=400)
    column = (values - values.mean()) / np.sqrt(400 * 399)
    interval = Influence(values.mean(), np.c_[column, column], 0).interval((-np.inf, np.inf), 400)
    assert interval == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("bounds", [(0, 1), (-1, 1), (-np.inf, 1), (-np.inf, 0), (0, np.inf)])
def test_an_interval_holds_its_score_and_stays_in_range(bounds, seed):
    rng = np.random.default_rng(seed)
    values = rng.standard_t(2, (rng.integers(2, 60), rng.integers(1, 4))) * 10.0 ** -rng.integers(9)
    score = float(np.clip(rng.normal(), *bounds))
    low, high = Influence(score, values - values.mean(axis=0), 0.75).interval(bounds, 50)
    assert bounds[0] <= low <= score + 1e-12
    assert score - 1e-12 <= high <= bounds[1]
