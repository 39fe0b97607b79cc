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
_LOOK_ALIKE = "its rows are more like each other than like the rest"


@dataclass(frozen=True)
class GroupColumn:
    """A column that may name subjects, with the signs that it does.

    Where only the front of its values names them, `prefixes` holds that part.
    """

    name: str
    signs: tuple[str, ...]
    is_certain: bool
    prefixes: pd.Series | None = None


def detect_group_column(features: pd.DataFrame, names: list[str]) -> GroupColumn | None:
    """Return the column most likely to identify subjects that have several rows each.

    `features` includes the target, since a diagnosis is as fixed for a subject as an age.
    """
    possible = [name for name in names if _could_be_subject(features[name])]
    possible.sort(key=lambda name: not (_names_subject(name) or is_named_id(name)))
    assessed = [_assess(features, name) for name in possible[:_MAX_COLUMNS]]
    found = [subject for subject in assessed if subject is not None]
    if not any(subject.is_certain for subject in found):
        texts = [name for name in names if features[name].dtype == object][:_MAX_COLUMNS]
        if prefixed := next(filter(None, (_find_prefix(features, name) for name in texts)), None):
            return prefixed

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
    return (not rest and "id" in parts) or (len(rest) == 1 and rest[0] in known)


def _could_be_subject(values: pd.Series) -> bool:
    name, cells = str(values.name), values.to_numpy()
    if cells.dtype.kind == "M" or (cells.dtype.kind == "f" and (cells % 1 > 0).any()):
        return False
    codes = pd.factorize(cells)[0]
    counts = np.bincount(codes[codes >= 0])
    if TIME_WORDS & set(words(name)) or counts.sum() < 0.8 * len(values):
        return False
    if _names_subject(name):
        return len(counts) >= 5 and bool(counts.mean() >= 1.2 and counts.max() < counts.sum() / 2)
    # A category has a few common values; subjects have a small share each.
    recurs = counts.mean() >= 3 or np.mean(counts > 1) > 0.8
    return len(counts) >= 10 and bool(recurs and counts.max() <= 0.15 * counts.sum())


def _find_prefix(features: pd.DataFrame, name: str) -> GroupColumn | None:
    """Find subjects at the front of an identifier, as in S01_take3; the fewest that fit."""
    values, others = features[name], features.drop(columns=name).iloc[:, :200]
    if values.hasnans or values.nunique() < 0.9 * len(values):
        return None
    sample = values.head(100_000).sort_values().head(2000)
    if sample.str.contains(r"\d").mean() < 0.9 or sample.str.count(" ").mean() > 2:
        return None
    for n_parts in range(1, 9):
        pattern = rf"^((?:[\W_]*+(?:\d++|[^\W\d_]++)){{{n_parts}}})"
        fronts = sample.str.extract(pattern, expand=False).fillna(sample)
        if fronts.nunique() > len(sample) / 1.2:
            break
        if sample.str.contains(" ").mean() > 0.5 and fronts.str.contains(r"\d").mean() < 0.9:
            continue  # The first word of a product's name is its maker.
        prefixes = values.str.extract(pattern, expand=False).fillna(values)
        if signs := _prefix_signs(pd.factorize(prefixes)[0], others):
            return GroupColumn(
                name, (f"by its front, such as {prefixes.iloc[0]!r}", *signs), True, prefixes
            )
    return None


def _prefix_signs(codes: IntArray, others: pd.DataFrame) -> list[str]:
    sizes = np.bincount(codes)
    if len(sizes) < 8 or sizes.max() > 0.2 * len(codes):
        return []
    fixed = {n: by_code for n in others if (by_code := _fixed_values(codes, others[n])) is not None}
    # If a column is just another name for the front, that is a category, or is judged by itself.
    if any(len(np.unique(by_code)) == len(by_code) < len(codes) / 10 for by_code in fixed.values()):
        return []
    signs = [f"{name!r} never changes within it" for name in list(fixed)[:1]]
    return signs + [_LOOK_ALIKE] * _rows_look_alike(codes, others)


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
        _LOOK_ALIKE: _rows_look_alike(codes, others),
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


def _fixed_values(codes: IntArray, other: pd.Series) -> IntArray | None:
    """Return the one value that `other` has for each code, if so, and if that is beyond chance."""
    other_codes = pd.factorize(other, sort=True)[0]
    known = (codes >= 0) & (other_codes >= 0)
    codes, other_codes = codes[known], other_codes[known]
    if known.mean() < 0.8 or (shares := np.bincount(other_codes) / len(codes)).max() > 0.9:
        return None
    by_code = np.full(codes.max() + 1, -1)
    by_code[codes] = other_codes
    if (by_code[codes] != other_codes).any():
        return None
    by_code = by_code[by_code >= 0]
    return by_code if (shares @ shares) ** (len(codes) - len(by_code)) < 1e-4 else None


def _is_constant_within(codes: IntArray, other: pd.Series) -> bool:
    """Tell whether `other` is fixed for each code, as an age is, yet is no recoding of it."""
    if (by_code := _fixed_values(codes, other)) is None:
        return False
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
