"""The Python side of the tree kernel: it owns the memory, and calls `grow` in slices of work."""

from collections.abc import Callable

import numpy as np

from foldwise._utils.typing import Array, FloatArray
from foldwise.kernels._entries import Doubles, Entry
from foldwise.kernels._trees.layout import (
    DIGIT_BITS,
    ENTROPY,
    GINI,
    MAX_PACKED_CLASSES,
    MAX_ROWS,
    NODE_DTYPE,
    SQUARED_ERROR,
    STACK_RECORD,
    STATE,
    TWISTER_WORDS,
    Nodes,
    Stack,
    State,
    Workspace,
)
from foldwise.kernels._trees.ranking import Columns

CRITERIA = {"gini": GINI, "entropy": ENTROPY, "squared_error": SQUARED_ERROR}
# Values examined between checks for cancellation: by a rough estimate, a tenth of a second.
VALUES_PER_SLICE = 5_000_000
_INITIAL_CAPACITY = 256

grow = Entry("depth_first.grow", Workspace, State, Stack, Nodes, Doubles)


class TreeInputs:
    """The training data in the kernel's form, shared by all the trees that are grown on it.

    Parameters
    ----------
    columns : Columns
        The ranked features.
    y : ndarray of shape (n_rows,)
        Targets, or classes numbered from zero. Writable, contiguous float64 targets are not copied,
        so gradient boosting can overwrite them between trees.
    n_classes : int or None
        None for regression.
    max_total_weight : float
        A bound on a tree's total weight if all weights are integers, else infinity.
    """

    def __init__(
        self, columns: Columns, y: FloatArray, n_classes: int | None, max_total_weight: float
    ) -> None:
        self.columns = columns
        self.n_values = n_classes or 1
        self.targets = np.require(y, np.float64, ["C", "A", "W"])
        self.labels = (y if n_classes else np.zeros(len(y))).astype(np.int32)
        # The bound on weight keeps the table of x log x in proportion to the data.
        self.integer_weights = (
            n_classes is not None
            and n_classes <= MAX_PACKED_CLASSES
            and max_total_weight <= min(MAX_ROWS, 100 * len(y))
        )
        counts = np.arange(max_total_weight + 1 if self.integer_weights else 1)
        self.x_log_x = counts * np.log2(np.maximum(counts, 1))


class TreeBuilder:
    """Grows trees one after another, in memory that it reuses. One thread may use it at a time."""

    def __init__(self, inputs: TreeInputs) -> None:
        n_features, n_rows = inputs.columns.ranks.shape
        self._states = np.zeros(1, STATE)
        self._states[["n_rows", "n_features"]] = n_rows, n_features
        self._states[["n_values", "integer_weights"]] = inputs.n_values, inputs.integer_weights
        self._work = _allocate(inputs)
        self._stack = np.empty(n_rows + 1, STACK_RECORD)
        self._state = self._states[0]
        self._write_to(
            np.zeros(_INITIAL_CAPACITY, NODE_DTYPE),
            np.empty((_INITIAL_CAPACITY, 1, inputs.n_values)),
        )
        self._settings: dict[str, float] = {}

    def configure(self, criterion: str, **settings: float) -> None:
        """Set the criterion, a key of `CRITERIA`, and the other settings of `STATE`."""
        settings["criterion"] = CRITERIA[criterion]
        if settings != self._settings:  # Consecutive trees mostly have the same.
            self._settings = settings
            for name, value in settings.items():
                self._state[name] = value

    def build(
        self, seed: int, weights: FloatArray | None, min_weight: float, check: Callable[[], None]
    ) -> tuple[Array, FloatArray, int]:
        """Return a tree's nodes, values and depth; the arrays last until the next call.

        `weights` is None if all are one, or if the kernel draws them. `check` is called between
        slices of work, and may raise.
        """
        if weights is not None:
            self._work.weights[: len(weights)] = weights
        state = self._state
        state["min_weight"], state["seed"], state["budget"] = min_weight, seed, VALUES_PER_SLICE
        check()
        while not self._grow():
            if state["n_nodes"] == len(self._nodes):
                self._write_to(_doubled(self._nodes), _doubled(self._values))
            check()
        n_nodes = state["n_nodes"]
        return self._nodes[:n_nodes], self._values[:n_nodes], state["deepest"]

    def _write_to(self, nodes: Array, values: FloatArray) -> None:
        self._nodes, self._values, self._state["capacity"] = nodes, values, len(nodes)
        self._grow = grow.bind(self._work, self._states, self._stack, nodes, values)


def _doubled(array: Array) -> Array:
    larger = np.zeros((2 * len(array), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def _allocate(inputs: TreeInputs) -> Workspace:
    n_features, n_rows = inputs.columns.ranks.shape
    n_values = inputs.n_values
    padded = n_rows + 64  # Loops without branches read and write a little past the end.
    return Workspace(
        *inputs.columns,
        labels=inputs.labels,
        targets=inputs.targets,
        x_log_x=inputs.x_log_x,
        weights=np.ones(2 * n_rows),
        samples=np.empty(padded, np.int64),
        positions=np.zeros(n_rows, np.int32),
        features=np.empty(n_features, np.int64),
        constants=np.empty(n_features, np.int64),
        twister=np.empty(TWISTER_WORDS, np.int64),
        # Enough for the deepest possible tree. Pages that are never touched cost nothing.
        stack_counts=np.empty((n_rows + 1 if inputs.integer_weights else 1, n_values), np.int64),
        sums=np.empty(n_values),
        left_sums=np.empty(n_values),
        counts=np.empty(n_values, np.int64),
        left_counts=np.empty(n_values, np.int64),
        best_counts=np.empty(n_values, np.int64),
        present=np.empty(n_values, np.int64),
        slots=np.empty(n_values, np.int64),
        picked=np.empty(padded, np.int64),
        keys=np.empty(padded, np.int32),
        entries=np.empty(padded, np.int64),
        spare=np.empty(padded, np.int64),
        buckets=np.empty(1 << DIGIT_BITS, np.int64),
        scores=np.empty(padded, np.int64),
    )
