"""Adam, and gradient descent with momentum, for a stack of networks that differ in their settings.

The formulas and the order of their operations are those of scikit-learn's optimisers.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from foldwise._utils.typing import FloatArray, Params


class Optimizer(ABC):
    """Updates the weights of the networks with these parameters.

    Attributes
    ----------
    arrays : dict
        The settings, as columns, and the memory of past steps; all by network.
    """

    def __init__(self, params: Sequence[Params], weights: FloatArray) -> None:
        names = ("alpha", "beta_1", "beta_2", "epsilon", "learning_rate_init", "momentum")
        self.arrays = {name: np.array([[each[name]] for each in params], float) for name in names}
        self.arrays["rate"] = self.arrays["learning_rate_init"].copy()
        self.arrays["velocity"] = np.zeros_like(weights)
        self._params = list(params)

    def keep(self, kept: list[int]) -> None:
        """Drop all networks but these."""
        self.arrays = {name: array[kept] for name, array in self.arrays.items()}
        self._params = [self._params[i] for i in kept]

    @abstractmethod
    def step(self, weights: FloatArray, gradient: FloatArray) -> None:
        """Update `weights` in place."""

    def end_epoch(self, n_rows_seen: int) -> None:  # noqa: B027
        """Follow the schedule of the learning rate, if there is one."""

    def gives_up(self, network: int) -> bool:
        """Tell whether a network that has stopped improving is finished."""
        return True


class Adam(Optimizer):
    """The method of Kingma and Ba (2015). Its first moment is kept as the velocity."""

    def __init__(self, params: Sequence[Params], weights: FloatArray) -> None:
        super().__init__(params, weights)
        self.arrays["squares"], self._n_steps = np.zeros_like(weights), 0

    def step(self, weights: FloatArray, gradient: FloatArray) -> None:
        """Take a step."""
        arrays, t = self.arrays, self._n_steps + 1
        mean, squares, self._n_steps = arrays["velocity"], arrays["squares"], t
        mean *= arrays["beta_1"]
        mean += (1 - arrays["beta_1"]) * gradient
        squares *= arrays["beta_2"]
        squares += (1 - arrays["beta_2"]) * gradient**2
        # In Python's own powers, which may round otherwise than NumPy's.
        rates = [
            [
                each["learning_rate_init"]
                * math.sqrt(1 - each["beta_2"] ** t)
                / (1 - each["beta_1"] ** t)
            ]
            for each in self._params
        ]
        weights -= rates * mean / (np.sqrt(squares) + arrays["epsilon"])


class Momentum(Optimizer):
    """The solver ``"sgd"``."""

    def step(self, weights: FloatArray, gradient: FloatArray) -> None:
        """Take a step."""
        momentum, velocity, descent = (
            self.arrays["momentum"],
            self.arrays["velocity"],
            self.arrays["rate"] * gradient,
        )
        velocity *= momentum
        velocity -= descent
        weights += (
            momentum * velocity - descent if self._params[0]["nesterovs_momentum"] else velocity
        )

    def end_epoch(self, n_rows_seen: int) -> None:
        """Lower the rates that follow ``"invscaling"``."""
        for rate, params in zip(self.arrays["rate"], self._params, strict=True):
            if params["learning_rate"] == "invscaling":
                rate[0] = params["learning_rate_init"] / (n_rows_seen + 1) ** params["power_t"]

    def gives_up(self, network: int) -> bool:
        """Under ``"adaptive"``, first divide the rate by five for as long as it is above 1e-6."""
        rate = self.arrays["rate"][network]
        if self._params[network]["learning_rate"] != "adaptive" or rate[0] <= 1e-6:
            return True
        rate /= 5.0
        return False
