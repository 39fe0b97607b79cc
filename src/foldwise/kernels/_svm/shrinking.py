"""Setting aside variables that are stuck at a bound, and bringing them back.

The order in which this leaves the variables decides later ties and the order of later sums,
so it has to be libsvm's.
"""

from foldwise.kernels._jit import helper, inlined
from foldwise.kernels._svm.box import bar, is_free, mark_freedom
from foldwise.kernels._svm.layout import Variables
from foldwise.kernels._svm.passes import subtract_row
from foldwise.kernels._svm.pointers import offset
from foldwise.kernels._svm.rows import Matrix, forget_gathered, whole_row


@inlined
def _is_idle(variables: Variables, at: int, top: float, bottom: float) -> bool:
    """Tell whether a variable can move only in a direction for which it has no partner."""
    score = variables.score[at]
    if variables.rise[at] != 0.0:
        return score > top  # type: ignore[no-any-return]
    return variables.fall[at] != 0.0 and score < bottom  # type: ignore[no-any-return]


@inlined
def _swap(v: Variables, a: int, b: int) -> None:
    for field in (v.alpha, v.sign, v.bound, v.score, v.first_score, v.rise, v.fall, v.diagonal):
        field[a], field[b] = field[b], field[a]
    v.row[a], v.row[b] = v.row[b], v.row[a]


@helper
def set_aside(variables: Variables, top: float, bottom: float) -> None:
    """Move idle variables past the active ones; the last busy one fills each gap."""
    state = variables.state
    at, end = 0, state.active
    while at < end:
        if not _is_idle(variables, at, top, bottom):
            at += 1
            continue
        end -= 1
        if not _is_idle(variables, end, top, bottom):
            _swap(variables, at, end)
            state.in_order = False
        bar(variables, end)
    if end < state.active:
        state.active = end
        forget_gathered(state)


@inlined
def _rebuilt_at(variables: Variables, at: int, second_half: int) -> int:
    return variables.row[at] + (second_half if variables.sign[at] < 0.0 else 0)  # type: ignore[no-any-return]


@helper
def bring_back(variables: Variables, matrix: Matrix) -> None:
    """Make every variable active again, with its score rebuilt from the free and capped ones.

    The sums run in the order of the rows, where the kernel is contiguous. A regression's two
    variables for one row are summed in separate halves.
    """
    state, n_rows = variables.state, matrix.pair.size
    if state.active == state.size:
        return
    second_half = state.stride if state.size > n_rows else 0
    for at in range(state.size):
        start = variables.capped[variables.row[at]] + variables.first_score[at]
        variables.rebuilt[_rebuilt_at(variables, at, second_half)] = start
    for at in range(state.active):
        if is_free(variables, at):
            row = whole_row(matrix, variables.row[at])
            coefficient = variables.sign[at] * variables.alpha[at]
            subtract_row(variables.rebuilt, row, coefficient, n_rows)
            if second_half:
                subtract_row(offset(variables.rebuilt, second_half), row, coefficient, n_rows)
            state.fuel -= state.size
    for at in range(state.active, state.size):
        variables.score[at] = variables.rebuilt[_rebuilt_at(variables, at, second_half)]
        mark_freedom(variables, at)
    state.active = state.size
    forget_gathered(state)
