"""Joins the folds' predictions, and cuts the rows that a scorer is given."""

from collections.abc import Sequence

import numpy as np
from sklearn.utils import _safe_indexing

from foldwise._compat import _check_method_params
from foldwise._engine import Data
from foldwise._metrics.replay import Responses
from foldwise._metrics.scorers import RESPONSES
from foldwise._utils.typing import Array


def pool(folds: Sequence[Responses], labels: Array | None) -> Responses:
    """Join the folds' responses, for each method that all of them have in the same shape."""
    pooled = {}
    for method in RESPONSES:
        parts = [_pad_classes(fold, method, labels) for fold in folds]
        found = [part for part in parts if part is not None]
        if len(found) == len(folds) and len({part.shape[1:] for part in found}) == 1:
            pooled[method] = np.concatenate(found)
    return Responses(pooled, folds[0].classes if labels is None else labels)


def _pad_classes(fold: Responses, method: str, labels: Array | None) -> Array | None:
    """Give probability zero to the classes that a fold never saw.

    Decision values have no such neutral value, so they are dropped. `cross_val_predict` pads
    differently, because it must warn, raise and fill in as scikit-learn's does.
    """
    response = fold.by_method.get(method)
    if response is None or method == "predict" or labels is None or fold.classes is None:
        return response
    if len(fold.classes) == len(labels):
        return response
    if method == "decision_function":
        return None
    padded = np.zeros((len(response), len(labels)))
    padded[:, np.searchsorted(labels, fold.classes)] = response
    return padded


def take_scored_rows(data: Data, rows: Array, with_X: bool = True) -> Data:
    """Return some of the rows, with the scorer's keywords cut to match."""
    X, y, params = data.X, data.y, data.score_params
    return Data(
        _safe_indexing(X, rows) if with_X else None,
        None if y is None else _safe_indexing(y, rows),
        score_params=_check_method_params(X, params, rows) if params else {},
    )
