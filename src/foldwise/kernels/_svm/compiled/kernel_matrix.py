"""Rows of the kernel matrix in libsvm's single precision, computed when first used.

An entry is first estimated from a fast inner product. It is computed again as libsvm does only
if the two ends of its error bound round to different floats. The entries are those of
``SVC_Q::get_Q`` and ``SVR_Q::get_Q`` without the labels' signs.
"""

from typing import NamedTuple

from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.pointers import advance
from foldwise.kernels._compiled.simd import (
    broadcast,
    differ_as_float32,
    load,
    multiply_add,
    prefetch,
    store,
)
from foldwise.kernels._entries import Pointer, Record
from foldwise.kernels._memory import PANEL, WIDTH
from foldwise.kernels._svm.compiled.kernel_functions import blas_dot, estimate_values, exact_value
from foldwise.kernels._svm.error_bounds import RBF
from foldwise.kernels._svm.rows import TrainingRows
from foldwise.kernels._svm.workspace import KernelCache, Variables

_FLOATS_PER_LINE = 16


class KernelMatrix(NamedTuple):
    """One candidate's kernel matrix on one pair of classes."""

    data: TrainingRows
    pair: Record
    candidate: Record
    cache: KernelCache


@inlined
def _exact_product(data: TrainingRows, a: int, b: int) -> float:
    """Return the inner product of two training rows, as libsvm rounds it."""
    width = data.n_features
    x, y = advance(data.X, a * width), advance(data.X, b * width)
    return blas_dot(data.ddot, width, x, y)  # type: ignore[no-any-return]


@helper
def fill_squares(data: TrainingRows) -> int:
    """Compute each row's squared norm, as libsvm rounds it."""
    for row in range(data.n_rows):
        data.squares[row] = _exact_product(data, row, row)
    return 0


@helper
def _fast_products(
    data: TrainingRows, cache: KernelCache, row: int, start: int, stop: int
) -> Pointer:
    """Return inner products of `row`, by training row, valid from `start` to `stop`."""
    if data.has_gram:
        return advance(data.table, row * data.n_rows)
    x = advance(data.X, row * data.n_features)
    # Skipping zeros makes one-hot columns nearly free.
    n_nonzero = 0
    for feature in range(data.n_features):
        cache.features[n_nonzero] = feature
        n_nonzero += x[feature] != 0.0
    cache.state.work_budget -= (stop - start) * n_nonzero
    for first in range(start - start % PANEL, stop, PANEL):
        panel = advance(data.table, first * data.n_features)
        a = b = c = d = broadcast(0.0)
        for i in range(n_nonzero):
            feature = cache.features[i]
            column = advance(panel, feature * PANEL)
            a = multiply_add(load(column, 0), x[feature], a)
            b = multiply_add(load(column, WIDTH), x[feature], b)
            c = multiply_add(load(column, 2 * WIDTH), x[feature], c)
            d = multiply_add(load(column, 3 * WIDTH), x[feature], d)
        store(cache.products, first, a)
        store(cache.products, first + WIDTH, b)
        store(cache.products, first + 2 * WIDTH, c)
        store(cache.products, first + 3 * WIDTH, d)
    return cache.products


@inlined
def training_row(pair: Record, row: int) -> int:
    """Return where one of the pair's rows lies among all training rows."""
    if row < pair.first_size:
        return pair.first_start + row  # type: ignore[no-any-return]
    return pair.second_start + row - pair.first_size  # type: ignore[no-any-return]


@inlined
def exact_entry(data: TrainingRows, candidate: Record, a: int, b: int) -> float:
    """Return the kernel function of two training rows, as ``Kernel::kernel_rbf`` etc. do."""
    argument = data.squares[a] if a == b else _exact_product(data, a, b)
    if candidate.kernel_type == RBF:
        argument = data.squares[a] + data.squares[b] - 2.0 * argument
    return exact_value(candidate, argument)


