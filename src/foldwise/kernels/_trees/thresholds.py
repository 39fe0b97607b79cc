"""Draws the thresholds of random splits.

Nothing is ever sorted for these, so a column is not ranked. `Columns.ranks` holds *ordinals*
instead: the bits of each value, changed so that they compare as the values do.
"""

import math
from typing import Any

import numpy as np

from foldwise.kernels._jit import inlined
from foldwise.kernels._trees.columns import gather_ranks
from foldwise.kernels._trees.intrinsics import advance
from foldwise.kernels._trees.layout import KEY_SHIFT, TOO_CLOSE, Pointer, State, Work
from foldwise.kernels._trees.ranking import Columns, blank_columns, copy_transposed
from foldwise.kernels._trees.streams import draw_between

# Up to this many rows, vector instructions take longer to start than to finish.
FEW = 16
_MAGNITUDE = 0x7FFFFFFF


def ordinal_columns(X: Any) -> Columns:
    """Prepare the columns of a finite float32 matrix for random splits."""
    ordinals = np.empty(X.shape[::-1], np.int32)
    copy_transposed(X, ordinals.view(np.float32))
    np.bitwise_xor(ordinals, _MAGNITUDE, out=ordinals, where=ordinals < 0)
    return blank_columns(0, X.shape[1])._replace(ranks=ordinals)


@inlined
def draw_threshold(work: Work, state: State, members: Pointer, feature: int) -> tuple[bool, float]:
    """Copy the members' ordinals to ``work.keys``; tell whether they vary, and where to split."""
    if state.size <= FEW:
        least, greatest = _gather_few(work, state, members, feature)
    else:
        least, greatest = gather_ranks(work, state, members, state.size, feature)
    low, high = _value(least), _value(greatest)
    if high <= low + TOO_CLOSE:
        return False, 0.0
    threshold = draw_between(state, np.float64(low), np.float64(high))
    return True, np.float64(low) if threshold == high else threshold


@inlined
def last_on_left(threshold: float) -> int:
    """Return the greatest ordinal whose value is at most the threshold."""
    nearest = np.float32(threshold)
    return _flip(np.int64(np.float32(nearest).view(np.int32))) - int(nearest > threshold)


@inlined
def _gather_few(work: Work, state: State, members: Pointer, feature: int) -> tuple[int, int]:
    """Like `gather_ranks`. The extremes are floats, for which a minimum needs no branch."""
    ordinals = advance(work.ranks, feature * state.n_rows)
    least, greatest = math.inf, -math.inf
    for at in range(state.size):
        ordinal = work.keys[at] = ordinals[members[at] >> KEY_SHIFT]
        least, greatest = min(least, float(ordinal)), max(greatest, float(ordinal))
    return int(least), int(greatest)


@inlined
def _value(ordinal: int) -> Any:
    return np.int32(_flip(ordinal)).view(np.float32)


@inlined
def _flip(bits: Any) -> int:
    """Turn a float's bits into its ordinal, or back."""
    return int(bits ^ (bits >> 31 & _MAGNITUDE))
