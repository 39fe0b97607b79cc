"""Boosts the trees of XGBoost's ``hist`` method, on the bins that XGBoost has made.

XGBoost looks at every bin of every node. On a few thousand rows most are empty, and here only the
occupied ones are visited. Gradients, gains and leaves are rounded to single precision where
XGBoost rounds them, and sums take the order that they have in XGBoost on one thread.
"""

from foldwise.kernels._xgboost.booster import (
    BinnedRows,
    Booster,
    add_margins,
    boost,
    to_probabilities,
)
from foldwise.kernels._xgboost.layout import OBJECTIVES, Settings

ENTRIES = boost, add_margins, to_probabilities

__all__ = ["OBJECTIVES", "BinnedRows", "Booster", "Settings"]
