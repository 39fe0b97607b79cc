"""Parses a column of plain numbers in one call of PyArrow, in place of one for each value."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from foldwise._utils.typing import FloatArray
from foldwise.tables._parse.numbers import evident_decimal

_BLANKS = pa.array(["", "NA", "N/A", "?", "null", "NULL"])
_SAMPLE_ROWS = 1000


def read_plain_numbers(cells: pd.Series) -> tuple[FloatArray, str | None] | None:
    """Return the numbers and any decimal mark, or None unless the cells leave no doubt."""
    try:
        texts = pa.array(cells.array, pa.string())
        pc.cast(_without_blanks(texts[:8]), pa.float64())  # Labels fail here, at little cost.
        texts = _without_blanks(texts)
        numbers = pc.cast(texts, pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowException, UnicodeError:
        return None
    if not np.isfinite(numbers).any():
        return None
    if evident_decimal(filter(None, texts[:_SAMPLE_ROWS].to_pylist())):
        return numbers, "."
    # A point may then mark thousands, and padded or long digits may be a code.
    is_doubtful = pc.any(pc.match_substring_regex(texts, r"\.|^0\d{3}|\d{16}")).as_py()
    return None if is_doubtful else (numbers, None)


def _without_blanks(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(texts, _BLANKS), None, texts)
