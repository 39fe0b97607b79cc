"""Gets a user's estimator, and any search in it, ready to be fitted inside the outer folds."""

import warnings
from typing import Any

from sklearn import model_selection
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from foldwise import _compat
from foldwise._engine import cv_holders
from foldwise._nested.outer_splits import most_folds, require_grouped
from foldwise._out_of_fold.splits import OuterSplits
from foldwise._search import grid, halving
from foldwise._search.routing import last_step, search_in, weight_keyword
from foldwise._splitters import GroupTimeSeriesSplit, is_fold_count
from foldwise._utils.typing import ArrayLike, Estimator

_OURS = {
    _compat.GridSearchCV: grid.GridSearchCV,
    _compat.RandomizedSearchCV: grid.RandomizedSearchCV,
    _compat.HalvingGridSearchCV: halving.HalvingGridSearchCV,
    _compat.HalvingRandomSearchCV: halving.HalvingRandomSearchCV,
}
_PREDICT_EVERY_ROW = ("Stacking", "TargetEncoder")


def as_foldwise_search(estimator: Estimator, scoring: Any) -> Estimator:
    """Return a clone whose search is foldwise's, if it was scikit-learn's, and refits."""
    estimator = clone(estimator)
    search, prefix = last_step(estimator)
    if type(search) in _OURS:
        search = _OURS[type(search)](**search.get_params(deep=False))
        estimator = estimator.set_params(**{prefix[:-2]: search}) if prefix else search
    if search_in(estimator) is not None and search.refit is False:
        several = isinstance(search.scoring, list | tuple | set | dict)
        if several and not (isinstance(scoring, str) and scoring in search.scoring):
            raise ValueError(
                "The search has several metrics and refit=False, so it chooses no model to score. "
                "Set its refit to the metric that should choose."
            )
        search.refit = scoring if several else True
    return estimator


def with_inner_cv(
    estimator: Estimator, outer_splits: OuterSplits, y: ArrayLike, cv: Any = None
) -> Estimator:
    """Return a clone in which every ``cv`` splits as the outer folds do, or raise if one cannot.

    `cv`, if given, is for the search that the estimator ends in. Groups are brought in at each fit.
    """
    estimator = clone(estimator)
    search = search_in(estimator)
    if search is not None and cv is not None:
        search.cv = cv
    elif search is not None and search.cv is None:
        search.cv = min(
            5, *(most_folds(search, y, outer_splits.groups, s.train) for s in outer_splits.splits)
        )
    for holder in cv_holders(estimator):
        is_final = holder is search and cv is not None
        where = "the search's cv" if holder is search else f"the cv of {type(holder).__name__}"
        if is_fold_count(holder.cv):
            if outer_splits.gap is not None:
                _split_forward(holder, outer_splits)
        elif not isinstance(holder.cv, str):
            _check_inner_cv(holder.cv, outer_splits, "final_cv" if is_final else where, is_final)
    return estimator


def _check_inner_cv(cv: Any, outer_splits: OuterSplits, where: str, sees_all_rows: bool) -> None:
    if outer_splits.groups is not None:
        require_grouped(cv, where)
    fixed = isinstance(cv, model_selection.PredefinedSplit) or hasattr(cv, "__iter__")
    if fixed and not sees_all_rows:
        raise ValueError(
            f"{where[0].upper()}{where[1:]} lists fixed rows, but each outer fold hands it other "
            "rows. Give it a number of folds or a splitter."
        )
    shuffles = getattr(cv, "shuffle", hasattr(cv, "random_state") or isinstance(cv, float))
    if outer_splits.gap is not None and shuffles is True:
        raise ValueError(
            f"The outer splits go forward in time, but {where} shuffles the rows, and so would "
            "tune on later rows to predict earlier ones. Give it a number of folds, or "
            "TimeSeriesSplit."
        )


def _split_forward(holder: Estimator, outer_splits: OuterSplits) -> None:
    name = type(holder).__name__
    if name == "TargetEncoder" and holder.shuffle is False:
        return
    frozen = isinstance(getattr(holder, "estimator", None), FrozenEstimator)
    if name.startswith(_PREDICT_EVERY_ROW) or getattr(holder, "ensemble", "") is False or frozen:
        blocks = "KFold(5)" if outer_splits.groups is None else "GroupKFold(5)"
        remedy = "shuffle=False" if name == "TargetEncoder" else f"cv={blocks}"
        raise ValueError(
            f"The outer splits go forward in time, but {name} predicts every row from the others, "
            f"which no forward split can. To let it use later rows for that, set {remedy}."
        )
    cls = model_selection.TimeSeriesSplit if outer_splits.groups is None else GroupTimeSeriesSplit
    holder.cv = cls(holder.cv or 5, gap=outer_splits.gap)


def warn_if_unweighted(name: str, estimator: Estimator) -> None:
    """Say so if the model cannot be fitted with weights."""
    search = search_in(estimator)
    model = estimator if search is None else search.estimator
    if weight_keyword(model) is None:
        warnings.warn(
            f"{type(last_step(model)[0]).__name__} takes no sample_weight, so {name!r} is fitted "
            "without the weights. It is scored with them.",
            UserWarning,
            stacklevel=5,
        )
