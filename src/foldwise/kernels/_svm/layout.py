"""The arrays that the solver works on, and how much memory they may take."""

import threading
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from foldwise.kernels._svm.lanes import WIDTH

# An array in Python, and a flat pointer after `pointers.borrow`.
Buffer: TypeAlias = Any

# For each thread: the kernel rows that are cut down to the active variables.
GATHERED_BYTES = 8 * 2**20

CANDIDATE = np.dtype(
    [(name, np.int64) for name in ("kind", "degree", "shrinking", "max_iter")]
    + [(name, np.float64) for name in ("gamma", "coef0", "C", "epsilon", "tol")]
    # Neighbours with one `matrix` have the same kernel; with one `chain`, only C grows.
    + [("matrix", np.int64), ("chain", np.int64)]
)

# Two classes, as two spans of the rows sorted by class. A regression has an empty second span.
# A candidate's coefficients for this pair begin at `slot`.
PAIR = np.dtype(
    [(name, np.int64) for name in ("first", "first_start", "first_size")]
    + [(name, np.int64) for name in ("second", "second_start", "size", "slot")]
)

OUTCOME = np.dtype(
    [("intercept", np.float64)]
    + [(name, np.int64) for name in ("iterations", "timed_out", "reused")]
)

_STATE = np.dtype(
    # The job in hand, and the work left before control returns to Python.
    [(name, np.int64) for name in ("job", "started", "fuel")]
    # The solver's progress on it.
    + [(name, np.int64) for name in ("size", "active", "iterations", "countdown")]
    + [(name, np.int64) for name in ("in_order", "near_end", "met_bound", "timed_out")]
    # Whose rows the store holds, and how full it is.
    + [(name, np.int64) for name in ("matrix", "pair", "stride", "slots", "filled", "clock")]
    + [(name, np.int64) for name in ("gathered_from", "gathered_to")]
    # How many rows were computed, and how many of their entries by libsvm's slow formula.
    + [(name, np.int64) for name in ("rows_computed", "entries_redone")]
)


class Variables(NamedTuple):
    """The dual variables, by position: shrinking moves the idle ones to the end."""

    alpha: Buffer  # between 0 and `bound`; the model's coefficient is ``sign * alpha``
    sign: Buffer
    bound: Buffer
    score: Buffer  # how fast the objective improves as the coefficient rises
    first_score: Buffer
    rise: Buffer  # 0 if the coefficient may rise, else -inf: added to the score, it masks it
    fall: Buffer  # 0 if it may fall, else +inf
    diagonal: Buffer
    row: Buffer  # which of the pair's rows; in a regression each row has two variables
    capped: Buffer  # by row: the part of the score that is due to variables at their bound
    rebuilt: Buffer  # scratch, by row
    state: Any


class Store(NamedTuple):
    """The kernel rows computed so far, for one kernel on one pair of classes."""

    values: Buffer
    capacity: int
    slot_of: Buffer  # by row; -1 if absent
    row_in: Buffer  # by slot
    last_used: Buffer  # by slot
    gathered: Buffer
    gathered_capacity: int
    gathered_at: Buffer  # by row; stale if below ``state.gathered_from``
    products: Buffer  # scratch, by training row
    features: Buffer  # scratch, by column
    state: Any


def aligned(size: int, dtype: type) -> Buffer:
    """Return an uninitialised array that starts on a cache line."""
    spare = np.empty(size + 16, dtype)  # type: ignore[var-annotated]
    start = -spare.ctypes.data % 64 // spare.itemsize
    return spare[start : start + size]


def padded(size: int, multiple: int = WIDTH) -> int:
    """Round `size` up."""
    return -(-size // multiple) * multiple


class Desk(threading.local):
    """Each thread's `row_bytes` of memory for kernel rows, kept from one fold to the next.

    Having the system clear fresh pages takes about as long as filling them with kernel values.
    """

    def __init__(self, row_bytes: int) -> None:
        self._row_bytes = row_bytes
        self._values = np.empty(0, np.float32)
        self._owner: object = None

    def workspace(self, owner: object, pair_size: int, shape: Any) -> tuple[Variables, Store]:
        """Return this thread's workspace; its rows are kept for as long as `owner` is the same."""
        if owner is not self._owner:
            stride = padded(pair_size) + WIDTH
            capacity = max(2 * stride, min(pair_size * stride, self._row_bytes // 4))
            if len(self._values) < capacity:
                # With room for a slightly larger fold. Only the pages in use are committed.
                self._values = aligned(capacity + capacity // 16, np.float32)
            self._workspace = new_workspace(self._values[:capacity], pair_size, *shape)
            self._owner = owner
        return self._workspace


def new_workspace(
    values: Buffer, pair_size: int, n_rows: int, n_features: int
) -> tuple[Variables, Store]:
    """Allocate what one thread needs besides `values`, the room for whole rows."""
    state = np.zeros((), _STATE)
    state["matrix"] = -1
    length = 2 * (padded(pair_size) + WIDTH)
    table = aligned(10 * length, np.float64).reshape(10, length)
    table[:] = 0.0
    variables = Variables._make([*table[:8], np.zeros(length, np.int64), *table[8:], state])
    gathered_capacity = max(4 * length, min((pair_size + 2) * length, GATHERED_BYTES // 4))
    slot_of, row_in, last_used, gathered_at = np.full((4, pair_size), -1, np.int64)
    return variables, Store(
        values=values,
        capacity=len(values),
        slot_of=slot_of,
        row_in=row_in,
        last_used=last_used,
        gathered=aligned(gathered_capacity, np.float32),
        gathered_capacity=gathered_capacity,
        gathered_at=gathered_at,
        products=np.zeros(n_rows + 8 * WIDTH),
        features=np.empty(n_features, np.int64),
        state=state,
    )
