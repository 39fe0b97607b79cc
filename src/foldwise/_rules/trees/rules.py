"""The sharing rules for decision trees and for forests of them."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import chain
from numbers import Integral
from typing import ClassVar

import numpy as np
from joblib import effective_n_jobs

from foldwise._rules.trees.builders import kernel_grows
from foldwise._rules.trees.fitted import FittedGroves
from foldwise._rules.trees.fold import Fold
from foldwise._rules.trees.groves import Candidate, Grove, families, grow_and_cut, grow_exactly
from foldwise._rules.trees.nursery import KERNELS, Nursery
from foldwise._rules.trees.recipe import UNLIMITED, Recipe, criterion_of, plain_seconds, resolve
from foldwise._utils.threads import NestedThreadPool
from foldwise.sharing.rule import Fitted, Rule, StepAside, Terms, Training, serves_every
from foldwise.sharing.spec import Spec

_TREE_PARAMETERS = frozenset(
    {"ccp_alpha", "class_weight", "criterion", "max_depth", "max_features", "max_leaf_nodes"}
    | {"min_impurity_decrease", "min_samples_leaf", "min_samples_split"}
    | {"min_weight_fraction_leaf", "monotonic_cst", "random_state"}
)
_FOREST_PARAMETERS = frozenset(
    {"bootstrap", "max_samples", "n_estimators", "n_jobs", "oob_score", "verbose", "warm_start"}
)
# What may vary within a group. Which `max_features` are equal shows only once the data is seen.
_SHARED = frozenset(
    {"ccp_alpha", "criterion", "max_depth", "max_features", "min_samples_split", "n_estimators"}
)
# What scikit-learn spends on each tree besides growing it.
_SECONDS_AROUND_TREE = 5e-4
# Small groves are scored together, so that the test rows are validated once for all of them.
_NODES_PER_BATCH = 50_000


class _TreesRule(Rule):
    """What trees and forests have in common: a tree is a forest of one."""

    _values_for_threads: ClassVar[int]

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Put together the specs whose trees may coincide."""
        params = spec.params
        if not isinstance(params["random_state"], Integral | None):
            raise StepAside("random_state is a generator, which fitting advances")
        if not isinstance(params["criterion"], str):
            raise StepAside("the criterion is a custom object")
        if getattr(params["monotonic_cst"], "dtype", None) == np.int8:
            raise StepAside("scikit-learn modifies a monotonic_cst of type int8 as it fits")
        return spec.key(without=_SHARED), criterion_of(params)

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Grow the group's distinct trees, and yield the specs as their trees are complete."""
        fold = Fold(specs[0], training)
        if specs[0].params.get("oob_score") and fold.y.shape[1] > 1:
            raise StepAside("out-of-bag scores are asked for several outputs")
        candidates = _candidates(specs, fold.shape)
        seed = specs[0].params["random_state"]
        exact = seed is not None and training.terms.exact
        seeds = self._seeds(training.seed if seed is None else seed, candidates)
        may_cut = not exact and _can_be_cut(specs[0])
        grow = grow_and_cut if may_cut else grow_exactly
        classes = getattr(fold.shell, "classes_", None)
        width = fold.y.shape[1] * (1 if fold.n_classes is None else int(fold.n_classes.max()))
        most = training.memory.batch_size(width, classes)
        with _crew_for(specs[0], training.thread_pool) as thread_pool:
            nursery = Nursery(fold, thread_pool, exact)
            groves = chain.from_iterable(
                grow(each, seeds, nursery) for each in families(candidates)
            )
            for batch in _batches(groves, most):
                yield FittedGroves(batch, specs, fold, seeds, training.thread_pool)
                del batch  # Free these trees before the next are grown.

    def count_fits(self, specs: Sequence[Spec]) -> int:
        """Count the specs that differ in more than their number of trees and their pruning."""
        return len({spec.key(("n_estimators", "ccp_alpha", "criterion")) for spec in specs})

    def savings(self, specs: Sequence[Spec], terms: Terms) -> str:
        """Name the shared parameters that vary."""
        params = specs[0].params
        work = "one forest" if "n_estimators" in params else "one tree"
        limits = ("max_depth", "min_samples_split")
        if _can_be_cut(specs[0]) and (params["random_state"] is None or not terms.exact):
            return serves_every(work, specs, ("n_estimators", "ccp_alpha", *limits))
        always = serves_every(work, specs, ("n_estimators", "ccp_alpha"))
        loose = serves_every(work, specs, limits)
        return "; ".join(filter(None, [always, loose and f"{loose} that does not bind"]))

    def inexact_gain(self, spec: Spec) -> str:
        """Say what ``exact=False`` would add."""
        varies = not {"max_depth", "min_samples_split"}.isdisjoint(spec.overrides)
        if varies and spec.params["random_state"] is not None and _can_be_cut(spec):
            return "the deepest trees would be cut for every max_depth and min_samples_split"
        return ""

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Guess the time of a plain fit."""
        per_tree = _SECONDS_AROUND_TREE + plain_seconds(resolve(spec, shape), shape[0])
        return float(spec.params.get("n_estimators", 1) * per_tree)

    def blocking_seconds(self, specs: Sequence[Spec], shape: tuple[int, int]) -> float:
        """Guess the time of one tree, unless the kernel grows them."""
        return 0.0 if KERNELS.ready() else plain_seconds(resolve(specs[0], shape), shape[0])

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Load the kernel if the work repays it.

        Both builders release the GIL, but on tiny data the Python around them takes longer.
        """
        n_trees: dict[Recipe, int] = {}
        for candidate in _candidates(specs, shape):
            n_trees[candidate.recipe] = max(candidate.n_trees, n_trees.get(candidate.recipe, 0))
        # The kernel has to beat scikit-learn's bare builder on the distinct trees.
        seconds = (n * plain_seconds(r, shape[0]) for r, n in n_trees.items() if kernel_grows(r))
        KERNELS.ready(n_folds * sum(seconds))
        return shape[0] * shape[1] >= self._values_for_threads

    def _seeds(self, seed: int, candidates: Sequence[Candidate]) -> list[int]:
        return [seed]


