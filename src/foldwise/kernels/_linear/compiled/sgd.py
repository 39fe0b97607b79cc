"""The epochs of ``_plain_sgd64`` and the methods of its ``WeightVector``, in each lane."""

import math
from typing import NamedTuple

from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.pointers import advance
from foldwise.kernels._compiled.simd import (
    Lanes,
    absolute,
    any_lane,
    broadcast,
    load,
    maximum,
    prefetch,
    square_root,
    store,
    where,
)
from foldwise.kernels._compiled.xorshift import rand_int
from foldwise.kernels._entries import Pointer
from foldwise.kernels._linear.compiled.losses import (
    binomial_gradient,
    binomial_loss,
    margin_loss,
    residual_loss,
)
from foldwise.kernels._linear.sgd import (
    ADAPTIVE,
    INVSCALING,
    LOG_LOSS,
    OPTIMAL,
    SgdArrays,
    SgdLanes,
    SgdRows,
    SgdSettings,
)
from foldwise.kernels._memory import WIDTH

_MIN_SCALE, _MAX_GRADIENT, _MIN_ADAPTIVE_ETA = 1e-9, 1e12, 1e-6
# How many rows ahead the memory is asked for a row.
_LOOKAHEAD = 4


class _Row(NamedTuple):
    values: Pointer
    columns: Pointer
    size: int


@helper
def compress(X: Pointer, rows: SgdRows) -> int:
    """Fill `rows` with the values of a dense matrix that are not zero."""
    end = 0
    for row in range(rows.n_rows):
        for column in range(rows.n_features):
            value = X[row * rows.n_features + column]
            rows.values[end], rows.columns[end] = value, column
            end += value != 0.0
        rows.starts[row + 1] = end
    return 0


@helper
def run_epochs(
    rows: SgdRows, settings: SgdSettings, lanes: SgdLanes, arrays: SgdArrays, stop: int
) -> int:
    """Run until `stop` epochs are done in all, or some lane has just finished."""
    state, n_rows = arrays.state, rows.n_rows
    while state.n_epochs < stop:
        if settings.shuffle:
            _shuffle(arrays, n_rows)
        store(lanes.objective, 0, 0.0)
        for i in range(n_rows):
            _prefetch_row(rows, arrays, min(i + _LOOKAHEAD, n_rows - 1))
            _step(
                rows,
                settings,
                lanes,
                arrays,
                arrays.order[i],
                float(state.n_epochs * n_rows + i + 1),
            )
        state.n_epochs += 1
        if _finish_lanes(settings, lanes, state.n_lanes, n_rows):
            break
    return 0


@inlined
def _shuffle(arrays: SgdArrays, n_rows: int) -> None:
    """Follow ``SequentialDataset.shuffle``."""
    moves = arrays.permutation
    for i in range(0 if arrays.state.n_epochs else n_rows - 1):
        j = i + rand_int(arrays.state, n_rows - i)
        moves[i], moves[j] = moves[j], moves[i]
    for i in range(n_rows):
        arrays.next_order[i] = arrays.order[moves[i]]
    for i in range(n_rows):
        arrays.order[i] = arrays.next_order[i]


@inlined
def _row(rows: SgdRows, row: int) -> _Row:
    if not rows.is_compressed:
        return _Row(advance(rows.values, row * rows.n_features), rows.columns, rows.n_features)
    start = rows.starts[row]
    return _Row(
        advance(rows.values, start), advance(rows.columns, start), rows.starts[row + 1] - start
    )


@inlined
def _prefetch_row(rows: SgdRows, arrays: SgdArrays, position: int) -> None:
    x = _row(rows, arrays.order[position])
    prefetch(x.columns)
    for j in range(0, min(x.size + WIDTH - 1, 16 * WIDTH), WIDTH):
        prefetch(advance(x.values, j))


@inlined
def _step(
    rows: SgdRows, settings: SgdSettings, lanes: SgdLanes, arrays: SgdArrays, row: int, t: float
) -> None:
    x, product = _row(rows, row), broadcast(0.0)
    for j in range(x.size):
        product = product + load(arrays.coef, x.columns[j] * WIDTH) * x.values[j]
    raw = product * load(lanes.scale, 0) + load(lanes.intercept, 0)
    loss, gradient = _loss(settings, lanes, arrays.state.n_lanes, arrays.y[row], raw)
    penalty, l1_ratio, norm = (
        load(lanes.penalty, 0),
        load(lanes.l1_ratio, 0),
        square_root(load(lanes.squared_norm, 0)),
    )
    size = (1.0 - l1_ratio) * 0.5 * (norm * norm) + l1_ratio * load(lanes.l1_norm, 0)
    store(lanes.objective, 0, load(lanes.objective, 0) + loss + penalty * size)

    eta = _learning_rate(settings, lanes, t)
    gradient = where(gradient > _MAX_GRADIENT, _MAX_GRADIENT, maximum(-_MAX_GRADIENT, gradient))
    update = (0.0 - eta) * gradient * arrays.row_weights[row]
    _decay(rows, lanes, arrays, maximum(1.0 - (1.0 - l1_ratio) * eta * penalty, 0.0))
    if any_lane(absolute(update) > 0.0):
        _add_row(rows, lanes, arrays, x, update)
    store(lanes.intercept, 0, load(lanes.intercept, 0) + update * settings.intercept_rate)
    if arrays.state.has_l1:
        store(lanes.l1_total, 0, load(lanes.l1_total, 0) + l1_ratio * eta * penalty)
        _shrink(rows, lanes, arrays, x)


