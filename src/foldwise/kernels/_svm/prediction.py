"""Predictions of a whole batch of models, in blocks of rows that idle threads share."""

import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import Array, FloatArray, IntArray
from foldwise.kernels._entries import Bytes, Doubles, Entry, Int64s
from foldwise.kernels._memory import WIDTH, aligned_empty, round_up
from foldwise.kernels._svm.error_bounds import error_bounds_hold
from foldwise.kernels._svm.training import SVMProblem, SVMSolution, coefficient_rows
from foldwise.kernels._svm.workspace import CANDIDATE

# Rough limits that decide the rows in a block: on its inner products and decision values, which
# take memory, and on its arithmetic, which delays Ctrl-C.
_BLOCK_VALUES = 2**19
_BLOCK_FLOPS = 2**29


class Models(NamedTuple):
    """The support vectors of all models, and each model's terms over them."""

    vectors: Doubles
    n_vectors: int
    n_features: int
    squares: Doubles  # by vector
    norms: Doubles  # by vector
    n_matrices: int
    matrix_starts: Int64s  # the first candidate of each kernel matrix, and the end
    needed: Bytes  # by kernel matrix and vector
    n_pairs: int
    term_starts: Int64s  # the first term of each candidate and pair, and the end
    term_vectors: Int64s
    term_coefficients: Doubles
    intercepts: Doubles  # by candidate and pair
    dot_error: float
    ddot: int


class Block(NamedTuple):
    """Rows to predict on, a multiple of eight, with memory for their results."""

    X: Doubles
    n_rows: int
    signs_only: bool  # if so, only the signs of the decision values need be libsvm's
    products: Doubles  # by vector and row, in any rounding; read only for `signs_only`
    squares: Doubles  # by row
    norms: Doubles  # by row
    difference: Doubles  # scratch, by lane and feature
    arguments: Doubles  # scratch, by vector and lane: the arguments of the kernel function
    values: Doubles  # scratch, by vector and lane: its values
    decisions: Doubles  # by candidate, pair and row


fill_decisions = Entry("prediction.fill_decisions", Models, Block, Annotated[Any, CANDIDATE])
add_votes = Entry("prediction.add_votes", Doubles, float, Doubles, Doubles, int, int, int)


