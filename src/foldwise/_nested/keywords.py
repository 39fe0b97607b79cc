"""The constraints on the keywords that `nested_cv` and `compare` share."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

from foldwise._search.keywords import Constraints, public_function

_CONSTRAINTS: Constraints = {
    "cv": ["cv_object"],
    "final_cv": ["cv_object"],
    "groups": ["array-like", None],
    "sample_weight": ["array-like", None],
    "params": [dict, None],
    "n_jobs": [Integral, None],
    "random_state": ["random_state"],
}


def checked[Public: Callable[..., Any]](**own: object) -> Callable[[Public], Public]:
    """Apply `public_function` with the shared constraints and the function's `own`."""
    return public_function({**_CONSTRAINTS, **own})
