"""Predictions of a whole batch of models, in blocks of rows that idle threads share."""

import math
from collections.abc import Callable

import numpy as np

from foldwise._utils.threads import NestedThreadPool
from foldwise.kernels._svm.decisions import Block, Models, decide_block, tally
from foldwise.kernels._svm.formulas import is_boundable
from foldwise.kernels._svm.lanes import WIDTH
from foldwise.kernels._svm.layout import Buffer, aligned, padded
from foldwise.kernels._svm.training import Problem, Solution, slot_rows

# A block holds about this many inner products and decisions, and at most this much arithmetic.
_BLOCK_VALUES = 2**19
_BLOCK_FLOPS = 2**29


class Predictor:
    """Makes libsvm's predictions for all models of a `Solution`. Results start with that axis.

    Attributes
    ----------
    exact_passes : int
        How often eight rows have needed one kernel's exact values.
    """

    def __init__(self, problem: Problem, solution: Solution, thread_pool: NestedThreadPool) -> None:
        self._models = _collect(problem, solution)
        self._candidates = solution.candidates
        self._n_classes = int(problem.pairs["second"][-1]) + 1
        self._largest_square = float(problem.points.squares.max())
        self._thread_pool = thread_pool
        self.exact_passes = 0

    def decisions(self, X: Buffer) -> Buffer:
        """Return the decision values, by model, row and pair of classes."""
        return self._in_blocks(X, False, lambda decisions: decisions.transpose(0, 2, 1))

    def winners(self, X: Buffer) -> Buffer:
        """Return the first class with the most wins; a decision of zero is a loss."""

        def elect(decisions: Buffer) -> Buffer:
            if self._n_classes == 2:
                return (decisions[:, 0] <= 0).astype(np.intp)
            return self._tally(decisions, math.ulp(0.0))[0].argmax(axis=1)

        return self._in_blocks(X, True, elect)

    def class_scores(self, X: Buffer) -> Buffer:
        """Return scikit-learn's one-against-rest scores: wins, with margins to break ties."""

        def score(decisions: Buffer) -> Buffer:
            votes, margins = self._tally(decisions, 0.0)
            return (votes + margins / (3 * (np.abs(margins) + 1))).transpose(0, 2, 1)

        return self._in_blocks(X, False, score)

    def _tally(self, decisions: Buffer, least_win: float) -> Buffer:
        totals = np.zeros((2, len(decisions), self._n_classes, decisions.shape[2]))
        tally(decisions, least_win, totals[0], totals[1])
        return totals

    def _in_blocks(self, X: Buffer, signs_only: bool, finish: Callable[[Buffer], Buffer]) -> Buffer:
        models = self._models
        squares = np.einsum("ij,ij->i", X, X)
        largest_square = max(self._largest_square, float(squares.max()))
        if not is_boundable(self._candidates, largest_square, models.n_features):
            raise OverflowError("these rows are too large for the compiled kernel")
        values = models.n_vectors + models.intercepts.size
        flops = models.n_vectors * (models.n_features + 50 * models.n_matrices)
        flops += len(models.term_vectors)
        height = padded(1 + min(_BLOCK_VALUES // values, _BLOCK_FLOPS // (flops + 1)))

        def work(start: int) -> tuple[Buffer, int]:
            rows = np.arange(start, min(start + height, len(X)))
            block = _new_block(models, X, squares, rows, signs_only)
            n_exact = decide_block((models, block), self._candidates)
            return finish(block.decisions)[:, : len(rows)], n_exact

        results, n_exact = zip(*self._thread_pool.map(work, range(0, len(X), height)), strict=True)
        self.exact_passes += sum(n_exact)
        return np.ascontiguousarray(np.concatenate(results, axis=1))


def _with_spare_lanes(X: Buffer, rows: Buffer) -> Buffer:
    """Return ``X[rows]``, followed in memory by zeros that a vector may run into."""
    size = len(rows) * X.shape[1]
    taken = np.zeros(size + WIDTH)[:size].reshape(len(rows), X.shape[1])
    return np.take(X, rows, axis=0, out=taken, mode="clip")


def _collect(problem: Problem, solution: Solution) -> Models:
    """Drop the zero coefficients, which cannot change a sum, and the rows that only they use."""
    points, pairs = problem.points, problem.pairs
    n_candidates, n_slots = solution.coefficients.shape
    terms = np.flatnonzero(solution.coefficients != 0)
    model_slots = np.add.outer(np.arange(n_candidates) * n_slots, pairs["slot"])
    term_starts = np.append(np.searchsorted(terms, model_slots), len(terms))
    member, slot = np.divmod(terms, n_slots)
    term_rows = slot_rows(pairs)[slot]
    matrix = solution.candidates["matrix"] - solution.candidates["matrix"][0]
    needed = np.zeros((matrix[-1] + 1, points.n_rows), np.bool_)
    needed[matrix[member], term_rows] = True
    used = needed.any(axis=0)
    rows = np.flatnonzero(used)
    return Models(
        vectors=_with_spare_lanes(points.X, rows),
        n_vectors=len(rows),
        n_features=points.n_features,
        squares=points.squares[rows],
        norms=np.sqrt(points.squares[rows]),
        n_matrices=len(needed),
        matrix_starts=np.searchsorted(matrix, np.arange(len(needed) + 1)),
        needed=needed.take(rows, axis=1).view(np.uint8),
        n_pairs=len(pairs),
        term_starts=term_starts,
        term_vectors=(np.cumsum(used) - 1)[term_rows],
        term_coefficients=solution.coefficients.ravel()[terms],
        intercepts=solution.outcomes["intercept"].copy(),
        slack=points.slack,
        ddot=points.ddot,
    )


def _new_block(models: Models, X: Buffer, squares: Buffer, rows: Buffer, signs_only: bool) -> Block:
    n_rows = padded(len(rows))
    rows = rows.take(np.arange(n_rows), mode="clip")
    X = _with_spare_lanes(X, rows)
    return Block(
        X=X,
        n_rows=n_rows,
        signs_only=signs_only,
        products=models.vectors @ X.T if signs_only else np.empty((0, 0)),
        squares=squares[rows],
        norms=np.sqrt(squares[rows]),
        difference=np.empty(WIDTH * (models.n_features + WIDTH)),
        measures=np.empty(models.n_vectors * WIDTH),
        values=aligned(models.n_vectors * WIDTH, np.float64),
        decisions=np.empty((*models.intercepts.shape, n_rows)),
    )
