"""Boosting and bagging: the longest fit serves every number of iterations."""

from foldwise._rules.ensembles.adaboost_bagging import AdaBoostRule, BaggingRule
from foldwise._rules.ensembles.catboost import CatBoostRule
from foldwise._rules.ensembles.early_stopping import EarlyStoppingRule
from foldwise._rules.ensembles.gradient import GradientBoostingRule
from foldwise._rules.ensembles.hist import HistBoostingRule
from foldwise._rules.ensembles.lightgbm import LightGBMRule
from foldwise._rules.ensembles.xgboost import XGBoostRule

__all__ = [
    "AdaBoostRule",
    "BaggingRule",
    "CatBoostRule",
    "EarlyStoppingRule",
    "GradientBoostingRule",
    "HistBoostingRule",
    "LightGBMRule",
    "XGBoostRule",
]
