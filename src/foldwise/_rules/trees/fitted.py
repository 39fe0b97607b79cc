"""Predictions of many trees and forests from one pass over their trees."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse

from foldwise._compat import trees as sklearn_trees
from foldwise._rules.trees.estimators import assemble
from foldwise._rules.trees.fold import Fold
from foldwise._rules.trees.groves import Grove
from foldwise._rules.trees.limits import cut_tree, stand_ins
from foldwise._rules.trees.nursery import KERNELS
from foldwise._utils.threads import NestedThreadPool
from foldwise.sharing.rule import Fitted
from foldwise.sharing.spec import Spec

# With fewer rows than this, a thread spends its time waiting for the GIL.
_ROWS_PER_THREAD = 2000
_WHOLE = np.empty((0, 0), np.intp)


class FittedGroves(Fitted):
    """The candidates of some groves, all grown on one fold from the same seeds."""

    def __init__(
        self,
        groves: Sequence[Grove],
        specs: Sequence[Spec],
        fold: Fold,
        seeds: Sequence[int],
        thread_pool: NestedThreadPool,
    ) -> None:
        self._groves, self._specs, self._fold = groves, specs, fold
        self._seeds, self._thread_pool = seeds, thread_pool
        self._places = [(grove, candidate) for grove in groves for candidate in grove.candidates]
        self._latest: tuple[Any, list[Any]] | None = None
        self.members = [candidate.position for _, candidate in self._places]

    @property
    def classes(self) -> Any:
        """The ``classes_`` that all members have."""
        return self._fold.shell.classes_

    def respond(self, method: str, X: Any) -> Any:
        """Return each member's answer to `method`."""
        n_classes = self._fold.n_classes
        if method == "predict" and n_classes is None:
            columns = 0 if self._fold.y.shape[1] == 1 else slice(None)
            return [mean[:, columns, 0].copy() for mean in self._means(X)]
        if method == "predict":
            return [self._labels(self._shares(mean)) for mean in self._means(X)]
        if method == "predict_proba" and n_classes is not None:
            shares = map(self._shares, self._means(X))
            return [by_output if len(n_classes) > 1 else by_output[0] for by_output in shares]
        return [getattr(self.estimator(at), method)(X) for at in range(len(self.members))]

    def estimator(self, position: int) -> Any:
        """Return a member as an ordinary fitted estimator."""
        grove, candidate = self._places[position]
        trees = grove.trees[: candidate.n_trees]
        if grove.uncut:
            trees = [cut_tree(tree, candidate.recipe.limits) for tree in trees]
        return assemble(self._specs[candidate.position], self._fold, trees, self._seeds)

    def _shares(self, mean: Any) -> list[Any]:
        """Return the class probabilities of each output."""
        return [mean[:, at, :n].copy() for at, n in enumerate(self._groves[0].trees[0].n_classes)]

    def _labels(self, shares: list[Any]) -> Any:
        if len(shares) == 1:
            return self.classes.take(shares[0].argmax(axis=1))
        labels = np.empty((len(shares[0]), len(shares)), dtype=self.classes[0].dtype)
        for output, share in enumerate(shares):
            labels[:, output] = self.classes[output].take(share.argmax(axis=1))
        return labels

    def _means(self, X: Any) -> list[Any]:
        """Return each member's mean leaf value; several metrics ask about the same rows."""
        if self._latest is None or self._latest[0] is not X:
            rows = sklearn_trees.tree_prediction_input(self._fold.shell, X)
            n_blocks = (
                1 if issparse(rows) else min(self._thread_pool.size, len(rows) // _ROWS_PER_THREAD)
            )
            if n_blocks <= 1:
                means = self._block_means(rows)
            else:
                blocks = self._thread_pool.map(self._block_means, np.array_split(rows, n_blocks))
                means = [np.concatenate(parts) for parts in zip(*blocks, strict=True)]
            self._latest = X, means
        return self._latest[1]

    def _block_means(self, rows: Any) -> list[Any]:
        return [
            mean
            for grove in self._groves
            for mean in _running_means(grove, rows, self._thread_pool)
        ]


def _running_means(grove: Grove, rows: Any, thread_pool: NestedThreadPool) -> list[Any]:
    """Add up the trees in order, as a forest does, and read off each candidate on the way."""
    cuts = list({candidate.recipe.limits: None for candidate in grove.candidates})
    complete_at = defaultdict(list)
    for place, candidate in enumerate(grove.candidates):
        cut = cuts.index(candidate.recipe.limits) if grove.uncut else 0
        complete_at[candidate.n_trees].append((place, cut))

    trees = grove.trees[: max(complete_at)]
    means: list[Any] = [None] * len(grove.candidates)
    sums = np.zeros((len(cuts) if grove.uncut else 1, rows.shape[0], *trees[0].value.shape[1:]))
    add_leaf_values = _adder(rows, trees[0].n_outputs)
    for count, tree in enumerate(trees, start=1):
        thread_pool.raise_if_cancelled()
        add_leaf_values(tree, stand_ins(tree, cuts) if grove.uncut else _WHOLE, sums)
        for place, cut in complete_at.get(count, ()):
            means[place] = sums[cut] / count
    return means


def _adder(rows: Any, n_outputs: int) -> Callable[[Any, Any, Any], None]:
    """Return a function that adds a tree's values for these rows to the sums of each cut."""

    def add_plainly(tree: Any, stand_ins: Any, sums: Any) -> None:
        leaves = tree.apply(rows)
        sums += tree.value.take(stand_ins.take(leaves, axis=1) if len(stand_ins) else leaves, 0)

    if issparse(rows) or n_outputs > 1 or not KERNELS.ready() or np.isnan(rows.min()):
        return add_plainly
    from foldwise.kernels._trees import add_leaf_values

    X = np.require(rows, requirements=["C", "A", "W"])  # Other layouts would compile anew.
    return lambda tree, cuts, sums: add_leaf_values(*sklearn_trees.tree_arrays(tree), cuts, X, sums)
