"""The one place where trees are grown: by scikit-learn's builder, or by the compiled kernel."""

import math
import threading
from collections.abc import Sequence
from enum import Enum, auto
from functools import partial

import numpy as np
from scipy.sparse import issparse
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

from foldwise._compat import trees as compat
from foldwise._compat.trees import Tree, _build_pruned_tree_ccp, tree_from_arrays
from foldwise._compat.version import MINOR
from foldwise._rules.comparison import Comparer
from foldwise._rules.trees.data import Sampling, TreeData, ValidatedFold
from foldwise._rules.trees.params import MAX_INT, TreeParams, resolve_params
from foldwise._utils.threads import NestedThreadPool
from foldwise._utils.typing import Array, Estimator, FloatArray
from foldwise.kernels._loader import Kernels
from foldwise.kernels._trees import (
    MAX_ROWS,
    NODE_DTYPE,
    TreeBuilder,
    TreeInputs,
    ordinal_columns,
    rank_columns,
)
from foldwise.sharing.rule import Training
from foldwise.sharing.spec import Spec

# From 1.9, scikit-learn's sort finishes short runs by insertion, which leaves ties in order.
MAX_INSERTION_SORT = 1 if MINOR == "1.8" else 15

# Rough estimates, in seconds of plain fitting on one fold.
# From here on, summing ties in any order is worth waiting for the compiler.
ANY_ORDER_SECONDS = 3.0
# The size of a chunk of trees. Between chunks a run can stop, or switch to the kernel.
_CHUNK_SECONDS = 0.25


class Builder(Enum):
    """What grows a tree.

    `SKLEARN` and `KERNEL` give the same trees. `KERNEL_ANY_ORDER` sums tied rows as they come.
    That is quicker, but rounding may then choose another of several equally good splits.
    """

    SKLEARN = auto()
    KERNEL = auto()
    KERNEL_ANY_ORDER = auto()


