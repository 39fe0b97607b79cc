"""Finds rows that belong in one group: those of one subject, and duplicates."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances

from foldwise._utils.typing import IntArray
from foldwise.tables._kinds import is_named_id
from foldwise.tables._names import TIME_WORDS, words

_SUBJECT_WORDS = frozenset(
    """
    subject subj patient participant person individual respondent user customer client student
    pupil speaker writer author donor animal mouse rat chick household player employee
    """.split()  # noqa: SIM905
)
# On its own, "device" may be a phone or a tablet, and "family" a number of relatives.
_SUBJECT_WORDS_IF_NUMBERED = frozenset(
    "member child family driver account device machine engine unit session".split()  # noqa: SIM905
)
_NUMBERING_WORDS = frozenset({"id", "no", "nr", "nbr", "num", "number", "code", "#", "name", "key"})
_CATEGORY_WORDS = frozenset({"type", "category", "class", "status", "source", "level", "kind"})
_MAX_COLUMNS = 30


@dataclass(frozen=True)
class GroupColumn:
    """A column that may name subjects, with the signs that it does."""

    name: str
    signs: tuple[str, ...]
    is_certain: bool


def detect_group_column(features: pd.DataFrame, names: list[str]) -> GroupColumn | None:
    """Return the column most likely to identify subjects that have several rows each."""
    possible = [name for name in names if _could_be_subject(features[name])]
    possible.sort(key=lambda name: not (_names_subject(name) or is_named_id(name)))
    assessed = [_assess(features, name) for name in possible[:_MAX_COLUMNS]]
    found = [subject for subject in assessed if subject is not None]

    # A subject's age looks like a subject too, but has fewer values.
    def preference(subject: GroupColumn) -> tuple[bool, bool, int]:
        return subject.is_certain, _names_subject(subject.name), features[subject.name].nunique()

    return max(found, key=preference, default=None)


def _names_subject(name: str) -> bool:
    parts = words(re.sub(r"(?i)(?<=[a-z]{4})id$", " id", name))
    rest = [part for part in parts if part not in _NUMBERING_WORDS]
    known = (
        _SUBJECT_WORDS | _SUBJECT_WORDS_IF_NUMBERED if len(rest) < len(parts) else _SUBJECT_WORDS
    )
    return parts == ["id"] or (len(rest) == 1 and rest[0] in known)


def _could_be_subject(values: pd.Series) -> bool:
    name, counts = str(values.name), values.value_counts()
    if (
        values.dtype.kind == "M"
        or TIME_WORDS & set(words(name))
        or counts.sum() < 0.8 * len(values)
    ):
        return False
    if values.dtype.kind == "f" and (counts.index % 1 != 0).any():
        return False
    if _names_subject(name):
        return len(counts) >= 5 and bool(counts.mean() >= 1.2 and counts.max() < counts.sum() / 2)
    # A category has a few common values; subjects have a small share each.
    return len(counts) >= 10 and bool(counts.mean() >= 3 and counts.max() <= 0.15 * counts.sum())


def _assess(features: pd.DataFrame, name: str) -> GroupColumn | None:
    values, others = features[name], features.drop(columns=name)
    if _names_subject(name):
        return GroupColumn(name, ("its name says so",), True)
    codes = pd.factorize(values, sort=True)[0]
    is_word = values.dtype == object and values.dropna().str.contains(r"\d").mean() < 0.9
    constant = next(
        (other for other in others.columns[:200] if _is_constant_within(codes, others[other])), None
    )
    signs = {
        "it is named like an identifier": is_named_id(name)
        and not _CATEGORY_WORDS & set(words(name)),
        f"{constant!r} never changes within it": constant is not None,
        "its rows are more like each other than like the rest": _rows_look_alike(codes, others),
    }
    held = [sign for sign, holds in signs.items() if holds]
    if not held:
        return None
    if _count_runs(codes) <= 2 * (codes.max() + 1):
        held.append("its rows come in blocks")
    if values.dtype == object and not is_word:
        held.append("its values are codes")
    return GroupColumn(name, tuple(held), len(held) >= (3 if is_word else 2))


def _count_runs(codes: IntArray) -> int:
    return int(np.count_nonzero(np.diff(codes))) + 1


def _is_constant_within(codes: IntArray, other: pd.Series) -> bool:
    """Tell whether `other` is fixed for each code, as an age is, yet is no recoding of it."""
    other_codes = pd.factorize(other, sort=True)[0]
    known = (codes >= 0) & (other_codes >= 0)
    codes, other_codes = codes[known], other_codes[known]
    if known.mean() < 0.8 or np.bincount(other_codes).max() > 0.9 * len(other_codes):
        return False
    by_code = np.full(codes.max() + 1, -1)
    by_code[codes] = other_codes
    if (by_code[codes] != other_codes).any():
        return False
    by_code = by_code[by_code >= 0]
    n_other = len(np.unique(by_code))
    if n_other == len(by_code):  # Another name for it, unless it is a measurement.
        is_measured = other.dtype.kind == "f" and np.ptp(other.dropna()) > 2 * n_other
        return bool(is_measured and abs(np.sign(np.diff(by_code)).mean()) < 1)
    return _count_runs(by_code) > n_other  # Bands, as of age, follow the order of the codes.


def _rows_look_alike(codes: IntArray, others: pd.DataFrame) -> bool:
    """Tell whether a row's nearest neighbour, by the other measurements, mostly has its code."""
    numbers = others.select_dtypes("float")
    if numbers.shape[1] < 3:
        return False
    rng = np.random.default_rng(0)
    # Whole subjects are drawn, or few rows would meet another of their own.
    rows = np.argsort(rng.permutation(codes.max() + 2)[codes], kind="stable")
    if len(rows) > 1500 and codes.max() < 100:
        rows = rng.permutation(rows)
    sample = numbers.iloc[rows[:1500], :200].drop_duplicates()
    distances = pairwise_distances(sample.rank(pct=True).fillna(0.5).to_numpy())
    np.fill_diagonal(distances, np.inf)
    own = codes[numbers.index.get_indexer(sample.index)]
    return bool(np.mean(own[distances.argmin(axis=1)] == own) > 0.5)


def row_codes(features: pd.DataFrame) -> IntArray:
    """Return a code for each row, the same for equal rows."""
    return np.asarray(pd.factorize(pd.util.hash_pandas_object(features, index=False))[0])


def repeats_are_natural(features: pd.DataFrame, n_repeats: int) -> bool:
    """Tell whether unrelated rows with so few distinct values would collide about as often."""
    rng = np.random.default_rng(0)
    shuffled = pd.DataFrame({name: rng.permutation(features[name]) for name in features})
    return bool(len(features) - row_codes(shuffled).max() - 1 >= n_repeats / 4)
