"""Chooses a builder for each piece of work, and spreads the pieces over the threads."""

import math
import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

from foldwise._rules.trees.builders import (
    RankedFold,
    grow_plainly,
    kernel_follows,
    kernel_grows,
    kernel_reads,
    sums_are_exact,
)
from foldwise._rules.trees.fold import Fold
from foldwise._rules.trees.proof import kernel_is_exact
from foldwise._rules.trees.recipe import Recipe, plain_seconds
from foldwise._utils.threads import NestedThreadPool
from foldwise.kernels._loader import Kernels

KERNELS = Kernels("trees", kernel_is_exact)

# Plain seconds on one fold from which adding in any order is worth waiting for the compiler.
WORTH_ANY_ORDER = 3.0
# Plain seconds in a piece. Between pieces a run can stop, or switch to the kernel.
_SECONDS_PER_PIECE = 0.25


class Nursery:
    """Grows trees on one fold.

    Parameters
    ----------
    fold : Fold
        The data.
    thread_pool : NestedThreadPool
        The threads.
    exact : bool
        Whether each seed must give scikit-learn's tree, and not just one that is as likely.
    """

    def __init__(self, fold: Fold, thread_pool: NestedThreadPool, exact: bool) -> None:
        self.thread_pool = thread_pool
        self._fold = fold
        self._readable = kernel_reads(fold)
        self._may_reorder = not exact and self._readable and not sums_are_exact(fold)
        self._ranked: RankedFold | None = None
        self._lock = threading.Lock()

    def grow(self, recipe: Recipe, seeds: Sequence[int]) -> list[Any]:
        """Return one ``Tree`` for each seed."""
        if not seeds:
            return []
        seconds = len(seeds) * plain_seconds(recipe, self._fold.shape[0])
        # This changes the trees, so it hangs on the size of the job alone, never on `ready`.
        any_order = self._may_reorder and seconds >= WORTH_ANY_ORDER and kernel_follows(recipe)
        any_order = any_order and KERNELS.load()
        if self._rank_if_ready(recipe, self.thread_pool):
            self._fold.release_features()  # The kernel follows all of a group's recipes, or none.

        n_pieces = max(seconds / _SECONDS_PER_PIECE, 4 * self.thread_pool.size - 3)
        step = math.ceil(len(seeds) / n_pieces)
        pieces = [seeds[first : first + step] for first in range(0, len(seeds), step)]
        grown = self.thread_pool.map(partial(self._grow_piece, recipe, any_order), pieces)
        return [tree for piece in grown for tree in piece]

    def _grow_piece(self, recipe: Recipe, any_order: bool, seeds: Sequence[int]) -> list[Any]:
        self.thread_pool.raise_if_cancelled()
        # A thread that holds the lock must not lend itself to the crew's other pieces.
        if ranked := self._rank_if_ready(recipe, None):
            return ranked.grow(recipe, seeds, self.thread_pool.raise_if_cancelled, any_order)
        if self._suits_kernel(recipe):
            # The plan saw the data before a pipeline widened it, and may have asked for too little.
            KERNELS.ready(len(seeds) * plain_seconds(recipe, self._fold.shape[0]) / 2)
        return grow_plainly(self._fold, recipe, seeds)

    def _suits_kernel(self, recipe: Recipe) -> bool:
        return self._readable and kernel_grows(recipe)

    def _rank_if_ready(
        self, recipe: Recipe, thread_pool: NestedThreadPool | None
    ) -> RankedFold | None:
        """Return the fold in the kernel's form, if the kernel is to grow this recipe."""
        if not (self._suits_kernel(recipe) and KERNELS.ready()):
            return None
        with self._lock:
            if self._ranked is None:
                self._ranked = RankedFold(
                    self._fold, thread_pool or NestedThreadPool(), recipe.splitter
                )
        return self._ranked
