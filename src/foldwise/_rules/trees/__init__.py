"""Sharing for decision trees and forests."""

from foldwise._rules.trees.rules import ForestRule, TreeRule

__all__ = ["ForestRule", "TreeRule"]