class Predictor:
    """Makes libsvm's predictions for all models of a solution. Results start with that axis.

    Attributes
    ----------
    exact_passes : int
        How often eight rows have needed the exact values of one kernel function.
    """

    def __init__(
        self, problem: SVMProblem, solution: SVMSolution, thread_pool: NestedThreadPool
    ) -> None:
        self._models = _collect_models(problem, solution)
        self._candidates = solution.candidates
        self._n_classes = int(problem.pairs["second"][-1]) + 1
        self._largest_square = float(problem.data.squares.max())
        self._thread_pool = thread_pool
        self.exact_passes = 0

    def decision_values(self, X: FloatArray) -> FloatArray:
        """Return the values of ``svm_predict_values``, by model, row and pair of classes."""
        return self._in_blocks(X, False, lambda decisions: decisions.transpose(0, 2, 1))

    def predict_classes(self, X: FloatArray) -> IntArray:
        """Return the first class with the most votes; a zero votes for a pair's second class."""

        def most_voted(decisions: FloatArray) -> Array:
            if self._n_classes == 2:
                return (decisions[:, 0] <= 0).astype(np.intp)
            classes: IntArray = self._count_votes(decisions, math.ulp(0.0))[0].argmax(axis=1)
            return classes

        return self._in_blocks(X, True, most_voted)

    def ovr_decision_values(self, X: FloatArray) -> FloatArray:
        """Return each class's votes, with its margins to break ties.

        Follows ``sklearn.utils.multiclass._ovr_decision_function``.
        """

        def combine(decisions: FloatArray) -> Array:
            votes, margins = self._count_votes(decisions, 0.0)
            values: FloatArray = votes + margins / (3 * (np.abs(margins) + 1))
            return values.transpose(0, 2, 1)

        return self._in_blocks(X, False, combine)

    def _count_votes(self, decisions: FloatArray, threshold: float) -> FloatArray:
        totals = np.zeros((2, len(decisions), self._n_classes, decisions.shape[2]))
        add_votes(decisions, threshold, *totals, *totals.shape[1:])
        return totals

    def _in_blocks(
        self, X: FloatArray, signs_only: bool, finish: Callable[[FloatArray], Array]
    ) -> Array:
        """Apply `finish` to each block's decision values, and join the results."""
        models = self._models
        squares = np.einsum("ij,ij->i", X, X)
        largest_square = max(self._largest_square, float(squares.max()))
        if not error_bounds_hold(self._candidates, largest_square, models.n_features):
            raise OverflowError("these rows are too large for the compiled kernel")
        values = models.n_vectors + models.intercepts.size
        flops = models.n_vectors * (models.n_features + 50 * models.n_matrices)
        flops += len(models.term_vectors)
        height = round_up(1 + min(_BLOCK_VALUES // values, _BLOCK_FLOPS // (flops + 1)))

        def predict_block(start: int) -> tuple[Array, int]:
            rows = np.arange(start, min(start + height, len(X)))
            block = _new_block(models, X, squares, rows, signs_only)
            n_exact = fill_decisions(models, block, self._candidates)
            return finish(block.decisions)[:, : len(rows)], n_exact

        blocks = self._thread_pool.map(predict_block, range(0, len(X), height))
        results, n_exact = zip(*blocks, strict=True)
        self.exact_passes += sum(n_exact)
        return np.ascontiguousarray(np.concatenate(results, axis=1))


def _take_padded(X: FloatArray, rows: IntArray) -> FloatArray:
    """Return ``X[rows]``, followed in memory by zeros that a SIMD load may run into."""
    size = len(rows) * X.shape[1]
    taken = np.zeros(size + WIDTH)[:size].reshape(len(rows), X.shape[1])
    return np.take(X, rows, axis=0, out=taken, mode="clip")


def _collect_models(problem: SVMProblem, solution: SVMSolution) -> Models:
    """Drop the zero coefficients, which cannot change a sum, and the rows that only they use."""
    data, pairs = problem.data, problem.pairs
    n_candidates, n_coefficients = solution.coefficients.shape
    terms = np.flatnonzero(solution.coefficients != 0)
    model_starts = np.add.outer(np.arange(n_candidates) * n_coefficients, pairs["coef_start"])
    term_starts = np.append(np.searchsorted(terms, model_starts), len(terms))
    candidate, column = np.divmod(terms, n_coefficients)
    term_rows = coefficient_rows(pairs)[column]
    matrix = solution.candidates["matrix"] - solution.candidates["matrix"][0]
    needed = np.zeros((matrix[-1] + 1, data.n_rows), np.bool_)
    needed[matrix[candidate], term_rows] = True
    used = needed.any(axis=0)
    rows = np.flatnonzero(used)
    return Models(
        vectors=_take_padded(data.X, rows),
        n_vectors=len(rows),
        n_features=data.n_features,
        squares=data.squares[rows],
        norms=np.sqrt(data.squares[rows]),
        n_matrices=len(needed),
        matrix_starts=np.searchsorted(matrix, np.arange(len(needed) + 1)),
        needed=needed.take(rows, axis=1).view(np.uint8),
        n_pairs=len(pairs),
        term_starts=term_starts,
        term_vectors=(np.cumsum(used) - 1)[term_rows],
        term_coefficients=solution.coefficients.ravel()[terms],
        intercepts=solution.outcomes["intercept"].copy(),
        dot_error=data.dot_error,
        ddot=data.ddot,
    )


def _new_block(
    models: Models, X: FloatArray, squares: FloatArray, rows: IntArray, signs_only: bool
) -> Block:
    n_rows = round_up(len(rows))
    rows = rows.take(np.arange(n_rows), mode="clip")
    X = _take_padded(X, rows)
    return Block(
        X=X,
        n_rows=n_rows,
        signs_only=signs_only,
        products=models.vectors @ X.T if signs_only else np.empty((0, 0)),
        squares=squares[rows],
        norms=np.sqrt(squares[rows]),
        difference=np.empty(WIDTH * (models.n_features + WIDTH)),
        arguments=np.empty(models.n_vectors * WIDTH),
        values=aligned_empty(models.n_vectors * WIDTH, np.float64),
        decisions=np.empty((*models.intercepts.shape, n_rows)),
    )
