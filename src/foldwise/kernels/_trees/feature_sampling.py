"""Draws a node's columns without replacement, in scikit-learn's order.

``work.features`` holds every column, in five stretches::

    | inherited, drawn | inherited | found constant here | not yet drawn | tried |
    0              n_redrawn   n_inherited           n_constant       -n_tried

Inherited columns were constant in an ancestor. They can still be drawn, and use up a turn.
"""

from foldwise.kernels._jit import inlined
from foldwise.kernels._trees.layout import Pointer, State, Work
from foldwise.kernels._trees.rng import draw_below


@inlined
def open_urn(state: State, n_inherited: int) -> None:
    """Start a node's draw."""
    state.n_inherited = state.n_constant = n_inherited
    state.n_redrawn = state.n_tried = 0


@inlined
def draw_place(work: Work, state: State) -> int:
    """Return the place of the next column to examine, or -1 once the node has had its turns."""
    n_found = state.n_constant - state.n_inherited
    n_fresh = state.n_features - state.n_tried - state.n_constant
    # A node gets more turns for as long as all its columns have been constant.
    while n_fresh and (
        not state.n_tried or state.n_tried + n_found + state.n_redrawn < state.max_features
    ):
        place: int = state.n_redrawn
        place += draw_below(state, state.n_inherited - place + n_fresh)
        if place >= state.n_inherited:
            return int(place + n_found)
        _swap(work.features, place, state.n_redrawn)
        state.n_redrawn += 1
    return -1


@inlined
def set_aside(work: Work, state: State, place: int, varies: bool) -> None:
    """Move an examined column among the tried or the constant ones."""
    if varies:
        state.n_tried += 1
        _swap(work.features, place, state.n_features - state.n_tried)
    else:
        work.constants[state.n_constant] = work.features[place]
        _swap(work.features, place, state.n_constant)
        state.n_constant += 1


@inlined
def close_urn(work: Work, state: State) -> None:
    """Put the inherited columns back in the order found: each node inherits a prefix of them."""
    for place in range(state.n_inherited):
        work.features[place] = work.constants[place]


@inlined
def _swap(items: Pointer, one: int, other: int) -> None:
    items[one], items[other] = items[other], items[one]
