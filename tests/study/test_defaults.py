"""With only a target, a study gives the score that holds on new data."""

import numpy as np
import pandas as pd
import pytest

from foldwise import load_model
from foldwise.study import prepare
from tests.support.tables import case, quick


@pytest.mark.parametrize(
    ("name", "target", "model", "split", "score"),
    [
        ("units", "price", "linear", "random", (0.99, 1)),
        ("units-target-word", "range", "linear", "random", (0.9, 1)),
        ("units-as-subject", "price", "linear", "random", (0.99, 1)),
        ("subject-in-id", "ill", "neighbors", "group", (0.2, 0.7)),
        ("subject-idnum", "ill", "neighbors", "group", (0.2, 0.7)),
        ("six-years", "sales", "neighbors", "time", (-np.inf, 0)),
        ("store-codes", "sales", "linear", "time", (0.95, 1)),
        ("r-row-names", "ill", "linear", "random", (0.3, 0.65)),
        ("counts", "visits", "linear", "random", (0.1, 0.3)),
    ],
)
def test_the_split_and_the_score(name, target, model, split, score):
    study = quick(case(f"{name}.csv"), target, models=model)
    assert study.problem.strategy.kind == split
    assert score[0] < study.score < score[1]
    assert "leak" not in [finding.kind for finding in study.findings]


@pytest.mark.parametrize(("name", "target"), [("units", "price"), ("store-codes", "sales")])
def test_a_saved_model_reads_units_and_codes_as_its_study_did(name, target, tmp_path):
    study = quick(case(f"{name}.csv"), target, out=tmp_path)
    one_row = pd.read_csv(case(f"{name}.csv")).head(1)
    expected = study.model.pipeline.predict(study.problem.X.loc[[2]])
    assert load_model(tmp_path).predict(one_row)["prediction"].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["panel-year", "panel-unsorted-dates"])
def test_a_panel_also_gets_its_score_on_later_dates(name):
    study = quick(case(f"{name}.csv"), "price", models="neighbors")
    assert (study.problem.strategy.kind, study.problem.other_strategy.kind) == ("group", "time")
    assert study.other.score < 0


def test_a_shuffled_panel_may_have_several_rows_for_a_unit_and_a_time():
    keys = pd.MultiIndex.from_product([[*"ABCDEF"], ["loose", "bagged"], range(2011, 2016)])
    frame = keys.to_frame(name=["market", "packing", "fiscal year"]).sample(frac=1, random_state=0)
    problem = prepare(frame.assign(price=np.random.default_rng(0).random(60)), "price")
    assert (problem.strategy.kind, problem.strategy.columns) == ("time", ("fiscal year",))


def test_a_model_year_does_not_make_a_panel():
    rng = np.random.default_rng(0)
    cars = pd.DataFrame({"year": rng.integers(2005, 2020, 300), "price": rng.normal(size=300)})
    cars["make"] = rng.choice([*"ABCDEFGHIJKLMNOPQRSTUVWXYZ"], 300)
    problem = prepare(cars, "price")
    assert (problem.strategy.kind, problem.other_strategy) == ("random", None)


def test_the_front_of_an_identifier_needs_evidence():
    frame = pd.read_csv(case("subject-in-id.csv"))
    assert len(set(prepare(frame, "ill").strategy.groups)) == 24
    shuffled = frame.assign(recording=np.random.default_rng(0).permutation(frame["recording"]))
    assert prepare(shuffled, "ill").strategy.kind == "random"


def test_classes_that_differ_in_case_stay_apart_only_if_the_data_shows_it():
    chords = pd.read_csv(case("case-classes.csv"))
    assert np.bincount(prepare(chords, "chord").y).tolist() == [15] * 6
    assert len(prepare(chords, "chord", kind="chord=category").labels) == 3
    untidy = chords.assign(third=np.random.default_rng(0).permutation(chords["third"]))
    assert len(prepare(untidy, "chord").labels) == 3


def test_a_class_named_na_is_kept():
    problem = prepare(case("class-NA.csv"), "region")
    assert ("NA" in problem.labels, len(problem.labels), len(problem.y)) == (True, 3, 90)


def test_counts_and_a_metric_of_errors_mean_regression():
    counts = prepare(case("counts.csv"), "visits")
    assert (counts.task, len(counts.y)) == ("regression", 300)
    grades = pd.DataFrame({"x": np.random.default_rng(0).random(100), "y": np.arange(100) % 5})
    assert prepare(grades, "y").task == "classification"
    assert prepare(grades, "y", metric="rmse").task == "regression"


def test_postcodes_under_any_name_are_categories():
    rng = np.random.default_rng(0)
    which = rng.integers(0, 20, 400)
    y = rng.normal(size=20)[which] + rng.normal(0, 0.3, 400)
    frame = pd.DataFrame({"where": rng.choice(200, 20, replace=False)[which] + 98001, "y": y})
    assert prepare(frame, "y").inputs[0].kind == "category"


def test_whole_numbers_with_a_smooth_effect_stay_numbers():
    rng = np.random.default_rng(0)
    level = rng.integers(1, 13, 400)
    for effect in (level, np.sin(level / 2) * 4):
        frame = pd.DataFrame({"level": level, "y": effect + rng.normal(size=400)})
        assert prepare(frame, "y").inputs[0].kind == "number"
