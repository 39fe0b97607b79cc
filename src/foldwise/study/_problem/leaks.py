"""Finds columns that are the target in disguise.

Each test looks for an exact relation, as a definition gives. A column that is merely strong has
exceptions, or a gap between the classes, and is left alone.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression
from scipy.special import gammaln
from scipy.stats import binom

from foldwise._utils.text import listed
from foldwise._utils.typing import Array, BoolArray, FloatArray, IntArray

# The share of rows on which a relation must hold; the rest may be typing errors.
_EXACT = 0.995
_MAX_SUMMED_COLUMNS = 200


@dataclass(frozen=True)
class _Coded:
    """A column as positions among its distinct values, which are sorted unless they are labels."""

    codes: IntArray
    levels: Array
    is_number: bool

    @classmethod
    def of(cls, values: Array) -> "_Coded":
        """Code the values; a missing one gets -1."""
        is_number = values.dtype != object
        codes, levels = pd.factorize(values, sort=is_number)
        return cls(codes, levels, is_number)


def find_leaks(
    features: pd.DataFrame, target: pd.Series, is_classification: bool, in_time_order: bool
) -> dict[str, str]:
    """Return why each leaking column is one."""
    y = _Coded.of(target.to_numpy())
    # Any two things that only grow with time are functions of each other.
    is_trend = in_time_order and (target.is_monotonic_increasing or target.is_monotonic_decreasing)
    leaks = {}
    for name, values in features.items():
        x = _Coded.of(values.to_numpy())
        reason = _leak_by_presence(x, y, is_classification, features.shape[1])
        if not (reason or is_trend or values.dtype.kind == "M"):
            reason = _leak_by_value(x, y, is_classification, features.shape[1])
        if reason:
            leaks[name] = reason
    if y.is_number:
        parts = _parts_of(features.drop(columns=list(leaks)).select_dtypes("float"), target)
        leaks |= dict.fromkeys(parts, f"the target is a sum or difference of {listed(parts)}")
    return leaks


def _leak_by_presence(x: _Coded, y: _Coded, is_classification: bool, n_tested: int) -> str | None:
    filled = x.codes >= 0
    if is_classification and 10 <= (n_filled := int(filled.sum())) < len(filled):
        counts = np.bincount(y.codes[filled])
        top, n_others = counts.argmax(), n_filled - counts.max()
        usual = np.mean(y.codes != top)
        is_pure = n_others <= n_filled * min(0.03, usual / 10)
        if is_pure and binom.cdf(n_others, n_filled, usual) * n_tested < 1e-7:
            share = 1 - n_others / n_filled
            return f"the target is {_label(y, top)!r} in {share:.0%} of the rows that have it"
    # A reason or an amount that is blank, "none" or 0 for exactly one outcome.
    usual_value = np.bincount(x.codes + 1).argmax() - 1
    is_blank = usual_value < 0
    if len(x.levels) > 2 and (is_blank or len(y.levels) == 2):
        has_it = x.codes == usual_value
        top = np.bincount(y.codes[has_it]).argmax()
        if _agree(has_it, y.codes == top):
            value = "blank" if is_blank else repr(_label(x, usual_value))
            return f"it is {value} exactly where the target is {_label(y, top)!r}"
    return None


def _label(column: _Coded, code: int | np.integer) -> str:
    value = column.levels[code]
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _agree(first: BoolArray, second: BoolArray) -> bool:
    n_fewer = min(first.sum(), (~first).sum())
    return bool(n_fewer >= 10 and (first != second).sum() <= 2 * (1 - _EXACT) * n_fewer)


def _leak_by_value(x: _Coded, y: _Coded, is_classification: bool, n_tested: int) -> str | None:
    filled = x.codes >= 0
    if filled.sum() < max(20, len(filled) / 2):
        return None
    if not filled.all():
        x, y = _Coded.of(x.levels[x.codes[filled]]), _Coded.of(y.levels[y.codes[filled]])
    n_rows = len(x.codes)
    # With few rows and many columns, some column fits by chance.
    if min(_log_arrangements(x), _log_arrangements(y)) < math.log(1000 * n_tested):
        return None
    if not x.is_number and len(x.levels) > n_rows / 4:
        return None
    if len(x.levels) <= n_rows / 4 and _determines(x, y) and _determines(y, x):
        return "it is a recoding of the target"
    x_ranks, y_ranks = _ranks(x, y), _ranks(y, x)
    if y.is_number and _is_monotone(y_ranks, x_ranks):
        # A mere indicator of some classes, such as feathers for birds, is not a band.
        widths = np.bincount(np.unique(np.c_[x_ranks, y_ranks], axis=0)[:, 0])
        if not is_classification or (widths > 1).sum() > 1:
            return "it is a band, a log or another function of the target"
    if x.is_number and _is_monotone(x_ranks, y_ranks) and _has_no_gap(x, y):
        return "the target follows from it exactly, as if cut from it"
    return None


def _log_arrangements(column: _Coded) -> float:
    return float(gammaln(len(column.codes) + 1) - gammaln(np.bincount(column.codes) + 1).sum())


def _determines(first: _Coded, second: _Coded) -> bool:
    """Tell whether nearly all rows with one value of `first` have one value of `second`."""
    pairs, counts = np.unique(first.codes * len(second.levels) + second.codes, return_counts=True)
    commonest = np.zeros(len(first.levels), dtype=int)
    np.maximum.at(commonest, pairs // len(second.levels), counts)
    n_exceptions, n_rows = len(first.codes) - commonest.sum(), len(first.codes)
    return bool(n_exceptions <= 2 * (1 - _EXACT) * (n_rows - np.bincount(second.codes).max()))


def _ranks(column: _Coded, other: _Coded) -> IntArray:
    """Return a number's codes, or order labels by the other column."""
    if column.is_number:
        return column.codes
    means = np.bincount(column.codes, other.codes) / np.bincount(column.codes)
    return np.asarray(np.argsort(np.argsort(means))[column.codes])


