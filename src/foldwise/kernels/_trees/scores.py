"""Quick scores for every split of a sorted column, updated row by row whatever the classes.

Each function fills ``work.scores`` with the scores' bits, and returns the greatest (see `_note`).
"""

from foldwise.kernels._jit import inlined
from foldwise.kernels._trees.intrinsics import float_bits
from foldwise.kernels._trees.layout import MAX_ROWS, PAYLOAD, State, Work, unpack


@inlined
def score_gini(work: Work, state: State, first: int, stop: int) -> int:
    """Score each split by the sum, over its sides, of squared class counts over weight."""
    left, counts, weight = work.left_counts, work.counts, state.weight
    left_squares, right_squares = 0, int(state.squares)
    left_weight = top = 0
    for at in range(stop):
        label, moved = unpack(work.entries[at])
        before = left[label]
        left[label] = before + moved
        growth = moved * (2 * before + moved)
        left_squares += growth
        right_squares += growth - 2 * moved * counts[label]
        left_weight += moved
        rest = weight - left_weight
        score = (left_squares * rest + right_squares * float(left_weight)) / (left_weight * rest)
        top = max(top, _note(work, at, first, score))
    return top


@inlined
def score_entropy(work: Work, state: State, first: int, stop: int) -> int:
    """Score each split by its gain in information, from a table of x log x."""
    left, counts, table, weight = work.left_counts, work.counts, work.x_log_x, int(state.weight)
    by_class = table[weight] + weight  # The constant keeps the scores positive.
    left_weight = top = 0
    for at in range(stop):
        label, moved = unpack(work.entries[at])
        before, rest = left[label], counts[label] - left[label]
        left[label] = before + moved
        by_class += (table[before + moved] - table[before]) + (table[rest - moved] - table[rest])
        left_weight += moved
        score = by_class - (table[left_weight] + table[weight - left_weight])
        top = max(top, _note(work, at, first, score))
    return top


@inlined
def _note(work: Work, at: int, first: int, score: float) -> int:
    """Store the score of the split after an entry, or zero if there is no such split.

    Return it with `at` in place of its last digits, so that one maximum finds both.
    """
    exists = ((work.entries[at] ^ work.entries[at + 1]) > PAYLOAD) & (at >= first)
    bits: int = float_bits(score) * exists
    work.scores[at] = bits
    return bits & ~MAX_ROWS | at
