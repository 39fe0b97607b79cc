"""Grows one tree, with the splits of XGBoost's ``HistEvaluator``.

XGBoost grows level by level. Without a limit on leaves no node depends on another, so here the
order is depth first, which needs few histograms.
"""

import math

import numpy as np

from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.pointers import advance
from foldwise.kernels._compiled.simd import (
    Lanes,
    absolute,
    broadcast,
    lane_numbers,
    load,
    maximum,
    reduce_max,
    round_to_float32,
    where,
)
from foldwise.kernels._entries import Record
from foldwise.kernels._memory import WIDTH
from foldwise.kernels._xgboost.compiled.histograms import (
    fill_histogram,
    list_bins,
    subtract_histogram,
    sum_from_right,
    sum_root,
)
from foldwise.kernels._xgboost.layout import Nodes, Rows, Settings, Workspace

_LEAST_POSITIVE = math.ulp(0.0)


@helper
def grow_tree(rows: Rows, settings: Settings, work: Workspace, nodes: Nodes, output: int) -> None:
    """Append a tree to `nodes`, and add its leaves to the margins of this output."""
    derivatives = advance(work.derivatives, 2 * output * rows.n_rows)
    root = work.stack
    for row in range(rows.n_rows):
        work.order[row] = row
    root.node, root.start, root.size, root.depth = work.state.n_nodes, 0, rows.n_rows, 0
    sum_root(rows, work, derivatives, root)
    work.state.n_nodes += 1
    fill_histogram(rows, work, derivatives, root, 0)
    top = 0
    while top >= 0:
        pending, smaller = advance(work.stack, top), advance(work.stack, top + 1)
        gains = _may_split(settings, pending) and _search(rows, settings, work, pending, top)
        if gains and _split(rows, work, advance(nodes, pending.node), pending, smaller):
            top += 1
            if _may_split(settings, pending) or _may_split(settings, smaller):
                fill_histogram(rows, work, derivatives, smaller, top)
                subtract_histogram(work, top, False)
            continue
        leaf = advance(nodes, pending.node)
        leaf.feature, leaf.value = -1, _leaf_value(settings, pending.gradient, pending.hessian)
        for i in range(pending.start, pending.start + pending.size):
            work.margins[work.order[i] * rows.n_outputs + output] += leaf.value
        subtract_histogram(work, top, True)
        top -= 1


@inlined
def _may_split(settings: Settings, pending: Record) -> bool:
    has_weight_for_two = pending.hessian >= 1.99 * settings.min_child_weight
    return bool(pending.depth < settings.max_depth and has_weight_for_two)


@inlined
def _leaf_value(settings: Settings, gradient: float, hessian: float) -> np.float32:
    """Follow ``CalcWeight``, and apply the learning rate."""
    if hessian <= 0.0:
        return np.float32(0.0)
    shrunk = math.copysign(max(abs(gradient) - settings.reg_alpha, 0.0), gradient)
    return np.float32(-shrunk / (hessian + settings.reg_lambda)) * np.float32(settings.eta)


@inlined
def _gain(settings: Settings, gradient: Lanes, hessian: Lanes) -> Lanes:
    """Follow ``CalcGain``."""
    shrunk = maximum(absolute(gradient) - settings.reg_alpha, 0.0)
    return where(hessian > 0.0, shrunk * shrunk / (hessian + settings.reg_lambda), 0.0)


