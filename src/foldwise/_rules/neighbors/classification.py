"""Classes and probabilities for every number of neighbours, from running sums of votes."""

import numpy as np
from sklearn.utils.extmath import weighted_mode

from foldwise._rules.neighbors.query import NeighborQuery, neighbor_weights
from foldwise._utils.typing import Array, BoolArray, FloatArray, IntArray

# A lead smaller than this could be an artefact of the order in which weights were added.
_MARGIN = 1e-9
# Rows are counted in chunks that hold about this many vote totals, to bound the memory.
_VOTES_PER_CHUNK = 1 << 19


class VoteCounter:
    """Counts the votes of a query's neighbours, whose classes are `labels` by training row.

    Predictions are probabilities if `proba` is true, and otherwise positions in ``classes_``.
    """

    def __init__(self, query: NeighborQuery, labels: IntArray, n_classes: int, proba: bool) -> None:
        self._query, self._labels, self._n_classes, self._proba = query, labels, n_classes, proba

    def predict_each_k(self, ks: IntArray, uniform: bool) -> tuple[Array, BoolArray]:
        """Return the predictions by k and row, and which of them depend on how ties are broken."""
        n_rows, width = self._query.indices.shape
        # Rough costs for each row. With many classes and few k, counting for each k is less work.
        running_cost = width * self._n_classes
        separate_cost = 2 * len(ks) * (width + self._n_classes)
        counts_cls = _SeparateCounts if separate_cost < running_cost else _RunningCounts
        step = max(_VOTES_PER_CHUNK // min(running_cost, separate_cost), 1)
        chunks = [
            self._predict_rows(slice(start, start + step), ks, uniform, counts_cls)
            for start in range(0, n_rows, step)
        ]
        predictions, ambiguous = zip(*chunks, strict=True)
        return np.concatenate(predictions, axis=1), np.concatenate(ambiguous, axis=1)

    def predict(self, distances: FloatArray, indices: IntArray, uniform: bool) -> Array:
        """Predict from exactly these neighbours, as ``KNeighborsClassifier`` does."""
        labels, weights = self._labels[indices], neighbor_weights(distances, uniform)
        if not (self._proba or uniform):
            modes: Array = weighted_mode(labels, weights, axis=1)[0]
            return modes.ravel()
        return self._from_votes(_count_votes(labels, weights, self._n_classes))

    def _from_votes(self, votes: Array) -> Array:
        predictions: Array = (
            votes / votes.sum(axis=-1, keepdims=True) if self._proba else votes.argmax(axis=-1)
        )
        return predictions

    def _predict_rows(
        self,
        rows: slice,
        ks: IntArray,
        uniform: bool,
        counts_cls: "type[_RunningCounts | _SeparateCounts]",
    ) -> tuple[Array, BoolArray]:
        query, width = self._query, self._query.indices.shape[1]
        weights = neighbor_weights(query.distances[rows], uniform)
        counts = counts_cls(self._labels[query.indices[rows]], weights, self._n_classes)
        votes = counts.of_all_rows(ks)
        ambiguous = np.zeros(votes.shape[:2], dtype=bool)
        if not (self._proba or uniform):
            ambiguous = (votes >= votes.max(axis=2, keepdims=True) * (1 - _MARGIN)).sum(axis=2) > 1
        predictions = self._from_votes(votes)
        # Where the k-th neighbour is tied with the next, k cuts through a run of ties.
        i, row = np.nonzero(query.tied[rows][:, ks - 1].T)
        if len(row):
            last = ks[i] - 1
            start, stop = query.run_start[rows][row, last], query.run_stop[rows][row, last]
            open_ended, stop = stop > width, np.minimum(stop, width)
            certain = counts.of_rows(row, start)
            tied = counts.of_rows(row, stop) - certain
            if self._proba:
                uneven = weights[row, start] != weights[row, stop - 1]
                may_change = open_ended | uneven | ((tied > 0).sum(axis=1) > 1)
            else:
                taken = (last + 1 - start) * weights[row, last]
                tied[open_ended] = taken[open_ended, None]
                may_change = _winner_may_change(certain, tied, taken, predictions[i, row], uniform)
            ambiguous[i, row] |= may_change & (weights[row, start] > 0)
        return predictions, ambiguous


class _RunningCounts:
    """The votes by number of neighbours (from zero), row and class."""

    def __init__(self, labels: IntArray, weights: FloatArray, n_classes: int) -> None:
        n_rows, width = labels.shape
        votes = np.zeros((width + 1, n_rows, n_classes))
        votes[np.arange(1, width + 1)[:, None], np.arange(n_rows), labels.T] = weights.T
        self._votes: Array = np.cumsum(votes, axis=0, out=votes)

    def of_all_rows(self, ks: IntArray) -> Array:
        return self._votes[ks]

    def of_rows(self, rows: IntArray, k_by_row: IntArray) -> Array:
        return self._votes[k_by_row, rows]


class _SeparateCounts:
    """The same votes, counted when they are asked for."""

    def __init__(self, labels: IntArray, weights: FloatArray, n_classes: int) -> None:
        self._labels, self._weights, self._n_classes = labels, weights, n_classes

    def of_all_rows(self, ks: IntArray) -> Array:
        return np.array(
            [_count_votes(self._labels[:, :k], self._weights[:, :k], self._n_classes) for k in ks]
        )

    def of_rows(self, rows: IntArray, k_by_row: IntArray) -> Array:
        counted = np.arange(self._labels.shape[1]) < k_by_row[:, None]
        return _count_votes(self._labels[rows], self._weights[rows] * counted, self._n_classes)


def _count_votes(labels: IntArray, weights: FloatArray, n_classes: int) -> Array:
    """Return the votes by row and class, added from the nearest neighbour on."""
    bins = labels + n_classes * np.arange(len(labels))[:, None]
    votes = np.bincount(bins.ravel(), weights.ravel(), len(labels) * n_classes)
    return votes.reshape(len(labels), n_classes)


def _winner_may_change(
    certain: FloatArray, tied: FloatArray, taken: FloatArray, winner: IntArray, uniform: bool
) -> BoolArray:
    """Tell, for each row, whether another choice among the tied neighbours changes its class.

    `certain` and `tied` hold the votes, by row and class, before and in the run of ties. The
    neighbours that are chosen from the run have a total weight of `taken`.
    """
    rows = np.arange(len(winner))
    tied_for_others = tied.sum(axis=1) - tied[rows, winner]
    winner_at_least = certain[rows, winner] + np.maximum(taken - tied_for_others, 0)
    others_at_most = certain + np.minimum(tied, taken[:, None])
    others_at_most[rows, winner] = 0
    if uniform:  # Votes are whole numbers, and of equal totals the first class wins.
        others_at_most -= 0.5 * (np.arange(others_at_most.shape[1]) > winner[:, None])
    may_change: BoolArray = others_at_most.max(axis=1) >= winner_at_least * (1 - _MARGIN)
    return may_change
