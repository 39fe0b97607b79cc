"""Looks for what would make a score misleading: leaks, and codes that stand for missing values."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

from foldwise._utils.text import listed
from foldwise._utils.typing import Array
from foldwise.study._problem.splitter import sample_rows
from foldwise.study._settings import Finding
from foldwise.tables._errors import option

_SAMPLE_ROWS = 5000
# A column that alone explains this share of the target's variance, or impurity, is reported.
_LEAK_R2 = 0.85
_MISSING_CODE = re.compile(r"-?9{2,}(\.9+)?|-[1-9]0{2,}|-[19]|-?(7{3,}|8{3,})|-?9{2,}[78]")


def find_leaks(features: pd.DataFrame, y: Array, labels: list[str]) -> list[Finding]:
    """Name the columns that nearly give the target away, by their values or their presence."""
    rng = np.random.default_rng(0)
    strata = y.astype(int) if labels else np.zeros(len(y), dtype=int)
    rows = rng.permutation(sample_rows(strata, _SAMPLE_ROWS, rng))
    features, y = features.iloc[rows], y[rows]
    outcome = np.eye(len(labels))[strata[rows]] if labels else y[:, None]
    advice = f"If it is not known at the time of prediction, leave it out with {option('drop')}."
    shares = {name: _leave_one_out_r2(features[name], outcome) for name in features}
    leaking = sorted((name for name in shares if shares[name] >= _LEAK_R2), key=shares.__getitem__)
    findings = [
        Finding(
            "leak",
            f"{name!r} nearly gives the target away: alone it explains {shares[name]:.0%} of its "
            f"variation. {advice}",
            (name,),
            serious=True,
        )
        for name in leaking[:-6:-1]
    ]
    for name in features if labels else ():
        filled = y[features[name].notna().to_numpy()]
        if name not in leaking and _is_one_class(filled, y):
            label = labels[int(filled[0])]
            message = f"Wherever {name!r} is filled in, the target is {label!r}. {advice}"
            findings.append(Finding("leak", message, (name,), serious=True))
    return findings


def _leave_one_out_r2(values: pd.Series, outcome: Array) -> float:
    """Return the R² with which the means of the column's bins predict rows that they never saw."""
    if values.dtype == object or values.nunique() <= 20:
        bins = pd.factorize(values.where(values.duplicated(keep=False) | values.isna(), -1))[0] + 1
    else:
        n_bins = np.clip(len(values) // 12, 4, 100)
        bins = np.ceil(values.rank(pct=True).fillna(0).to_numpy() * n_bins).astype(int)
    sums = np.zeros((bins.max() + 1, outcome.shape[1]))
    np.add.at(sums, bins, outcome)
    others = np.bincount(bins)[bins, None] - 1
    predicted = np.where(
        others, (sums[bins] - outcome) / np.maximum(others, 1), outcome.mean(axis=0)
    )
    return float(r2_score(outcome, predicted, multioutput="variance_weighted"))


def _is_one_class(filled: Array, y: Array) -> bool:
    """Tell whether the filled rows all have one class, far beyond what chance would give."""
    if len(filled) < 20 or (filled != filled[0]).any():
        return False
    return bool(np.mean(y == filled[0]) ** len(filled) < 1e-9)


def find_missing_codes(frame: pd.DataFrame) -> list[Finding]:
    """Name values such as -200 or 9999 that recur far outside the rest of their column."""
    columns_of = defaultdict(list)
    for name, values in frame.select_dtypes("float").items():
        for code in (values.min(), values.max()):
            if _MISSING_CODE.fullmatch(f"{code:.10g}") and _is_outlying(values.dropna(), code):
                columns_of[f"{code:.10g}"].append(name)
    return [
        Finding(
            "missing-code",
            f"{code} looks like a code for a missing value in {listed(names)}, and was taken as a "
            f"real number. If it is one, run again with {option('missing', code)}",
            tuple(names),
            serious=True,
        )
        for code, names in columns_of.items()
    ]


def _is_outlying(values: pd.Series, code: float) -> bool:
    rest = values[values != code]
    if len(values) - len(rest) < 3 or rest.nunique() < 4:
        return False
    gap = (rest - code).abs().min()
    if code < 0 <= rest.min():
        return bool(code <= -9 or gap > 1 or (values == code).sum() > (values == 0).sum())
    return bool(gap > (rest.max() - rest.min()) / 2)
