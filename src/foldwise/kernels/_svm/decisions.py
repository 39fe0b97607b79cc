"""Decision values of many models on new rows, eight rows at a time.

A lane is a row, so every sum still runs over the support vectors in libsvm's order.
"""

from typing import Any, NamedTuple

from foldwise.kernels._jit import entry, helper, inlined
from foldwise.kernels._svm.formulas import EPSILON, RBF, estimate, exact
from foldwise.kernels._svm.lanes import (
    WIDTH,
    Lanes,
    larger,
    largest,
    load,
    magnitude,
    multiply_add,
    spread,
    store,
    where,
)
from foldwise.kernels._svm.layout import Buffer
from foldwise.kernels._svm.pointers import blas_dot, borrow, offset

_NOTHING, _PRODUCTS, _DISTANCES = range(3)


class Models(NamedTuple):
    """The rows that any model uses as a support vector, and each model's terms over them."""

    vectors: Buffer
    n_vectors: int
    n_features: int
    squares: Buffer  # by vector
    norms: Buffer  # by vector
    n_matrices: int
    matrix_starts: Buffer  # the first candidate of each kernel, and the end
    needed: Buffer  # by kernel and vector
    n_pairs: int
    term_starts: Buffer  # the first term of each candidate and pair, and the end
    term_vectors: Buffer
    term_coefficients: Buffer
    intercepts: Buffer  # by candidate and pair
    slack: float
    ddot: int


class Block(NamedTuple):
    """New rows, a multiple of eight, with room for their results."""

    X: Buffer
    n_rows: int
    signs_only: bool  # if so, only the decisions' signs need be libsvm's
    products: Buffer  # by vector and row, in any rounding; read only for `signs_only`
    squares: Buffer  # by row
    norms: Buffer  # by row
    difference: Buffer  # scratch, by feature
    measures: Buffer  # scratch, by vector and lane
    values: Buffer  # scratch, by vector and lane
    decisions: Buffer  # by candidate, pair and row


@inlined
def _estimate_values(models: Models, block: Block, at: int, kernel: Any, needed: Buffer) -> Lanes:
    """Estimate kernel values; return each row's largest error per unit of coefficient."""
    squares, norms, worst = load(block.squares, at), load(block.norms, at), spread(0.0)
    summing = (models.n_vectors + 4) * EPSILON
    for vector in range(models.n_vectors):
        if needed[vector]:
            product = load(block.products, vector * block.n_rows + at)
            both_squares, mixed = squares + models.squares[vector], norms * models.norms[vector]
            value, error = estimate(kernel, product, both_squares, mixed, models.slack)
            store(block.values, vector * WIDTH, value)
            worst = larger(multiply_add(magnitude(value), summing, error), worst)
    return worst * 2.0


@inlined
def _measure(models: Models, block: Block, at: int, wanted: int) -> None:
    """Compute libsvm's inner products, or the squared distances that it uses in prediction."""
    width, difference = models.n_features, block.difference
    for vector in range(models.n_vectors):
        y = offset(models.vectors, vector * width)
        if wanted == _DISTANCES:
            # All eight first: BLAS would stall on memory that was written a moment ago.
            for lane in range(WIDTH):
                x = offset(block.X, (at + lane) * width)
                out = offset(difference, lane * (width + WIDTH))
                for feature in range(0, width, WIDTH):
                    store(out, feature, load(x, feature) - load(y, feature))
        for lane in range(WIDTH):
            x = offset(block.X, (at + lane) * width)
            if wanted == _DISTANCES:
                x = y = offset(difference, lane * (width + WIDTH))
            block.measures[vector * WIDTH + lane] = blas_dot(models.ddot, width, x, y)


@inlined
def _exact_values(models: Models, block: Block, kernel: Any, needed: Buffer) -> None:
    for vector in range(models.n_vectors):
        if needed[vector]:
            for place in range(vector * WIDTH, (vector + 1) * WIDTH):
                block.values[place] = exact(kernel, block.measures[place])


@helper
def _sum_terms(models: Models, block: Block, at: int, matrix: int, error: Lanes) -> bool:
    """Write one kernel's decisions; tell whether their signs are beyond the reach of `error`."""
    doubt = spread(0.0)
    first, stop = models.matrix_starts[matrix], models.matrix_starts[matrix + 1]
    for model in range(first * models.n_pairs, stop * models.n_pairs):
        total, weight = spread(0.0), 0.0
        for term in range(models.term_starts[model], models.term_starts[model + 1]):
            coefficient = models.term_coefficients[term]
            total = total + load(block.values, models.term_vectors[term] * WIDTH) * coefficient
            weight += abs(coefficient)
        total = total + models.intercepts[model]
        store(block.decisions, model * block.n_rows + at, total)
        doubt = where(magnitude(total) > error * weight, doubt, 1.0)
    return largest(doubt) == 0.0  # type: ignore[no-any-return]


@entry
def decide_block(arrays: tuple[Models, Block], candidates: Buffer) -> int:
    """Fill the block's decisions; return how often eight rows needed a kernel's exact values."""
    models, block = borrow(arrays[0]), borrow(arrays[1])
    n_exact = 0
    for at in range(0, block.n_rows, WIDTH):
        measured = _NOTHING
        for matrix in range(models.n_matrices):
            kernel = candidates[models.matrix_starts[matrix]]
            needed = offset(models.needed, matrix * models.n_vectors)
            if block.signs_only:
                error = _estimate_values(models, block, at, kernel, needed)
                if _sum_terms(models, block, at, matrix, error):
                    continue
            wanted = _DISTANCES if kernel.kind == RBF else _PRODUCTS
            if measured != wanted:
                _measure(models, block, at, wanted)
                measured = wanted
            _exact_values(models, block, kernel, needed)
            _sum_terms(models, block, at, matrix, spread(0.0))
            n_exact += 1
    return n_exact


@entry
def tally(decisions: Buffer, least_win: float, votes: Buffer, margins: Buffer) -> None:
    """Add up each class's wins and margins, by candidate, class and row, in the pairs' order."""
    n_candidates, n_classes, n_rows = votes.shape
    for member in range(n_candidates):
        pair = 0
        for first in range(n_classes):
            for second in range(first + 1, n_classes):
                for row in range(n_rows):
                    decision = decisions[member, pair, row]
                    won = 1.0 if decision >= least_win else 0.0
                    votes[member, first, row] += won
                    votes[member, second, row] += 1.0 - won
                    margins[member, first, row] += decision
                    margins[member, second, row] -= decision
                pair += 1
