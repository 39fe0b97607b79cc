"""The search for leaks and for codes of missing values."""

import numpy as np
import pandas as pd

from foldwise.study import _checks as checks
from tests.support.tables import customers


def test_leaks_are_named_and_honest_columns_are_not():
    frame = customers(400)
    y = (frame.pop("churn") == "left").to_numpy(dtype=int)
    frame["refund"] = y * 30 + frame["noise"]
    frame["exit form"] = np.where((y == 1) & (frame["noise"] > 0), frame["noise"], np.nan)
    found = checks.find_leaks(frame.astype({"customerID": object, "plan": object}), y, [*"ab"])
    assert [finding.columns for finding in found] == [("refund",), ("exit form",)]


def test_missing_value_codes_are_named_and_real_extremes_are_not():
    x = np.random.default_rng(0).normal(size=200)
    columns = {"coded": np.where(x > 1, -200, 20 + x), "capped": np.clip(90 + 9 * x, 0, 99)}
    frame = pd.DataFrame({**columns, "signed": np.clip(np.round(2 * x), -3, 9)})
    (finding,) = checks.find_missing_codes(frame)
    assert (finding.columns, "missing='-200'" in finding.message) == (("coded",), True)
