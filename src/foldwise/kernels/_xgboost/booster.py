"""The Python side of the boosting kernel: it bins the rows, owns the memory, and predicts."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from foldwise._utils.typing import FloatArray, IntArray
from foldwise.kernels._entries import Entry, Int32s, Singles
from foldwise.kernels._memory import TWISTER_WORDS, WIDTH
from foldwise.kernels._xgboost.layout import (
    NODE,
    OBJECTIVES,
    PENDING,
    SQUARED_ERROR,
    STATE,
    Nodes,
    Rows,
    Settings,
    Workspace,
)

# Values visited between checks for cancellation: by a rough estimate, a twentieth of a second.
VALUES_PER_CALL = 10_000_000

boost = Entry("rounds.boost", Rows, Settings, Workspace, Nodes, int)
add_margins = Entry("prediction.add_margins", Nodes, Int32s, int, Singles, int, int, Singles, int)
to_probabilities = Entry("prediction.to_probabilities", Singles, int, int)


class BinnedRows:
    """A fold in the kernel's form, shared by all the fits on it.

    Parameters
    ----------
    X : ndarray of float32
        With NaN for missing values.
    cuts : tuple of ndarray
        From ``DMatrix.get_quantile_cut``: where each feature's edges begin, and the edges.
    labels, weights : ndarray of float32
        The weights include ``scale_pos_weight``.
    objective : str
        One of `OBJECTIVES`.
    base_margin : ndarray of float32
        For each output.
    """

    def __init__(
        self,
        X: FloatArray,
        cuts: tuple[IntArray, FloatArray],
        labels: FloatArray,
        weights: FloatArray,
        objective: str,
        base_margin: FloatArray,
    ) -> None:
        # A feature has one edge more than bins, so the last place is free for missing values.
        first_bin, edges = cuts[0].astype(np.int64), np.array(cuts[1], np.float32)
        bins = np.empty(X.shape, np.int32)
        for feature, (start, stop) in enumerate(pairwise(first_bin.tolist())):
            column = X[:, feature]
            found = edges[start + 1 : stop - 1].searchsorted(column, "right") + start
            bins[:, feature] = np.where(np.isnan(column), stop - 1, found)
        kind, self.base_margin = OBJECTIVES.index(objective), base_margin
        self.rows = Rows(
            bins,
            len(X),
            X.shape[1],
            first_bin,
            edges,
            labels,
            weights,
            bool(np.isnan(X).any()),
            kind,
            len(base_margin),
        )


class Booster:
    """The trees of `n_rounds` rounds. `check` is called between slices of work, and may raise."""

    def __init__(
        self, data: BinnedRows, settings: Settings, n_rounds: int, check: Callable[[], None]
    ) -> None:
        rows, self._data, self._check = data.rows, data, check
        depth = settings.max_depth
        work = _allocate(data, n_rounds, depth + 1)
        per_round = rows.n_outputs * 2 * min(2**depth, rows.n_rows)
        step = 1 + VALUES_PER_CALL // (rows.n_outputs * (rows.bins.size + 10 * rows.n_rows) * depth)
        self._nodes, self._roots = np.empty(0, NODE), work.roots
        for done in range(0, n_rounds, step):
            check()
            stop, used = min(done + step, n_rounds), int(work.state["n_nodes"])
            if (needed := used + (stop - done) * per_round) > len(self._nodes):
                self._nodes, kept = np.empty(needed + used, NODE), self._nodes[:used]
                self._nodes[:used] = kept
            boost(rows, settings, work, self._nodes, stop)
        self.succeeded = bool(np.isfinite(work.margins).all() and not work.state["failed"])

    def staged_margins(self, X: FloatArray, stops: Sequence[int]) -> Iterator[FloatArray]:
        """Yield the margins of C-ordered float32 rows, by row and output, after each stop."""
        margins, n_outputs = np.tile(self._data.base_margin, (len(X), 1)), self._data.rows.n_outputs
        step = 1 + VALUES_PER_CALL // (10 * margins.size)
        for start, stop in pairwise([0, *stops]):
            for first in range(start, stop, step):
                self._check()
                roots = self._roots[first : min(first + step, stop)]
                add_margins(self._nodes, roots, roots.size, X, *X.shape, margins, n_outputs)
            yield margins.copy()

    def transform(self, margins: FloatArray) -> FloatArray:
        """Apply the objective's link to margins, in place."""
        if self._data.rows.objective != SQUARED_ERROR:
            to_probabilities(margins, *margins.shape)
        return margins


def _allocate(data: BinnedRows, n_rounds: int, height: int) -> Workspace:
    rows = data.rows
    n_bins, most_bins = int(rows.first_bin[-1]), int(np.diff(rows.first_bin).max()) + 2 * WIDTH
    n_words = n_bins // 64 + 1
    return Workspace(
        margins=np.tile(data.base_margin, (rows.n_rows, 1)),
        scratch=np.empty(rows.n_outputs, np.float32),
        derivatives=np.empty((rows.n_outputs, rows.n_rows, 2), np.float32),
        order=np.empty(rows.n_rows, np.int32),
        spare=np.empty(rows.n_rows, np.int32),
        features=np.empty(rows.n_features, np.int64),
        is_sampled=np.empty(rows.n_features, np.uint8),
        histograms=np.zeros((height, n_bins, 2)),
        occupied=np.zeros((height, n_words), np.int64),
        n_bins=n_bins,
        n_words=n_words,
        found_bins=np.zeros(most_bins, np.int64),
        gradient_before=np.zeros(most_bins),
        hessian_before=np.zeros(most_bins),
        twister=np.empty(TWISTER_WORDS + 1, np.int64),
        column_twister=np.empty(TWISTER_WORDS + 1, np.int64),
        roots=np.empty((n_rounds, rows.n_outputs), np.int32),
        stack=np.empty(height + 1, PENDING),
        state=np.zeros((), STATE),
    )
