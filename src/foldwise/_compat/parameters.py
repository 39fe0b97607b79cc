"""Where scikit-learn keeps the constraints on the parameters of its classes and functions."""

from foldwise._compat.attributes import PrivateAttribute

_parameter_constraints = PrivateAttribute(
    "sklearn.model_selection.GridSearchCV", "_parameter_constraints"
)
_skl_parameter_constraints = PrivateAttribute(
    "sklearn.model_selection.cross_validate", "_skl_parameter_constraints"
)