class TreeRule(_TreesRule):
    """Decision trees: limits that do not bind, equal spellings, and pruning share one tree."""

    parameters = _TREE_PARAMETERS | {"splitter"}
    _values_for_threads = 10_000

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "one tree serves every ccp_alpha, and every limit that does not bind"


class ForestRule(_TreesRule):
    """Random forests and extra trees: as for single trees, and smaller forests are prefixes."""

    parameters = _TREE_PARAMETERS | _FOREST_PARAMETERS
    _values_for_threads = 1_500

    def inert(self, spec: Spec) -> Sequence[str]:
        """Name the parameters that change only how a fit is carried out."""
        return "n_jobs", "verbose", "warm_start"

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Put together the specs whose trees may coincide."""
        oob_score = spec.params["oob_score"]
        if callable(oob_score):
            raise StepAside("oob_score is a function")
        if oob_score and not spec.params["bootstrap"]:
            raise StepAside("oob_score needs bootstrap")
        return super().group(spec, terms)

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "one forest serves every n_estimators, and every limit that does not bind"

    def _seeds(self, seed: int, candidates: Sequence[Candidate]) -> list[int]:
        n_trees = max(candidate.n_trees for candidate in candidates)
        return list(np.random.RandomState(seed).randint(UNLIMITED, size=n_trees).tolist())


def _candidates(specs: Sequence[Spec], shape: tuple[int, int]) -> list[Candidate]:
    return [
        Candidate(
            position,
            resolve(spec, shape),
            int(spec.params.get("n_estimators", 1)),
            spec.params["ccp_alpha"],
        )
        for position, spec in enumerate(specs)
    ]


def _can_be_cut(spec: Spec) -> bool:
    """Under a limit on leaves, a shallower tree would spend its leaves elsewhere."""
    return spec.params["max_leaf_nodes"] is None


def _crew_for(
    spec: Spec, thread_pool: NestedThreadPool
) -> NestedThreadPool | nullcontext[NestedThreadPool]:
    """Honour a forest's own ``n_jobs`` when the search itself runs on one thread."""
    n_jobs = spec.params.get("n_jobs")
    if thread_pool.size == 1 and n_jobs not in (None, 1):
        return NestedThreadPool(effective_n_jobs(n_jobs), interrupt=thread_pool.raise_if_cancelled)
    return nullcontext(thread_pool)


def _batches(groves: Iterable[Grove], most: int) -> Iterator[list[Grove]]:
    """Gather small groves and divide large ones, so that no batch has over `most` candidates."""
    batch: list[Grove] = []
    n_nodes = n_candidates = 0
    for grove in groves:
        ordered = sorted(grove.candidates, key=lambda candidate: candidate.n_trees)
        for start in range(0, len(ordered), most):
            some = ordered[start : start + most]
            if n_candidates + len(some) > most:
                yield batch
                batch, n_nodes, n_candidates = [], 0, 0
            batch.append(grove._replace(candidates=some))
            n_candidates += len(some)
        n_nodes += sum(tree.node_count for tree in grove.trees)
        del grove
        if n_nodes >= _NODES_PER_BATCH:
            yield batch
            batch, n_nodes, n_candidates = [], 0, 0
    if batch:
        yield batch
