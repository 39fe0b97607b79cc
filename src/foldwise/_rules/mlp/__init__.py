"""Multi-layer perceptrons: the networks of one shape and seed are trained as one stack."""

from foldwise._rules.mlp.rule import MLPRule

__all__ = ["MLPRule"]
