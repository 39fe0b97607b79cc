"""The two ways to grow a tree from a seed: scikit-learn's builder, and the compiled kernel."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sklearn
from scipy.sparse import issparse

from foldwise._compat import trees as sklearn_trees
from foldwise._rules.trees.fold import Fold
from foldwise._rules.trees.recipe import Recipe
from foldwise._utils.threads import NestedThreadPool

# From 1.9, scikit-learn's sort finishes short runs by insertion, which leaves ties in order.
SHORT_RUN = 1 if sklearn.__version__.startswith("1.8") else 15
# The kernel keeps a row number in 23 bits.
MAX_ROWS = 2**23 - 1


def grow_plainly(fold: Fold, recipe: Recipe, seeds: Sequence[int]) -> list[Any]:
    """Grow one tree for each seed with scikit-learn's builder, and no estimator around it."""
    generator = np.random.RandomState(0)
    trees = []
    for seed in seeds:
        weights = fold.sampling.draw(generator, seed)
        generator.seed(seed)
        tree = sklearn_trees.run_tree_builder(
            fold.X,
            fold.y,
            weights,
            n_classes=fold.n_classes,
            missing=fold.missing,
            monotonic=fold.monotonic,
            recipe=recipe,
            min_weight_leaf=_min_weight(fold, recipe, weights),
            random_state=generator,
        )
        trees.append(tree)
    return trees


def kernel_grows(recipe: Recipe) -> bool:
    """Tell whether a `RankedFold` can grow this kind of tree."""
    known = recipe.criterion in ("gini", "entropy", "squared_error")
    return known and recipe.max_leaves is None


def kernel_follows(recipe: Recipe) -> bool:
    """Tell whether the kernel can grow this kind of tree by searching ranked columns."""
    return kernel_grows(recipe) and recipe.splitter == "best"


def kernel_reads(fold: Fold) -> bool:
    """Tell whether the kernel can grow trees on this data."""
    weights = fold.sampling.weights
    return (
        not issparse(fold.X)
        and fold.missing is None
        and fold.monotonic is None
        and fold.y.shape[1] == 1
        and len(fold.y) <= MAX_ROWS
        and (weights is None or weights.min() >= 0)
    )


def sums_are_exact(fold: Fold) -> bool:
    """Tell whether no sum of weights or targets is ever rounded, so that order cannot matter."""
    total = fold.sampling.whole_total
    if fold.n_classes is not None or total >= 2**53:
        return total < 2**53
    # In the finest unit that keeps a sum of squares below 2**53, are the targets whole numbers?
    _, exponent = np.frexp(np.abs(fold.y).max() * np.sqrt(total))
    return bool(abs(exponent) < 100 and not np.any(np.ldexp(fold.y, 26 - exponent) % 1))


class RankedFold:
    """A fold in the kernel's form. Making one imports Numba.

    Parameters
    ----------
    fold : Fold
        Data that `kernel_reads`.
    thread_pool : NestedThreadPool
        The threads that rank the columns.
    splitter : {"best", "random"}
        That of every tree to be grown. Random splits need no ranks.
    """

    def __init__(self, fold: Fold, thread_pool: NestedThreadPool, splitter: str) -> None:
        from foldwise.kernels import _trees as kernel

        self._fold, self._kernel = fold, kernel
        self._idle: list[kernel.Grower] = []
        self._sums_are_exact = sums_are_exact(fold)
        self._at_random = splitter == "random"
        self._problem = kernel.Problem(
            kernel.ordinal_columns(fold.X)
            if self._at_random
            else kernel.rank_columns(fold.X, thread_pool),
            fold.y[:, 0],
            None if fold.n_classes is None else int(fold.n_classes[0]),
            fold.sampling.whole_total,
        )

    def grow(
        self,
        recipe: Recipe,
        seeds: Sequence[int],
        check: Callable[[], None],
        any_order: bool = False,
    ) -> list[Any]:
        """Grow one tree for each seed, calling `check` between slices of work.

        With `any_order`, tied rows are added up as they come. That is quicker, but rounding may
        then choose another of several equally good splits than scikit-learn does.
        """
        fold, sampling = self._fold, self._fold.sampling
        try:
            grower = self._idle.pop()
        except IndexError:
            grower = self._kernel.Grower(self._problem)
        grower.configure(
            recipe.criterion,
            any_order=any_order or self._sums_are_exact,
            at_random=self._at_random,
            short_run=SHORT_RUN,
            n_draws=(sampling.is_uniform and sampling.n_draws) or 0,
            max_features=recipe.max_features,
            max_depth=recipe.max_depth,
            min_split=recipe.min_split,
            min_leaf=recipe.min_leaf,
            min_decrease=recipe.min_decrease,
        )
        generator = None if sampling.is_uniform else np.random.RandomState(0)
        n_values = np.array([self._problem.n_values], np.intp)
        trees = []
        for seed in seeds:
            weights = None if generator is None else sampling.draw(generator, seed)
            arrays = grower.grow(seed, weights, _min_weight(fold, recipe, weights), check)
            trees.append(sklearn_trees.tree_from_arrays(fold.shape[1], n_values, *arrays))
        self._idle.append(grower)
        return trees


def _min_weight(fold: Fold, recipe: Recipe, weights: Any) -> float:
    if not recipe.min_weight_fraction:
        return 0.0
    total = (fold.sampling.n_draws or len(fold.y)) if weights is None else weights.sum()
    return float(recipe.min_weight_fraction * total)