class TreeFactory:
    """Grows ``Tree`` objects on validated data, without an estimator around each.

    Parameters
    ----------
    data : TreeData
        The rows. All the trees grown on them must have the same splitter and the same sampling.
    thread_pool : NestedThreadPool
        The threads, and the signal to stop.
    """

    def __init__(self, data: TreeData, thread_pool: NestedThreadPool) -> None:
        self.data, self.thread_pool = data, thread_pool
        self._kernel_inputs: TreeInputs | None = None
        self._idle_builders: list[TreeBuilder] = []
        self._lock = threading.Lock()

    def choose_builder(self, params: TreeParams, n_trees: int, any_order_from: float) -> Builder:
        """Choose the builder for so many trees, and load the kernel if they repay it.

        Ties are summed in any order if plain fitting would take `any_order_from` seconds or more.
        """
        if not self._suits_kernel(params):
            return Builder.SKLEARN
        seconds = n_trees * params.plain_seconds(self.data.shape[0])
        # This changes the trees, so it depends on the size of the job alone, never on `ready`.
        if params.splitter == "best" and seconds >= any_order_from and KERNELS.load():
            return Builder.KERNEL_ANY_ORDER
        # The plan saw the data before a pipeline widened it, and may have asked for too little.
        return Builder.KERNEL if KERNELS.ready(seconds / 2) else Builder.SKLEARN

    def grow_forest(
        self, params: TreeParams, seeds: Sequence[int], sampling: Sampling, exact: bool
    ) -> list[Tree]:
        """Return one tree for each seed, grown in chunks on all the threads.

        If `exact`, each seed gives scikit-learn's tree, and not just one that is as likely.
        """
        if not seeds:
            return []
        may_reorder = not exact and self._suits_kernel(params) and not self.data.sums_are_exact
        any_order_from = ANY_ORDER_SECONDS if may_reorder else math.inf
        builder = self.choose_builder(params, len(seeds), any_order_from)
        if builder is not Builder.SKLEARN:
            self._prepare_kernel(params, self.thread_pool)
            self.data.release_X()  # The kernel suits all of a group's parameters, or none.

        seconds = len(seeds) * params.plain_seconds(self.data.shape[0])
        n_chunks = max(seconds / _CHUNK_SECONDS, 4 * self.thread_pool.size - 3)
        step = math.ceil(len(seeds) / n_chunks)
        chunks = [seeds[first : first + step] for first in range(0, len(seeds), step)]
        grown = self.thread_pool.map(partial(self._grow_chunk, params, builder, sampling), chunks)
        return [tree for chunk in grown for tree in chunk]

    def grow_tree(
        self, params: TreeParams, builder: Builder, weights: FloatArray, rng: np.random.RandomState
    ) -> Tree:
        """Return one tree, and advance `rng` as a tree that had it as ``random_state`` would.

        The `weights` are contiguous float64.
        """
        self.thread_pool.raise_if_cancelled()
        if builder is Builder.SKLEARN:
            return self._grow_with_sklearn(params, weights, rng)
        seed = rng.randint(0, MAX_INT)  # The one draw of ``Splitter.init``.
        return self._grow_with_kernel(params, builder, weights, seed, splitter_seed=True)

    def _grow_chunk(
        self, params: TreeParams, builder: Builder, sampling: Sampling, seeds: Sequence[int]
    ) -> list[Tree]:
        self.thread_pool.raise_if_cancelled()
        if builder is Builder.SKLEARN and self._suits_kernel(params) and KERNELS.ready():
            # The kernel has been compiled meanwhile. Rank on this thread alone: in the shared
            # pool it would take up other chunks while it holds the lock that they need.
            self._prepare_kernel(params, NestedThreadPool())
            builder = Builder.KERNEL
        return self.grow_from_seeds(params, builder, sampling, seeds)

    def grow_from_seeds(
        self, params: TreeParams, builder: Builder, sampling: Sampling, seeds: Sequence[int]
    ) -> list[Tree]:
        """Return one tree for each seed, grown on this thread by the given builder."""
        if builder is not Builder.SKLEARN and sampling.is_uniform:
            n_draws = sampling.n_draws or 0
            return [self._grow_with_kernel(params, builder, None, seed, n_draws) for seed in seeds]
        rng = np.random.RandomState(0)  # Slow to make, quick to seed.
        trees = []
        for seed in seeds:
            weights = sampling.draw(rng, seed)
            if builder is Builder.SKLEARN:
                rng.seed(seed)
                trees.append(self._grow_with_sklearn(params, weights, rng))
            else:
                trees.append(self._grow_with_kernel(params, builder, weights, seed))
        return trees

    def _grow_with_sklearn(
        self, params: TreeParams, weights: FloatArray | None, rng: np.random.RandomState
    ) -> Tree:
        """Run the builder that ``sklearn.tree.BaseDecisionTree._fit`` would set up."""
        data = self.data
        n_rows, n_outputs = data.y.shape
        n_classes = data.n_classes
        if n_classes is None:
            criterion = compat.CRITERIA_REG[params.criterion](n_outputs, n_rows)
            n_classes = np.ones(n_outputs, dtype=np.intp)
        else:
            criterion = compat.CRITERIA_CLF[params.criterion](n_outputs, n_classes)
        dense = isinstance(data.X, np.ndarray)
        splitters = compat.DENSE_SPLITTERS if dense else compat.SPARSE_SPLITTERS
        leaf = params.min_leaf, _min_leaf_weight(params, weights, n_rows)
        splitter = splitters[params.splitter](
            criterion, params.max_features, *leaf, rng, data.monotonic_cst
        )
        common = splitter, params.min_split, *leaf, params.max_depth
        if params.max_leaves is None:
            builder = compat.DepthFirstTreeBuilder(*common, params.min_decrease)
        else:
            builder = compat.BestFirstTreeBuilder(*common, params.max_leaves, params.min_decrease)
        tree = Tree(data.shape[1], n_classes, n_outputs)
        builder.build(tree, data.X, data.y, weights, data.missing)
        return tree

    def _grow_with_kernel(
        self,
        params: TreeParams,
        builder: Builder,
        weights: FloatArray | None,
        seed: int,
        n_draws: int = 0,
        splitter_seed: bool = False,
    ) -> Tree:
        """Run the kernel, which itself draws a bootstrap sample of `n_draws` rows, if any.

        `seed` is a ``random_state`` or, with `splitter_seed`, the number drawn from one.
        """
        inputs = self._kernel_inputs or self._prepare_kernel(params, self.thread_pool)
        kernel = self._take_builder(inputs)
        kernel.configure(
            params.criterion,
            any_order=builder is Builder.KERNEL_ANY_ORDER or self.data.sums_are_exact,
            random_splits=params.splitter == "random",
            max_insertion_sort=MAX_INSERTION_SORT,
            n_draws=n_draws,
            splitter_seed=splitter_seed,
            max_features=params.max_features,
            max_depth=params.max_depth,
            min_split=params.min_split,
            min_leaf=params.min_leaf,
            min_decrease=params.min_decrease,
        )
        n_rows, n_features = self.data.shape
        min_weight = _min_leaf_weight(params, weights, n_draws or n_rows)
        arrays = kernel.build(seed, weights, min_weight, self.thread_pool.raise_if_cancelled)
        tree = tree_from_arrays(n_features, np.array([inputs.n_values], np.intp), *arrays)
        self._idle_builders.append(kernel)
        return tree

    def _take_builder(self, inputs: TreeInputs) -> TreeBuilder:
        """Return a builder that no other thread is using."""
        try:
            return self._idle_builders.pop()
        except IndexError:
            return TreeBuilder(inputs)

    def _prepare_kernel(self, params: TreeParams, thread_pool: NestedThreadPool) -> TreeInputs:
        """Put the data in the kernel's form, once."""
        data = self.data
        with self._lock:
            if self._kernel_inputs is None:
                random_splits = params.splitter == "random"
                self._kernel_inputs = TreeInputs(
                    ordinal_columns(data.X) if random_splits else rank_columns(data.X, thread_pool),
                    data.y[:, 0],
                    None if data.n_classes is None else int(data.n_classes[0]),
                    data.max_total_weight,
                )
        return self._kernel_inputs

    def _suits_kernel(self, params: TreeParams) -> bool:
        data = self.data
        return (
            kernel_supports(params)
            and not issparse(data.X)
            and data.missing is None
            and data.monotonic_cst is None
            and data.y.shape[1] == 1
            and data.shape[0] <= MAX_ROWS
            and not data.has_negative_weights
        )


