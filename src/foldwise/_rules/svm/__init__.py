"""Support vector machines: every candidate of a fold is solved from shared kernel matrices."""

from foldwise._rules.svm.rule import SVMRule

__all__ = ["SVMRule"]
