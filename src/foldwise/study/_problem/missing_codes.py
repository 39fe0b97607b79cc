"""Finds numbers such as -200 or 9999 that stand for a missing value, and blanks them."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

from foldwise._utils.text import listed
from foldwise._utils.typing import FloatArray, IntArray
from foldwise.study._settings import Finding
from foldwise.tables._errors import option

_CODE = re.compile(r"-?9{2,}(\.9+)?|-[1-9]0{2,}|-[19]|-?(7{3,}|8{3,})|-?9{2,}[78]")
# Surveys have a run of codes, such as 97, 98 and 99, for the reasons why there is no answer.
_COMPANION = re.compile(r"-?9?[678]|-?(77|88)|-[2-5]")


def blank_missing_codes(
    frame: pd.DataFrame, names: list[str], findings: list[Finding]
) -> tuple[pd.DataFrame, list[str]]:
    """Return the frame without the codes in these columns, and each code as ``COLUMN=VALUE``."""
    blanked, columns_of = {}, defaultdict(list)
    for name in names:
        if codes := find_missing_codes(frame[name].to_numpy()):
            blanked[name] = frame[name].mask(frame[name].isin(codes))
            for code in codes:
                columns_of[f"{code:.10g}"].append(name)
    for text, columns in columns_of.items():
        message = (
            f"Read {text} as a missing value in {listed(columns)}: it stands far apart from the "
            f"other values. If it is real, pass {option('kind', f'{columns[0]}=number')}."
        )
        findings.append(Finding("missing-code", message, tuple(columns)))
    if blanked:
        frame = frame.copy()
        frame[list(blanked)] = pd.DataFrame(blanked)
    return frame, [f"{name}={text}" for text, columns in columns_of.items() for name in columns]


def find_missing_codes(values: FloatArray) -> list[float]:
    """Return the values at either end of a column that stand for none."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if n_low := _count_codes(distinct, counts):
        codes = distinct[:n_low].tolist()
        return [*codes, *find_missing_codes(values[values > codes[-1]])]
    if n_high := _count_codes(distinct[::-1], counts[::-1]):
        codes = distinct[-n_high:].tolist()
        return [*codes, *find_missing_codes(values[values < codes[0]])]
    return [0.0] if _is_zero_apart(distinct, counts) else []


def _count_codes(distinct: FloatArray, counts: IntArray) -> int:
    """Return how many of the first values are codes."""
    has_code = False
    for n_codes, value in enumerate(distinct[: min(4, len(distinct) - 4)], 1):
        is_code = bool(_CODE.fullmatch(f"{value:.10g}"))
        if not (is_code or _COMPANION.fullmatch(f"{value:.10g}")):
            break
        has_code |= is_code
        if has_code and _is_apart(distinct, counts, n_codes):
            return n_codes
    return 0


def _is_apart(distinct: FloatArray, counts: IntArray, n_codes: int) -> bool:
    code, rest, n_rows = distinct[n_codes - 1], distinct[n_codes:], counts[:n_codes].sum()
    gap, spread = abs(rest[0] - code), abs(rest[-1] - rest[0])
    if n_rows < 3:
        return bool(gap > 5 * spread and abs(code) > 9)
    if code < 0 <= rest.min():
        # -1 may also be the end of a scale, but is then rarer than the 0 beside it.
        is_heaped = len(rest) >= 10 and n_codes == 1 and n_rows > counts[1]
        return bool(code <= -9 or (n_codes == 1 and gap > 1) or is_heaped)
    return bool(gap > spread / 2 and abs(code) > 9)


def _is_zero_apart(distinct: FloatArray, counts: IntArray) -> bool:
    """Tell whether zeros recur below a measurement that is never near zero, such as a pulse."""
    if len(distinct) < 15 or distinct[0] != 0 or not 3 <= counts[0] <= counts.sum() / 3:
        return False
    mean = np.average(distinct[1:], weights=counts[1:])
    deviation = np.sqrt(np.average((distinct[1:] - mean) ** 2, weights=counts[1:]))
    return bool(mean > 3.7 * deviation and distinct[1] > 1.25 * deviation)
