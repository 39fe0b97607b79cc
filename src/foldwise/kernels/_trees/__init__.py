"""Grows the same trees as scikit-learn, bit for bit, from columns that are ranked once per fold.

`builder` is the Python side and `depth_first` the compiled main loop. A node's split is searched
by `split_integer_weights`, `split_float_weights` or `split_random`, in the memory that `layout`
describes. Docstrings name the scikit-learn functions whose steps are followed; those without a
module are in ``sklearn.tree``.
"""

import numpy as np

from foldwise._utils.threads import NestedThreadPool
from foldwise.kernels._trees.apply import add_leaf_values
from foldwise.kernels._trees.builder import NODE_DTYPE, TreeBuilder, TreeInputs
from foldwise.kernels._trees.ranking import rank_columns
from foldwise.kernels._trees.split_random import ordinal_columns

__all__ = [
    "NODE_DTYPE",
    "TreeBuilder",
    "TreeInputs",
    "add_leaf_values",
    "ordinal_columns",
    "rank_columns",
    "warm_up",
]


def warm_up() -> None:
    """Compile the entry points, or load them; each has one signature."""
    thread_pool, X = NestedThreadPool(), np.eye(2, dtype=np.float32)
    builder = TreeBuilder(TreeInputs(rank_columns(X, thread_pool), np.arange(2.0), 2, 2))
    builder.configure("gini", max_features=1, max_depth=1, min_split=2, min_leaf=1)
    nodes, values, _ = builder.build(0, None, 0.0, thread_pool.raise_if_cancelled)
    add_leaf_values(nodes, values, np.empty((0, 0), np.intp), X, np.zeros((1, 2, 1, 2)))
