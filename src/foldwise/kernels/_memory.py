"""Arrays that suit SIMD code."""

import numpy as np

from foldwise._utils.typing import Array

# The doubles in a SIMD vector.
WIDTH = 8


def aligned_empty(size: int, dtype: type[np.generic]) -> Array:
    """Return an uninitialised array that starts on a cache line."""
    spare = np.empty(size + 16, dtype)
    start = -spare.ctypes.data % 64 // spare.itemsize
    return spare[start : start + size]


def round_up(size: int, multiple: int = WIDTH) -> int:
    """Return the least multiple that is at least `size`."""
    return -(-size // multiple) * multiple
