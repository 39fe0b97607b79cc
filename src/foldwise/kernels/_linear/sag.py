"""SAG and SAGA for a logistic regression on dense rows, eight features to an instruction.

Schmidt, Le Roux and Bach (2017); Defazio, Bach and Lacoste-Julien (2014).
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from foldwise._utils.typing import FloatArray
from foldwise.kernels._entries import Bytes, Doubles, Entry, record_dtype
from foldwise.kernels._memory import round_up

# Values visited between checks for cancellation: by a rough estimate, a twentieth of a second.
VALUES_PER_CALL = 30_000_000

RUNNING, CONVERGED, FAILED = range(3)
_STATE = record_dtype(rand_r_state=int, n_seen=int, n_epochs=int, status=int)


class SagSettings(NamedTuple):
    """The penalties are per row, as ``sag_solver`` scales them."""

    step_size: float
    l2: float
    l1: float
    tol: float
    is_saga: bool
    fit_intercept: bool


class SagArrays(NamedTuple):
    """The rows, and the solver's memory. What is by feature is padded to `stride` with zeros."""

    X: Doubles
    y: Doubles
    row_weights: Doubles
    n_rows: int
    n_features: int
    stride: int
    n_outputs: int
    x: Doubles  # The current row.
    coef: Doubles  # By output and feature, like the next two.
    previous_coef: Doubles
    gradient_sums: Doubles
    intercept: Doubles  # By output, like the next two.
    intercept_sums: Doubles
    gradient: Doubles
    last_gradients: Doubles  # By row and output.
    seen: Bytes
    state: Annotated[Any, _STATE]


run_sag = Entry("sag.run_epochs", SagArrays, SagSettings, int)


class SagRun:
    """One fit, which can be taken further after any epoch. `seed` is that of its ``dataset``."""

    def __init__(
        self,
        X: FloatArray,
        y: FloatArray,
        row_weights: FloatArray,
        n_outputs: int,
        settings: SagSettings,
        seed: int,
    ) -> None:
        (n_rows, n_features), stride = X.shape, round_up(X.shape[1])
        self._settings, self._state = settings, np.zeros((), _STATE)
        self._state["rand_r_state"] = seed
        self._arrays = SagArrays._make(
            [
                *(X, y, row_weights, n_rows, n_features, stride, n_outputs, np.zeros(stride)),
                *np.zeros((3, n_outputs, stride)),
                *np.zeros((3, n_outputs)),
                *(np.zeros((n_rows, n_outputs)), np.zeros(n_rows, np.uint8), self._state),
            ]
        )

    def advance(
        self, max_iter: int, check: Callable[[], None]
    ) -> tuple[FloatArray, FloatArray, int] | None:
        """Return the coefficients, intercepts and epochs; None if the kernel gave up."""
        arrays, state = self._arrays, self._state
        epochs_per_call = 1 + VALUES_PER_CALL // (arrays.n_rows * (arrays.coef.size + 30))
        while state["status"] == RUNNING and state["n_epochs"] < max_iter:
            check()
            run_sag(arrays, self._settings, min(max_iter, state["n_epochs"] + epochs_per_call))
        if state["status"] == FAILED:
            return None
        return (
            arrays.coef[:, : arrays.n_features].copy(),
            arrays.intercept.copy(),
            int(state["n_epochs"]),
        )
