"""Predictions of a whole batch of models, in blocks of rows that idle threads share.

The compiled code takes eight rows at a time, one in each SIMD lane, so every sum still runs over
the support vectors in the order of ``svm_predict_values``. Labels need only the signs of the
decision values, which estimates settle unless a value is within its error bound of zero.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import Array, FloatArray, IntArray
from foldwise.kernels._intrinsics import advance, as_pointers
from foldwise.kernels._jit import entry, helper, inlined
from foldwise.kernels._svm.kernel_functions import (
    EPSILON,
    RBF,
    blas_dot,
    error_bounds_hold,
    estimate_values,
    exact_value,
)
from foldwise.kernels._svm.simd import (
    WIDTH,
    Lanes,
    absolute,
    broadcast,
    load,
    maximum,
    multiply_add,
    reduce_max,
    store,
    where,
)
from foldwise.kernels._svm.training import SVMProblem, SVMSolution, coefficient_rows
from foldwise.kernels._svm.workspace import Buffer, Record, aligned_empty, round_up

# Rough limits that decide the rows in a block: on its inner products and decision values, which
# take memory, and on its arithmetic, which delays Ctrl-C.
_BLOCK_VALUES = 2**19
_BLOCK_FLOPS = 2**29

# What `_Block.arguments` holds.
_NOTHING, _PRODUCTS, _DISTANCES = range(3)


class _Models(NamedTuple):
    """The support vectors of all models, and each model's terms over them."""

    vectors: Buffer
    n_vectors: int
    n_features: int
    squares: Buffer  # by vector
    norms: Buffer  # by vector
    n_matrices: int
    matrix_starts: Buffer  # the first candidate of each kernel matrix, and the end
    needed: Buffer  # by kernel matrix and vector
    n_pairs: int
    term_starts: Buffer  # the first term of each candidate and pair, and the end
    term_vectors: Buffer
    term_coefficients: Buffer
    intercepts: Buffer  # by candidate and pair
    dot_error: float
    ddot: int


class _Block(NamedTuple):
    """Rows to predict on, a multiple of eight, with memory for their results."""

    X: Buffer
    n_rows: int
    signs_only: bool  # if so, only the signs of the decision values need be libsvm's
    products: Buffer  # by vector and row, in any rounding; read only for `signs_only`
    squares: Buffer  # by row
    norms: Buffer  # by row
    difference: Buffer  # scratch, by lane and feature
    arguments: Buffer  # scratch, by vector and lane: the arguments of the kernel function
    values: Buffer  # scratch, by vector and lane: its values
    decisions: Buffer  # by candidate, pair and row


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
        _add_votes(decisions, threshold, totals[0], totals[1])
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
            n_exact = _fill_decisions((models, block), self._candidates)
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