@inlined
def _fill_span(matrix: KernelMatrix, row: int, start: int, size: int, out: Pointer) -> None:
    """Write the entries of training row `row` with `size` training rows from `start` on."""
    data, candidate = matrix.data, matrix.candidate
    products = _fast_products(data, matrix.cache, row, start, start + size)
    square, norm = data.squares[row], data.mixed_norms[row]
    for i in range(0, size, WIDTH):
        other = start + i
        squares, norms = load(data.squares, other) + square, load(data.mixed_norms, other) * norm
        product = load(products, other)
        value, error = estimate_values(candidate, product, squares, norms, data.dot_error)
        store(out, i, value)
        uncertain = differ_as_float32(value - error, value + error)
        if uncertain:
            for lane in range(min(WIDTH, size - i)):
                if uncertain >> lane & 1:
                    out[i + lane] = exact_entry(data, candidate, row, other + lane)
                    matrix.cache.state.entries_recomputed += 1
                    matrix.cache.state.work_budget -= 50 + data.n_features


@inlined
def clear_cache(cache: KernelCache, size: int) -> None:
    """Discard all rows, and divide the cache into slots for rows of this size."""
    state = cache.state
    state.stride = (size + 2 * WIDTH - 1) // WIDTH * WIDTH
    state.slots = cache.capacity // state.stride
    state.filled = 0
    for row in range(size):
        cache.slot_of[row] = -1


@inlined
def _free_slot(cache: KernelCache) -> int:
    """Return an unused slot, or else evict the least recently used row."""
    state = cache.state
    if state.filled < state.slots:
        state.filled += 1
        return state.filled - 1  # type: ignore[no-any-return]
    oldest, oldest_use = 0, state.clock
    for slot in range(state.slots):
        if cache.last_used[slot] < oldest_use:
            oldest, oldest_use = slot, cache.last_used[slot]
    cache.slot_of[cache.row_in[oldest]] = -1
    return oldest


@helper
def _compute_row(matrix: KernelMatrix, row: int) -> None:
    cache, pair = matrix.cache, matrix.pair
    slot = _free_slot(cache)
    cache.slot_of[row], cache.row_in[slot] = slot, row
    out = advance(cache.values, slot * cache.state.stride)
    for begin, end in ((0, pair.first_size), (pair.first_size, pair.size)):
        if end > begin:
            start = training_row(pair, begin)
            _fill_span(matrix, training_row(pair, row), start, end - begin, advance(out, begin))
    store(out, pair.size, 0.0)
    cache.state.rows_computed += 1
    cache.state.work_budget -= 4 * pair.size


@inlined
def whole_row(matrix: KernelMatrix, row: int) -> Pointer:
    """Return a row in the pair's own order. It stays valid while one more is fetched."""
    cache = matrix.cache
    if cache.slot_of[row] < 0:
        _compute_row(matrix, row)
    slot = cache.slot_of[row]
    cache.last_used[slot] = cache.state.clock
    cache.state.clock += 1
    return advance(cache.values, slot * cache.state.stride)


@inlined
def discard_gathered(state: Record) -> None:
    """Discard the gathered rows: the active set has changed, or their memory is full."""
    state.gathered_from = state.gathered_to


@inlined
def reserve_two_rows(cache: KernelCache) -> None:
    """Make sure that two more rows can be gathered without the second displacing the first."""
    state = cache.state
    used = state.gathered_to - state.gathered_from
    if used + 2 * (state.active_size + WIDTH) > cache.gathered_capacity:
        discard_gathered(state)


@helper
def _gather(cache: KernelCache, row: int, source: Pointer, order: Pointer) -> None:
    state = cache.state
    out = advance(cache.gathered, state.gathered_to - state.gathered_from)
    length = (state.active_size + WIDTH - 1) // WIDTH * WIDTH
    if length * _FLOATS_PER_LINE > state.stride:
        # Most of the row will be read, and sequential reads are far faster than scattered ones.
        for i in range(0, state.stride, _FLOATS_PER_LINE):
            prefetch(advance(source, i))
    for position in range(length):
        out[position] = source[order[position]]
    cache.gathered_at[row] = state.gathered_to
    state.gathered_to += length


@inlined
def active_row(matrix: KernelMatrix, variables: Variables, position: int) -> Pointer:
    """Return a variable's entries with the active variables, by position.

    libsvm permutes its cached rows as it shrinks. Here they stay in order for the next candidate,
    and a permuted copy is gathered and kept, since a long solve returns to the same few rows.
    """
    cache, state = matrix.cache, variables.state
    row = variables.row[position]
    if state.in_order or cache.gathered_at[row] < state.gathered_from:
        source = whole_row(matrix, row)
        if state.in_order:
            return source
        _gather(cache, row, source, variables.row)
    return advance(cache.gathered, cache.gathered_at[row] - state.gathered_from)
