"""Nearest neighbours: one query serves every ``n_neighbors`` and ``weights``."""

from foldwise._rules.neighbors.rule import NeighborsRule

__all__ = ["NeighborsRule"]
