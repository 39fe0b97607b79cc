"""Everything that foldwise takes from scikit-learn's private modules.

The engine's and the searches' needs are here. Each family of rules has a module of its own, so
that no estimator's package is imported before it is used.
"""

from foldwise._compat import version  # noqa: F401  (first: it explains what would fail below)

# isort: split
from sklearn.base import _fit_context as fit_context
from sklearn.metrics._pairwise_distances_reduction import ArgKmin, ArgKminClassMode
from sklearn.metrics._scorer import _MultimetricScorer as MultimetricScorer
from sklearn.metrics._scorer import _PassthroughScorer as PassthroughScorer
from sklearn.metrics._scorer import _Scorer as Scorer
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._search_successive_halving import (
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
)
from sklearn.model_selection._split import _yields_constant_splits as yields_constant_splits
from sklearn.model_selection._validation import (
    _aggregate_score_dicts as aggregate_score_dicts,
)
from sklearn.model_selection._validation import (
    _check_groups_routing_disabled as check_groups_routing_disabled,
)
from sklearn.model_selection._validation import _check_is_permutation as is_permutation
from sklearn.model_selection._validation import (
    _enforce_prediction_order as enforce_prediction_order,
)
from sklearn.model_selection._validation import _insert_error_scores as insert_error_scores
from sklearn.model_selection._validation import _shuffle as shuffle_within_groups
from sklearn.model_selection._validation import _translate_train_sizes as translate_train_sizes
from sklearn.model_selection._validation import (
    _warn_or_raise_about_fit_failures as report_fit_failures,
)
from sklearn.utils._array_api import get_namespace_and_device, move_to
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads as openmp_threads
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    StrOptions,
    validate_parameter_constraints,
    validate_params,
)
from sklearn.utils.metaestimators import _safe_split as safe_split
from sklearn.utils.validation import _check_method_params as cut_params
from sklearn.utils.validation import _num_samples as count_rows

__all__ = [
    "ArgKmin",
    "ArgKminClassMode",
    "BaseSearchCV",
    "HalvingGridSearchCV",
    "HalvingRandomSearchCV",
    "HasMethods",
    "Interval",
    "MultimetricScorer",
    "PassthroughScorer",
    "Scorer",
    "StrOptions",
    "aggregate_score_dicts",
    "check_groups_routing_disabled",
    "count_rows",
    "cut_params",
    "enforce_prediction_order",
    "fit_context",
    "get_namespace_and_device",
    "insert_error_scores",
    "is_permutation",
    "move_to",
    "openmp_threads",
    "report_fit_failures",
    "safe_split",
    "shuffle_within_groups",
    "translate_train_sizes",
    "validate_parameter_constraints",
    "validate_params",
    "yields_constant_splits",
]
