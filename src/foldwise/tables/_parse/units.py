"""Numbers with a unit or a magnitude: 23.4 kmpl, 36 months, 88平米 and 19M."""

import re
from collections import Counter
from collections.abc import Sequence

from foldwise.tables._parse.numbers import is_number

# The unit of a column whose suffixes multiply its numbers.
MAGNITUDE = "k/M/B"

_FACTORS = {
    **dict.fromkeys(("k", "K", "thousand"), 1e3),
    **dict.fromkeys(("m", "M", "mn", "million", "Million"), 1e6),
    **dict.fromkeys(("B", "bn", "billion", "Billion"), 1e9),
    **dict.fromkeys(("lakh", "Lakh", "lakhs", "Lakhs"), 1e5),
    **dict.fromkeys(("crore", "Crore", "Cr"), 1e7),
    **{"万": 1e4, "亿": 1e8, "億": 1e8},
}
_WITH_SUFFIX = re.compile(
    r"([-+]?[$€£¥₹₩]? ?[\d.,' ]{0,24}\d) ?(?![eE][-+]?\d)"  # The number; 7e2 has no unit.
    r"((?:[^\W\d_]|[°/])\D{0,14}(?:[23]|(?<=/)\d+ ?km)?)"  # Digits only as in m2 and l/100 km.
)


def _unit_key(suffix: str) -> str:
    """Return what is left of a unit without its case, full stops and plural."""
    key = suffix.casefold().replace(".", "")
    return key.removesuffix("s") if len(key) > 2 else key


def find_unit(texts: Sequence[str], counts: Sequence[int]) -> str | None:
    """Return the one unit of these distinct values, if nearly all are numbers with it or bare."""
    n_cells, suffixes, words = sum(counts), Counter[str](), Counter[str]()
    n_words = most = 0
    for text, count in zip(texts, counts, strict=True):
        if match := _WITH_SUFFIX.fullmatch(text):
            suffixes[match[2]] += count
        elif not is_number(text):
            words[text], n_words, most = count, n_words + count, max(most, count)
            if n_words - most > 0.05 * n_cells:
                return None
    # Among many numbers, one phrase such as "Varies with device" stands for none.
    if len(texts) > 10 and most < n_cells / 2:
        n_words -= most
    unit, n_with_unit = _commonest_unit(suffixes, texts)
    n_invalid = n_words + suffixes.total() - n_with_unit
    is_usual = n_with_unit >= max(0.05 * n_cells, min(3, n_cells), 1)
    return unit if is_usual and n_invalid <= 0.05 * n_cells else None


def _commonest_unit(suffixes: Counter[str], texts: Sequence[str]) -> tuple[str | None, int]:
    # Alone, "m" is metres, unless it follows money.
    are_metres = set(suffixes) == {"m"} and not any(text[0] in "$€£" for text in texts)
    if suffixes and suffixes.keys() <= _FACTORS.keys() and not are_metres:
        return MAGNITUDE, suffixes.total()
    by_key = Counter[str]()
    for suffix, count in suffixes.items():
        by_key[_unit_key(suffix)] += count
    for key, count in by_key.most_common(1):
        return next(s for s, _ in suffixes.most_common() if _unit_key(s) == key), count
    return None, 0


def strip_unit(text: str, unit: str) -> tuple[str, float]:
    """Return the text without this unit, and the factor for its number."""
    if match := _WITH_SUFFIX.fullmatch(text):
        if unit == MAGNITUDE and match[2] in _FACTORS:
            return match[1], _FACTORS[match[2]]
        if _unit_key(match[2]) == _unit_key(unit):
            return match[1], 1.0
    return text, 1.0
