"""Tells whole numbers that are codes, such as a store's, from those that measure something."""

import numpy as np
import pandas as pd

from foldwise._utils.typing import FloatArray, IntArray
from foldwise.study._problem.association import group_means
from foldwise.tables._kinds import is_named_id
from foldwise.tables._names import TIME_WORDS, words

_MIN_VALUES, _MIN_ROWS_EACH = 6, 5


def is_numeric_code(values: pd.Series, outcome: FloatArray) -> bool:
    """Tell whether the target depends on the value, yet neighbouring values are no more alike."""
    numbers = values.to_numpy()
    known = ~np.isnan(numbers)
    levels, codes = np.unique(numbers[known], return_inverse=True)
    if not _MIN_VALUES <= len(levels) <= len(codes) / _MIN_ROWS_EACH or (levels % 1).any():
        return False
    name = str(values.name)
    if TIME_WORDS & set(words(name)):
        return False
    # Among a few subjects an age is as irregular, so the numbers must look like codes too.
    is_numbering = levels[0] in (0, 1) and levels[-1] <= 1.25 * len(levels)
    has_fixed_width = levels[0] >= 100 and len(f"{levels[0]:.0f}") == len(f"{levels[-1]:.0f}")
    could_be = is_numbering or has_fixed_width or is_named_id(name)
    return could_be and _is_irregular(codes, outcome[known])


def _is_irregular(codes: IntArray, outcome: FloatArray) -> bool:
    means, sizes = group_means(codes, outcome)
    noise = ((outcome - means[codes]) ** 2).sum() / (len(codes) - len(sizes))
    total = outcome.var(axis=0).sum()
    between = total - noise
    if between < 0.1 * total or np.median(sizes) < sizes.mean() / 2:
        return False
    # For values in no order, a step between neighbours has twice the variance between values.
    errors = 1 / sizes[1:] + 1 / sizes[:-1]
    steps = (np.diff(means, axis=0) ** 2).sum(axis=1)
    is_beyond_noise = np.mean(steps / errors) > 5 * noise
    is_rough = np.average(steps - noise * errors, weights=1 / errors) > 1.2 * between
    centred = codes - codes.mean()
    along_line = ((centred @ outcome / len(codes)) ** 2).sum() / centred.var()
    return bool(is_beyond_noise and is_rough and along_line < between / 2)
