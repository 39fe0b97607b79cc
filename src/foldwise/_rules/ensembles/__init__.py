"""Boosting and bagging: the longest fit serves every number of rounds."""

from foldwise._rules.ensembles.adaboost import AdaBoostRule
from foldwise._rules.ensembles.bagging import BaggingRule
from foldwise._rules.ensembles.gradient import GradientBoostingRule
from foldwise._rules.ensembles.hist import HistBoostingRule
from foldwise._rules.ensembles.lgbm import LightGBMRule
from foldwise._rules.ensembles.xgb import XGBoostRule

__all__ = [
    "AdaBoostRule",
    "BaggingRule",
    "GradientBoostingRule",
    "HistBoostingRule",
    "LightGBMRule",
    "XGBoostRule",
]
