"""Leaks, strong columns and codes for missing values."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from foldwise.study import prepare
from foldwise.study._problem.missing_codes import find_missing_codes
from tests.support.data import shared_file
from tests.support.tables import case, quick

RNG = np.random.default_rng(0)
A, B, NOISE = RNG.normal(size=(3, 400)).round(3)
AMOUNT = np.exp(A + NOISE + 5).round(2)
IS_HIGH = AMOUNT > 200
LABEL = np.where(IS_HIGH, "high", "low")


def leaks(y, **columns):
    problem = prepare(pd.DataFrame({"a": A, "b": B, **columns, "y": y}), "y")
    return [name for name, reason in problem.dropped.items() if reason == "a leak"]


@pytest.mark.parametrize(
    ("y", "x"),
    [
        (LABEL, np.where(IS_HIGH & (B > 0), B, np.nan)),
        (LABEL, np.where(IS_HIGH, np.where(B > 0, "price", "moved"), "none")),
        (LABEL, np.where(IS_HIGH, 7, 3)),
        (LABEL, AMOUNT),
        (np.array(["poor", "fair", "good"])[np.digitize(AMOUNT, [80, 300])], AMOUNT),
        (AMOUNT, np.log(AMOUNT).round(2)),
        (AMOUNT, 1000 / AMOUNT),
        (AMOUNT, np.array(["poor", "fair", "good"])[np.digitize(AMOUNT, [80, 300])]),
        (AMOUNT * IS_HIGH, np.where(IS_HIGH, B, np.nan)),
    ],
    ids=["filled", "reason", "recoded", "cut", "grades", "log", "inverse", "band", "claim"],
)
def test_an_outcome_in_disguise_is_left_out(y, x):
    assert leaks(y, x=x) == ["x"]


def test_parts_that_sum_to_the_target_are_left_out():
    first, second = np.random.default_rng(1).poisson([[30], [200]], (2, 400))
    assert leaks(first + second, first=first, second=second) == ["first", "second"]
    assert leaks(first + 3 * second, first=first, second=second) == []


@pytest.mark.parametrize(
    ("y", "x"),
    [
        (AMOUNT, AMOUNT * np.exp(NOISE / 50 + RNG.normal(0, 0.03, 400))),
        (LABEL, np.log(AMOUNT) + RNG.normal(0, 0.15, 400)),
        (LABEL, np.where(RNG.random(400) < np.where(IS_HIGH, 0.8, 0.15), B, np.nan)),
    ],
)
def test_a_column_that_is_merely_strong_stays(y, x):
    assert leaks(y, x=x) == []


def test_two_species_with_a_gap_between_them_are_no_leak():
    iris = load_iris(as_frame=True).frame
    assert not prepare(iris.assign(target=iris["target"] == 0), "target").dropped


def test_keep_restores_a_leak_and_the_study_says_what_its_score_rests_on():
    study = quick(pd.DataFrame({"a": A, "x": AMOUNT, "y": LABEL}), "y", keep="x")
    assert (study.findings[0].kind, study.findings[0].serious) == ("leak", True)
    assert study.without[0] == "x"
    assert study.without[1].score < 0.9 < study.score
    assert "Without 'x' it gets 0.8" in repr(study)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (np.where(A > 1, -200, 20 + B), [-200]),
        (np.where(A > 1, 9999, np.where(A < -1, -1, 50 + 9 * B)), [-1, 9999]),
        (np.where(A > 1, 98 + (B > 0), np.clip(np.round(3 + B), 1, 6)), [98, 99]),
        (np.where(A > 1.5, 0, np.round(120 + 22 * B)), [0]),
        (np.clip(90 + 9 * A, 0, 99), []),
        (np.clip(np.round(2 * A), -1, 9), []),
        (np.where(A > 1, 0, AMOUNT), []),
        (np.clip(np.round(50 + 30 * A), 0, None), []),
    ],
)
def test_codes_are_told_from_real_extremes(values, codes):
    assert find_missing_codes(values.astype(float)) == codes


def test_a_code_is_missing_in_its_own_column_alone_and_in_new_rows():
    study = quick(case("zero-missing.csv"), "ill")
    assert (study.problem.missing_codes, len(study.problem.y)) == (["glucose=0"], 120)
    new = pd.DataFrame({"glucose": [0, 100], "age": [0, 50]})
    assert study.model.prepare(new).isna().sum().tolist() == [1, 0]
    for options in ({"kind": {"glucose": "number"}}, {"keep": "glucose"}):
        assert prepare(case("zero-missing.csv"), "ill", **options).X["glucose"].min() == 0
    given = prepare(case("zero-missing.csv"), "ill", missing={"glucose": 0})
    pd.testing.assert_frame_equal(given.X, study.problem.X)


def test_the_titanic_and_the_air_quality_file_need_no_options():
    study = quick(shared_file("titanic3.csv"), "survived")
    assert (set(study.problem.dropped), study.score < 0.9) == ({"boat", "body"}, True)
    air = prepare(shared_file("AirQualityUCI.csv"), "CO(GT)")
    assert (len(air.y), air.y.min() > 0) == (7674, True)
