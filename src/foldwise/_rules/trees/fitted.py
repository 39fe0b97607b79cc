"""Predictions of many trees and forests from one pass over their trees, and their estimators."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse import issparse

from foldwise._compat.trees import (
    Tree,
    _set_oob_score_and_attributes,
    tree_arrays,
)
from foldwise._rules.trees.data import TreeData, ValidatedFold
from foldwise._rules.trees.factory import KERNELS, copy_tree_estimator
from foldwise._rules.trees.params import resolve_max_features
from foldwise._rules.trees.shared_trees import SharedTrees, truncate_tree, truncation_map
from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import Array, ArrayLike, Estimator, FloatArray, IntArray, MatrixLike
from foldwise.kernels._trees import add_leaf_values
from foldwise.sharing.rule import Fitted
from foldwise.sharing.spec import Spec

# A rough estimate: with fewer rows than this, a thread spends its time waiting for the GIL.
_ROWS_PER_THREAD = 2000
_NO_TRUNCATION = np.empty((0, 0), np.intp)


class FittedForests(Fitted):
    """Trees or forests that were all grown on one fold from the same seeds."""

    def __init__(
        self,
        batch: Sequence[SharedTrees],
        specs: Sequence[Spec],
        fold: ValidatedFold,
        seeds: Sequence[int],
        thread_pool: NestedThreadPool,
    ) -> None:
        self._batch, self._specs, self._fold = batch, specs, fold
        self._seeds, self._thread_pool = seeds, thread_pool
        self._candidates = [(shared, c) for shared in batch for c in shared.candidates]
        self._cached_means: tuple[MatrixLike, list[FloatArray]] | None = None
        self.members = [candidate.position for _, candidate in self._candidates]

    @property
    def classes(self) -> ArrayLike:
        """The ``classes_`` that all members have."""
        return self._fold.template_fit.classes_

    def respond(self, method: str, X: MatrixLike) -> list[ArrayLike]:
        """Return ``member.<method>(X)`` for each member."""
        n_classes = self._fold.data.n_classes
        if method == "predict" and n_classes is None:
            columns = 0 if self._fold.data.y.shape[1] == 1 else slice(None)
            return [mean[:, columns, 0].copy() for mean in self._means(X)]
        if method == "predict":
            return [self._labels(self._probabilities(mean)) for mean in self._means(X)]
        if method == "predict_proba" and n_classes is not None:
            probas = map(self._probabilities, self._means(X))
            return [by_output if len(n_classes) > 1 else by_output[0] for by_output in probas]
        return [getattr(self.estimator(i), method)(X) for i in range(len(self.members))]

    def estimator(self, position: int) -> Estimator:
        """Return a member as an ordinary fitted estimator."""
        shared, candidate = self._candidates[position]
        trees = shared.trees[: candidate.n_trees]
        if shared.needs_truncation:
            trees = [truncate_tree(tree, candidate.params.limits) for tree in trees]
        return _assemble(self._specs[candidate.position], self._fold, trees, self._seeds)

    def _probabilities(self, mean: FloatArray) -> list[FloatArray]:
        """Return the class probabilities of each output."""
        n_classes = self._batch[0].trees[0].n_classes
        if self._fold.is_forest:
            return [mean[:, output, :n].copy() for output, n in enumerate(n_classes)]
        values = mean.copy()  # A single tree returns views of one array.
        return [values[:, output, :n] for output, n in enumerate(n_classes)]

    def _labels(self, probas: list[FloatArray]) -> ArrayLike:
        if len(probas) == 1:
            return self.classes.take(probas[0].argmax(axis=1))
        labels: Array = np.empty((len(probas[0]), len(probas)), dtype=self.classes[0].dtype)
        for output, proba in enumerate(probas):
            labels[:, output] = self.classes[output].take(proba.argmax(axis=1))
        return labels

    def _means(self, X: MatrixLike) -> list[FloatArray]:
        """Return each member's mean leaf value; cached, as several metrics use the same rows."""
        if self._cached_means is None or self._cached_means[0] is not X:
            rows = self._fold.validate_rows(X)
            n_blocks = 1 if issparse(rows) else len(rows) // _ROWS_PER_THREAD
            n_blocks = min(n_blocks, self._thread_pool.size)
            if n_blocks <= 1:
                means = self._block_means(rows)
            else:
                blocks = self._thread_pool.map(self._block_means, np.array_split(rows, n_blocks))
                means = [np.concatenate(parts) for parts in zip(*blocks, strict=True)]
            self._cached_means = X, means
        return self._cached_means[1]

    def _block_means(self, rows: MatrixLike) -> list[FloatArray]:
        return [
            mean
            for shared in self._batch
            for mean in _running_means(shared, rows, self._thread_pool)
        ]


