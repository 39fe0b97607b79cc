"""Impurities in scikit-learn's order of operations: the last bit decides between equal splits."""

import math

from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._entries import Pointer
from foldwise.kernels._trees.layout import GINI, SQUARED_ERROR, State

_LN_2 = math.log(2.0)


@helper
def class_impurities(
    state: State, present: Pointer, totals: Pointer, left: Pointer, left_weight: float
) -> tuple[float, float]:
    """Return the impurity on each side of a split, from the weight of each class on its left.

    Follows ``Gini.children_impurity`` and ``Entropy.children_impurity``.
    """
    right_weight = state.weight - left_weight
    on_left = on_right = 0.0
    if state.criterion == GINI:
        for slot in range(state.n_present):
            share, rest = _sides(totals, left, present[slot])
            on_left += share * share
            on_right += rest * rest
        return (
            1.0 - on_left / (left_weight * left_weight),
            1.0 - on_right / (right_weight * right_weight),
        )
    for slot in range(state.n_present):
        share, rest = _sides(totals, left, present[slot])
        on_left -= _p_log_p(share, left_weight)
        on_right -= _p_log_p(rest, right_weight)
    return on_left, on_right


@helper
def mean_impurities(
    state: State, totals: Pointer, left: Pointer, left_weight: float, left_squares: float
) -> tuple[float, float]:
    """Return the impurity on each side of a split, averaged over several outputs.

    Follows each criterion's ``children_impurity``. Only a regression reads `left_squares`.
    """
    right_weight, width = state.weight - left_weight, state.n_values // state.n_outputs
    on_left = on_right = 0.0
    if state.criterion == SQUARED_ERROR:
        on_left, on_right = (
            left_squares / left_weight,
            (state.squares - left_squares) / right_weight,
        )
    for output in range(state.n_outputs):
        squared_left = squared_right = 0.0
        for value in range(output * width, (output + 1) * width):
            share, rest = _sides(totals, left, value)
            if state.criterion == GINI:
                squared_left += share * share
                squared_right += rest * rest
            elif state.criterion == SQUARED_ERROR:
                on_left -= (share / left_weight) * (share / left_weight)
                on_right -= (rest / right_weight) * (rest / right_weight)
            else:
                on_left -= _p_log_p(share, left_weight)
                on_right -= _p_log_p(rest, right_weight)
        if state.criterion == GINI:
            on_left += 1.0 - squared_left / (left_weight * left_weight)
            on_right += 1.0 - squared_right / (right_weight * right_weight)
    return on_left / state.n_outputs, on_right / state.n_outputs


@inlined
def class_proxy_improvement(
    state: State, left_weight: float, on_left: float, on_right: float
) -> float:
    """Return the number by which a node's splits are compared; the first maximum wins.

    Follows ``Criterion.proxy_impurity_improvement``.
    """
    return float(-(state.weight - left_weight) * on_right - left_weight * on_left)


@inlined
def variance(squares: float, total: float, weight: float) -> float:
    """Return the impurity of targets with these weighted sums, as ``MSE.node_impurity`` does."""
    mean = total / weight
    return squares / weight - mean * mean


@inlined
def impurity_improvement(state: State) -> float:
    """Return the best split's decrease in impurity, as ``min_impurity_decrease`` measures it.

    Follows ``Criterion.impurity_improvement``.
    """
    right = (state.weight - state.left_weight) / state.weight * state.right_impurity
    left = state.left_weight / state.weight * state.left_impurity
    return float(state.weight / state.tree_weight * (state.impurity - right - left))


@inlined
def satisfies_min_weight(state: State, left_weight: float) -> bool:
    """Tell whether both sides of a split have the minimum weight of a leaf."""
    return not (left_weight < state.min_weight or state.weight - left_weight < state.min_weight)


@inlined
def _sides(totals: Pointer, left: Pointer, label: int) -> tuple[float, float]:
    return float(left[label]), float(totals[label] - left[label])


@inlined
def _p_log_p(amount: float, weight: float) -> float:
    if amount <= 0.0 or amount == weight:
        return 0.0
    share = amount / weight
    return share * (math.log(share) / _LN_2)
