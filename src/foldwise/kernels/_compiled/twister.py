"""The Mersenne Twister (MT19937) of NumPy's ``RandomState`` and of C++.

Its state is `TWISTER_WORDS` words and, for `next_word`, the position of the next one after them.
"""

from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.xorshift import LARGEST, WORD
from foldwise.kernels._entries import Pointer
from foldwise.kernels._memory import TWISTER_WORDS

_LAG = 397


@inlined
def seed_twister(words: Pointer, seed: int) -> None:
    """Fill the state from a 32-bit seed."""
    for i in range(TWISTER_WORDS):
        words[i] = seed
        seed = (1812433253 * (seed ^ seed >> 30) + i + 1) & WORD
    words[TWISTER_WORDS] = TWISTER_WORDS


@helper
def next_word(words: Pointer) -> int:
    """Return the next 32 random bits."""
    if words[TWISTER_WORDS] == TWISTER_WORDS:
        twist(words)
        words[TWISTER_WORDS] = 0
    words[TWISTER_WORDS] += 1
    return temper(words[words[TWISTER_WORDS] - 1])


@inlined
def next_below(words: Pointer, bound: int) -> int:
    """Return an integer in ``range(bound)``, up to 2**31, by the method of Lemire (2019)."""
    product = next_word(words) * bound
    while product & WORD < bound and product & WORD < (1 << 32) % bound:
        product = next_word(words) * bound
    return product >> 32


@inlined
def twist(words: Pointer) -> None:
    """Replace all the words by the next ones."""
    last = TWISTER_WORDS - 1
    for i in range(TWISTER_WORDS - _LAG):
        words[i] = words[i + _LAG] ^ _blend(words[i], words[i + 1])
    for i in range(TWISTER_WORDS - _LAG, last):
        words[i] = words[i + _LAG - TWISTER_WORDS] ^ _blend(words[i], words[i + 1])
    words[last] = words[_LAG - 1] ^ _blend(words[last], words[0])


@inlined
def _blend(word: int, following: int) -> int:
    joined = word & 0x80000000 | following & LARGEST
    return joined >> 1 ^ (joined & 1) * 0x9908B0DF


@inlined
def temper(word: int) -> int:
    """Return the output for a word of the state."""
    word ^= word >> 11
    word ^= word << 7 & 0x9D2C5680
    word ^= word << 15 & 0xEFC60000
    return word ^ word >> 18
