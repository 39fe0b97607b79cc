"""The records and arrays that the solver works on, and how much memory they may take."""

import threading
from typing import Annotated, Any, NamedTuple

import numpy as np

from foldwise._utils.typing import Array
from foldwise.kernels._entries import Doubles, Int64s, Singles
from foldwise.kernels._memory import WIDTH, aligned_empty, round_up

# Each thread's memory for rows of the kernel matrix that are cut down to the active set.
GATHERED_BYTES = 8 * 2**20

# libsvm's ``svm_parameter``, and two numbers that say what a candidate shares with others.
CANDIDATE = np.dtype(
    [(name, np.int64) for name in ("kernel_type", "degree", "shrinking", "max_iter")]
    + [(name, np.float64) for name in ("gamma", "coef0", "C", "epsilon", "tol")]
    # Candidates with one `matrix` have the same kernel function; with one `path`, only C differs.
    + [("matrix", np.int64), ("path", np.int64)]
)

# Two classes, as two spans of the rows sorted by class. A regression has an empty second span.
# A candidate's coefficients for this pair begin at `coef_start`.
PAIR = np.dtype(
    [(name, np.int64) for name in ("first", "first_start", "first_size")]
    + [(name, np.int64) for name in ("second", "second_start", "size", "coef_start")]
)

# libsvm's ``SolutionInfo``. `reused` is set if the solution for a smaller C was taken over.
OUTCOME = np.dtype(
    [("intercept", np.float64)]
    + [(name, np.int64) for name in ("iterations", "timed_out", "reused")]
)

_STATE = np.dtype(
    # The current subproblem, and the work left before control returns to Python. The unit of
    # work is one variable passed over; what each operation is charged is a rough estimate.
    [(name, np.int64) for name in ("subproblem", "started", "work_budget")]
    # The solver's progress. `counter` is the number of iterations until it next shrinks.
    + [(name, np.int64) for name in ("size", "active_size", "iterations", "counter")]
    # `in_order` is set for as long as each variable's position is also its row.
    + [(name, np.int64) for name in ("in_order", "unshrunk", "reached_bound", "timed_out")]
    # Which kernel matrix the cache holds, and how full it is.
    + [(name, np.int64) for name in ("matrix", "pair", "stride", "slots", "filled", "clock")]
    + [(name, np.int64) for name in ("gathered_from", "gathered_to")]
    # How many rows were computed, and how many of their entries again by the exact formula.
    + [(name, np.int64) for name in ("rows_computed", "entries_recomputed")]
)


class Variables(NamedTuple):
    """The dual variables by position, as in libsvm's ``Solver``; shrunk ones come last."""

    alpha: Doubles  # between 0 and `C`; the model's coefficient is ``y * alpha``
    y: Doubles
    C: Doubles
    gradient: Doubles  # of the maximised objective by the coefficient: libsvm's ``-y * G``
    linear_term: Doubles  # the gradient where every alpha is zero: libsvm's ``-y * p``
    up_mask: Doubles  # added to the gradient: 0 if the coefficient may rise (I_up), else -inf
    low_mask: Doubles  # 0 if it may fall (I_low), else +inf
    diagonal: Doubles  # libsvm's ``QD``
    row: Int64s  # which of the pair's rows; in a regression each row has two variables
    gradient_bar: Doubles  # by row: the part due to variables at C, libsvm's ``-y * G_bar``
    reconstructed: Doubles  # scratch, by row
    state: Annotated[Any, _STATE]


class KernelCache(NamedTuple):
    """The rows computed so far of one kernel matrix on one pair of classes: libsvm's ``Cache``."""

    values: Singles  # slots of ``state.stride`` floats, each for one whole row
    capacity: int
    slot_of: Int64s  # by row; -1 if absent
    row_in: Int64s  # by slot
    last_used: Int64s  # by slot
    gathered: Singles  # copies of rows, cut down to the active set and in its order
    gathered_capacity: int
    gathered_at: Int64s  # by row; stale if below ``state.gathered_from``
    products: Doubles  # scratch, by training row
    features: Int64s  # scratch, by column
    state: Annotated[Any, _STATE]


class ThreadWorkspace(threading.local):
    """Each thread's solver memory, with `cache_bytes` for rows that is kept from fold to fold.

    Having the system clear fresh pages takes about as long as filling them with values.
    """

    def __init__(self, cache_bytes: int) -> None:
        self._cache_bytes = cache_bytes
        self._values: Array = np.empty(0, np.float32)
        self._owner: object = None

    def get(
        self, owner: object, pair_size: int, shape: tuple[int, int]
    ) -> tuple[Variables, KernelCache]:
        """Return this thread's arrays; cached rows are kept for as long as `owner` is the same."""
        if owner is not self._owner:
            stride = round_up(pair_size) + WIDTH
            capacity = max(2 * stride, min(pair_size * stride, self._cache_bytes // 4))
            if len(self._values) < capacity:
                # With room for a slightly larger fold. Only the pages in use are committed.
                self._values = aligned_empty(capacity + capacity // 16, np.float32)
            self._arrays = _allocate(self._values[:capacity], pair_size, *shape)
            self._owner = owner
        return self._arrays


def _allocate(
    values: Array, pair_size: int, n_rows: int, n_features: int
) -> tuple[Variables, KernelCache]:
    """Allocate what one thread needs besides `values`, the memory for whole rows."""
    state = np.zeros((), _STATE)
    state["matrix"] = -1
    length = 2 * (round_up(pair_size) + WIDTH)
    table = aligned_empty(10 * length, np.float64).reshape(10, length)
    table[:] = 0.0
    variables = Variables._make([*table[:8], np.zeros(length, np.int64), *table[8:], state])
    gathered_capacity = max(4 * length, min((pair_size + 2) * length, GATHERED_BYTES // 4))
    slot_of, row_in, last_used, gathered_at = np.full((4, pair_size), -1, np.int64)
    return variables, KernelCache(
        values=values,
        capacity=len(values),
        slot_of=slot_of,
        row_in=row_in,
        last_used=last_used,
        gathered=aligned_empty(gathered_capacity, np.float32),
        gathered_capacity=gathered_capacity,
        gathered_at=gathered_at,
        products=np.zeros(n_rows + 8 * WIDTH),
        features=np.empty(n_features, np.int64),
        state=state,
    )