@inlined
def _loss(
    settings: SgdSettings, lanes: SgdLanes, n_lanes: int, y: float, raw: Lanes
) -> tuple[Lanes, Lanes]:
    if settings.loss < LOG_LOSS:
        return margin_loss(settings.loss, y, raw)
    if settings.loss > LOG_LOSS:
        return residual_loss(settings.loss, settings.epsilon, y, raw)
    values, gradients = lanes.scratch, lanes.more_scratch
    store(values, 0, raw)
    for lane in range(n_lanes):
        if not lanes.finished[lane]:
            gradients[lane], values[lane] = (
                binomial_gradient(y, values[lane]),
                binomial_loss(y, values[lane]),
            )
    return load(values, 0), load(gradients, 0)


@inlined
def _learning_rate(settings: SgdSettings, lanes: SgdLanes, t: float) -> Lanes:
    if settings.schedule == OPTIMAL:
        return 1.0 / (load(lanes.alpha, 0) * (load(lanes.t_offset, 0) + t - 1.0))
    if settings.schedule == INVSCALING:
        return load(lanes.eta, 0) / math.pow(t, settings.power_t)
    return load(lanes.eta, 0)


@inlined
def _decay(rows: SgdRows, lanes: SgdLanes, arrays: SgdArrays, factor: Lanes) -> None:
    """Multiply the coefficients, by way of their scale: ``WeightVector.scale``."""
    scale = load(lanes.scale, 0) * factor
    store(lanes.squared_norm, 0, load(lanes.squared_norm, 0) * (factor * factor))
    store(lanes.l1_norm, 0, load(lanes.l1_norm, 0) * factor)
    is_small = broadcast(_MIN_SCALE) > scale
    if any_lane(is_small):
        for j in range(0, rows.n_features * WIDTH, WIDTH):
            store(arrays.coef, j, load(arrays.coef, j) * where(is_small, scale, 1.0))
    store(lanes.scale, 0, where(is_small, 1.0, scale))


@inlined
def _add_row(rows: SgdRows, lanes: SgdLanes, arrays: SgdArrays, x: _Row, update: Lanes) -> None:
    """Add a multiple of the row, and measure the norms anew: ``WeightVector.add``."""
    scale, squares, sizes = load(lanes.scale, 0), broadcast(0.0), broadcast(0.0)
    scaled_update = update / scale
    for j in range(x.size):
        place = x.columns[j] * WIDTH
        store(arrays.coef, place, load(arrays.coef, place) + scaled_update * x.values[j])
    for j in range(x.size if rows.was_sparse else rows.n_features):
        coef = load(arrays.coef, (x.columns[j] if rows.was_sparse else j) * WIDTH)
        squares, sizes = squares + coef * coef, sizes + absolute(coef)
    moved = absolute(update) > 0.0
    store(
        lanes.squared_norm, 0, where(moved, squares * (scale * scale), load(lanes.squared_norm, 0))
    )
    store(lanes.l1_norm, 0, where(moved, sizes * scale, load(lanes.l1_norm, 0)))


@inlined
def _shrink(rows: SgdRows, lanes: SgdLanes, arrays: SgdArrays, x: _Row) -> None:
    """Apply the cumulative L1 penalty of Tsuruoka, Tsujii and Ananiadou (2009): ``l1penalty``."""
    scale, total, zero = load(lanes.scale, 0), load(lanes.l1_total, 0), broadcast(0.0)
    for j in range(x.size if rows.was_sparse else rows.n_features):
        place = (x.columns[j] if rows.was_sparse else j) * WIDTH
        before, taken = load(arrays.coef, place), load(arrays.l1_taken, place)
        sign = where(before > 0.0, 1.0, -1.0)
        after = sign * maximum(sign * before - (total + sign * taken) / scale, zero)
        after = where(absolute(scale * before) > 0.0, after, before)
        store(arrays.coef, place, after)
        store(arrays.l1_taken, place, taken + scale * (after - before))


@inlined
def _finish_lanes(settings: SgdSettings, lanes: SgdLanes, n_lanes: int, n_rows: int) -> bool:
    """Apply the stopping rule after an epoch, and tell whether some lane has just finished."""
    some_finished = False
    for lane in range(n_lanes):
        objective, best = lanes.objective[lane] / n_rows, lanes.best_objective[lane]
        no_gain = lanes.tol[lane] > -math.inf and objective > best - lanes.tol[lane]
        lanes.n_without_gain[lane] = lanes.n_without_gain[lane] + 1.0 if no_gain else 0.0
        if objective < best:
            lanes.best_objective[lane] = objective
        if lanes.finished[lane]:
            continue
        is_stuck = lanes.n_without_gain[lane] >= lanes.patience[lane]
        if not math.isfinite(objective):
            lanes.intercept[lane] = math.nan  # A plain fit decides whether that is an overflow.
        elif is_stuck and settings.schedule == ADAPTIVE and lanes.eta[lane] > _MIN_ADAPTIVE_ETA:
            lanes.eta[lane], lanes.n_without_gain[lane], is_stuck = (
                lanes.eta[lane] / 5.0,
                0.0,
                False,
            )
        if is_stuck or not math.isfinite(objective):
            lanes.finished[lane], some_finished = 1.0, True
    return some_finished
