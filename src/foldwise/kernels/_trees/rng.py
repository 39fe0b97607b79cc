"""The random numbers that scikit-learn draws for a tree.

NumPy's Mersenne Twister draws the bootstrap sample and seeds a xorshift generator, which then
draws the columns and the thresholds of random splits.
"""

import numpy as np

from foldwise.kernels._jit import helper, inlined
from foldwise.kernels._trees.intrinsics import bit_length
from foldwise.kernels._trees.layout import Pointer, State, Work

TWISTER_WORDS = 624
_LAG = 397
_WORD = 0xFFFFFFFF
_LARGEST = 0x7FFFFFFF


@helper
def start_streams(work: Work, state: State, seed: int) -> None:
    """Seed the column draws and, if asked, count a bootstrap sample into ``work.weights``.

    Both start from the same seed, so one pass over the twister's output serves the two.
    """
    twister, weights, n_rows = work.twister, work.weights, state.n_rows
    for at in range(TWISTER_WORDS):
        twister[at] = seed
        seed = (1812433253 * (seed ^ seed >> 30) + at + 1) & _WORD
    n_left = state.n_draws
    if n_left:
        for row in range(n_rows):
            weights[row] = 0.0
    # NumPy draws below a bound by masking words, and rejecting those that are still too large.
    mask = (1 << bit_length(n_rows - 1)) - 1
    random = _LARGEST
    while n_left or random == _LARGEST:
        _twist(twister)
        for at in range(TWISTER_WORDS):
            word = _temper(twister[at])
            if random == _LARGEST:
                random = word & _LARGEST
            if n_left:
                row = word & mask
                # The array has room for the rejects, which spares a branch.
                weights[row] += 1.0
                n_left -= row < n_rows
    state.random = max(random, 1)


@inlined
def _twist(words: Pointer) -> None:
    last = TWISTER_WORDS - 1
    for at in range(TWISTER_WORDS - _LAG):
        words[at] = words[at + _LAG] ^ _blend(words[at], words[at + 1])
    for at in range(TWISTER_WORDS - _LAG, last):
        words[at] = words[at + _LAG - TWISTER_WORDS] ^ _blend(words[at], words[at + 1])
    words[last] = words[_LAG - 1] ^ _blend(words[last], words[0])


@inlined
def _blend(word: int, following: int) -> int:
    joined = word & 0x80000000 | following & _LARGEST
    return joined >> 1 ^ (joined & 1) * 0x9908B0DF


@inlined
def _temper(word: int) -> int:
    word ^= word >> 11
    word ^= word << 7 & 0x9D2C5680
    word ^= word << 15 & 0xEFC60000
    return word ^ word >> 18


@inlined
def draw_below(state: State, bound: int) -> int:
    """Return the xorshift generator's next number, reduced to ``range(bound)``."""
    return int(np.int64(np.uint32(_draw(state)) % np.uint32(bound)))


@inlined
def draw_between(state: State, low: float, high: float) -> float:
    """Return the xorshift generator's next number, scaled to lie from `low` to `high`."""
    return (high - low) * _draw(state) / _LARGEST + low


@inlined
def _draw(state: State) -> int:
    word = state.random
    word ^= word << 13 & _WORD
    word ^= word >> 17
    word ^= word << 5 & _WORD
    state.random = word
    return int(word & _LARGEST)
