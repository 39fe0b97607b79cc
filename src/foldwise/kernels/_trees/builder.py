"""The Python side of the tree kernel: it owns the memory, and runs `grow` in slices."""

from collections.abc import Callable
from typing import Any

import numpy as np

from foldwise.kernels._trees.depth_first import RESUME, grow
from foldwise.kernels._trees.layout import (
    DIGIT_BITS,
    ENTROPY,
    GINI,
    MAX_COUNTED_CLASSES,
    MAX_ROWS,
    PENDING,
    SQUARED_ERROR,
    STATE,
    Work,
)
from foldwise.kernels._trees.ranking import Columns
from foldwise.kernels._trees.rng import TWISTER_WORDS

CRITERIA = {"gini": GINI, "entropy": ENTROPY, "squared_error": SQUARED_ERROR}
# The layout of scikit-learn's nodes. The caller checks that it still is.
NODE = np.dtype(
    [
        ("left_child", np.intp),
        ("right_child", np.intp),
        ("feature", np.intp),
        ("threshold", np.float64),
        ("impurity", np.float64),
        ("n_node_samples", np.intp),
        ("weighted_n_node_samples", np.float64),
        ("missing_go_to_left", np.uint8),
    ],
    align=True,
)
# About a tenth of a second of work.
VALUES_PER_SLICE = 5_000_000
_FIRST_NODES = 256


class Problem:
    """What all the trees of a fold share.

    Parameters
    ----------
    columns : Columns
        The ranked features.
    y : ndarray of shape (n_rows,)
        Targets, or classes numbered from zero.
    n_classes : int or None
        None for regression.
    whole_total : float
        A bound on a tree's total weight if all weights are whole numbers, else infinity.
    """

    def __init__(self, columns: Columns, y: Any, n_classes: int | None, whole_total: float) -> None:
        self.columns = columns
        self.n_values = n_classes or 1
        self.targets = np.array(y, np.float64)
        self.labels = (y if n_classes else np.zeros(len(y))).astype(np.int32)
        # The bound on weight keeps the table of x log x in proportion to the data.
        self.counted = (
            n_classes is not None
            and n_classes <= MAX_COUNTED_CLASSES
            and whole_total <= min(MAX_ROWS, 100 * len(y))
        )
        counts = np.arange(whole_total + 1 if self.counted else 1)
        self.x_log_x = counts * np.log2(np.maximum(counts, 1))


class Grower:
    """Grows trees one after another, in memory that it reuses. One thread may use it at a time."""

    def __init__(self, problem: Problem) -> None:
        n_features, n_rows = problem.columns.ranks.shape
        self._states = np.zeros(1, STATE)
        self._states[["n_rows", "n_features"]] = n_rows, n_features
        self._states[["n_values", "counted"]] = problem.n_values, problem.counted
        self._work = _allocate(problem)
        self._pending = np.empty(n_rows + 1, PENDING)
        self._nodes = np.zeros(_FIRST_NODES, NODE)
        self._values = np.empty((_FIRST_NODES, 1, problem.n_values))

    def configure(self, criterion: str, **settings: float) -> None:
        """Set the criterion, a key of `CRITERIA`, and the other settings of `STATE`."""
        for name, value in {"criterion": CRITERIA[criterion], **settings}.items():
            self._states[name] = value

    def grow(
        self, seed: int, weights: Any, min_weight: float, check: Callable[[], None]
    ) -> tuple[Any, Any, int]:
        """Return a tree's nodes, values and depth; the arrays last until the next call.

        `weights` is None if all are one, or if the kernel draws them. `check` is called between
        slices of work, and may raise.
        """
        if weights is not None:
            self._work.weights[: len(weights)] = weights
        self._states["min_weight"] = min_weight
        while True:
            check()
            memory = self._work, self._states, self._pending, self._nodes, self._values
            complete, n_nodes, depth = grow(*memory, seed, VALUES_PER_SLICE)
            if complete:
                return self._nodes[:n_nodes], self._values[:n_nodes], depth
            seed = RESUME
            if n_nodes == len(self._nodes):
                self._nodes, self._values = _doubled(self._nodes), _doubled(self._values)


def _doubled(array: Any) -> Any:
    larger = np.zeros((2 * len(array), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def _allocate(problem: Problem) -> Work:
    n_features, n_rows = problem.columns.ranks.shape
    n_values = problem.n_values
    room = n_rows + 64  # Loops without branches read and write a little past the end.
    return Work(
        *problem.columns,
        labels=problem.labels,
        targets=problem.targets,
        x_log_x=problem.x_log_x,
        weights=np.ones(2 * n_rows),
        members=np.empty(room, np.int64),
        seats=np.zeros(n_rows, np.int32),
        features=np.empty(n_features, np.int64),
        constants=np.empty(n_features, np.int64),
        twister=np.empty(TWISTER_WORDS, np.int64),
        # Room for the deepest possible tree. Pages that are never touched cost nothing.
        pending_counts=np.empty((n_rows + 1 if problem.counted else 1, n_values), np.int64),
        sums=np.empty(n_values),
        left_sums=np.empty(n_values),
        counts=np.empty(n_values, np.int64),
        left_counts=np.empty(n_values, np.int64),
        best_counts=np.empty(n_values, np.int64),
        present=np.empty(n_values, np.int64),
        slots=np.empty(n_values, np.int64),
        picked=np.empty(room, np.int64),
        keys=np.empty(room, np.int32),
        entries=np.empty(room, np.int64),
        spare=np.empty(room, np.int64),
        buckets=np.empty(1 << DIGIT_BITS, np.int64),
        scores=np.empty(room, np.int64),
    )
