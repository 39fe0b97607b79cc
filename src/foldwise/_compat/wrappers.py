"""What the rules for meta-estimators and the feature selectors take from private modules."""

from sklearn.feature_selection._base import _get_feature_importances
from sklearn.feature_selection._rfe import RFECV
from sklearn.feature_selection._sequential import SequentialFeatureSelector
from sklearn.metrics._scorer import _threshold_scores_to_class_labels
from sklearn.utils._metadata_requests import _raise_for_params
from sklearn.utils._response import _get_response_values
from sklearn.utils.validation import _check_feature_names

from foldwise._compat.attributes import PrivateAttribute

__all__ = [
    "RFECV",
    "SequentialFeatureSelector",
    "_check_feature_names",
    "_get_feature_importances",
    "_get_response_values",
    "_raise_for_params",
    "_threshold_scores_to_class_labels",
]

_SELECTORS = "sklearn.feature_selection"
_TUNED = "sklearn.model_selection.TunedThresholdClassifierCV"

_check_max_features = PrivateAttribute(f"{_SELECTORS}.SelectFromModel", "_check_max_features")
_get_best_new_feature_score = PrivateAttribute(
    f"{_SELECTORS}.SequentialFeatureSelector", "_get_best_new_feature_score"
)
_get_curve_scorer = PrivateAttribute(_TUNED, "_get_curve_scorer")
_get_response_method = PrivateAttribute(_TUNED, "_get_response_method")
_get_scorer = PrivateAttribute(f"{_SELECTORS}.RFECV", "_get_scorer")
_transform = PrivateAttribute(f"{_SELECTORS}.RFECV", "_transform")
