"""Support vector machines: every candidate of a fold is solved from shared kernel matrices."""

from foldwise.sharing.svm.rule import SVMRule

__all__ = ["SVMRule"]
