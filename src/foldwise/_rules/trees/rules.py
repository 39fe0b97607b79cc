"""The sharing rules for decision trees and for forests of them."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from math import inf, prod
from typing import ClassVar

import numpy as np
from joblib import effective_n_jobs

from foldwise._rules.common import lent_seed, require_integer_seed, seed_or_default
from foldwise._rules.trees.data import ValidatedFold
from foldwise._rules.trees.factory import KERNELS, TreeFactory, kernel_supports
from foldwise._rules.trees.fitted import FittedForests
from foldwise._rules.trees.params import MAX_INT, TreeParams, resolve_criterion, resolve_params
from foldwise._rules.trees.shared_trees import Candidate, SharedTrees, share_trees
from foldwise._utils.threads import NestedThreadPool
from foldwise.sharing.rule import (
    Fitted,
    FittedEstimator,
    InvalidParameters,
    Rule,
    StepAside,
    Terms,
    Training,
    serves_every,
)
from foldwise.sharing.spec import Spec

_TREE_PARAMETERS = frozenset(
    {"ccp_alpha", "class_weight", "criterion", "max_depth", "max_features", "max_leaf_nodes"}
    | {"min_impurity_decrease", "min_samples_leaf", "min_samples_split"}
    | {"min_weight_fraction_leaf", "monotonic_cst", "random_state", "categorical_features"}
)
_FOREST_PARAMETERS = frozenset(
    {"bootstrap", "max_samples", "n_estimators", "n_jobs", "oob_score", "verbose", "warm_start"}
)
# What may vary within a group. Which `max_features` are equal shows only once the data is seen.
_VARY_WITHIN_GROUP = frozenset(
    {"ccp_alpha", "criterion", "max_depth", "max_features", "min_samples_split", "n_estimators"}
)
# What the groups that share one `ValidatedFold` may differ in.
_IGNORED_BY_DATA = _VARY_WITHIN_GROUP | {
    "max_leaf_nodes",
    "min_impurity_decrease",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "random_state",
}
# These criteria, unlike the others, make no demand on the data and issue no warning.
_PLAIN_CRITERIA = ("gini", "entropy", "log_loss", "squared_error")
# A rough estimate of what scikit-learn spends on each tree besides growing it; it orders tasks.
_TREE_OVERHEAD_SECONDS = 5e-4
# Small forests are scored together, so that the test rows are validated once for all of them.
_NODES_PER_BATCH = 50_000
# A rough estimate of the size of X up to which a tree takes less time to grow than to set up.
_TINY_VALUES = 800


class _TreesRule(Rule):
    """What trees and forests have in common: a tree is a forest of one."""

    # A rough estimate of the size of X from which threads beat processes.
    _min_values_for_threads: ClassVar[int]

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group the specs whose trees may coincide."""
        params = spec.params
        require_integer_seed(params)
        if not isinstance(params["criterion"], str):
            raise StepAside("the criterion is a custom object")
        if params.get("categorical_features") is not None:
            raise StepAside("it splits on categories")
        if getattr(params["monotonic_cst"], "dtype", None) == np.int8:
            raise StepAside("scikit-learn modifies a monotonic_cst of type int8 as it fits")
        return spec.key(without=_VARY_WITHIN_GROUP), resolve_criterion(params)

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Grow the group's distinct trees, and yield the specs as their trees are complete."""
        key = (
            ValidatedFold,
            specs[0].key(_IGNORED_BY_DATA),
            specs[0].params["criterion"] in _PLAIN_CRITERIA or specs[0].params["criterion"],
        )
        fold = training.per_fold(key, partial(ValidatedFold, specs[0], training))
        data = fold.data
        if specs[0].params.get("oob_score") and data.y.shape[1] > 1:
            raise StepAside("out-of-bag scores are asked for several outputs")
        candidates = _candidates(specs, data.shape)
        seed = specs[0].params["random_state"]
        exact = seed is not None and training.terms.exact
        seeds = self._seeds(seed_or_default(seed, training), candidates)
        may_truncate = not exact and _can_be_truncated(specs[0])
        classes = getattr(fold.template_fit, "classes_", None)
        width = data.y.shape[1] * (1 if data.n_classes is None else int(data.n_classes.max()))
        batch_size = training.memory.batch_size(width, classes)
        with _thread_pool_for(specs[0], training.thread_pool) as thread_pool:
            factory = TreeFactory(data, thread_pool)
            grow = partial(factory.grow_forest, sampling=fold.sampling, exact=exact)
            all_shared = share_trees(candidates, seeds, grow, thread_pool, may_truncate)
            for batch in _batches(all_shared, batch_size):
                yield FittedForests(batch, specs, fold, seeds, training.thread_pool)
                del batch  # Free these trees before the next are grown.

    def count_fits(self, specs: Sequence[Spec]) -> int:
        """Count the specs that differ in more than their number of trees and their pruning."""
        return len({spec.key(("n_estimators", "ccp_alpha", "criterion")) for spec in specs})

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Name the shared parameters that vary."""
        params = specs[0].params
        work = "one forest" if "n_estimators" in params else "one tree"
        limits = ("max_depth", "min_samples_split")
        if _can_be_truncated(specs[0]) and (params["random_state"] is None or not terms.exact):
            return serves_every(work, specs, ("n_estimators", "ccp_alpha", *limits))
        always = serves_every(work, specs, ("n_estimators", "ccp_alpha"))
        loose = serves_every(work, specs, limits)
        return "; ".join(filter(None, [always, loose and f"{loose} that does not bind"]))

    def inexact_gain(self, spec: Spec) -> str:
        """Say what ``exact=False`` would add."""
        varies = not {"max_depth", "min_samples_split"}.isdisjoint(spec.overrides)
        if varies and spec.params["random_state"] is not None and _can_be_truncated(spec):
            return "the deepest trees would be cut for every max_depth and min_samples_split"
        return ""

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Guess the time of a plain fit."""
        per_tree = _TREE_OVERHEAD_SECONDS + resolve_params(spec, shape).plain_seconds(shape[0])
        return float(spec.params.get("n_estimators", 1) * per_tree)

    def blocking_seconds(self, specs: Sequence[Spec], shape: tuple[int, int]) -> float:
        """Guess the time of one tree, unless the kernel grows them."""
        return 0.0 if KERNELS.ready() else resolve_params(specs[0], shape).plain_seconds(shape[0])

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Load the kernel if the work repays it.

        Both builders release the GIL, but on tiny data the Python around them takes longer.
        """
        n_trees: dict[TreeParams, int] = {}
        for candidate in _candidates(specs, shape):
            n_trees[candidate.params] = max(candidate.n_trees, n_trees.get(candidate.params, 0))
        # The kernel has to beat scikit-learn's bare builder on the distinct trees.
        seconds = (n * p.plain_seconds(shape[0]) for p, n in n_trees.items() if kernel_supports(p))
        KERNELS.ready(n_folds * sum(seconds))
        return shape[0] * shape[1] >= self._min_values_for_threads

    def depends_on_threads(self, specs: Sequence[Spec], shape: tuple[int, int]) -> bool:
        """Return false: trees use neither."""
        return False

    def _seeds(self, seed: int, candidates: Sequence[Candidate]) -> list[int]:
        return [seed]


class TreeRule(_TreesRule):
    """Decision trees: limits that do not bind, equal spellings, and pruning share one tree."""

    parameters = _TREE_PARAMETERS | {"splitter"}
    _min_values_for_threads = 10_000

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Fit a lone, tiny tree plainly: checking its rows would take as long."""
        (spec, *others), size = specs, prod(getattr(training.X, "shape", [inf]))
        if others or spec.overrides or size > _TINY_VALUES:
            yield from super().fit(specs, training)
            return
        with lent_seed(model := spec.build(), training.seed):
            model.fit(training.X, training.y, **training.fit_params)
        yield FittedEstimator(0, model)

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "one tree serves every ccp_alpha, and every limit that does not bind"


