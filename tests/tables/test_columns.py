"""Cells become the right values, and columns the right kinds."""

import io

import numpy as np
import pandas as pd
import pytest

from foldwise.tables._errors import InputError
from foldwise.tables._names import find_column
from foldwise.tables._parse.numbers import parse_number
from foldwise.tables._write import to_csv
from foldwise.tables.table import read_table

RANDOM = np.random.default_rng(0)


def read(values, name="x"):
    got = read_table(pd.DataFrame({name: values}))
    return got.frame[name], got.columns[name], got.notes


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("x", RANDOM.normal(size=100), "number"),
        ("price", RANDOM.choice(10**6, 100, replace=False), "number"),
        ("area", np.sort(RANDOM.choice(5000, 100, replace=False)), "number"),
        ("heat index", RANDOM.integers(0, 200, 100), "number"),
        ("amount paid", RANDOM.integers(0, 200, 100), "number"),
        ("x", RANDOM.permutation(100) + 1, "identifier"),
        ("OrderID", RANDOM.choice(10**6, 100, replace=False), "identifier"),
        ("x", [f"A-{n}" for n in range(100)], "identifier"),
        ("x", [10**17 + 997 * n for n in range(100)], "identifier"),
        ("zip", ["01067", "80331", "20095"] * 30, "category"),
        ("children", ["0", "1", "2", "0", "1"] * 19 + ["3+"] * 4, "category"),
        ("version", ["1.2.10", "2.1.11"] * 10, "category"),
        ("x", pd.Categorical([1, 2, 3] * 10), "category"),
        ("x", [True, False] * 10, "category"),
        ("tick", ["x", ""] * 10, "category"),
        ("x", ["same"] * 99 + [""], "constant"),
        ("x", [np.nan] * 10, "constant"),
        ("x", [f"the {n}th remark of many" for n in range(100)], "text"),
        ("x", ["18.00.00", "19.30.00", "07.05.00"], "date"),
        ("order date", [45000, 45003, 45100], "date"),
    ],
)
def test_kinds(name, values, kind):
    assert read(values, name)[1].kind == kind


def test_markers_are_missing_and_strays_are_reported():
    values, column, notes = read(["NA", "?", " ", "-", "#DIV/0!", "inf", "14.6 9", *"123456"])
    assert (column.kind, column.missing, values.sum()) == ("number", 7, 21)
    assert "'14.6 9' on line 7" in notes[0]


@pytest.mark.parametrize(
    "labels", [["None", "Mild"], ["NA", "EU", "AS", "AF"], ["AA", "Aa", "aa"], ["+", "-"]]
)
def test_labels_that_only_look_missing_or_alike_are_kept(labels):
    assert read(labels * 5)[0].tolist() == labels * 5


def test_spellings_of_one_label_are_merged():
    assert set(read([">50K", ">50K", ">50k.", "m", "M", "M"])[0]) == {">50K", "M"}


def test_numbers_survive_any_locale():
    for number in np.round(RANDOM.normal(size=300) * 10.0 ** RANDOM.integers(-2, 9, 300), 2):
        for thousands, decimal in (",.", ".,", " ,", "'.", "\u202f,"):
            text = f"{number:,.2f}".translate(str.maketrans(",.", thousands + decimal))
            assert parse_number(text, decimal) == number


def test_a_frame_is_left_as_it_is():
    frame = pd.DataFrame({" a": [" x", "X", "x"], 3: [1.0, np.inf, 2]}, index=[7, 7, 8])
    before = frame.copy()
    assert list(read_table(frame).frame) == ["a", "3"]
    pd.testing.assert_frame_equal(frame, before)


def test_columns_are_found_by_loose_name_or_position():
    names = ["Body Mass", "Churn", "2"]
    found = [find_column(name, names, "--x") for name in ("body_mass", "1", "2", "last")]
    assert found == ["Body Mass", "Body Mass", "2", "2"]
    with pytest.raises(InputError, match="Did you mean 'Churn'"):
        find_column("chrun", names, "--target")


def test_text_in_csv_stays_text():
    frame = pd.DataFrame({"=h": ["=1+1", "@a", "-2+3", "\tx", "a\r=b", "-1.5", "<=50K"]})
    back = pd.read_csv(io.StringIO(to_csv(frame)), dtype=str)
    assert back["'=h"].tolist() == ["'=1+1", "'@a", "'-2+3", "'\tx", "a\n=b", "-1.5", "<=50K"]
