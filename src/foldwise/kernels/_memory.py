"""The sizes and the alignment of the arrays that kernels work on."""

import numpy as np

from foldwise._utils.typing import Array

# The doubles in a SIMD vector.
WIDTH = 8
# Rows that are multiplied or compared with another row together.
PANEL = 4 * WIDTH
# The state of a Mersenne Twister, which takes one more word for its position.
TWISTER_WORDS = 624


def aligned_empty(size: int, dtype: type[np.generic]) -> Array:
    """Return an uninitialised array that starts on a cache line."""
    spare = np.empty(size + 16, dtype)
    start = -spare.ctypes.data % 64 // spare.itemsize
    return spare[start : start + size]


def round_up(size: int, multiple: int = WIDTH) -> int:
    """Return the least multiple that is at least `size`."""
    return -(-size // multiple) * multiple


def as_panels(X: Array) -> Array:
    """Return the rows in panels of `PANEL`, each one transposed, and the last padded with zeros."""
    n_rows, n_features = X.shape
    flat = aligned_empty(round_up(n_rows, PANEL) * n_features, np.float64)
    panels = flat.reshape(-1, n_features, PANEL).transpose(0, 2, 1)
    whole, rest = divmod(n_rows, PANEL)
    panels[:whole] = X[: n_rows - rest].reshape(whole, PANEL, n_features)
    panels[whole:] = 0.0
    panels[whole:, :rest] = X[n_rows - rest :]
    return flat
