"""Pipeline steps: decompositions, column scores, branches and tokens are worked out once."""

from foldwise._rules.transformers.columns import BranchesRule
from foldwise._rules.transformers.encoders import CategoriesRule, ImputedCategoriesRule
from foldwise._rules.transformers.feature_selection import SelectionRule
from foldwise._rules.transformers.pca import PCARule
from foldwise._rules.transformers.text.rule import TextRule

__all__ = [
    "BranchesRule",
    "CategoriesRule",
    "ImputedCategoriesRule",
    "PCARule",
    "SelectionRule",
    "TextRule",
]
