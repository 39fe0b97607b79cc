"""Rows of the kernel matrix in libsvm's single precision, computed when first used.

An entry is first estimated from a fast inner product. It is computed again as libsvm does only
if the two ends of its error bound round to different floats. The entries are those of
``SVC_Q::get_Q`` and ``SVR_Q::get_Q`` without the labels' signs.
"""

from typing import NamedTuple

import numpy as np

from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import Array
from foldwise.kernels._intrinsics import advance, as_pointers
from foldwise.kernels._jit import entry, helper, inlined
from foldwise.kernels._svm.kernel_functions import (
    DDOT,
    RBF,
    blas_dot,
    dot_error_bound,
    estimate_values,
    exact_value,
)
from foldwise.kernels._svm.simd import (
    WIDTH,
    broadcast,
    differ_as_float32,
    load,
    multiply_add,
    prefetch,
    store,
)
from foldwise.kernels._svm.workspace import (
    Buffer,
    KernelCache,
    Record,
    Variables,
    aligned_empty,
    round_up,
)

# The most memory for one fold's Gram matrix, which is in double precision.
GRAM_BYTES = 512 * 2**20

# A rough limit on the arithmetic in one slice of the Gram matrix, so that Ctrl-C is seen soon.
_FLOPS_PER_SLICE = 2**31
_PANEL = 4 * WIDTH
_FLOATS_PER_LINE = 16


class TrainingRows(NamedTuple):
    """A fold's training rows, laid out for fast inner products."""

    X: Buffer
    n_rows: int
    n_features: int
    squares: Buffer  # squared norms: libsvm's ``x_square``
    mixed_norms: Buffer  # norms over the columns that hold both signs
    has_gram: bool
    table: Buffer  # the Gram matrix; or else `X` in panels of 32 rows, each one transposed
    dot_error: float
    ddot: int


class KernelMatrix(NamedTuple):
    """One candidate's kernel matrix on one pair of classes."""

    data: TrainingRows
    pair: Record
    candidate: Record
    cache: KernelCache


def prepare_rows(X: Array, n_matrices: int, thread_pool: NestedThreadPool) -> TrainingRows:
    """Prepare the C-ordered rows `X` to serve this many kernel matrices."""
    n_rows, n_features = X.shape
    has_gram = _gram_is_faster(X, n_matrices)
    both_signs = (X.min(axis=0) < 0) & (X.max(axis=0) > 0)
    squares, mixed_norms = np.zeros((2, n_rows + WIDTH))
    mixed_norms[:n_rows] = np.sqrt(np.einsum("ij,ij,j->i", X, X, both_signs))
    table = _gram(X, thread_pool) if has_gram else _panels(X)
    dot_error = dot_error_bound(n_features)
    data = TrainingRows(
        X, n_rows, n_features, squares, mixed_norms, has_gram, table, dot_error, DDOT
    )
    _fill_squares(data)
    return data


def _gram_is_faster(X: Array, n_matrices: int) -> bool:
    """Tell whether one matrix product beats computing the used rows of each kernel matrix."""
    n_rows, n_features = X.shape
    if 8 * n_rows**2 > GRAM_BYTES:
        return False
    nonzeros_per_row = np.count_nonzero(X) / n_rows
    # A rough estimate of the break-even point. Either way gives the same entries.
    return bool(n_matrices * nonzeros_per_row > 60 + n_features / 4)


def _gram(X: Array, thread_pool: NestedThreadPool) -> Array:
    n_rows = len(X)
    flat = np.empty(n_rows**2 + WIDTH)
    flat[-WIDTH:] = 0.0
    gram = flat[:-WIDTH].reshape(n_rows, n_rows)
    height = min(256, max(16, _FLOPS_PER_SLICE // X.size))

    def fill(start: int) -> None:
        stop = start + height
        np.matmul(X[start:stop], X[start:].T, out=gram[start:stop, start:])
        gram[stop:, start:stop] = gram[start:stop, stop:].T

    thread_pool.map(fill, range(0, n_rows, height))
    return flat


def _panels(X: Array) -> Array:
    n_rows, n_features = X.shape
    flat = aligned_empty(round_up(n_rows, _PANEL) * n_features, np.float64)
    panels = flat.reshape(-1, n_features, _PANEL).transpose(0, 2, 1)
    whole, rest = divmod(n_rows, _PANEL)
    panels[:whole] = X[: n_rows - rest].reshape(whole, _PANEL, n_features)
    panels[whole:] = 0.0
    panels[whole:, :rest] = X[n_rows - rest :]
    return flat


@inlined
def _exact_product(data: TrainingRows, a: int, b: int) -> float:
    """Return the inner product of two training rows, as libsvm rounds it."""
    width = data.n_features
    x, y = advance(data.X, a * width), advance(data.X, b * width)
    return blas_dot(data.ddot, width, x, y)  # type: ignore[no-any-return]


@entry
def _fill_squares(arrays: TrainingRows) -> None:
    data = as_pointers(arrays)
    for row in range(data.n_rows):
        data.squares[row] = _exact_product(data, row, row)


@helper
def _fast_products(
    data: TrainingRows, cache: KernelCache, row: int, start: int, stop: int
) -> Buffer:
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
    for first in range(start - start % _PANEL, stop, _PANEL):
        panel = advance(data.table, first * data.n_features)
        a = b = c = d = broadcast(0.0)
        for i in range(n_nonzero):
            feature = cache.features[i]
            column = advance(panel, feature * _PANEL)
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
def _fill_span(matrix: KernelMatrix, row: int, start: int, size: int, out: Buffer) -> None:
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
def whole_row(matrix: KernelMatrix, row: int) -> Buffer:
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
def _gather(cache: KernelCache, row: int, source: Buffer, order: Buffer) -> None:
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
def active_row(matrix: KernelMatrix, variables: Variables, position: int) -> Buffer:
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
