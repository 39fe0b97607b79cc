"""What the nearest-neighbours rule takes from scikit-learn's private modules and attributes."""

from sklearn.metrics._pairwise_distances_reduction import ArgKmin, ArgKminClassMode

from foldwise._compat.attributes import PrivateAttribute

__all__ = ["ArgKmin", "ArgKminClassMode", "_fit_X", "_tree", "_y"]

_CLASSIFIER = "sklearn.neighbors.KNeighborsClassifier"

_fit_X = PrivateAttribute(_CLASSIFIER, "_fit_X")  # The validated training rows.
_tree = PrivateAttribute(_CLASSIFIER, "_tree")  # A KDTree or BallTree; None for brute force.
_y = PrivateAttribute(_CLASSIFIER, "_y")  # The targets, or each row's position in classes_.
