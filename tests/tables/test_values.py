"""Units, codes, short dates, and the options for single columns."""

import numpy as np
import pandas as pd
import pytest

from foldwise import InputError, ReadOptions, read_table
from foldwise.tables._parse import parser
from tests.support.tables import case


def read(cells, name="x", **reading):
    return read_table(pd.DataFrame({name: cells}), ReadOptions(**reading))


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["23.4 kmpl", "17 kmpl", "19.5KMPL"], [23.4, 17, 19.5]),
        (["88平米", "102.5平米", "61平米"], [88, 102.5, 61]),
        ([" 36 months", "60 months", "1 month"], [36, 60, 1]),
        (["19M", "201k", "8.7M", "950"], [19e6, 201e3, 8.7e6, 950]),
        (["€1.5m", "€2m", "€12m"], [1.5e6, 2e6, 12e6]),
        (["1.5 m", "2 m", "12 m"], [1.5, 2, 12]),
        (["1,200.5 m²", "80 m²", "95 m²"], [1200.5, 80, 95]),
    ],
)
def test_a_number_with_a_unit_is_a_number(cells, numbers):
    assert read(cells).frame["x"].tolist() == pytest.approx(numbers)


@pytest.mark.parametrize(
    "cells",
    [
        ["1st", "2nd", "3rd"],
        ["5 kg", "300 g", "2 kg"],
        ["1A", "2C", "3D"],
        ["10+ years", "2 years"],
    ],
)
def test_mixed_suffixes_are_labels(cells):
    assert read(cells * 4).columns["x"].kind == "category"


def test_one_phrase_among_many_sizes_is_a_missing_value():
    table = read([f"{i}M" for i in range(1, 21)] + ["Varies with device"] * 5)
    assert (table.columns["x"].missing, "Varies with device" in table.notes[0]) == (5, True)


def test_a_point_among_thousands_is_asked_about():
    with pytest.raises(InputError, match="decimals or thousands"):
        read_table(case("thousands-points.tsv"))
    with pytest.raises(InputError, match=r"'5\.849' on line 3"):
        read(["6120", "4980", "5.849", "7300"])
    income = read_table(case("thousands-points.tsv"), ReadOptions(decimal=",")).frame["income"]
    assert (income.min(), income.max()) == (850, 12075)


def test_three_pairs_of_digits_are_a_date_only_if_that_is_clear():
    cells = ["18.05.30", "18.05.31", "18.06.01"]
    with pytest.raises(InputError, match="several ways"):
        read(cells)
    assert read(cells, dates="year-first").frame["x"].iloc[2] == pd.Timestamp("2018-06-01")
    assert read(["18.05.30", "18.45.10"]).frame["x"].dt.minute.tolist() == [5, 45]
    assert read(["18.05.21", "19.05.21", "02.06.21"]).frame["x"].dt.day.tolist() == [18, 19, 2]
    assert read(["98.05.30", "99.01.02"]).frame["x"].dt.year.tolist() == [1998, 1999]


def test_na_is_a_label_only_beside_codes_and_where_no_other_column_uses_it():
    regions = ["EU", "APAC", "NA"] * 4
    assert read(regions).columns["x"].distinct == 3
    assert read(["YES", "NO", "NA"] * 4).columns["x"].missing == 4
    frame = pd.DataFrame({"x": regions, "size": ["1.5", "NA"] * 6})
    assert read_table(frame).columns["x"].missing == 4


def test_kinds_and_missing_values_can_be_given_for_one_column():
    frame = pd.DataFrame({"Store": [1, 2, 0] * 4, "zip code": [10115, 80331] * 6, "y": [0, 1] * 6})
    assert read_table(frame).columns["zip code"].kind == "category"
    reading = ReadOptions(("store=0",), kinds=("store=category", "zip_code=number"))
    table = read_table(frame, reading)
    assert [(c.kind, c.missing) for c in table.columns.values()] == [
        *(("category", 4), ("number", 0), ("number", 0))
    ]
    with pytest.raises(InputError, match="Did you mean 'Store'"):
        read_table(frame, ReadOptions(("stor=0",)))
    with pytest.raises(InputError, match="Did you mean 'category'"):
        ReadOptions(kinds=("y=categorical",))


@pytest.mark.parametrize("seed", range(40))
def test_plain_numbers_are_parsed_at_once_to_the_same_result(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    usual = ["1", "25", "-3", "7e2", ""]
    rare = ["1.5", "1.250", "NA", "0012", "+4", ".5", "inf", "nan", " 2", "1" * 17, "1,5", "-"]
    cells = rng.choice([*usual, *rng.choice(rare, seed % 3)], 30).tolist()
    taken, read_plain_numbers = [], parser.read_plain_numbers

    def outcome(shortcut):
        monkeypatch.setattr(parser, "read_plain_numbers", shortcut)
        try:
            table = read(cells)
        except InputError as error:
            return str(error)
        return table.frame.to_csv(), table.columns, table.notes

    got = outcome(lambda cells: taken.append(read_plain_numbers(cells)) or taken[-1])
    assert got == outcome(lambda cells: None)
    assert taken[0] or seed % 3
