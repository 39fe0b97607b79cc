"""Refuses a booster's validation set that holds rows on which it is then tested."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import scipy.sparse

from foldwise._engine import Data
from foldwise._utils.typing import IntArray, MatrixLike

_KEYWORDS = ("eval_set", "eval_X", "X_val")


def refuse_test_rows_in_validation(data: Data, tested: IntArray) -> None:
    """Raise if a validation set among the fit parameters holds any of these rows."""
    for key, value in data.fit_params.items():
        if key.rpartition("__")[2] not in _KEYWORDS or value is None:
            continue
        rows = _row_keys(data.X)
        for X in _matrices(key, value):
            if _overlaps(_row_keys(X), [rows[i] for i in np.unique(tested)] if rows else []):
                raise ValueError(
                    f"{key} holds rows of X, or cannot be told apart from them. The booster would "
                    "stop on the rows that test it, and the score would be too good. Leave it out, "
                    "and use foldwise.EarlyStopping(booster), which holds out rows in each fold."
                )


def _matrices(key: str, value: Any) -> Iterator[MatrixLike]:
    if not key.endswith("eval_set"):
        yield from value if isinstance(value, tuple) else [value]
        return
    for pair in value if isinstance(value, list) else [value]:
        yield pair[0] if isinstance(pair, tuple | list) else pair


def _overlaps(validation: list[Hashable], tested: list[Hashable]) -> bool:
    """Tell whether more rows match than chance explains, as the repeats within `tested` show it."""
    if not (validation and tested):
        return True
    counts = Counter(tested)
    matched = np.mean([row in counts for row in validation])
    by_chance = np.mean([counts[row] > 1 for row in tested])
    error = np.sqrt(by_chance * (1 - by_chance) * (1 / len(validation) + 2 / len(tested)))
    return bool(matched == 1 or matched > by_chance + 3 * error)


def _row_keys(X: MatrixLike) -> list[Hashable]:
    """Return a key for each row; nothing if the rows cannot be read."""
    if scipy.sparse.issparse(X):
        rows = scipy.sparse.lil_array(X, dtype=np.float32)
        return list(zip(map(tuple, rows.rows), map(tuple, rows.data), strict=True))
    values = np.asarray(X)
    if values.dtype.kind in "biuf":
        return [row.tobytes() for row in values.astype(np.float32)]
    return list(map(repr, values.tolist())) if values.ndim else []