class ForestRule(_TreesRule):
    """Random forests and extra trees: as for single trees, and smaller forests are prefixes."""

    parameters = _TREE_PARAMETERS | _FOREST_PARAMETERS
    _min_values_for_threads = 1_500

    def inert(self, spec: Spec) -> Sequence[str]:
        """Name the parameters that change only how a fit is carried out."""
        return "n_jobs", "verbose", "warm_start"

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group the specs whose trees may coincide."""
        oob_score = spec.params["oob_score"]
        if callable(oob_score):
            raise StepAside("oob_score is a function")
        if oob_score and not spec.params["bootstrap"]:
            raise InvalidParameters("oob_score needs bootstrap")
        return super().group(spec, terms)

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "one forest serves every n_estimators, and every limit that does not bind"

    def _seeds(self, seed: int, candidates: Sequence[Candidate]) -> list[int]:
        n_trees = max(candidate.n_trees for candidate in candidates)
        return list(np.random.RandomState(seed).randint(MAX_INT, size=n_trees).tolist())


def _candidates(specs: Sequence[Spec], shape: tuple[int, int]) -> list[Candidate]:
    return [
        Candidate(
            position,
            resolve_params(spec, shape),
            int(spec.params.get("n_estimators", 1)),
            spec.params["ccp_alpha"],
        )
        for position, spec in enumerate(specs)
    ]


def _can_be_truncated(spec: Spec) -> bool:
    """Under a limit on leaves, a shallower tree would spend its leaves elsewhere."""
    return spec.params["max_leaf_nodes"] is None


def _thread_pool_for(
    spec: Spec, thread_pool: NestedThreadPool
) -> NestedThreadPool | nullcontext[NestedThreadPool]:
    """Honour a forest's own ``n_jobs`` when the search itself runs on one thread."""
    n_jobs = spec.params.get("n_jobs")
    if thread_pool.size == 1 and n_jobs not in (None, 1):
        return NestedThreadPool(effective_n_jobs(n_jobs), interrupt=thread_pool.raise_if_cancelled)
    return nullcontext(thread_pool)


def _batches(all_shared: Iterable[SharedTrees], batch_size: int) -> Iterator[list[SharedTrees]]:
    """Gather small sets of trees into batches of at most `batch_size` candidates each."""
    batch: list[SharedTrees] = []
    n_nodes = n_candidates = 0
    for shared in all_shared:
        ordered = sorted(shared.candidates, key=lambda candidate: candidate.n_trees)
        for start in range(0, len(ordered), batch_size):
            some = ordered[start : start + batch_size]
            if n_candidates + len(some) > batch_size:
                yield batch
                batch, n_nodes, n_candidates = [], 0, 0
            batch.append(shared._replace(candidates=some))
            n_candidates += len(some)
        n_nodes += sum(tree.node_count for tree in shared.trees)
        del shared
        if n_nodes >= _NODES_PER_BATCH:
            yield batch
            batch, n_nodes, n_candidates = [], 0, 0
    if batch:
        yield batch
