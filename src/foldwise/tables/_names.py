"""What makes two names or labels the same, and which cells stand for no value."""

import re
import unicodedata
from collections.abc import Iterable

from foldwise.tables._errors import InputError, suggest

MISSING = frozenset(
    {"", "?", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
# Among words these may be labels in their own right: no garage, a minus grade.
MISSING_NUMBER = MISSING | {
    *("-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "...", "*"),
    *("none", "nil", "missing", "unknown", "n.d.", "nd"),
    *("inf", "-inf", "+inf", "infinity", "-infinity"),
}
# What `pandas.read_csv` takes for missing besides, as `label_key` spells it.
MISSING_IN_PANDAS = frozenset(
    {"none", "na", "-nan", "#n/a n/a", "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan"}
)
DATE_WORDS = frozenset({"date", "datetime", "timestamp"})
TIME_WORDS = frozenset(
    "date datetime timestamp time year yr quarter month week day hour period".split()  # noqa: SIM905
)
_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b"))


def tidy(text: str) -> str:
    """Return the text with one spelling of each accent, and single spaces between words."""
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def label_key(text: str) -> str:
    """Return what is left of a tidy label without its case, width and final full stop."""
    key = unicodedata.normalize("NFKC", text).casefold()
    return key.removesuffix(".") or key


def name_key(name: str) -> str:
    """Return what is left of a column's name without its case and word breaks."""
    return re.sub(r"[\s_]+", "", label_key(tidy(name))) or name


def words(name: str) -> list[str]:
    """Split a name such as ``customerID`` or ``subject#`` into lower-case words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    return re.findall(r"[^\W\d_]+|#", re.sub(r"^id(?=(?:no|nr|num|number|code)$)", "id ", spaced))


def match_name(wanted: str, names: Iterable[str]) -> str | None:
    """Return the name that is `wanted`, or else the only one that is spelled nearly so."""
    names = list(names)
    if wanted in names:
        return wanted
    key = name_key(wanted)
    alike = [name for name in names if name_key(name) == key]
    return alike[0] if len(alike) == 1 else None


def find_column(wanted: str, names: list[str], subject: str) -> str:
    """Return the column that a user means by a name, a position from 1, or "last"."""
    if (name := match_name(wanted, names)) is not None:
        return name
    if wanted in ("last", "-1"):
        return names[-1]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(f"{subject}: the table has no column {wanted!r}. {suggest(wanted, names)}")


def unique_names(raw: Iterable[str]) -> list[str]:
    """Tidy the names, name blank ones by position, and number the repeats."""
    tidied = [tidy(name) or f"column_{position}" for position, name in enumerate(raw, 1)]
    given = set(tidied)
    names: dict[str, None] = {}
    for name in tidied:
        unique, number = name, 1
        while unique in names or (number > 1 and unique in given):
            number += 1
            unique = f"{name}_{number}"
        names[unique] = None
    return list(names)
