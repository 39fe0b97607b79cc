"""Whole studies: their scores, thresholds and time limits."""

import time

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import f1_score, log_loss
from sklearn.model_selection import GridSearchCV

from foldwise.study._runner import StudyRunner
from tests.support.tables import customers, quick, readings, visits


def test_each_fold_gets_the_candidate_that_scikit_learn_finds_best_on_the_others(saved):
    study, _ = saved
    problem, family, result = study.problem, study.families["linear"], study.comparison.best
    ((name, values),) = family.grid.items()
    grid = {f"model__{name}": values}
    plain = GridSearchCV(family.pipeline, grid, cv=result.splits[:5], scoring="roc_auc")
    results = plain.fit(problem.X, problem.y).cv_results_
    scores = np.array([results[f"split{i}_test_score"] for i in range(5)])
    assert result.search.scores[:, :5] == pytest.approx(scores.T, abs=0.011)
    for i, (train, _) in enumerate(result.splits):
        known = [np.isin(test, train).all() for _, test in result.splits]
        best = result.search.scores[:, known].mean(axis=1).argmax()
        assert result.chosen_params[i] == {name: values[best]}
        assert result.outer_scores[i] == pytest.approx(result.search.scores[best, i])
    assert study.interval[0] > study.baseline == 0.5
    assert study.importances.index[0] == "spend"
    assert study.curve["rows"].is_monotonic_increasing


def test_new_subjects_get_the_honest_score_and_known_ones_the_other():
    study = quick(visits(), "y", models="neighbors")
    assert study.score < 0.2 < 0.6 < study.other.score
    assert "known values of 'patient'" in repr(study)
    assert "baseline" in [finding.kind for finding in study.findings]


def test_a_study_in_time_with_a_test_set():
    results = quick(readings(), "y", test_size=0.2).to_dict()
    assert (results["split"], results["test"]["rows"]) == ("time", 30)
    assert results["test"]["score"] > results["score"] > 0.5


def test_a_candidate_that_cannot_predict_fails_alone():
    # The first training set has fewer rows than some candidates have neighbours.
    study = quick(readings(66), "y", models="neighbors", gap=1)
    assert study.limits == ["Only 2 of the 3 candidates of neighbors were finished."]


def test_weights_reach_the_model():
    x = np.random.default_rng(0).normal(size=100)
    frame = pd.DataFrame({"x": x, "y": x * np.tile([1, -1], 50), "w": np.tile([1, 1e-4], 50)})
    study = quick(frame, "y", weight="w", models=["linear", "knn"])
    assert (study.score > 0.95, study.skipped) == (True, {"neighbors": "it takes no weights"})


@pytest.mark.parametrize("name", ["linear", "svm"])
def test_the_threshold_finds_a_rare_class_in_new_rows(name):
    random = np.random.default_rng(0)
    x = random.normal(size=4600)
    frame = pd.DataFrame({"x": x, "y": x + random.normal(0, 1.5, 4600) > 2.3})
    study, new = quick(frame[:600], "y", models=name), frame[600:]
    got, untuned = study.model.predict(new), study.model.pipeline.predict(new[["x"]])
    assert f1_score(new["y"], got["prediction"]) > f1_score(new["y"], untuned) + 0.1
    assert log_loss(new["y"], got["probability_True"]) < 0.37


def test_once_time_is_up_the_winner_is_still_fitted_and_reported(monkeypatch):
    compare = StudyRunner.compare

    def use_all_the_time(runner, *arguments):
        result, runner.deadline = compare(runner, *arguments), 0
        return result

    monkeypatch.setattr(StudyRunner, "compare", use_all_the_time)
    study = quick(customers(1000), "churn", max_time=1000)
    assert study.model.pipeline[0]["numbers"]["scale"].n_samples_seen_ == 1000
    assert (study.importances, study.curve) == (None, None)
    assert len(study.model.predict(customers())) == 120
    assert "the time limit left no room" in study.to_html(deadline=0)


def test_no_time_at_all_gives_a_rough_model_and_names_what_did_not_run():
    study = quick(customers(), "churn", models=["linear", "forest"], max_time=1e-6)
    assert (study.best_model, study.score > 0.7) == ("linear", True)
    assert "did not run: forest" in repr(study)


def test_a_model_that_never_ends_is_stopped_and_the_others_run(tmp_path):
    config = tmp_path / "models.toml"
    config.write_text(f'[models.slow]\nestimator = "{__name__}.Endless"')
    study = quick(readings(), "y", config=config, models=["slow", "linear"], max_time=5)
    assert (study.best_model, "did not run: slow" in repr(study)) == ("linear", True)


class Endless(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        time.sleep(3600)


def test_repeated_folds_are_not_counted_as_more_folds(saved):
    assert "in 5 folds, twice over" in dict(saved[0].choices())["Split"]
    assert saved[0].to_dict()["repeats"] == 2
