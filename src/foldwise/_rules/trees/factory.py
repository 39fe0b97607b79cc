"""The one place where trees are grown: by scikit-learn's builder, or by the compiled kernel."""

import math
import threading
from collections.abc import Sequence
from enum import Enum, auto
from functools import partial
from math import prod

import numpy as np
from sklearn import config_context
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

from foldwise._compat import trees as compat
from foldwise._compat.trees import Tree, _build_pruned_tree_ccp, empty_tree, tree_from_arrays
from foldwise._compat.version import MINOR
from foldwise._rules.comparison import Comparer
from foldwise._rules.self_check import self_check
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

# The most values of a sparse matrix that the kernel ranks, at four bytes each.
_MAX_DENSIFIED = 40_000_000
# Rough estimates, in seconds of plain fitting on one fold.
# From here on, summing ties in any order is worth waiting for the compiler.
ANY_ORDER_SECONDS = 3.0
# The size of a chunk of trees. Between chunks a run can stop, or switch to the kernel.
_CHUNK_SECONDS = 0.25
# A smaller one is not worth handing to another thread.
_MIN_CHUNK_SECONDS = 0.02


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
            return Builder.KERNEL_ANY_ORDER if self._passes_check(params) else Builder.SKLEARN
        # The plan saw the data before a pipeline widened it, and may have asked for too little.
        ready = KERNELS.ready(seconds / 2) and self._passes_check(params)
        return Builder.KERNEL if ready else Builder.SKLEARN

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
        n_for_threads = min(4 * self.thread_pool.size - 3, seconds / _MIN_CHUNK_SECONDS)
        n_chunks = max(seconds / _CHUNK_SECONDS, n_for_threads, 1)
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
        return self._grow_with_kernel(params, builder, weights, [seed], splitter_seed=True)[0]

    def _grow_chunk(
        self, params: TreeParams, builder: Builder, sampling: Sampling, seeds: Sequence[int]
    ) -> list[Tree]:
        self.thread_pool.raise_if_cancelled()
        if (
            builder is Builder.SKLEARN
            and self.choose_builder(params, 0, math.inf) is Builder.KERNEL
        ):
            # The kernel has been compiled meanwhile. Rank on this thread alone: in the shared
            # pool it would take up other chunks while it holds the lock that they need.
            self._prepare_kernel(params, NestedThreadPool())
            builder = Builder.KERNEL
        return self.grow_from_seeds(params, builder, sampling, seeds)

    def grow_from_seeds(
        self, params: TreeParams, builder: Builder, sampling: Sampling, seeds: Sequence[int]
    ) -> list[Tree]:
        """Return one tree for each seed, grown on this thread by the given builder."""
        if builder is not Builder.SKLEARN and sampling.n_draws is None:
            return self._grow_with_kernel(params, builder, sampling.fixed_weights(), seeds)
        if builder is not Builder.SKLEARN and sampling.only_counts_draws:
            return self._grow_with_kernel(params, builder, None, seeds, sampling.n_draws or 0)
        rng = np.random.RandomState(0)  # Slow to make, quick to seed.
        trees = []
        for seed in seeds:
            weights = sampling.draw(rng, seed)
            if builder is Builder.SKLEARN:
                rng.seed(seed)
                trees.append(self._grow_with_sklearn(params, weights, rng))
            else:
                trees += self._grow_with_kernel(params, builder, weights, [seed])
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
        tree = empty_tree(data.shape[1], n_classes)
        builder.build(tree, data.X, data.y, weights, data.missing)
        return tree

    def _grow_with_kernel(
        self,
        params: TreeParams,
        builder: Builder,
        weights: FloatArray | None,
        seeds: Sequence[int],
        n_draws: int = 0,
        splitter_seed: bool = False,
    ) -> list[Tree]:
        """Run the kernel, which itself draws a bootstrap sample of `n_draws` rows, if any.

        A seed is a ``random_state`` or, with `splitter_seed`, the number drawn from one.
        """
        inputs = self.data.kernel_inputs or self._prepare_kernel(params, self.thread_pool)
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
        n_classes = self.data.n_classes
        n_classes = np.ones(self.data.y.shape[1], np.intp) if n_classes is None else n_classes
        built = kernel.build(seeds, weights, min_weight, self.thread_pool.raise_if_cancelled)
        trees = [tree_from_arrays(n_features, n_classes, *arrays) for arrays in built]
        self._idle_builders.append(kernel)
        return trees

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
            if data.kernel_inputs is None:
                random_splits = params.splitter == "random"
                data.kernel_inputs = TreeInputs(
                    ordinal_columns(data.X) if random_splits else rank_columns(data.X, thread_pool),
                    data.y,
                    None if data.n_classes is None else int(data.n_classes.max()),
                    data.max_total_weight,
                    data.draw_cdf,
                )
        return data.kernel_inputs

    def _passes_check(self, params: TreeParams) -> bool:
        data = self.data
        whole_weights = data.n_classes is not None and data.sums_are_exact
        kind = whole_weights, min(data.y.shape[1], 2), data.missing is not None
        return growth_check.passes(params.criterion, params.splitter, *kind)

    def _suits_kernel(self, params: TreeParams) -> bool:
        data = self.data
        # The sparse splitter adds rows up in another order than the dense one.
        as_dense = not data.is_sparse or (
            data.sums_are_exact and prod(data.shape) <= _MAX_DENSIFIED
        )
        places_missing = params.splitter == "best" and MINOR != "1.8"  # 1.8 adds them up apart.
        return (
            kernel_supports(params)
            and as_dense
            and (data.missing is None or places_missing)
            and data.monotonic_cst is None
            and data.shape[0] <= MAX_ROWS
            and not data.has_negative_weights
        )


