"""The Python side of the tree kernel: it owns the memory, and calls `grow` in slices of work."""

from collections.abc import Callable, Iterator, Sequence
from math import prod

import numpy as np

from foldwise._utils.typing import Array, FloatArray
from foldwise.kernels._entries import Doubles, Entry
from foldwise.kernels._memory import TWISTER_WORDS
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
    TREE_RECORD,
    Nodes,
    Stack,
    State,
    Trees,
    Workspace,
)
from foldwise.kernels._trees.ranking import Columns

CRITERIA = {"gini": GINI, "entropy": ENTROPY, "squared_error": SQUARED_ERROR}
# Values examined between checks for cancellation: by a rough estimate, a tenth of a second.
VALUES_PER_SLICE = 5_000_000
# Room for the nodes and values of the trees of one call; it is doubled for a tree that needs more.
BYTES_PER_CALL = 1 << 20
_MAX_TREES_PER_CALL = 1024

grow = Entry("depth_first.grow", Workspace, State, Stack, Trees, Nodes, Doubles)


class TreeInputs:
    """The training data in the kernel's form, shared by all the trees that are grown on it.

    Parameters
    ----------
    columns : Columns
        The ranked features.
    y : ndarray of shape (n_rows, n_outputs)
        Targets, or classes numbered from zero. Contiguous float64 targets are not copied, so
        gradient boosting can overwrite them between trees.
    n_classes : int or None
        The most of any output; None for regression.
    max_total_weight : float
        A bound on a tree's total weight if all weights are integers, else infinity.
    cdf : ndarray of shape (n_rows,), optional
        The cumulative chances of being drawn into a bootstrap sample, if they are unequal.
    """

    def __init__(
        self,
        columns: Columns,
        y: FloatArray,
        n_classes: int | None,
        max_total_weight: float,
        cdf: FloatArray | None = None,
    ) -> None:
        self.columns, self.value_shape = columns, (y.shape[1], n_classes or 1)
        self.targets = np.ones(y.shape) if n_classes else np.require(y, np.float64, ["C", "A"])
        offsets = np.arange(y.shape[1]) * (n_classes or 1)
        self.labels = ((y if n_classes else np.zeros(y.shape)) + offsets).astype(np.int32)
        self.has_missing = bool(np.isinf(columns.levels[columns.first_level - 1]).any())
        # The bound on weight keeps the table of x log x in proportion to the data.
        self.integer_weights = (
            n_classes is not None
            and n_classes <= MAX_PACKED_CLASSES
            and max_total_weight <= min(MAX_ROWS, 100 * len(y))
            and not (self.has_missing or y.shape[1] > 1)
        )
        counts = np.arange(max_total_weight + 1 if self.integer_weights else 1)
        self.x_log_x = counts * np.log2(np.maximum(counts, 1))
        self.cdf = np.empty(0) if cdf is None else cdf
        n_guides = 0 if cdf is None else 1 << len(y).bit_length()
        self.cdf_guide = self.cdf.searchsorted(
            np.linspace(0, 1, n_guides, endpoint=False), "right"
        ).astype(np.int32)
        self.one_target = n_classes is None and y.shape[1] == 1


class TreeBuilder:
    """Grows trees one after another, in memory that it reuses. One thread may use it at a time."""

    def __init__(self, inputs: TreeInputs) -> None:
        self._states = np.zeros(1, STATE)
        state = self._state = self._states[0]
        state["n_features"], state["n_rows"] = inputs.columns.ranks.shape
        state["n_outputs"], state["n_values"] = inputs.value_shape[0], prod(inputs.value_shape)
        state["n_guides"] = len(inputs.cdf_guide)
        for name in ("integer_weights", "one_target", "has_missing"):
            state[name] = getattr(inputs, name)
        self._work = _allocate(inputs)
        self._stack = np.empty(state["n_rows"] + 1, STACK_RECORD)
        self._trees = np.empty(_MAX_TREES_PER_CALL, TREE_RECORD)
        capacity = 1 + BYTES_PER_CALL // (NODE_DTYPE.itemsize + 8 * state["n_values"])
        self._write_to(np.zeros(capacity, NODE_DTYPE), np.empty((capacity, *inputs.value_shape)))
        self._settings: dict[str, float] = {}

    def configure(self, criterion: str, **settings: float) -> None:
        """Set the criterion, a key of `CRITERIA`, and the other settings of `STATE`."""
        settings["criterion"] = CRITERIA[criterion]
        if settings != self._settings:  # Consecutive trees mostly have the same.
            self._settings = settings
            for name, value in settings.items():
                self._state[name] = value

    def build(
        self,
        seeds: Sequence[int],
        weights: FloatArray | None,
        min_weight: float,
        check: Callable[[], None],
    ) -> Iterator[tuple[Array, FloatArray, int]]:
        """Yield the nodes, values and depth of each seed's tree; they last until the next.

        `weights` is None if all are one, or if the kernel draws them. `check` is called between
        slices of work, and may raise.
        """
        if weights is not None:
            self._work.weights[: len(weights)] = weights
        state = self._state
        state["min_weight"], state["budget"] = min_weight, VALUES_PER_SLICE
        while seeds:
            some = seeds[:_MAX_TREES_PER_CALL]
            self._trees["seed"][: len(some)] = some
            state["n_trees"], state["n_grown"], state["first_node"] = len(some), 0, 0
            self._grow_whole_trees(check)
            for _, first, n_nodes, depth in self._trees[: state["n_grown"]].tolist():
                nodes = slice(first, first + n_nodes)
                yield self._nodes[nodes], self._values[nodes], depth
            seeds = seeds[state["n_grown"] :]

    def _grow_whole_trees(self, check: Callable[[], None]) -> None:
        """Call the kernel until it stops between two trees."""
        state = self._state
        while True:
            check()
            self._grow()
            if not (state["searching"] or state["stack_size"]):
                return
            if state["first_node"] + state["n_nodes"] == len(self._nodes):
                self._write_to(_doubled(self._nodes), _doubled(self._values))

    def _write_to(self, nodes: Array, values: FloatArray) -> None:
        self._nodes, self._values, self._state["capacity"] = nodes, values, len(nodes)
        self._grow = grow.bind(self._work, self._states, self._stack, self._trees, nodes, values)


def _doubled(array: Array) -> Array:
    larger = np.zeros((2 * len(array), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def _allocate(inputs: TreeInputs) -> Workspace:
    n_features, n_rows = inputs.columns.ranks.shape
    n_values = prod(inputs.value_shape)
    padded = n_rows + 64  # Loops without branches read and write a little past the end.
    return Workspace(
        *inputs.columns,
        labels=inputs.labels,
        targets=inputs.targets,
        x_log_x=inputs.x_log_x,
        cdf=inputs.cdf,
        cdf_guide=inputs.cdf_guide,
        weights=np.ones(2 * n_rows),
        samples=np.empty(padded, np.int64),
        positions=np.zeros(n_rows, np.int32),
        features=np.empty(n_features, np.int64),
        constants=np.empty(n_features, np.int64),
        twister=np.empty(TWISTER_WORDS + 1, np.int64),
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
