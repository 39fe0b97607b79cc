"""The private attributes of any estimator that specs and rules look at."""

from foldwise._compat.attributes import PrivateAttribute

_BASE = "sklearn.base.BaseEstimator"

_get_param_names = PrivateAttribute(_BASE, "_get_param_names")

# What a clone inherits besides its parameters.
_metadata_request = PrivateAttribute(_BASE, "_metadata_request")
_skl_callbacks = PrivateAttribute(_BASE, "_skl_callbacks", since="1.9")
_sklearn_output_config = PrivateAttribute(_BASE, "_sklearn_output_config")
