"""The weight that each training row has in each tree."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Sampling:
    """How a tree's seed turns into row weights.

    Attributes
    ----------
    n_rows : int
        The number of training rows.
    weights : ndarray or None
        Factors that are the same in every tree.
    n_draws : int or None
        The size of the bootstrap sample, if one is drawn.
    odds : ndarray or None
        Relative chances of being drawn, if unequal.
    balance : ndarray or None
        Encoded classes, of shape (n_rows, n_outputs), to be weighted equally within each sample.
    """

    n_rows: int
    weights: Any = None
    n_draws: int | None = None
    odds: Any = None
    balance: Any = None

    def draw(self, generator: np.random.RandomState, seed: int) -> NDArray[np.float64] | None:
        """Return one tree's row weights, or None if all are one. Reseeds `generator`."""
        if self.n_draws is None:
            return None if self.weights is None else self.weights.astype(np.float64)
        generator.seed(seed)
        counts = self._count_draws(generator)
        weights = counts.astype(np.float64) if self.weights is None else self.weights.copy()
        # In place, because scikit-learn rounds these products to the weights' own precision.
        if self.weights is not None:
            weights *= counts
        if self.balance is not None:
            weights *= np.prod([_balanced(labels, counts) for labels in self.balance.T], axis=0)
        return weights.astype(np.float64, copy=False)

    @property
    def is_uniform(self) -> bool:
        """Whether all rows are treated alike."""
        return self.weights is None and self.odds is None and self.balance is None

    @cached_property
    def whole_total(self) -> float:
        """A bound on any tree's total weight if all weights are whole numbers, else infinity."""
        weights = self.weights
        if self.balance is not None or (weights is not None and np.any(weights % 1)):
            return np.inf
        if weights is None:
            return float(self.n_draws or self.n_rows)
        return float(self.n_draws * weights.max() if self.n_draws else weights.sum(dtype=float))

    def _count_draws(self, generator: np.random.RandomState) -> NDArray[np.intp]:
        if self.odds is None:
            drawn = generator.randint(0, self.n_rows, self.n_draws)
        else:
            # The draws of ``RandomState.choice``. Only counts matter, and sorted look-ups are fast.
            points = np.sort(generator.random_sample(self.n_draws))
            drawn = self._cumulative_odds.searchsorted(points, side="right")
        return np.bincount(drawn, minlength=self.n_rows)

    @cached_property
    def _cumulative_odds(self) -> Any:
        cumulative = (self.odds / np.sum(self.odds)).astype(np.float64).cumsum()
        return cumulative / cumulative[-1]


def _balanced(labels: NDArray[np.intp], counts: NDArray[np.intp]) -> Any:
    """Return the row weights under which every class that was drawn has the same total."""
    totals = np.bincount(labels, weights=counts)
    drawn = totals > 0
    factors = np.zeros(len(totals))
    factors[drawn] = totals.sum() / (drawn.sum() * totals[drawn])
    return factors[labels]
