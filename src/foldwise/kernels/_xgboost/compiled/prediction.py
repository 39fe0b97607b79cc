"""Margins from finished trees, and probabilities from margins, all in single precision."""

import math

import numpy as np

from foldwise.kernels._compiled.jit import helper, inlined
from foldwise.kernels._compiled.pointers import advance
from foldwise.kernels._entries import Pointer
from foldwise.kernels._xgboost.layout import Nodes

_ONE = np.float32(1.0)
_MAX_EXPONENT, _EPSILON = np.float32(88.7), np.float32(1e-16)


@helper
def add_margins(
    nodes: Nodes,
    roots: Pointer,
    n_trees: int,
    X: Pointer,
    n_rows: int,
    n_features: int,
    margins: Pointer,
    n_outputs: int,
) -> int:
    """Add each tree, in order, to its output's margin of each row."""
    for tree in range(n_trees):
        output = tree % n_outputs
        for row in range(n_rows):
            node = advance(nodes, roots[tree])
            while node.feature >= 0:
                value = X[row * n_features + node.feature]
                right = (value >= node.value) | ((value != value) & (node.missing_left == 0))
                node = advance(nodes, node.left + int(right))
            margins[row * n_outputs + output] += node.value
    return 0


@helper
def to_probabilities(margins: Pointer, n_rows: int, n_outputs: int) -> int:
    """Apply the sigmoid to a single output, and the softmax to several."""
    for row in range(n_rows):
        values = advance(margins, row * n_outputs)
        if n_outputs == 1:
            values[0] = sigmoid(values[0])
        else:
            softmax(values, n_outputs, values)
    return 0


@inlined
def sigmoid(margin: np.float32) -> np.float32:
    """Follow ``common::Sigmoid``."""
    return _ONE / (np.float32(math.exp(min(-margin, _MAX_EXPONENT))) + _ONE + _EPSILON)


@helper
def softmax(margins: Pointer, size: int, out: Pointer) -> None:
    """Follow ``common::Softmax``."""
    highest = margins[0]
    for i in range(size):
        highest = max(highest, margins[i])
    total = 0.0
    for i in range(size):
        out[i] = math.exp(margins[i] - highest)
        total += out[i]
    for i in range(size):
        out[i] /= np.float32(total)
