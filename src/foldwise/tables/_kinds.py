"""What a column is to a model: a number, category, date, text, identifier or constant."""

import numpy as np
import pandas as pd

from foldwise._utils.typing import Array
from foldwise.tables._names import words

_ID_WORDS = frozenset({"id", "uuid", "guid", "identifier", "key", "index", "idx", "rowid"})
_CODE_WORDS = frozenset({"code", "zip", "zipcode", "postcode", "postalcode", "plz", "fips"})
_COUNTER_WORDS = frozenset({"no", "nr", "num", "number", "#", "row", "serial", "unnamed", "code"})


def find_kind(values: pd.Series, present: Array, distinct: int) -> str:
    """Return the kind of a parsed column, given the values that are not missing."""
    name, storage = (
        str(values.name),
        {"O": "category", "f": "number"}.get(values.dtype.kind, "date"),
    )
    if distinct <= 1:
        # One value with many blanks is a checkbox, which is informative; with few, a constant.
        is_checkbox = distinct == 1 and len(values) - len(present) >= max(0.05 * len(values), 2)
        return storage if is_checkbox else "constant"
    if storage == "category":
        return _label_kind(name, present, distinct)
    if storage == "date" or (present % 1 != 0).any():
        return storage
    if _numbers_identify(name, present, distinct, len(values)):
        return "identifier"
    return "category" if _CODE_WORDS & set(words(name)[-1:]) and present.min() >= 0 else "number"


def is_row_names(values: pd.Series, distinct: int) -> bool:
    """Tell whether an unnamed first column names the rows, as R and pandas write it."""
    is_whole = values.dtype.kind == "f" and not (values % 1).any()
    return distinct == len(values) > 2 and (is_whole or values.dtype == object)


def is_named_id(name: str) -> bool:
    """Tell whether a name says that its column identifies something."""
    parts = words(name)
    if len(parts) == 1 and parts[0] in _ID_WORDS:
        return True
    # A heat index is a measurement, and a musical key a category.
    return bool(parts) and bool({parts[0], parts[-1]} & (_ID_WORDS - {"index", "key"}))


def _label_kind(name: str, present: Array, distinct: int) -> str:
    share = distinct / len(present)
    sample = pd.unique(present)[:1000]
    length = np.mean([len(text.split()) for text in sample])
    # Chinese, Japanese and Thai put no spaces between words.
    unspaced = np.mean([sum(ord(letter) >= 0xE00 for letter in text) for text in sample]) >= 8
    if distinct > 20 and (((length >= 3 or unspaced) and share > 0.3) or length >= 8):
        return "text"
    if share > 0.5 and is_named_id(name):
        return "identifier"
    if share > 0.9 and distinct >= 10:
        return "text" if length >= 3 else "identifier"
    return "category"


def _numbers_identify(name: str, present: Array, distinct: int, n_rows: int) -> bool:
    if distinct < 5:
        return False
    share = distinct / len(present)
    if is_named_id(name) and share > 0.5:
        return True
    steps = np.diff(present)
    parts = words(name)
    named = bool(parts) and (parts[-1] in _COUNTER_WORDS or "".join(parts).endswith("id"))
    if named and (np.mean(steps == 1) > 0.8 or (share > 0.95 and distinct >= 50)):
        return True
    if share < 1 or len(present) < n_rows:
        return False
    # Measurements collide long before they fill their range, and are seldom strictly sorted.
    fills_range = present.max() - present.min() < (1.5 if n_rows >= 30 else 1) * n_rows
    return bool(fills_range or (n_rows >= 100 and (steps > 0).all() and np.median(steps) <= 10))
