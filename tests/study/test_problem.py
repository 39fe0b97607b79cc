"""The choices made before any model is fitted."""

import numpy as np
import pandas as pd
import pytest

from foldwise.study._plan import hold_out
from foldwise.study._problem.splitter import StudySplitter
from foldwise.tables._errors import InputError
from tests.support.data import shared_file
from tests.support.tables import customers, problem_of, readings, visits


def test_defaults_for_two_classes():
    problem = problem_of(customers(), "CHURN")
    assert (problem.metric.name, problem.labels) == ("roc_auc", ["stayed", "left"])
    assert problem.dropped == {"customerID": "identifier", "country": "constant"}
    assert (problem.strategy.kind, problem.other_strategy) == ("random", None)


def test_options_override_the_defaults():
    options = {"positive": "Stayed", "metric": "f1", "drop": ("noise,plan",), "keep": ("1",)}
    problem = problem_of(customers(), "churn", **options)
    assert (problem.metric.name, problem.labels[1]) == ("f1", "stayed")
    assert problem.features == ["customerID", "spend", "joined"]


@pytest.mark.parametrize("name", ["patient", "SubjectID", "v7"])
def test_a_subject_is_found_by_name_or_by_its_rows_in_any_order(name):
    problem = problem_of(visits(name).sample(frac=1, random_state=0), "y")
    assert (problem.strategy.kind, problem.strategy.columns) == ("group", (name,))
    assert name not in problem.features
    assert problem.other_strategy.kind == "random"


def test_a_dropped_subject_still_groups():
    assert problem_of(visits(), "y", drop=("patient",)).strategy.columns == ("patient",)


def test_a_category_or_a_measurement_is_no_subject_even_if_the_file_is_sorted_by_it():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(600, 4)), columns=[*"abc", "y"])
    frame["state"] = random.choice([f"State {letter}" for letter in "ABCDEFGHIJKLMNOP"], 600)
    frame["age"] = random.integers(20, 60, 600)
    frame["band"] = pd.cut(frame["age"], 4, labels=[*"wxyz"])
    for column in ("state", "age"):
        problem = problem_of(frame.sort_values(column), "y")
        assert (problem.strategy.kind, problem.other_strategy) == ("random", None)


def test_mixed_evidence_asks_for_both_scores():
    frame = visits("site").drop(columns="age").sample(frac=1, random_state=0)
    problem = problem_of(frame, "y")
    assert (problem.strategy.kind, problem.other_strategy.kind) == ("random", "group")


@pytest.mark.parametrize("step", [1, -1])
def test_rows_in_date_order_are_validated_forward(step):
    frame = readings()[::step].reset_index(drop=True)
    problem = problem_of(frame, "y", gap=2)
    days = frame["day"].to_numpy()[problem.X.index - 1]
    outer = problem.splits(5)
    assert len(outer) == 5
    for train, test in outer:
        assert days[test].min() - days[train].max() == np.timedelta64(3, "D")


def test_shuffled_dates_are_no_order_unless_named():
    frame = readings().sample(frac=1, random_state=0)
    assert problem_of(frame, "y").strategy.kind == "random"
    assert problem_of(frame, "y", time="day").strategy.kind == "time"


def test_repeats_stay_together_unless_they_are_natural():
    frame = customers().drop(columns="customerID")
    problem = problem_of(pd.concat([frame, frame[:40]]), "churn")
    for train, test in problem.splits(5):
        assert not set(train % 120) & set(test % 120)
    assert "40 repeats" in problem.findings[0].message
    assert problem_of(frame[["plan", "churn"]], "churn").strategy.groups is None


def test_rows_without_a_target_and_rare_classes_are_counted():
    frame = customers()
    frame.loc[:2, "churn"], frame.loc[3:4, "churn"] = None, "moved"
    problem = problem_of(frame, "churn")
    first, second = (finding.message for finding in problem.findings)
    assert "3 rows with no target" in first
    assert "2 rows of rare classes" in second
    assert (len(problem.y), len(problem.labels)) == (115, 2)


@pytest.mark.parametrize("seed", range(10))
def test_splits_separate_the_groups_and_spread_the_classes(seed):
    random = np.random.default_rng(seed)
    groups = np.r_[np.arange(40), random.integers(0, 40, 160)]
    y = random.permutation(np.r_[np.zeros(30, int), [1] * 5, [2] * 5])[groups]
    splits = list(StudySplitter(5, 10, classes="all", seed=seed).split(y, y, groups))
    assert len(splits) == 10
    assert sorted(np.concatenate([test for _, test in splits[5:]])) == list(range(200))
    assert not any(set(groups[train]) & set(groups[test]) for train, test in splits)


def test_the_test_rows_are_held_out_as_the_folds_are():
    train, test = hold_out(problem_of(visits(), "y"), 0.25)
    assert (len(test.y), set(train.strategy.groups) & set(test.strategy.groups)) == (48, set())
    train, test = hold_out(problem_of(readings(), "y"), 0.2)
    assert train.strategy.groups.max() < test.strategy.groups.min()


@pytest.mark.parametrize(
    ("target", "settings", "message"),
    [
        ("chrun", {}, "Did you mean 'churn'"),
        ("country", {}, "fewer than two values"),
        ("customerID", {}, "too many for classes"),
        ("joined", {}, "holds dates"),
        ("churn", {"task": "regression"}, "Regression needs numbers"),
        ("churn", {"metric": "rmse"}, "does not suit 2 classes"),
        ("churn", {"metric": "acuracy"}, "Did you mean 'accuracy'"),
        ("churn", {"positive": "gone"}, "no class is 'gone'"),
        ("churn", {"weight": "noise"}, "none of them negative"),
        ("churn", {"group": "plan"}, "has 3 different values"),
        ("churn", {"split": "group"}, "Name one with group="),
        ("churn", {"time": "plan"}, "neither dates nor numbers"),
        ("churn", {"gap": 1}, "^gap needs a split in time"),
        ("churn", {"drop": ("churn",)}, "cannot name the target"),
        ("churn", {"drop": ("spend,plan,joined,noise",)}, "No column is left"),
        ("churn", {"test_size": 20}, "^test_size is a share"),
    ],
)
def test_mistakes_are_named(target, settings, message):
    with pytest.raises(InputError, match=message):
        problem_of(customers(), target, **settings)


@pytest.mark.parametrize(
    ("name", "target", "kind", "columns"),
    [
        ("parkinsons_updrs.data", "total_UPDRS", "group", ("subject#",)),
        ("AirQualityUCI.csv", "CO(GT)", "time", ("Date",)),
        ("adult-train.csv", "last", "random", ()),
        ("Telco-Customer-Churn.csv", "Churn", "random", ()),
        ("titanic3.csv", "survived", "random", ()),
        ("letterdata.csv", "letter", "random", ()),
    ],
)
def test_public_files_are_split_as_they_must_be(name, target, kind, columns):
    split = problem_of(shared_file(name), target).strategy
    assert (split.kind, split.columns) == (kind, columns)
