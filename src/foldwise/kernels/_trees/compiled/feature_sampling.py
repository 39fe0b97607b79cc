"""Draws a node's features without replacement, in scikit-learn's order.

This follows the partial Fisher-Yates shuffle in ``node_split_best`` and ``node_split_random``.
``work.features`` holds every feature, in five ranges::

    | inherited, drawn | inherited | found constant here | not yet drawn | tried |
    0              n_redrawn   n_inherited           n_constant       -n_tried

Inherited features were constant in an ancestor. They can still be drawn, and then count towards
``max_features``.
"""

from foldwise.kernels._compiled.jit import inlined
from foldwise.kernels._compiled.pointers import swap
from foldwise.kernels._compiled.xorshift import rand_int
from foldwise.kernels._trees.layout import State, Workspace


@inlined
def start_feature_draw(state: State, n_inherited: int) -> None:
    """Start drawing for a node whose ancestors found `n_inherited` constant features."""
    state.n_inherited = state.n_constant = n_inherited
    state.n_redrawn = state.n_tried = 0


@inlined
def draw_feature(work: Workspace, state: State) -> int:
    """Return the position of the next feature to examine, or -1 if enough have been drawn."""
    n_found = state.n_constant - state.n_inherited
    n_fresh = state.n_features - state.n_tried - state.n_constant
    # Drawing goes on past max_features until a feature is not constant.
    while n_fresh and (
        not state.n_tried or state.n_tried + n_found + state.n_redrawn < state.max_features
    ):
        position: int = state.n_redrawn
        position += rand_int(state, state.n_inherited - position + n_fresh)
        if position >= state.n_inherited:
            return int(position + n_found)
        swap(work.features, position, state.n_redrawn)
        state.n_redrawn += 1
    return -1


@inlined
def mark_examined(work: Workspace, state: State, position: int, varies: bool) -> None:
    """Move an examined feature to the tried or the constant range."""
    if varies:
        state.n_tried += 1
        swap(work.features, position, state.n_features - state.n_tried)
    else:
        work.constants[state.n_constant] = work.features[position]
        swap(work.features, position, state.n_constant)
        state.n_constant += 1


@inlined
def finish_feature_draw(work: Workspace, state: State) -> None:
    """Restore the order of the inherited features: each node inherits a prefix of them."""
    for position in range(state.n_inherited):
        work.features[position] = work.constants[position]
