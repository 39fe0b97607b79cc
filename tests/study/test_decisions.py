"""Thresholds, calibrated probabilities and prediction intervals, checked on new rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import precision_score, recall_score

from foldwise import InputError
from foldwise._out_of_fold.scaling import Scaling
from tests.support.tables import customers, quick, readings


def rare(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    chance = expit(2 * x - 3.8)
    return pd.DataFrame({"x": x, "y": rng.random(n) < chance}), chance


TRAIN, (NEW, CHANCE) = rare(2000, 0)[0], rare(20_000, 1)


def test_costs_give_nearly_the_least_cost_there_is():
    study = quick(TRAIN, "y", cost=(1, 9))
    flagged = study.model.predict(NEW)["prediction"]
    ours, least = (np.where(NEW["y"], 9 * ~f, f).mean() for f in (flagged, CHANCE > 0.1))
    assert (study.model.threshold, ours < 1.05 * least) == (0.1, True)
    assert "At the threshold, expect precision" in repr(study)


@pytest.mark.parametrize("models", ["linear", "svm"])
def test_a_recall_is_reached_and_both_intervals_hold(models):
    study = quick(TRAIN, "y", recall_at_least=0.8, models=models)
    flagged, stated = study.model.predict(NEW)["prediction"], study.to_dict()["at_threshold"]
    assert stated["recall"]["score"] == pytest.approx(0.81, abs=0.02)
    for name, function in (("recall", recall_score), ("precision", precision_score)):
        low, high = stated[name]["interval"]
        assert low < function(NEW["y"], flagged) < high


def test_a_given_threshold_applies_to_the_probabilities_that_are_shown():
    got = quick(TRAIN, "y", threshold=0.2, models="svm").model.predict(NEW)
    assert got["prediction"].equals(got["probability_True"] >= 0.2)


def test_probabilities_are_calibrated_despite_class_weights():
    study = quick(TRAIN, "y", metric="recall")
    assert study.best_params["class_weight"] == "balanced"
    got = study.model.predict(NEW)
    assert abs(got["probability_True"] - CHANCE).mean() < 0.015
    assert (got["prediction"] == study.model.pipeline.predict(NEW[["x"]])).all()


def test_scaling_recovers_a_temperature_and_class_offsets():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(20_000, 3))
    y = (0.5 * scores + [0, 1, -1] + rng.gumbel(size=scores.shape)).argmax(axis=1)
    slope, offsets = Scaling.fit(scores, y, np.ones(len(y)), class_offsets=True)
    assert [slope, *offsets] == pytest.approx([0.5, 0, 1, -1], abs=0.06)


def test_forward_in_time_a_threshold_rests_on_earlier_folds():
    frame = readings(600).assign(y=lambda t: t["y"] > 1)
    study = quick(frame, "y", recall_at_least=0.7)
    assert study.problem.strategy.kind == "time"
    assert study.to_dict()["at_threshold"]["recall"]["score"] == pytest.approx(0.7, abs=0.1)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("churn", {"threshold": 0.3, "cost": (1, 2)}, "cost and threshold each set"),
        ("churn", {"threshold": 30}, "above 0 and below 1"),
        ("churn", {"cost": 5}, "two numbers above 0"),
        ("churn", {"recall_at_least": 0.999}, "takes 999 rows of 'left'"),
        ("plan", {"threshold": 0.3}, "the target has 3"),
        ("noise", {"cost": (1, 2)}, "this is a regression"),
    ],
)
def test_a_threshold_that_cannot_be_is_refused(target, options, message):
    with pytest.raises(InputError, match=message):
        quick(customers(), target, **options)


def test_prediction_intervals_cover_where_errors_are_small_and_where_they_are_large():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=12_000)
    frame = pd.DataFrame({"x": x, "y": 20 * x - 10 + rng.normal(0, 0.2 + 2 * x)})
    study, new = quick(frame[:2000], "y"), frame[2000:]
    got = study.model.predict(new)
    covered = new["y"].between(got["prediction_low"], got["prediction_high"])
    assert [*covered.groupby(new["x"] > 0.5).mean(), study.coverage] == pytest.approx(
        [0.95] * 3, abs=0.02
    )
