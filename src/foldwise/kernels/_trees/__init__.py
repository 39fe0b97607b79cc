"""Grows the same trees as scikit-learn, bit for bit, from columns that are ranked once per fold.

`builder` owns the memory that `layout` describes. In ``compiled``, `depth_first` is the main loop,
and a node's split is searched by `split_integer_weights`, `split_float_weights` or `split_random`.
Docstrings name the scikit-learn functions whose steps are followed; those without a module are in
``sklearn.tree``.
"""

from foldwise.kernels._trees.apply import add_leaf_values, add_trees
from foldwise.kernels._trees.builder import TreeBuilder, TreeInputs, grow
from foldwise.kernels._trees.layout import MAX_ROWS, NODE_DTYPE
from foldwise.kernels._trees.ranking import ordinal_columns, rank, rank_columns

ENTRIES = rank, grow, add_trees

__all__ = [
    "MAX_ROWS",
    "NODE_DTYPE",
    "TreeBuilder",
    "TreeInputs",
    "add_leaf_values",
    "ordinal_columns",
    "rank_columns",
]
