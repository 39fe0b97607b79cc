"""Rows of the kernel matrix in libsvm's single precision, computed when first used."""

from typing import Any, NamedTuple

from foldwise.kernels._jit import helper, inlined
from foldwise.kernels._svm.formulas import RBF, estimate, exact
from foldwise.kernels._svm.lanes import WIDTH, differ_as_singles, load, store
from foldwise.kernels._svm.layout import Buffer, Store, Variables
from foldwise.kernels._svm.pointers import offset, prefetch
from foldwise.kernels._svm.points import Points, exact_product, quick_products

_FLOATS_PER_LINE = 16


class Matrix(NamedTuple):
    """One candidate's kernel matrix on one pair of classes."""

    points: Points
    pair: Any
    kernel: Any
    rows: Store


@inlined
def training_row(pair: Any, row: int) -> int:
    """Return where one of the pair's rows lies among all training rows."""
    if row < pair.first_size:
        return pair.first_start + row  # type: ignore[no-any-return]
    return pair.second_start + row - pair.first_size  # type: ignore[no-any-return]


@inlined
def exact_entry(points: Points, kernel: Any, a: int, b: int) -> float:
    """Return the kernel of two training rows as libsvm computes it while training."""
    measure = points.squares[a] if a == b else exact_product(points, a, b)
    if kernel.kind == RBF:
        measure = points.squares[a] + points.squares[b] - 2.0 * measure
    return exact(kernel, measure)


@inlined
def empty_store(rows: Store, size: int) -> None:
    """Forget all rows, and divide the store among rows of this size."""
    state = rows.state
    state.stride = (size + 2 * WIDTH - 1) // WIDTH * WIDTH
    state.slots = rows.capacity // state.stride
    state.filled = 0
    for row in range(size):
        rows.slot_of[row] = -1


@inlined
def _fill_span(matrix: Matrix, row: int, start: int, size: int, out: Buffer) -> None:
    """Write the kernel of training row `row` with `size` training rows from `start` on."""
    points, kernel = matrix.points, matrix.kernel
    products = quick_products(points, matrix.rows, row, start, start + size)
    square, mixed = points.squares[row], points.mixed[row]
    for at in range(0, size, WIDTH):
        other = start + at
        squares, norms = load(points.squares, other) + square, load(points.mixed, other) * mixed
        value, error = estimate(kernel, load(products, other), squares, norms, points.slack)
        store(out, at, value)
        doubtful = differ_as_singles(value - error, value + error)
        if doubtful:
            for lane in range(min(WIDTH, size - at)):
                if doubtful >> lane & 1:
                    out[at + lane] = exact_entry(points, kernel, row, other + lane)
                    matrix.rows.state.entries_redone += 1
                    matrix.rows.state.fuel -= 50 + points.n_features


@inlined
def _free_slot(rows: Store) -> int:
    """Return an unused slot, or else empty the one that has been idle longest."""
    state = rows.state
    if state.filled < state.slots:
        state.filled += 1
        return state.filled - 1  # type: ignore[no-any-return]
    oldest, oldest_use = 0, state.clock
    for slot in range(state.slots):
        if rows.last_used[slot] < oldest_use:
            oldest, oldest_use = slot, rows.last_used[slot]
    rows.slot_of[rows.row_in[oldest]] = -1
    return oldest


@helper
def _compute_row(matrix: Matrix, row: int) -> None:
    rows, pair = matrix.rows, matrix.pair
    slot = _free_slot(rows)
    rows.slot_of[row], rows.row_in[slot] = slot, row
    out = offset(rows.values, slot * rows.state.stride)
    for begin, end in ((0, pair.first_size), (pair.first_size, pair.size)):
        if end > begin:
            start = training_row(pair, begin)
            _fill_span(matrix, training_row(pair, row), start, end - begin, offset(out, begin))
    store(out, pair.size, 0.0)
    rows.state.rows_computed += 1
    rows.state.fuel -= 4 * pair.size


@inlined
def whole_row(matrix: Matrix, row: int) -> Buffer:
    """Return a row in the pair's own order. It stays valid while one more is fetched."""
    rows = matrix.rows
    if rows.slot_of[row] < 0:
        _compute_row(matrix, row)
    slot = rows.slot_of[row]
    rows.last_used[slot] = rows.state.clock
    rows.state.clock += 1
    return offset(rows.values, slot * rows.state.stride)


@inlined
def forget_gathered(state: Any) -> None:
    """Discard the gathered rows: the active variables have changed, or room is short."""
    state.gathered_from = state.gathered_to


@inlined
def make_room_for_step(rows: Store) -> None:
    """Make sure that two more rows can be gathered without the second displacing the first."""
    state = rows.state
    used = state.gathered_to - state.gathered_from
    if used + 2 * (state.active + WIDTH) > rows.gathered_capacity:
        forget_gathered(state)


@helper
def _gather(rows: Store, row: int, source: Buffer, order: Buffer) -> None:
    state = rows.state
    out = offset(rows.gathered, state.gathered_to - state.gathered_from)
    length = (state.active + WIDTH - 1) // WIDTH * WIDTH
    if length * _FLOATS_PER_LINE > state.stride:
        # Most of the row will be read, and memory delivers it far sooner in order.
        for at in range(0, state.stride, _FLOATS_PER_LINE):
            prefetch(offset(source, at))
    for position in range(length):
        out[position] = source[order[position]]
    rows.gathered_at[row] = state.gathered_to
    state.gathered_to += length


@inlined
def active_row(matrix: Matrix, variables: Variables, position: int) -> Buffer:
    """Return a variable's kernel values with the active variables, by position.

    A long solve returns to the same few rows, so each is put in order once and then kept.
    """
    rows, state = matrix.rows, variables.state
    row = variables.row[position]
    if state.in_order or rows.gathered_at[row] < state.gathered_from:
        source = whole_row(matrix, row)
        if state.in_order:
            return source
        _gather(rows, row, source, variables.row)
    return offset(rows.gathered, rows.gathered_at[row] - state.gathered_from)
