"""The decision values of a block of rows, and their votes.

Eight rows are taken at a time, one in each SIMD lane, so every sum still runs over
the support vectors in the order of ``svm_predict_values``. Labels need only the signs of the
decision values, which estimates settle unless a value is within its error bound of zero.
"""

from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.pointers import advance
from foldwise.kernels._compiled.simd import (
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
from foldwise.kernels._entries import Pointer, Record
from foldwise.kernels._memory import WIDTH
from foldwise.kernels._svm.compiled.kernel_functions import blas_dot, estimate_values, exact_value
from foldwise.kernels._svm.error_bounds import EPSILON, RBF
from foldwise.kernels._svm.prediction import Block, Models

# What `Block.arguments` holds.
_NOTHING, _PRODUCTS, _DISTANCES = range(3)


@helper
def fill_decisions(models: Models, block: Block, candidates: Record) -> int:
    """Fill the block's decision values; return how often eight rows needed exact values."""
    n_exact = 0
    for row in range(0, block.n_rows, WIDTH):
        computed = _NOTHING
        for matrix in range(models.n_matrices):
            candidate = advance(candidates, models.matrix_starts[matrix])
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
    models: Models, block: Block, row: int, candidate: Record, needed: Pointer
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
def _fill_arguments(models: Models, block: Block, row: int, wanted: int) -> None:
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
def _fill_exact_values(models: Models, block: Block, candidate: Record, needed: Pointer) -> None:
    for vector in range(models.n_vectors):
        if needed[vector]:
            for i in range(vector * WIDTH, (vector + 1) * WIDTH):
                block.values[i] = exact_value(candidate, block.arguments[i])


@helper
def _sum_terms(models: Models, block: Block, row: int, matrix: int, error: Lanes) -> bool:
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


@helper
def add_votes(
    decisions: Pointer,
    threshold: float,
    votes: Pointer,
    margins: Pointer,
    n_candidates: int,
    n_classes: int,
    n_rows: int,
) -> int:
    """Add up votes and margins, by candidate, class and row, in the order of the pairs.

    A pair votes for its first class if its decision value is at least `threshold`.
    """
    for candidate in range(n_candidates):
        for first in range(n_classes):
            for second in range(first + 1, n_classes):
                one = (candidate * n_classes + first) * n_rows
                other = (candidate * n_classes + second) * n_rows
                for row in range(n_rows):
                    vote = 1.0 if decisions[row] >= threshold else 0.0
                    votes[one + row] += vote
                    votes[other + row] += 1.0 - vote
                    margins[one + row] += decisions[row]
                    margins[other + row] -= decisions[row]
                decisions = advance(decisions, n_rows)
    return 0
