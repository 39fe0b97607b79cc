"""What the MLP rule takes from scikit-learn's private modules and attributes."""

from sklearn.neural_network._base import ACTIVATIONS

from foldwise._compat.attributes import PrivateAttribute

__all__ = ["ACTIVATIONS"]

_MLP = "sklearn.neural_network.MLPClassifier"
_fit_stochastic = PrivateAttribute(_MLP, "_fit_stochastic")
_random_state = PrivateAttribute(_MLP, "_random_state")