def _is_monotone(cause: IntArray, effect: IntArray) -> bool:
    """Tell whether `effect` is a rising or a falling function of `cause`."""
    sizes = np.bincount(cause)
    means = np.bincount(cause, effect) / sizes
    rises = (cause - cause.mean()) @ effect > 0
    errors = isotonic_regression(means, weights=sizes, increasing=rises).x[cause] - effect
    return bool(np.mean(np.abs(errors) < 0.05) >= _EXACT and errors.var() < 0.01 * effect.var())


def _has_no_gap(x: _Coded, y: _Coded) -> bool:
    """Tell whether values come right up to each threshold, unlike those of two species."""
    outcome = np.zeros(len(x.levels), dtype=int)
    outcome[x.codes] = y.codes
    steps = np.diff(x.levels)
    at_thresholds = steps[np.diff(outcome) != 0]
    usual = np.ptp(x.levels) * max(0.05, 4 / len(x.codes))
    return bool(np.median(at_thresholds) <= max(usual, 1.5 * steps.min()))


def _parts_of(numbers: pd.DataFrame, target: pd.Series) -> list[str]:
    """Return the columns that give the target when added or subtracted with equal weights."""
    if not 2 <= numbers.shape[1] <= min(_MAX_SUMMED_COLUMNS, len(numbers) / 2 - 5):
        return []
    rows = np.random.default_rng(0).permutation(len(numbers))[:1000]
    X, y = np.nan_to_num(numbers.to_numpy()[rows]), target.to_numpy()[rows]
    X, y = X - X.mean(axis=0), y - y.mean()
    scales = X.std(axis=0) + (X.std(axis=0) == 0)
    X = X / scales
    weights, error = _least_squares(X, y)
    if error > 0.005 * y.std():  # More than rounding.
        return []
    used = list(np.argsort(np.abs(weights)))
    for column in list(used):
        rest = [other for other in used if other != column]
        if rest and _least_squares(X[:, rest], y)[1] <= 1.5 * error + 1e-9 * y.std():
            used = rest
    sizes = np.abs(_least_squares(X[:, used], y)[0] / scales[used])
    are_parts = len(used) > 1 and sizes.max() < 1.02 * sizes.min()
    return [numbers.columns[column] for column in sorted(used)] if are_parts else []


def _least_squares(X: FloatArray, y: FloatArray) -> tuple[FloatArray, float]:
    weights = np.linalg.lstsq(X, y, rcond=None)[0]
    return weights, float(np.std(y - X @ weights))
