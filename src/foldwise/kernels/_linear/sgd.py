"""Stochastic gradient descent for eight models at once, one in each SIMD lane.

Models with one seed visit the rows in the same order, so one pass serves them all. Each lane takes
the steps of ``sklearn.linear_model._sgd_fast._plain_sgd64``.
"""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from foldwise._utils.typing import FloatArray, MatrixLike, Params
from foldwise.kernels._entries import Doubles, Entry, Int32s, Int64s, record_dtype
from foldwise.kernels._memory import WIDTH, aligned_empty

LOSSES = (
    *("hinge", "perceptron", "squared_hinge", "modified_huber", "log_loss"),
    *("squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"),
)
HINGE, PERCEPTRON, SQUARED_HINGE, MODIFIED_HUBER, LOG_LOSS = range(5)
SQUARED_ERROR, HUBER, EPSILON_INSENSITIVE = range(5, 8)
SCHEDULES = ("constant", "optimal", "invscaling", "adaptive")
CONSTANT, OPTIMAL, INVSCALING, ADAPTIVE = range(4)

# Values visited between checks for cancellation: by a rough estimate, a twentieth of a second.
VALUES_PER_CALL = 30_000_000
_STATE = record_dtype(rand_r_state=int, n_epochs=int, n_lanes=int, has_l1=int)


class SgdRows(NamedTuple):
    """Rows in compressed form. Dense ones have no `starts`, and share one list of `columns`."""

    values: Doubles
    columns: Int32s
    starts: Int64s
    n_rows: int
    n_features: int
    is_compressed: bool
    was_sparse: bool  # If so, scikit-learn's norms and L1 steps cover the row's own columns alone.


class SgdSettings(NamedTuple):
    """What the lanes have in common. `loss` and `schedule` index `LOSSES` and `SCHEDULES`."""

    loss: int
    schedule: int
    epsilon: float
    power_t: float
    intercept_rate: float  # The factor on the intercept's steps; zero for no intercept.
    shuffle: bool


class SgdLanes(NamedTuple):
    """One number for each model. The first seven are its settings."""

    alpha: Doubles
    penalty: Doubles  # `alpha`, or zero if there is no penalty.
    l1_ratio: Doubles
    eta: Doubles
    tol: Doubles
    patience: Doubles
    t_offset: Doubles  # Of the optimal schedule.
    scale: Doubles  # The coefficients are kept divided by this.
    best_objective: Doubles
    objective: Doubles
    intercept: Doubles
    squared_norm: Doubles
    l1_norm: Doubles
    l1_total: Doubles  # What the L1 penalty could have taken from a coefficient so far.
    n_without_gain: Doubles
    finished: Doubles
    scratch: Doubles
    more_scratch: Doubles


class SgdArrays(NamedTuple):
    """The targets, the order of the rows, and the coefficients by feature and lane."""

    y: Doubles
    row_weights: Doubles
    order: Int32s
    next_order: Int32s
    permutation: Int32s  # Each epoch shuffles from the same seed, so by the same moves.
    coef: Doubles
    l1_taken: Doubles  # What the L1 penalty has taken from each coefficient.
    state: Annotated[Any, _STATE]


run_sgd = Entry("sgd.run_epochs", SgdRows, SgdSettings, SgdLanes, SgdArrays, int)
compress = Entry("sgd.compress", Doubles, SgdRows)


def sgd_rows(X: MatrixLike) -> SgdRows:
    """Return float64 rows, C-ordered or CSR, in the kernel's form. A zero changes no sum."""
    (n_rows, n_features), no_starts = X.shape, np.empty(0, np.int64)
    if not isinstance(X, np.ndarray):
        parts = np.ascontiguousarray(X.data), X.indices.astype(np.int32), X.indptr.astype(np.int64)
        return SgdRows(*parts, n_rows, n_features, True, True)
    n_values = np.count_nonzero(X != 0)
    if 2 * n_values > X.size:
        return SgdRows(
            X, np.arange(n_features, dtype=np.int32), no_starts, n_rows, n_features, False, False
        )
    parts = np.empty(n_values + 1), np.empty(n_values + 1, np.int32), np.zeros(n_rows + 1, np.int64)
    rows = SgdRows(*parts, n_rows, n_features, True, False)
    compress(X, rows)
    return rows


class SgdRun:
    """Up to eight binary or regression fits on the same rows.

    Parameters
    ----------
    models : sequence of mapping
        The parameters of each lane's estimator.
    seed : int
        The one that ``_plain_sgd`` is given.
    """

    def __init__(
        self,
        rows: SgdRows,
        y: FloatArray,
        row_weights: FloatArray,
        settings: SgdSettings,
        models: Sequence[Params],
        seed: int,
    ) -> None:
        table = aligned_empty(len(SgdLanes._fields) * WIDTH, np.float64).reshape(-1, WIDTH)
        table[:] = 0.0
        table[:7] = np.array([_lane_settings(params) for params in models]).T.take(
            range(WIDTH), 1, mode="clip"
        )
        self._lanes = lanes = SgdLanes(*table)
        lanes.scale[:], lanes.best_objective[:] = 1.0, np.inf
        coefs = aligned_empty(2 * rows.n_features * WIDTH, np.float64).reshape(2, -1, WIDTH)
        coefs[:] = 0.0
        self._state = np.array((max(seed, 1), 0, len(models), lanes.l1_ratio.any()), _STATE)
        orders = np.tile(np.arange(rows.n_rows, dtype=np.int32), (3, 1))
        self._arrays = SgdArrays._make([y, row_weights, *orders, *coefs, self._state])
        self._rows, self._settings = rows, settings
        self._finished: dict[int, tuple[FloatArray, float, int]] = {}

    def advance(
        self, lane: int, max_iter: int, check: Callable[[], None]
    ) -> tuple[FloatArray, float, int]:
        """Return a lane's coefficients, intercept and epochs. Ask in the order of `max_iter`."""
        rows, state = self._rows, self._state
        epochs_per_call = 1 + VALUES_PER_CALL // (rows.n_rows * 30 + rows.values.size)
        while lane not in self._finished and state["n_epochs"] < max_iter:
            check()
            run_sgd(
                rows,
                self._settings,
                self._lanes,
                self._arrays,
                min(max_iter, state["n_epochs"] + epochs_per_call),
            )
            for each in set(np.flatnonzero(self._lanes.finished).tolist()) - self._finished.keys():
                self._finished[each] = self._current(each)
        return self._finished.get(lane) or self._current(lane)

    def _current(self, lane: int) -> tuple[FloatArray, float, int]:
        with np.errstate(all="ignore"):
            coef = self._arrays.coef[:, lane] * self._lanes.scale[lane]
        return coef, self._lanes.intercept[lane], int(self._state["n_epochs"])


def _lane_settings(params: Params) -> tuple[float, ...]:
    alpha, penalty = float(params["alpha"]), params["penalty"]
    l1_ratio = {"l1": 1.0, "elasticnet": params["l1_ratio"]}.get(penalty, 0.0)
    tol = -np.inf if params["tol"] is None else params["tol"]
    # Bottou's heuristic: the first step is the size of a typical coefficient.
    t_offset = 1.0 / (math.sqrt(1.0 / math.sqrt(alpha)) * alpha) if alpha else 0.0
    return (
        alpha,
        alpha * bool(penalty),
        l1_ratio,
        params["eta0"],
        tol,
        params["n_iter_no_change"],
        t_offset,
    )