def _collect_models(problem: SVMProblem, solution: SVMSolution) -> _Models:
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
    return _Models(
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
    models: _Models, X: FloatArray, squares: FloatArray, rows: IntArray, signs_only: bool
) -> _Block:
    n_rows = round_up(len(rows))
    rows = rows.take(np.arange(n_rows), mode="clip")
    X = _take_padded(X, rows)
    return _Block(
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


@entry
def _fill_decisions(arrays: tuple[_Models, _Block], candidates: Array) -> int:
    """Fill the block's decision values; return how often eight rows needed exact values."""
    models, block = as_pointers(arrays[0]), as_pointers(arrays[1])
    n_exact = 0
    for row in range(0, block.n_rows, WIDTH):
        computed = _NOTHING
        for matrix in range(models.n_matrices):
            candidate = candidates[models.matrix_starts[matrix]]
            needed = advance(models.needed, matrix * models.n_vectors)
            if block.signs_only:
                error = _fill_estimates(models, block, row, candidate, needed)
                if _sum_terms(models, block, row, matrix, error):
                    continue
            wanted = _DISTANCES if candidate.kernel_type == RBF else _PRODUCTS
            if computed != wanted:
                _fill_arguments(models, block, row, wanted)
                computed = wanted
            _fill_exact_values(models, block, candidate, needed)
            _sum_terms(models, block, row, matrix, broadcast(0.0))
            n_exact += 1
    return n_exact


@inlined
def _fill_estimates(
    models: _Models, block: _Block, row: int, candidate: Record, needed: Buffer
) -> Lanes:
    """Estimate the kernel function; return each row's largest error per unit of coefficient."""
    row_squares, row_norms, worst = load(block.squares, row), load(block.norms, row), broadcast(0.0)
    sum_error = (models.n_vectors + 4) * EPSILON
    for vector in range(models.n_vectors):
        if needed[vector]:
            product = load(block.products, vector * block.n_rows + row)
            squares, norms = row_squares + models.squares[vector], row_norms * models.norms[vector]
            value, error = estimate_values(candidate, product, squares, norms, models.dot_error)
            store(block.values, vector * WIDTH, value)
            worst = maximum(multiply_add(absolute(value), sum_error, error), worst)
    return worst * 2.0


@inlined
def _fill_arguments(models: _Models, block: _Block, row: int, wanted: int) -> None:
    """Compute inner products, or squared distances, as ``Kernel::k_function`` does."""
    width, difference = models.n_features, block.difference
    for vector in range(models.n_vectors):
        y = advance(models.vectors, vector * width)
        if wanted == _DISTANCES:
            # All eight first: BLAS would stall on memory that was written a moment ago.
            for lane in range(WIDTH):
                x = advance(block.X, (row + lane) * width)
                out = advance(difference, lane * (width + WIDTH))
                for feature in range(0, width, WIDTH):
                    store(out, feature, load(x, feature) - load(y, feature))
        for lane in range(WIDTH):
            x = advance(block.X, (row + lane) * width)
            if wanted == _DISTANCES:
                x = y = advance(difference, lane * (width + WIDTH))
            block.arguments[vector * WIDTH + lane] = blas_dot(models.ddot, width, x, y)


@inlined
def _fill_exact_values(models: _Models, block: _Block, candidate: Record, needed: Buffer) -> None:
    for vector in range(models.n_vectors):
        if needed[vector]:
            for i in range(vector * WIDTH, (vector + 1) * WIDTH):
                block.values[i] = exact_value(candidate, block.arguments[i])


@helper
def _sum_terms(models: _Models, block: _Block, row: int, matrix: int, error: Lanes) -> bool:
    """Write the decision values on one kernel matrix; tell whether `error` can change no sign."""
    uncertain = broadcast(0.0)
    first, stop = models.matrix_starts[matrix], models.matrix_starts[matrix + 1]
    for model in range(first * models.n_pairs, stop * models.n_pairs):
        total, weight = broadcast(0.0), 0.0
        for term in range(models.term_starts[model], models.term_starts[model + 1]):
            coefficient = models.term_coefficients[term]
            total = total + load(block.values, models.term_vectors[term] * WIDTH) * coefficient
            weight += abs(coefficient)
        total = total + models.intercepts[model]
        store(block.decisions, model * block.n_rows + row, total)
        uncertain = where(absolute(total) > error * weight, uncertain, 1.0)
    return reduce_max(uncertain) == 0.0  # type: ignore[no-any-return]


@entry
def _add_votes(decisions: Array, threshold: float, votes: Array, margins: Array) -> None:
    """Add up votes and margins, by candidate, class and row, in the order of the pairs.

    A pair votes for its first class if its decision value is at least `threshold`.
    """
    n_candidates, n_classes, n_rows = votes.shape
    for candidate in range(n_candidates):
        pair = 0
        for first in range(n_classes):
            for second in range(first + 1, n_classes):
                for row in range(n_rows):
                    decision = decisions[candidate, pair, row]
                    vote = 1.0 if decision >= threshold else 0.0
                    votes[candidate, first, row] += vote
                    votes[candidate, second, row] += 1.0 - vote
                    margins[candidate, first, row] += decision
                    margins[candidate, second, row] -= decision
                pair += 1
