"""The keywords that `nested_cv` and `compare` share: their limits and their documentation."""

import inspect
from collections.abc import Callable
from numbers import Integral
from typing import Any, cast

from foldwise._compat import validate_params
from foldwise._engine import route_warnings
from foldwise._search.keywords import CONSTRAINTS, Public, documented

_CONSTRAINTS = {
    **CONSTRAINTS,
    "cv": ["cv_object"],
    "final_cv": ["cv_object"],
    "groups": ["array-like", None],
    "sample_weight": ["array-like", None],
    "params": [dict, None],
    "n_jobs": [Integral, None],
    "random_state": ["random_state"],
}

_PASSAGE = """\
X, y : array-like
    The rows and, unless the estimator is unsupervised, their target.
cv : int, splitter or iterable of splits, optional
    The outer splits. A number gives that many shuffled folds, stratified for a classifier and
    by group if there are groups. By default: 5 folds 3 times below 1,000 rows, 10 folds below
    100,000, and then one hold-out of a fifth.
groups : array-like, optional
    Rows with the same label stay together, in the outer folds and in the search's own.
sample_weight : array-like, optional
    Used in fitting and in scoring, at both levels. In a pipeline the last step gets them.
params : dict, optional
    Further keywords for ``fit``.
scoring : str or callable, optional
    The metric to report; by default the search's own. The search still tunes by its own.
final_cv : int or splitter, optional
    The search's ``cv`` when it is tuned on all the rows.
n_jobs : int, optional
    How many cores to use; -1 for all.
random_state : int, RandomState or None, default=0
    Shuffles the outer folds, unless `cv` is a splitter."""


def checked(**own: list[Any]) -> Callable[[Public], Public]:
    """Check a function's shared arguments and its `own`, and fill in its docstring."""
    check = validate_params({**_CONSTRAINTS, **own}, prefer_skip_nested_validation=False)

    def decorate(function: Public) -> Public:
        text = inspect.cleandoc(function.__doc__ or "")
        function.__doc__ = text.replace("{nested_keywords}", _PASSAGE)
        return cast(Public, route_warnings()(check(documented(function))))

    return decorate
