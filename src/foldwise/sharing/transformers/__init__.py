"""Pipeline steps: decompositions, column scores, branches and tokens are worked out once."""

from foldwise.sharing.transformers.branches import BranchesRule
from foldwise.sharing.transformers.categories import CategoriesRule
from foldwise.sharing.transformers.pca import PCARule
from foldwise.sharing.transformers.selection import SelectionRule
from foldwise.sharing.transformers.text import TextRule

__all__ = ["BranchesRule", "CategoriesRule", "PCARule", "SelectionRule", "TextRule"]
