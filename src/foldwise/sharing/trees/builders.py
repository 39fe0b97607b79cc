"""Grows single trees, with the kernel where it can and scikit-learn's builder elsewhere."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from foldwise import _sklearn
from foldwise.kernels.crew import Crew
from foldwise.sharing.trees.fold import Fold
from foldwise.sharing.trees.recipe import Recipe


class Builder:
    """Grows trees on one fold with scikit-learn's own builder."""

    def __init__(self, fold: Fold, crew: Crew) -> None:
        self.fold = fold
        self.crew = crew

    def grow(self, recipe: Recipe, seeds: Sequence[int]) -> list[Any]:
        """Return one tree for each seed."""
        fold = self.fold
        generator = np.random.RandomState(0)
        trees = []
        for seed in seeds:
            weights = fold.sampling.draw(generator, seed)
            total = len(fold.y) if weights is None else weights.sum()
            generator.seed(seed)
            trees.append(_sklearn.run_tree_builder(
                fold.X, fold.y, weights, n_classes=fold.n_classes, missing=fold.missing,
                monotonic=fold.monotonic, recipe=recipe,
                min_weight_leaf=recipe.min_weight_fraction * total, random_state=generator,
            ))
        return trees
