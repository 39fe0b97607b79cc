"""Everything that foldwise takes from scikit-learn's private modules.

The engine's and the searches' needs are here. Each kind of estimator has a module of its own, so
that no estimator's package is imported before it is used.
"""

from foldwise._compat import version  # noqa: F401  (first: it explains what would fail below)

# isort: split
from sklearn.base import _fit_context
from sklearn.metrics._scorer import _MultimetricScorer, _PassthroughScorer, _Scorer
from sklearn.model_selection._search import BaseSearchCV, GridSearchCV, RandomizedSearchCV
from sklearn.model_selection._search_successive_halving import (
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
)
from sklearn.model_selection._split import _yields_constant_splits
from sklearn.model_selection._validation import (
    _aggregate_score_dicts,
    _check_groups_routing_disabled,
    _check_is_permutation,
    _enforce_prediction_order,
    _insert_error_scores,
    _shuffle,
    _translate_train_sizes,
    _warn_or_raise_about_fit_failures,
)
from sklearn.utils._array_api import get_namespace_and_device, move_to
from sklearn.utils._dataframe import is_df_or_series
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    StrOptions,
    validate_parameter_constraints,
    validate_params,
)
from sklearn.utils.metaestimators import _safe_split
from sklearn.utils.validation import _check_method_params, _num_samples

__all__ = [
    "BaseSearchCV",
    "GridSearchCV",
    "HalvingGridSearchCV",
    "HalvingRandomSearchCV",
    "HasMethods",
    "Interval",
    "RandomizedSearchCV",
    "StrOptions",
    "_MultimetricScorer",
    "_PassthroughScorer",
    "_Scorer",
    "_aggregate_score_dicts",
    "_check_groups_routing_disabled",
    "_check_is_permutation",
    "_check_method_params",
    "_enforce_prediction_order",
    "_fit_context",
    "_insert_error_scores",
    "_num_samples",
    "_openmp_effective_n_threads",
    "_safe_split",
    "_shuffle",
    "_translate_train_sizes",
    "_warn_or_raise_about_fit_failures",
    "_yields_constant_splits",
    "get_namespace_and_device",
    "is_df_or_series",
    "move_to",
    "validate_parameter_constraints",
    "validate_params",
]
