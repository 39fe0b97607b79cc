"""Linear models: the work on the rows is done once for every strength of the penalty."""

from foldwise.sharing.linear.logistic import LogisticRule
from foldwise.sharing.linear.net import ElasticNetRule
from foldwise.sharing.linear.ridge import RidgeRule

__all__ = ["ElasticNetRule", "LogisticRule", "RidgeRule"]
