"""Pipeline steps: decompositions, column scores, branches and tokens are worked out once."""

from foldwise._rules.transformers.branches import BranchesRule
from foldwise._rules.transformers.categories import CategoriesRule
from foldwise._rules.transformers.pca import PCARule
from foldwise._rules.transformers.selection import SelectionRule
from foldwise._rules.transformers.text import TextRule

__all__ = ["BranchesRule", "CategoriesRule", "PCARule", "SelectionRule", "TextRule"]
