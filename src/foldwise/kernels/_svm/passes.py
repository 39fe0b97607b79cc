"""The loops over all active variables, where the solver spends its time.

They run in whole vectors. Positions past the active ones are barred from rising and falling,
so they are never chosen, and their scores are rebuilt before they are read again.
"""

import math

from foldwise.kernels._jit import helper, inlined
from foldwise.kernels._svm.lanes import (
    WIDTH,
    Lanes,
    lane_numbers,
    larger,
    largest,
    load,
    spread,
    store,
    where,
)
from foldwise.kernels._svm.layout import Buffer, Variables

# Stands in for a curvature that is not positive.
FLAT = 1e-12


@inlined
def _last_best(values: Lanes, positions: Lanes) -> tuple[int, float]:
    """Combine each lane's best. As within a lane, the last position wins a tie."""
    best = largest(values)
    return int(largest(where(values >= best, positions, 0.0))), best


@inlined
def update_scores(
    variables: Variables, row_i: Buffer, change_i: float, row_j: Buffer, change_j: float
) -> tuple[int, float]:
    """Account for two changed coefficients; return the best variable to raise, and its score."""
    best, best_at, here = spread(-math.inf), spread(0.0), lane_numbers()
    at, active = 0, variables.state.active
    while at < active:
        change = load(row_i, at) * change_i + load(row_j, at) * change_j
        score = load(variables.score, at) - change
        store(variables.score, at, score)
        score = score + load(variables.rise, at)
        best_at = where(score >= best, here, best_at)
        best = larger(score, best)
        here = here + float(WIDTH)
        at += WIDTH
    return _last_best(best, best_at)


@inlined
def best_partner(variables: Variables, i: int, top: float, row_i: Buffer) -> tuple[int, float]:
    """Return the variable to lower against `i` for the greatest gain, and the widest score gap."""
    best, best_at, here = spread(0.0), spread(0.0), lane_numbers()
    widest = spread(-math.inf)
    at, active, diagonal = 0, variables.state.active, variables.diagonal[i]
    while at < active:
        gap = top - (load(variables.score, at) + load(variables.fall, at))
        widest = larger(gap, widest)
        curvature = (load(variables.diagonal, at) + diagonal) - load(row_i, at) * 2.0
        gain = where(gap > 0.0, gap * gap / where(curvature > 0.0, curvature, FLAT), -1.0)
        best_at = where(gain >= best, here, best_at)
        best = larger(gain, best)
        here = here + float(WIDTH)
        at += WIDTH
    return _last_best(best, best_at)[0], largest(widest)


@helper
def subtract_row(totals: Buffer, row: Buffer, coefficient: float, size: int) -> None:
    """Do ``totals[:size] -= coefficient * row[:size]``."""
    for at in range(0, size, WIDTH):
        store(totals, at, load(totals, at) - load(row, at) * coefficient)


@helper
def extremes(variables: Variables) -> tuple[int, float, float]:
    """Return the best variable to raise, its score, and the least score of any that may fall."""
    best, best_at, here = spread(-math.inf), spread(0.0), lane_numbers()
    worst = spread(-math.inf)
    for at in range(0, variables.state.active, WIDTH):
        score = load(variables.score, at)
        rising = score + load(variables.rise, at)
        best_at = where(rising >= best, here, best_at)
        best = larger(rising, best)
        worst = larger(0.0 - (score + load(variables.fall, at)), worst)
        here = here + float(WIDTH)
    i, top = _last_best(best, best_at)
    return i, top, -largest(worst)