def _running_means(
    shared: SharedTrees, rows: MatrixLike, thread_pool: NestedThreadPool
) -> list[FloatArray]:
    """Add up the trees in order, and take each candidate's mean when its last tree is in.

    The order is that of ``sklearn.ensemble._forest._accumulate_prediction`` on one thread.
    """
    truncates = shared.needs_truncation
    all_limits = list({candidate.params.limits: None for candidate in shared.candidates})
    by_n_trees = defaultdict(list)
    for i, candidate in enumerate(shared.candidates):
        truncation = all_limits.index(candidate.params.limits) if truncates else 0
        by_n_trees[candidate.n_trees].append((i, truncation))

    means, n_added = {}, 0
    sums = np.zeros(
        (len(all_limits) if truncates else 1, rows.shape[0], *shared.trees[0].value.shape[1:])
    )
    for n_trees in sorted(by_n_trees):
        trees = (
            (tree, truncation_map(tree, all_limits) if truncates else _NO_TRUNCATION)
            for tree in shared.trees[n_added:n_trees]
        )
        _add_trees(trees, rows, sums, thread_pool)
        n_added = n_trees
        for i, truncation in by_n_trees[n_trees]:
            means[i] = sums[truncation] / n_trees
    return [means[i] for i in range(len(means))]


def _add_trees(
    trees: Iterable[tuple[Tree, IntArray]],
    rows: MatrixLike,
    sums: FloatArray,
    thread_pool: NestedThreadPool,
) -> None:
    """Add each tree's values for these rows to the sums of each truncation in its map."""
    if KERNELS.ready() and not issparse(rows):
        arrays = ((*tree_arrays(tree), leaf_map) for tree, leaf_map in trees)
        add_leaf_values(arrays, rows, sums, thread_pool.raise_if_cancelled)
        return
    for tree, leaf_map in trees:
        thread_pool.raise_if_cancelled()
        leaves = tree.apply(rows)
        sums += tree.value.take(leaf_map.take(leaves, axis=1) if len(leaf_map) else leaves, 0)


def _assemble(
    spec: Spec, fold: ValidatedFold, trees: Sequence[Tree], seeds: Sequence[int]
) -> Estimator:
    """Return the estimator that fitting `spec` on `fold` gives, around its finished trees."""
    estimator: Estimator = spec.build()
    for name, value in vars(fold.template_fit).items():
        if name not in vars(estimator):
            setattr(estimator, name, copy.copy(value) if name != "tree_" else None)
    max_features = resolve_max_features(estimator.max_features, fold.data.shape[1])
    if not fold.is_forest:
        estimator.max_features_, estimator.tree_ = max_features, trees[0]
        return estimator

    params = {name: getattr(estimator, name) for name in estimator.estimator_params}
    first = copy_tree_estimator(
        fold.template_fit.estimators_[0], **params, max_features_=max_features
    )
    estimator.estimator_ = estimator.estimator
    estimator.estimators_ = [
        copy_tree_estimator(first, random_state=seed, tree_=tree)
        for tree, seed in zip(trees, seeds, strict=False)
    ]
    if fold.data.n_classes is not None:
        for member in estimator.estimators_:
            member.classes_ = copy.copy(first.classes_)
    if estimator.oob_score:
        _score_out_of_bag(estimator, fold.data)
    return estimator


def _score_out_of_bag(forest: Estimator, data: TreeData) -> None:
    """Set a single-output forest's ``oob_`` attributes."""
    n_classes = getattr(forest, "n_classes_", None)
    if n_classes is not None:
        forest.n_classes_ = [n_classes]  # Its form at that point of ``BaseForest.fit``.
    _set_oob_score_and_attributes(forest)(data.X, data.y)
    if n_classes is not None:
        forest.n_classes_ = n_classes
