"""liblinear's solver for a logistic regression with an L1 penalty, on dense columns.

The method is newGLMNET (Yuan, Ho and Lin, 2012): Newton steps, each found by coordinate descent.
Unlike liblinear's, this one has a random generator of its own, so fits can run side by side.
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from foldwise._utils.typing import FloatArray
from foldwise.kernels._entries import Doubles, Entry, Int64s, record_dtype
from foldwise.kernels._memory import TWISTER_WORDS

# Values visited between checks for cancellation: by a rough estimate, a twentieth of a second.
VALUES_PER_CALL = 50_000_000

_STATE = record_dtype(
    n_steps=int,  # Newton steps.
    converged=int,
    budget=int,
    n_without_change=int,  # Steps in a row whose descent moved nothing.
    n_active=int,
    n_passes=int,  # Of the descent that is under way.
    n_descending=int,  # Its active coefficients; -1 between descents.
    first_violation=float,
    last_violation=float,  # The largest at the previous step,
    last_pass_violation=float,  # and in the previous pass.
    pass_tol=float,
)


class L1Problem(NamedTuple):
    """The rows of the first class, and then those of the second, stored by column."""

    columns: Doubles
    n_rows: int
    n_negative: int
    n_features: int
    C: Doubles  # By row.
    tol: float
    max_iter: int


class L1Arrays(NamedTuple):
    """The solver's memory, with liblinear's names for it."""

    coef: Doubles  # w
    trial: Doubles  # wpd
    gradient: Doubles
    diagonal: Doubles  # Hdiag
    negative_sums: Doubles  # xjneg_sum
    odds: Doubles  # exp_wTx
    trial_odds: Doubles  # exp_wTx_new
    slopes: Doubles  # tau
    curvatures: Doubles  # D
    score_change: Doubles  # xTd
    active: Int64s  # index
    twister: Int64s
    state: Annotated[Any, _STATE]


run_l1_logistic = Entry("l1_logistic.run_steps", L1Problem, L1Arrays, int)


def solve_l1_logistic(
    problem: L1Problem, seed: int, check: Callable[[], None]
) -> tuple[FloatArray, int]:
    """Return the coefficients and the number of Newton steps, as ``solve_l1r_lr`` would."""
    state, n_features = np.zeros((), _STATE), problem.n_features
    arrays = L1Arrays._make(
        [
            *np.zeros((5, n_features)),
            *np.ones((5, problem.n_rows)),
            *(np.arange(n_features), np.empty(TWISTER_WORDS + 1, np.int64), state),
        ]
    )
    while not state["converged"] and state["n_steps"] < problem.max_iter:
        check()
        state["budget"] = VALUES_PER_CALL
        run_l1_logistic(problem, arrays, seed)
        seed = -1  # Resume.
    return arrays.coef, int(state["n_steps"])
