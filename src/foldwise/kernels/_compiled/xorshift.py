"""scikit-learn's xorshift generator. Its state is the field ``rand_r_state`` of a record."""

import numpy as np

from foldwise.kernels._compiled.jit import inlined
from foldwise.kernels._entries import Record

WORD, LARGEST = 0xFFFFFFFF, 0x7FFFFFFF


@inlined
def rand_int(state: Record, bound: int) -> int:
    """Return a random integer in ``range(bound)``, as ``_utils.rand_int`` does."""
    return int(np.int64(np.uint32(_draw(state)) % np.uint32(bound)))


@inlined
def rand_uniform(state: Record, low: float, high: float) -> float:
    """Return a random float from `low` to `high`, as ``_utils.rand_uniform`` does."""
    return (high - low) * _draw(state) / LARGEST + low


@inlined
def _draw(state: Record) -> int:
    """Advance the xorshift generator, as ``sklearn.utils._random.our_rand_r`` does."""
    word = state.rand_r_state
    word ^= word << 13 & WORD
    word ^= word >> 17
    word ^= word << 5 & WORD
    state.rand_r_state = word
    return int(word & LARGEST)