def kernel_supports(params: TreeParams) -> bool:
    """Tell whether the kernel can grow a tree with these parameters, given suitable data."""
    return params.criterion in ("gini", "entropy", "squared_error") and params.max_leaves is None


def prune_tree(tree: Tree, ccp_alpha: float) -> Tree:
    """Return a copy of a tree after minimal cost-complexity pruning."""
    pruned = Tree(tree.n_features, tree.n_classes, tree.n_outputs)
    _build_pruned_tree_ccp(pruned, tree, ccp_alpha)
    return pruned


def copy_tree_estimator(estimator: Estimator, **changes: object) -> Estimator:
    """Return a shallow copy of a fitted tree estimator, with changed attributes.

    ``clone`` or ``copy.copy`` would take as long as growing a small tree.
    """
    copied = object.__new__(type(estimator))
    vars(copied).update(vars(estimator), **changes)
    return copied


def _min_leaf_weight(params: TreeParams, weights: FloatArray | None, n_rows: int) -> float:
    if not params.min_weight_fraction:
        return 0.0
    return float(params.min_weight_fraction * (n_rows if weights is None else weights.sum()))


def kernel_matches_sklearn() -> bool:
    """Check the kernel against the installed scikit-learn, bit for bit, on data full of ties."""
    if compat.NODE_DTYPE != NODE_DTYPE:
        return False
    rng = np.random.RandomState(0)
    X = rng.randint(0, [2, 3, 9, 60, 10**6, 1, 30], size=(300, 7)) * [1, 1, 1, 1, 1, 1, 6e-8]
    targets, labels = rng.normal(size=300), rng.randint(0, 4, 300)
    common = {"n_estimators": 1, "max_features": 3, "random_state": 0}
    cases = [
        (RandomForestClassifier(**common), labels),
        (RandomForestClassifier(criterion="entropy", **common), labels),
        (RandomForestClassifier(class_weight="balanced_subsample", **common), labels),
        (RandomForestRegressor(**common), targets),
        (ExtraTreesClassifier(**common), labels),
        (ExtraTreesRegressor(**common), targets),
    ]
    return all(_grows_same_tree(Spec(forest), X, y) for forest, y in cases)


def _grows_same_tree(spec: Spec, X: Array, y: Array) -> bool:
    plain = spec.build().fit(X, y).estimators_[0]
    fold = ValidatedFold(spec, Training(X, y))
    params, seeds = resolve_params(spec, fold.data.shape), [plain.random_state]
    factory = TreeFactory(fold.data, NestedThreadPool())
    (tree,) = factory.grow_from_seeds(params, Builder.KERNEL, fold.sampling, seeds)
    return not any(Comparer().differences(tree, plain.tree_))


KERNELS = Kernels("trees", kernel_matches_sklearn)
