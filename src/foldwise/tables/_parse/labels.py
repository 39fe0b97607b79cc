"""Labels: which spellings are one label, and when NA is a label."""

import math
import re
from collections import Counter

import pandas as pd

from foldwise._utils.text import counted, listed
from foldwise.tables._names import MISSING, label_key
from foldwise.tables._parse.columns import DistinctValues

_ANSWERS = frozenset({"m", "f", "y", "n", "t", "no", "ok"})


def na_is_label(cells: DistinctValues, is_only_column: bool) -> bool:
    """Tell whether NA is one more code, as beside EU and AS.

    The evidence can be weaker if this is the only column that has it.
    """
    if len(cells.values) > 2 and all(re.fullmatch("[A-Z]{2}", text) for text in cells.values):
        return True
    is_code = (re.fullmatch("(?!(YES|NO|TRUE|FALSE)$)[A-Z]{2,5}", text) for text in cells.values)
    return is_only_column and bool(cells.values) and all(is_code)


def count_labels(cells: DistinctValues, keeps_na: bool) -> Counter[str]:
    """Return how many rows have each spelling that is not a missing value."""
    counts: Counter[str] = Counter()
    for text, count in zip(cells.texts, cells.counts.tolist(), strict=True):
        if text.casefold() not in MISSING or (keeps_na and text == "NA"):
            counts[text] += count
    return counts


def usual_spellings(counts: Counter[str]) -> dict[str, str]:
    """Return the most common spelling for each one that differs from it."""
    usual: dict[str, str] = {}
    keys = dict(zip(counts, map(label_key, counts), strict=True))
    if len(set(keys.values())) == len(keys):
        return {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        usual.setdefault(keys[text], text)
    return {text: usual[key] for text, key in keys.items() if usual[key] != text}


def case_matters(counts: Counter[str], merged: dict[str, str]) -> bool:
    """Tell letters and genotypes (a and A, Aa and AA) from an untidy m and M."""
    return (
        all(len(text) <= 2 for text in counts)
        and sum(counts[text] for text in merged) > counts.total() / 5
        and not _ANSWERS.issuperset(map(label_key, counts))
    )


def read_labels(
    cells: DistinctValues, counts: Counter[str], merged: dict[str, str], notes: list[str]
) -> pd.Series:
    """Return the labels that `counts` holds, with the `merged` spellings replaced."""
    if merged and len(counts) - len(merged) < counts.total() / 2:
        rare, usual = next(iter(merged.items()))
        notes.append(
            f"Column {cells.name!r}: merged {counted(len(merged), 'spelling')} into more "
            f"common ones, such as {listed([rare])} into {listed([usual])}."
        )
    labels = [merged.get(text, text) if text in counts else math.nan for text in cells.texts]
    return cells.expand(labels, object)