def kernel_supports(params: TreeParams) -> bool:
    """Tell whether the kernel can grow a tree with these parameters, given suitable data."""
    return params.criterion in ("gini", "entropy", "squared_error") and params.max_leaves is None


def prune_tree(tree: Tree, ccp_alpha: float) -> Tree:
    """Return a copy of a tree after minimal cost-complexity pruning."""
    pruned = empty_tree(tree.n_features, tree.n_classes)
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


def _matches_sklearn() -> bool:
    """Check the layout of nodes. Each way of growing a tree is checked when it is first used."""
    return bool(compat.NODE_DTYPE == NODE_DTYPE)


KERNELS = Kernels("trees", _matches_sklearn)


@self_check("this scikit-learn grows trees in another way")
def growth_check(
    criterion: str, splitter: str, whole_weights: bool, n_outputs: int, missing: bool
) -> bool:
    """Compare the kernel's tree of this kind with a plain one, on data full of ties."""
    rng = np.random.RandomState(0)
    X = rng.randint(0, [2, 3, 9, 60, 10**6, 1, 30], size=(300, 7)) * [1, 1, 1, 1, 1, 1, 6e-8]
    X[rng.random_sample(X.shape) < 0.1 * missing] = np.nan
    shape, regression = (300, n_outputs), criterion == "squared_error"
    y = rng.normal(size=shape) if regression else rng.randint(0, 4, shape)
    best, random = (
        (RandomForestRegressor, ExtraTreesRegressor)
        if regression
        else (RandomForestClassifier, ExtraTreesClassifier)
    )
    options = {} if regression or whole_weights else {"class_weight": "balanced_subsample"}
    forest = (best if splitter == "best" else random)(
        1, criterion=criterion, max_features=3, random_state=0, **options
    )
    with config_context(skip_parameter_validation=True):
        return _grows_same_tree(Spec(forest), X, y.squeeze())


def _grows_same_tree(spec: Spec, X: Array, y: Array) -> bool:
    plain = spec.build().fit(X, y).estimators_[0]
    fold = ValidatedFold(spec, Training(X, y))
    params, seeds = resolve_params(spec, fold.data.shape), [plain.random_state]
    factory = TreeFactory(fold.data, NestedThreadPool())
    (tree,) = factory.grow_from_seeds(params, Builder.KERNEL, fold.sampling, seeds)
    return not any(Comparer().differences(tree, plain.tree_))
