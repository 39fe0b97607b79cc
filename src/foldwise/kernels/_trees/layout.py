"""The memory that the tree kernels work on.

A node's rows, and those rows sorted by a column, are lists of 64-bit *entries*::

    | key: 23 bits | payload: 40 bits |

The key is a row number or a rank; a *sample* is an entry keyed by its row. For classes with
integer weights, the payload is the class and the weight, so that a search never looks a row up.
Otherwise it is the row number.
"""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from foldwise.kernels._cache import has_categorical_nodes
from foldwise.kernels._entries import Bytes, Doubles, Int32s, Int64s, Singles, record_dtype

KEY_SHIFT = 40
PAYLOAD = (1 << KEY_SHIFT) - 1
CLASS_SHIFT = 28
WEIGHT = (1 << CLASS_SHIFT) - 1

MAX_ROWS = 2**23 - 1
MAX_PACKED_CLASSES = 1 << (KEY_SHIFT - CLASS_SHIFT)
DIGIT_BITS = 11
# Rows that descend a finished tree together. Their steps are independent, so they overlap.
ROWS_PER_DESCENT = 128
# The rows that differ from a column's mode are listed if they are at most one in this many.
RARE = 16

GINI, ENTROPY, SQUARED_ERROR = range(3)
NO_MODE = NONE_MISSING = -1
# All the bits of a float32 but its sign.
MAGNITUDE = 0x7FFFFFFF
# scikit-learn never splits between values that are this close, in single precision.
FEATURE_THRESHOLD = np.float32(1e-7)
EPSILON = float(np.finfo(np.float64).eps)


class Workspace(NamedTuple):
    """The buffers of one builder: arrays in Python, pointers inside kernels."""

    # The fold, shared by all threads. See `Columns`.
    ranks: Int32s
    n_levels: Int64s
    has_close_values: Bytes
    mode: Int64s
    off_mode: Int64s
    n_off_mode: Int64s
    rare_rows: Int32s
    levels: Singles
    first_level: Int64s
    labels: Int32s  # By row and output: the position of its class, or of the output, in `sums`.
    targets: Doubles  # By row and output.
    x_log_x: Doubles
    # The chances of the bootstrap sample's rows, if unequal. See `rng`.
    cdf: Doubles
    cdf_guide: Int32s
    # The tree.
    weights: Doubles
    samples: Int64s  # Entries keyed by row; each node owns a range of them.
    positions: Int32s  # By row: its position among the node's samples, if it is one of them.
    features: Int64s  # See `feature_sampling`.
    constants: Int64s  # Columns found constant on the way down from the root.
    twister: Int64s  # The state of the Mersenne Twister.
    stack_counts: Int64s  # The class counts of each node on the stack.
    # The node, by class.
    sums: Doubles
    left_sums: Doubles
    counts: Int64s
    left_counts: Int64s
    best_counts: Int64s  # On the left of the best split.
    present: Int64s  # The classes that have weight, in order.
    slots: Int64s  # Each class's position in `present`.
    # The column being searched.
    picked: Int64s  # A shorter list that represents the samples. See `sparse_columns`.
    keys: Int32s  # Each sample's rank.
    entries: Int64s  # The samples, keyed and sorted by rank.
    spare: Int64s
    buckets: Int64s
    scores: Int64s


# A node that has yet to be added to the tree.
STACK_RECORD = record_dtype(
    start=int, size=int, depth=int, parent=int, is_left=int, n_constant=int, impurity=float
)

# A tree to be grown from a seed, and where its nodes then are.
TREE_RECORD = record_dtype(seed=int, first_node=int, n_nodes=int, depth=int)

# Every scalar is kept here, so that growth can pause and resume between any two columns.
STATE = record_dtype(
    # Settings.
    n_rows=int,
    n_features=int,
    n_outputs=int,
    n_values=int,  # For all outputs together: the most classes of any, or one in a regression.
    one_target=int,  # Whether it is a regression of one output, whose sum is kept in `total`.
    has_missing=int,  # Whether some value is missing. Its level is infinity.
    n_guides=int,  # The length of `cdf_guide`; zero if all rows have the same chance.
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
    # The call: the trees wanted and done, the room for nodes, and how many values to examine.
    n_trees=int,
    n_grown=int,
    capacity=int,
    budget=int,
    # The tree.
    first_node=int,  # Where its nodes begin, after those of the trees before it.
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
    missing_side=int,  # 1 for left and 0 for right, if the node has such rows in that feature.
    proxy_improvement=float,
    min_score=float,  # Splits whose quick score is less than this cannot be the best.
    left_weight=float,
    left_impurity=float,
    right_impurity=float,
)

# The layout of scikit-learn's nodes. The self-check compares it with the installed one.
NODE_DTYPE = np.dtype(
    [
        ("left_child", np.intp),
        ("right_child", np.intp),
        ("feature", np.intp),
        ("threshold", np.float64),
        *[("left_cat_bitset", (np.uint32, 8))] * has_categorical_nodes(),
        ("impurity", np.float64),
        ("n_node_samples", np.intp),
        ("weighted_n_node_samples", np.float64),
        ("missing_go_to_left", np.uint8),
        *[("split_kind", np.int8)] * has_categorical_nodes(),
    ],
    align=True,
)

State: TypeAlias = Annotated[Any, STATE]
Stack: TypeAlias = Annotated[Any, STACK_RECORD]
Trees: TypeAlias = Annotated[Any, TREE_RECORD]
Nodes: TypeAlias = Annotated[Any, NODE_DTYPE]
