"""Classes and probabilities for every number of neighbours, from running sums of votes."""

from typing import Any

import numpy as np
from sklearn.utils.extmath import weighted_mode

from foldwise._rules.neighbors.query import Array, Query, weigh

# A lead smaller than this could be an artefact of the order in which weights were added.
_MARGIN = 1e-9
_VOTES_AT_ONCE = 1 << 19


class Ballot:
    """The votes of a query's neighbours, whose classes are `labels` by training row."""

    def __init__(self, query: Query, labels: Array, n_classes: int, proba: bool) -> None:
        self._query, self._labels, self._n_classes, self._proba = query, labels, n_classes, proba

    def read(self, ks: Array, uniform: bool) -> tuple[Array, Array]:
        """Return the answers by k and row, and which of them ties leave in doubt."""
        n_rows, width = self._query.indices.shape
        # With many classes and few k, counting for each k is less work than the running sums.
        running, apart = width * self._n_classes, len(ks) * (width + self._n_classes)
        counter = _SeparateCounts if 2 * apart < running else _RunningCounts
        step = max(_VOTES_AT_ONCE // min(running, 2 * apart), 1)
        parts = [
            self._read_rows(slice(at, at + step), ks, uniform, counter)
            for at in range(0, n_rows, step)
        ]
        answers, doubts = zip(*parts, strict=True)
        return np.concatenate(answers, axis=1), np.concatenate(doubts, axis=1)

    def answer(self, distances: Array, indices: Array, uniform: bool) -> Array:
        """Return the answers from exactly these neighbours."""
        labels, weights = self._labels[indices], weigh(distances, uniform)
        if not (self._proba or uniform):
            return weighted_mode(labels, weights, axis=1)[0].ravel()  # type: ignore[no-any-return]
        return self._decide(_count(labels, weights, self._n_classes))

    def _decide(self, votes: Array) -> Array:
        if self._proba:
            return votes / votes.sum(axis=-1, keepdims=True)  # type: ignore[no-any-return]
        return votes.argmax(axis=-1)  # type: ignore[no-any-return]

    def _read_rows(
        self,
        rows: slice,
        ks: Array,
        uniform: bool,
        counter: "type[_RunningCounts | _SeparateCounts]",
    ) -> tuple[Array, Array]:
        query, width = self._query, self._query.indices.shape[1]
        weights = weigh(query.distances[rows], uniform)
        counts = counter(self._labels[query.indices[rows]], weights, self._n_classes)
        votes = counts.of_all_rows(ks)
        doubt = np.zeros(votes.shape[:2], dtype=bool)
        if not (self._proba or uniform):
            doubt = (votes >= votes.max(axis=2, keepdims=True) * (1 - _MARGIN)).sum(axis=2) > 1
        answers = self._decide(votes)
        which, row = np.nonzero(query.tied[rows][:, ks - 1].T)
        if len(row):
            last = ks[which] - 1
            start, stop = query.run_start[rows][row, last], query.run_stop[rows][row, last]
            endless, stop = stop > width, np.minimum(stop, width)
            sure = counts.of_rows(row, start)
            pool = counts.of_rows(row, stop) - sure
            if self._proba:
                uneven = weights[row, start] != weights[row, stop - 1]
                open_to_ties = endless | uneven | ((pool > 0).sum(axis=1) > 1)
            else:
                drawn = (last + 1 - start) * weights[row, last]
                pool[endless] = drawn[endless, None]
                open_to_ties = _can_be_overturned(sure, pool, drawn, answers[which, row], uniform)
            doubt[which, row] |= open_to_ties & (weights[row, start] > 0)
        return answers, doubt


class _RunningCounts:
    """The votes by number of neighbours (from zero), row and class."""

    def __init__(self, labels: Array, weights: Array, n_classes: int) -> None:
        n_rows, width = labels.shape
        votes = np.zeros((width + 1, n_rows, n_classes))
        votes[np.arange(1, width + 1)[:, None], np.arange(n_rows), labels.T] = weights.T
        self._votes: Array = np.cumsum(votes, axis=0, out=votes)

    def of_all_rows(self, ks: Array) -> Array:
        return self._votes[ks]

    def of_rows(self, rows: Array, k_by_row: Array) -> Array:
        return self._votes[k_by_row, rows]


class _SeparateCounts:
    """The same votes, counted when they are asked for."""

    def __init__(self, labels: Array, weights: Array, n_classes: int) -> None:
        self._labels, self._weights, self._n_classes = labels, weights, n_classes

    def of_all_rows(self, ks: Array) -> Array:
        return np.array(
            [_count(self._labels[:, :k], self._weights[:, :k], self._n_classes) for k in ks]
        )

    def of_rows(self, rows: Array, k_by_row: Array) -> Array:
        counted = np.arange(self._labels.shape[1]) < k_by_row[:, None]
        return _count(self._labels[rows], self._weights[rows] * counted, self._n_classes)


def _count(labels: Array, weights: Array, n_classes: int) -> Array:
    """Return the votes by row and class, added from the nearest neighbour on."""
    bins = labels + n_classes * np.arange(len(labels))[:, None]
    votes = np.bincount(bins.ravel(), weights.ravel(), len(labels) * n_classes)
    return votes.reshape(len(labels), n_classes)


def _can_be_overturned(sure: Array, pool: Array, drawn: Array, winner: Any, exact: bool) -> Array:
    """Tell whether some choice of tied neighbours, of weight `drawn`, elects another class."""
    each = np.arange(len(winner))
    rivals_pool = pool.sum(axis=1) - pool[each, winner]
    worst = sure[each, winner] + np.maximum(drawn - rivals_pool, 0)
    best = sure + np.minimum(pool, drawn[:, None])
    best[each, winner] = 0
    if exact:  # Whole votes; a draw goes to the first class.
        best -= 0.5 * (np.arange(best.shape[1]) > winner[:, None])
    return best.max(axis=1) >= worst * (1 - _MARGIN)  # type: ignore[no-any-return]
