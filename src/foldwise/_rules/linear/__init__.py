"""Linear models: the work on the rows is done once for every strength of the penalty."""

from foldwise._rules.linear.elastic_net import ElasticNetRule
from foldwise._rules.linear.logistic import LogisticRule
from foldwise._rules.linear.ridge import RidgeRule
from foldwise._rules.linear.sgd import SGDRule

__all__ = ["ElasticNetRule", "LogisticRule", "RidgeRule", "SGDRule"]
