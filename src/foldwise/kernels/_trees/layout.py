"""The memory that the tree kernels work on.

A node's rows, and those rows sorted by a column, are lists of 64-bit *entries*::

    | key: 23 bits | payload: 40 bits |

The key is a row number or a rank. Where weights are counted, the payload is a class and a
weight, so that a search never looks a row up. Where they are summed, it is the row number.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from foldwise.kernels._jit import inlined

Pointer: TypeAlias = Any
State: TypeAlias = Any

KEY_SHIFT = 40
PAYLOAD = (1 << KEY_SHIFT) - 1
CLASS_SHIFT = 28
WEIGHT = (1 << CLASS_SHIFT) - 1

MAX_ROWS = 2**23 - 1
MAX_COUNTED_CLASSES = 1 << (KEY_SHIFT - CLASS_SHIFT)
DIGIT_BITS = 11
# A column's unusual rows are listed if they are at most one in this many.
RARE = 16

GINI, ENTROPY, SQUARED_ERROR = range(3)
NO_USUAL = -1
# scikit-learn never splits between values that are this close, in single precision.
TOO_CLOSE = np.float32(1e-7)
EPSILON = float(np.finfo(np.float64).eps)


@inlined
def unpack(entry: int) -> tuple[int, int]:
    """Return the class and the weight of a counted entry."""
    return (entry & PAYLOAD) >> CLASS_SHIFT, entry & WEIGHT


class Work(NamedTuple):
    """Arrays in Python, pointers inside kernels."""

    # The fold, shared by all threads. See `Columns`.
    ranks: Pointer
    n_levels: Pointer
    crowded: Pointer
    usual: Pointer
    unusual: Pointer
    n_unusual: Pointer
    rare_rows: Pointer
    levels: Pointer
    first_level: Pointer
    labels: Pointer
    targets: Pointer
    x_log_x: Pointer
    # The tree.
    weights: Pointer
    members: Pointer  # Entries keyed by row; each node owns a stretch of them.
    seats: Pointer  # By row: its place among the node's members, if it is one.
    features: Pointer  # The urn that columns are drawn from.
    constants: Pointer  # Columns found constant on the way down from the root.
    twister: Pointer
    pending_counts: Pointer  # The class counts of each node that is waiting to be opened.
    # The node, by class.
    sums: Pointer
    left_sums: Pointer
    counts: Pointer
    left_counts: Pointer
    best_counts: Pointer  # On the left of the best split.
    present: Pointer  # The classes that have weight, in order.
    slots: Pointer  # Each class's place in `present`.
    # The column being searched.
    picked: Pointer  # A shorter list that stands for the members. See `unusual`.
    keys: Pointer  # Each member's rank.
    entries: Pointer  # The members, keyed and sorted by rank.
    spare: Pointer
    buckets: Pointer
    scores: Pointer


def _record(**fields: type) -> np.dtype[np.void]:
    return np.dtype([(name, "i8" if kind is int else "f8") for name, kind in fields.items()])


# A node that is waiting to be opened.
PENDING = _record(
    start=int, size=int, depth=int, parent=int, is_left=int, n_constant=int, impurity=float
)

# Every scalar is kept here, so that growth can pause and resume between any two columns.
STATE = _record(
    # Settings.
    n_rows=int,
    n_features=int,
    n_values=int,  # Classes, or one for regression.
    criterion=int,
    at_random=int,  # Whether thresholds are drawn. See `thresholds`.
    counted=int,  # Whether classes have whole weights, so that no sum is ever rounded.
    any_order=int,  # Whether tied rows may be summed in any order, instead of scikit-learn's.
    short_run=int,  # The most rows that scikit-learn sorts stably.
    n_draws=int,  # If not zero, the kernel draws a bootstrap sample of this size.
    max_features=int,
    max_depth=int,
    min_split=int,
    min_leaf=int,
    min_weight=float,
    min_decrease=float,
    # The tree.
    random=int,
    tree_weight=float,
    n_nodes=int,
    n_pending=int,
    deepest=int,
    # The node.
    searching=int,
    start=int,
    size=int,
    depth=int,
    n_present=int,
    seated=int,  # Whether `seats` is up to date.
    weight=float,
    impurity=float,
    total=float,  # The weighted sum of the targets.
    squares=float,  # That of their squares; or the sum of the squared class counts.
    # Its random splits.
    examined=int,  # The latest column.
    n_left=int,  # The rows on the left of the latest split.
    order=int,  # Where a few members would be by now. See `random_summed`.
    field_bits=int,  # See `random_counted`.
    # Its draw of columns. See `urn`.
    n_inherited=int,
    n_redrawn=int,
    n_constant=int,
    n_tried=int,
    # Its best split so far, which lies between two ranks of a feature.
    feature=int,
    below=int,
    above=int,
    threshold=float,  # If it was drawn.
    merit=float,
    floor=float,  # Splits whose quick score is less than this cannot be the best.
    left_weight=float,
    left_impurity=float,
    right_impurity=float,
)
