"""Several networks of one shape, with the forward and backward passes of scikit-learn's.

Every array has the network as its first axis. NumPy multiplies such a stack matrix by matrix, with
the BLAS call that it makes for one, so each network is rounded as it would be alone.
"""

from math import prod
from typing import Any

import numpy as np
from scipy.special import xlogy

from foldwise._compat.mlp import ACTIVATIONS
from foldwise._utils.typing import Array, Estimator, FloatArray

_EPSILON = np.finfo(np.float64).eps


class Networks:
    """Copies of the network that `model` has just initialised.

    Attributes
    ----------
    weights : ndarray of shape (n_networks, n_weights)
        All layers' coefficients, and then their intercepts.
    gradient : ndarray
        Of the same shape, as `backpropagate` left it.
    """

    def __init__(self, model: Estimator, n_networks: int) -> None:
        parts = [*model.coefs_, *model.intercepts_]
        self._shapes, self._n_layers = (
            [np.atleast_2d(part).shape for part in parts],
            len(model.coefs_),
        )
        self._hidden, self._output = model.activation, model.out_activation_
        self.set_weights(np.tile(np.concatenate(parts, axis=None), (n_networks, 1)))

    def set_weights(self, weights: FloatArray) -> None:
        """Replace the networks, as by fewer of them."""
        self.weights, self.gradient = weights, np.empty_like(weights)
        self._coefs, self._intercepts = self.by_layer(self.weights)
        self._coef_gradients, self._intercept_gradients = self.by_layer(self.gradient)
        self._n_coefs = sum(coefs[0].size for coefs in self._coefs)

    def by_layer(self, weights: FloatArray) -> tuple[list[FloatArray], list[FloatArray]]:
        """Return views of the coefficients and of the intercepts, the latter as rows."""
        parts = np.split(weights, np.cumsum(list(map(prod, self._shapes)))[:-1], axis=1)
        parts = [
            part.reshape(len(part), *shape) for part, shape in zip(parts, self._shapes, strict=True)
        ]
        return parts[: self._n_layers], parts[self._n_layers :]

    def activations(self, X: FloatArray) -> list[FloatArray]:
        """Return `X` and each layer's output, as ``_forward_pass`` does."""
        layers = [X]
        for coefs, intercepts in zip(self._coefs, self._intercepts, strict=True):
            output = layers[-1] @ coefs
            output += intercepts
            name = self._output if len(layers) == self._n_layers else self._hidden
            ACTIVATIONS[name](output.reshape(-1, output.shape[2]))
            layers.append(output)
        return layers

    def backpropagate(self, X: FloatArray, y: Array, alpha: FloatArray) -> FloatArray:
        """Fill `gradient` as ``_backprop`` does, and return the outputs. `alpha` is a column."""
        layers = self.activations(X)
        delta = layers[-1] - y
        for i in reversed(range(self._n_layers)):
            np.matmul(layers[i].swapaxes(-1, -2), delta, out=self._coef_gradients[i])
            np.add.reduce(delta, axis=1, keepdims=True, out=self._intercept_gradients[i])
            if i:
                delta = delta @ self._coefs[i].swapaxes(1, 2)
                self._apply_derivative(layers[i], delta)
        self.gradient[:, : self._n_coefs] += alpha * self.weights[:, : self._n_coefs]
        self.gradient /= len(X)
        return layers[-1]

    def _apply_derivative(self, output: FloatArray, delta: FloatArray) -> None:
        if self._hidden == "relu":
            delta *= output != 0  # Several times quicker than assigning through the mask.
        elif self._hidden == "tanh":
            delta *= 1 - output**2
        elif self._hidden == "logistic":
            delta *= output
            delta *= 1 - output

    def loss(self, outputs: FloatArray, y: Array, alpha: FloatArray) -> FloatArray:
        """Return each network's penalised loss on a batch."""
        if self._output == "identity":
            loss: FloatArray = 0.5 * ((y - outputs) ** 2).mean(axis=1).mean(axis=1)
        else:
            chances = np.clip(outputs, _EPSILON, 1 - _EPSILON)
            terms = xlogy(y, chances)
            if self._output == "logistic":
                terms += xlogy(1 - y, 1 - chances)
            loss = -terms.mean(axis=1).sum(axis=1)
        rows = (coefs.reshape(len(coefs), 1, -1) for coefs in self._coefs)
        squares: Any = sum(row @ row.swapaxes(1, 2) for row in rows)
        loss += 0.5 * alpha[:, 0] * squares.ravel() / len(y)
        return loss
