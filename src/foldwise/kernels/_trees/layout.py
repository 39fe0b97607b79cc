"""The memory that the tree kernels work on.

A node's rows, and those rows sorted by a column, are lists of 64-bit *entries*::

    | key: 23 bits | payload: 40 bits |

The key is a row number or a rank; a *sample* is an entry keyed by its row. For classes with
integer weights, the payload is the class and the weight, so that a search never looks a row up.
Otherwise it is the row number.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from foldwise.kernels._jit import inlined

# Numba's types have no annotations.
Pointer: TypeAlias = Any
Record: TypeAlias = Any  # An item of a structured array.
State: TypeAlias = Any  # A record of `STATE`.

KEY_SHIFT = 40
PAYLOAD = (1 << KEY_SHIFT) - 1
CLASS_SHIFT = 28
WEIGHT = (1 << CLASS_SHIFT) - 1

MAX_ROWS = 2**23 - 1
MAX_PACKED_CLASSES = 1 << (KEY_SHIFT - CLASS_SHIFT)
DIGIT_BITS = 11
# The rows that differ from a column's mode are listed if they are at most one in this many.
RARE = 16

GINI, ENTROPY, SQUARED_ERROR = range(3)
NO_MODE = -1
# scikit-learn never splits between values that are this close, in single precision.
FEATURE_THRESHOLD = np.float32(1e-7)
EPSILON = float(np.finfo(np.float64).eps)


@inlined
def unpack(entry: int) -> tuple[int, int]:
    """Return the class and the integer weight of an entry."""
    return (entry & PAYLOAD) >> CLASS_SHIFT, entry & WEIGHT


class Workspace(NamedTuple):
    """The buffers of one builder: arrays in Python, pointers inside kernels."""

    # The fold, shared by all threads. See `Columns`.
    ranks: Pointer
    n_levels: Pointer
    has_close_values: Pointer
    mode: Pointer
    off_mode: Pointer
    n_off_mode: Pointer
    rare_rows: Pointer
    levels: Pointer
    first_level: Pointer
    labels: Pointer
    targets: Pointer
    x_log_x: Pointer
    # The tree.
    weights: Pointer
    samples: Pointer  # Entries keyed by row; each node owns a range of them.
    positions: Pointer  # By row: its position among the node's samples, if it is one of them.
    features: Pointer  # See `feature_sampling`.
    constants: Pointer  # Columns found constant on the way down from the root.
    twister: Pointer  # The state of the Mersenne Twister.
    stack_counts: Pointer  # The class counts of each node on the stack.
    # The node, by class.
    sums: Pointer
    left_sums: Pointer
    counts: Pointer
    left_counts: Pointer
    best_counts: Pointer  # On the left of the best split.
    present: Pointer  # The classes that have weight, in order.
    slots: Pointer  # Each class's position in `present`.
    # The column being searched.
    picked: Pointer  # A shorter list that represents the samples. See `sparse_columns`.
    keys: Pointer  # Each sample's rank.
    entries: Pointer  # The samples, keyed and sorted by rank.
    spare: Pointer
    buckets: Pointer
    scores: Pointer


def _record(**fields: type) -> np.dtype[np.void]:
    return np.dtype([(name, "i8" if cls is int else "f8") for name, cls in fields.items()])


# A node that has yet to be added to the tree.
STACK_RECORD = _record(
    start=int, size=int, depth=int, parent=int, is_left=int, n_constant=int, impurity=float
)

# Every scalar is kept here, so that growth can pause and resume between any two columns.
STATE = _record(
    # Settings.
    n_rows=int,
    n_features=int,
    n_values=int,  # Classes, or one for regression.
    criterion=int,
    random_splits=int,  # Whether thresholds are drawn. See `split_random`.
    integer_weights=int,  # Whether classes have integer weights, so that no sum is ever rounded.
    any_order=int,  # Whether tied rows may be summed in any order, instead of scikit-learn's.
    max_insertion_sort=int,  # The most rows that scikit-learn sorts by insertion, so stably.
    n_draws=int,  # If not zero, the kernel draws a bootstrap sample of this size.
    splitter_seed=int,  # Whether the seed is the splitter's own, not a ``random_state``.
    max_features=int,
    max_depth=int,
    min_split=int,
    min_leaf=int,
    min_weight=float,
    min_decrease=float,
    # The tree.
    rand_r_state=int,
    tree_weight=float,
    n_nodes=int,
    stack_size=int,
    deepest=int,
    # The node.
    searching=int,
    start=int,
    size=int,
    depth=int,
    n_present=int,
    has_positions=int,  # Whether `positions` is up to date.
    weight=float,
    impurity=float,
    total=float,  # The weighted sum of the targets.
    squares=float,  # That of their squares; or the sum of the squared class counts.
    # Its random splits.
    examined=int,  # The latest column.
    n_left=int,  # The rows on the left of the latest split.
    order=int,  # A small node's order of samples, four bits each. See `split_random`.
    field_bits=int,  # See `pack_classes`.
    # Its draw of features. See `feature_sampling`.
    n_inherited=int,
    n_redrawn=int,
    n_constant=int,
    n_tried=int,
    # Its best split so far, which lies between two ranks of a feature.
    feature=int,
    below=int,
    above=int,
    threshold=float,  # If it was drawn.
    proxy_improvement=float,
    min_score=float,  # Splits whose quick score is less than this cannot be the best.
    left_weight=float,
    left_impurity=float,
    right_impurity=float,
)