@inlined
def _search(rows: Rows, settings: Settings, work: Workspace, pending: Record, place: int) -> bool:
    """Find the best split, and tell whether it gains enough to be made."""
    state = work.state
    own_gain = _gain(settings, broadcast(pending.gradient), broadcast(pending.hessian))
    state.gain = 0.0
    for i in range(state.n_sampled):
        feature = work.features[i]
        n_found = list_bins(work, place, rows.first_bin[feature], rows.first_bin[feature + 1] - 1)
        # Rounding errors pass for missing values too, which calls for a scan from the right.
        found = (
            (work.gradient_before[n_found], work.hessian_before[n_found]) if n_found else (0.0, 0.0)
        )
        for from_right in range(
            1 + int(found[0] != pending.gradient or found[1] != pending.hessian)
        ):
            if from_right:
                sum_from_right(work, place, n_found)
            n_near = _improve_cut(settings, work, pending, own_gain, n_found)
            if n_near:
                state.feature, state.missing_left = feature, from_right
                state.first_right_bin = (
                    work.found_bins[n_found - n_near]
                    if from_right
                    else work.found_bins[n_near - 1] + 1
                )
                state.near_gradient, state.near_hessian = (
                    work.gradient_before[n_near],
                    work.hessian_before[n_near],
                )
    return bool(state.gain > 0.0 and state.gain >= settings.gamma)


@inlined
def _improve_cut(
    settings: Settings, work: Workspace, pending: Record, own_gain: Lanes, n_found: int
) -> int:
    """Raise ``state.gain`` by the first best cut of a scan, as ``EnumerateSplit`` does.

    Return how many listed bins come before that cut, or zero if it is no better.
    """
    best, best_positions = broadcast(0.0), broadcast(0.0)
    least = max(settings.min_child_weight, _LEAST_POSITIVE)
    for i in range(1, n_found + 1, WIDTH):
        gradient, hessian = load(work.gradient_before, i), load(work.hessian_before, i)
        far_gradient, far_hessian = pending.gradient - gradient, pending.hessian - hessian
        both = _gain(settings, gradient, hessian) + _gain(settings, far_gradient, far_hessian)
        gain, positions = round_to_float32(both - own_gain), lane_numbers() + float(i)
        gain = where(hessian >= least, gain, 0.0)
        gain = where(far_hessian >= least, gain, 0.0)
        gain = where(positions > float(n_found), 0.0, where(gain >= math.inf, 0.0, gain))
        best, best_positions = maximum(gain, best), where(gain > best, positions, best_positions)
    highest = reduce_max(best)
    if not highest > work.state.gain:
        return 0
    work.state.gain = highest
    return int(-reduce_max(where(best >= highest, 0.0 - best_positions, -math.inf)))


@inlined
def _split(rows: Rows, work: Workspace, node: Record, pending: Record, smaller: Record) -> bool:
    """Make the best split, unless that fails. `pending` becomes the heavier child."""
    state, order = work.state, advance(work.order, pending.start)
    bins, first_right = advance(rows.bins, state.feature), state.first_right_bin
    also_left = rows.first_bin[state.feature + 1] - 1 if state.missing_left else -1
    n_left = 0
    for i in range(pending.size):
        row = order[n_left] = work.spare[i - n_left] = order[i]
        found = bins[row * rows.n_features]
        n_left += (found < first_right) | (found == also_left)
    for i in range(pending.size - n_left):
        order[n_left + i] = work.spare[i]
    if not 0 < n_left < pending.size:
        state.failed = True
        return False
    node.feature, node.left, node.missing_left = state.feature, state.n_nodes, state.missing_left
    node.value = rows.lower_edges[first_right]
    state.n_nodes += 2
    _make_children(state, pending, smaller, node.left, n_left)
    return True


@inlined
def _make_children(
    state: Record, pending: Record, smaller: Record, left_node: int, n_left: int
) -> None:
    near = state.near_gradient, state.near_hessian
    far = pending.gradient - near[0], pending.hessian - near[1]
    left_sums, right_sums = (far, near) if state.missing_left else (near, far)
    start, n_right = pending.start, pending.size - n_left
    left, right = (pending, smaller) if right_sums[1] < left_sums[1] else (smaller, pending)
    left.depth = right.depth = pending.depth + 1
    left.node, left.start, left.size = left_node, start, n_left
    right.node, right.start, right.size = left_node + 1, start + n_left, n_right
    left.gradient, left.hessian = left_sums
    right.gradient, right.hessian = right_sums
