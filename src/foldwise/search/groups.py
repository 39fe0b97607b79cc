"""Keeps groups together where scikit-learn would quietly let them leak across a split."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.pipeline import Pipeline

from foldwise._sklearn import BaseSearchCV


def is_fold_count(cv: Any) -> bool:
    """Tell whether `cv` leaves the kind of split to us."""
    return cv is None or isinstance(cv, Integral)


def choose_splitter(cv: Any, y: Any, estimator: Any, groups: Any) -> Any:
    """Return scikit-learn's splitter for `cv`, or its equal that splits by group."""
    splitter = check_cv(cv, y, classifier=is_classifier(estimator))
    if groups is None or not is_fold_count(cv):
        return splitter
    n_groups = len(np.unique(np.asarray(groups)))
    if n_groups < splitter.n_splits:
        raise ValueError(
            f"cv={cv} asks for {splitter.n_splits} folds, each of whole groups, but there are only "
            f"{n_groups} groups. Ask for fewer folds, or leave out groups if rows are independent."
        )
    grouped = StratifiedGroupKFold if isinstance(splitter, StratifiedKFold) else GroupKFold
    return grouped(splitter.n_splits)


def pass_groups_inward(
    estimator: Any, y: Any, groups: Any, fit_params: Mapping[str, Any]
) -> tuple[Any, Mapping[str, Any]]:
    """Return the estimator and fit parameters with which a search inside it gets the groups."""
    search, prefix = estimator, ""
    while isinstance(search, Pipeline) and search.steps:
        name, search = search.steps[-1]
        prefix += f"{name}__"
    if groups is None or not isinstance(search, BaseSearchCV):
        return estimator, fit_params
    if is_fold_count(search.cv) and not hasattr(search, "explain"):
        splitter = choose_splitter(search.cv, y, search, groups)
        estimator = clone(estimator).set_params(**{f"{prefix}cv": splitter})
    return estimator, {f"{prefix}groups": groups, **fit_params}
