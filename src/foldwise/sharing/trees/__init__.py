"""Sharing for decision trees and forests."""

from foldwise.sharing.trees.rules import ForestRule, TreeRule

__all__ = ["ForestRule", "TreeRule"]
