"""The settings and the memory of the boosting kernel."""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from foldwise.kernels._entries import Bytes, Doubles, Int32s, Int64s, Singles, record_dtype

OBJECTIVES = ("reg:squarederror", "binary:logistic", "multi:softprob")
SQUARED_ERROR, LOGISTIC, SOFTMAX = range(3)

# A split's children are `left` and the node after it; a leaf has no feature.
NODE = np.dtype([("feature", "i4"), ("left", "i4"), ("value", "f4"), ("missing_left", "i4")])
Nodes: TypeAlias = Annotated[Any, NODE]  # `value` is a split's threshold, or a leaf's output.

# A node that is yet to be split: its range of `order`, and its sums.
PENDING = record_dtype(node=int, start=int, size=int, depth=int, gradient=float, hessian=float)
STATE = record_dtype(
    n_rounds=int,
    n_nodes=int,
    failed=int,  # Whether rounding errors have led to a node without rows.
    n_sampled=int,  # Features.
    # The best split of the node being searched.
    gain=float,
    feature=int,
    first_right_bin=int,
    missing_left=int,  # Whether it was found by the scan from the right.
    near_gradient=float,  # On the side from which that scan came.
    near_hessian=float,
)


class Settings(NamedTuple):
    """XGBoost's parameters, under its names and with its defaults, already in single precision."""

    eta: float = 0.3
    max_depth: int = 6
    min_child_weight: float = 1.0
    gamma: float = 0.0
    reg_lambda: float = 1.0
    reg_alpha: float = 0.0
    subsample: float = 1.0
    colsample_bytree: float = 1.0
    seed: int = 0


class Rows(NamedTuple):
    """The training rows. The bins of all features are numbered in one sequence."""

    bins: Int32s  # By row and feature.
    n_rows: int
    n_features: int
    first_bin: Int64s  # By feature, and the end. A feature's last bin is for missing values.
    lower_edges: Singles  # By bin: the least value that it holds.
    labels: Singles
    weights: Singles
    has_missing: bool
    objective: int
    n_outputs: int


class Workspace(NamedTuple):
    """The memory of one fit."""

    margins: Singles  # By row and output.
    scratch: Singles  # By output.
    derivatives: Singles  # By output and row: the gradient, then the Hessian.
    order: Int32s  # The rows; each node owns a range of them.
    spare: Int32s
    features: Int64s  # The tree's sample of them comes first, in ascending order.
    is_sampled: Bytes
    # One histogram for each place on the stack, of a gradient and a Hessian for each bin. Only the
    # bins that have a bit in `occupied` can be other than zero.
    histograms: Doubles
    occupied: Int64s
    n_bins: int
    n_words: int
    # For the feature being searched: its occupied bins, and the sums of those scanned before each.
    found_bins: Int64s
    gradient_before: Doubles
    hessian_before: Doubles
    twister: Int64s
    column_twister: Int64s
    roots: Int32s  # By round and output.
    stack: Annotated[Any, PENDING]
    state: Annotated[Any, STATE]
