"""Boosting and bagging: the longest fit serves every number of rounds."""

from foldwise.sharing.ensembles.adaboost import AdaBoostRule
from foldwise.sharing.ensembles.bagging import BaggingRule
from foldwise.sharing.ensembles.gradient import GradientBoostingRule
from foldwise.sharing.ensembles.hist import HistBoostingRule
from foldwise.sharing.ensembles.lgbm import LightGBMRule
from foldwise.sharing.ensembles.xgb import XGBoostRule

__all__ = [
    "AdaBoostRule",
    "BaggingRule",
    "GradientBoostingRule",
    "HistBoostingRule",
    "LightGBMRule",
    "XGBoostRule",
]
