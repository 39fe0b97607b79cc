"""The sharing rule for KNeighborsClassifier and KNeighborsRegressor."""

import copy
from collections.abc import Hashable, Iterator, Sequence
from functools import partial

import numpy as np
from sklearn.base import is_classifier
from sklearn.neighbors import KNeighborsClassifier

from foldwise._compat import _num_samples
from foldwise._compat.neighbors import _tree, _y
from foldwise._rules.common import fit_on_label_codes
from foldwise._rules.neighbors.classification import VoteCounter
from foldwise._rules.neighbors.query import KERNELS, NeighborQuery
from foldwise._rules.neighbors.regression import TargetAverager
from foldwise._rules.self_check import matches_plain_fits, self_check
from foldwise._utils.recent_rows import RecentRows
from foldwise._utils.typing import Array, BoolArray, Estimator, MatrixLike
from foldwise.sharing.rule import Fitted, FittedEstimator, Rule, StepAside, Terms, Training
from foldwise.sharing.spec import Spec

_SHARED = ("n_neighbors", "weights")
# A tree finds the true neighbours, whatever their number, only under a true metric.
_METRICS = (
    "minkowski",
    "euclidean",
    "l2",
    "manhattan",
    "cityblock",
    "l1",
    "chebyshev",
    "cosine",
    "hamming",
)


class NeighborsRule(Rule):
    """Serves every ``n_neighbors`` and ``weights`` from one query for the most neighbours."""

    parameters = frozenset(
        {*_SHARED, "algorithm", "leaf_size", "metric", "metric_params", "n_jobs", "p"}
    )

    def inert(self, spec: Spec) -> Sequence[str]:
        """Name ``p`` unless the metric is Minkowski's, and ``leaf_size`` where there is no tree."""
        params = spec.params
        ignores_p = (
            isinstance(params["metric"], str)
            and params["metric"] != "minkowski"
            and not params["metric_params"]
        )
        return ("p",) * ignores_p + (("leaf_size",) if params["algorithm"] == "brute" else ())

    def group(self, spec: Spec, terms: Terms) -> Hashable:
        """Group by all that decides which rows are nearest."""
        params = spec.params
        if callable(params["weights"]) or params["n_neighbors"] is None:
            raise StepAside("weights is a function, or n_neighbors is None")
        if params["metric"] not in _METRICS or params["metric_params"]:
            raise StepAside("its metric is precomputed, has parameters or is an unusual one")
        return spec.key((*_SHARED, *(() if terms.needs_estimators else self.inert(spec))))

    def describe(self, spec: Spec) -> str:
        """Say what is shared."""
        return "one neighbour query serves every n_neighbors and weights"

    def refits(self, spec: Spec, terms: Terms) -> bool:
        """Leave the refit to the estimator: a lone fit has nothing to share."""
        return False

    def seconds(self, spec: Spec, shape: tuple[int, int]) -> float:
        """Estimate the time roughly, nearly all of it spent in the query."""
        return 1e-3 + 2e-11 * shape[0] ** 2 * shape[1]

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Load the kernel if the work repays it. Threads suit all but very short queries."""
        KERNELS.ready(n_folds * 1e-10 * shape[0] ** 2 * shape[1])
        return shape[0] * shape[1] > 20_000  # A rough estimate of where that changes.

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Build the index once for each search algorithm."""
        if len(specs) == 1 and not KERNELS.ready():
            yield FittedEstimator(
                0, specs[0].build().fit(training.X, training.y, **training.fit_params)
            )
            return
        n_rows = _num_samples(training.X)
        ks = np.array([spec.params["n_neighbors"] for spec in specs])
        # With algorithm="auto", scikit-learn turns to brute force from half the rows on.
        brute = (ks >= n_rows // 2) & (specs[0].params["algorithm"] == "auto")
        for chosen in (~brute, brute):
            members = np.flatnonzero(chosen & (ks <= n_rows))
            if len(members):
                yield from _fit_members(specs, members.tolist(), training)
        # This declines only the specs that were not yielded, if there are any.
        raise StepAside("n_neighbors exceeds the training rows")


def _fit_members(specs: Sequence[Spec], members: list[int], training: Training) -> Iterator[Fitted]:
    """Fit the member with the most neighbours, and use it as the index of all."""
    widest = max((specs[member] for member in members), key=lambda spec: spec.params["n_neighbors"])
    index = widest.build()
    if is_classifier(index):
        fit_on_label_codes(index, training, np.unique)
    else:
        index.fit(training.X, training.y, **training.fit_params)
    y = _y(index)
    if getattr(index, "outputs_2d_", False) or y.dtype.kind not in "iuf":
        raise StepAside("the target has several columns of classes, or is not numeric")
    tie_check.require(_tree(index) is None)
    classes, n_outputs = getattr(index, "classes_", None), y.size // len(y)
    if classes is not None and "predict_proba" in training.terms.methods:
        n_outputs = len(classes)
    step = training.memory.batch_size(n_outputs, classes)
    queries = RecentRows(partial(NeighborQuery, index, max_k=index.n_neighbors, training=training))
    for start in range(0, len(members), step):
        yield _FittedNeighbors(index, specs, members[start : start + step], queries)


class _FittedNeighbors(Fitted):
    """Models that differ from a fitted `index` only in the shared parameters.

    `queries` gives the `NeighborQuery` of some rows, and is shared by the batches of one index.
    """

    def __init__(
        self,
        index: Estimator,
        specs: Sequence[Spec],
        members: list[int],
        queries: RecentRows,
    ) -> None:
        self.members = members
        self._index, self._queries = index, queries
        self._params = [specs[member].params for member in members]

    @property
    def classes(self) -> Array:
        classes: Array = self._index.classes_
        return classes

    def estimator(self, position: int) -> Estimator:
        model = copy.copy(self._index)
        vars(model).update({name: self._params[position][name] for name in _SHARED})
        return model

    def respond(self, method: str, X: MatrixLike) -> Array | list[Array]:
        index, query = self._index, self._queries(X)
        if method not in ("predict", "predict_proba") or not hasattr(index, method):
            raise StepAside(f"{method} is not shared")
        if not is_classifier(index):
            return self._predict(TargetAverager(query, _y(index)), query)
        counter = VoteCounter(query, _y(index), len(self.classes), proba=method == "predict_proba")
        predictions = self._predict(counter, query)
        return self.classes[np.asarray(predictions)] if method == "predict" else predictions

    def _predict(
        self, predictor: VoteCounter | TargetAverager, query: NeighborQuery
    ) -> list[Array]:
        """Predict for all members from `query`, then redo the rows that depend on ties."""
        ks = np.array([params["n_neighbors"] for params in self._params])
        uniform = np.array([params["weights"] != "distance" for params in self._params])
        predictions: dict[int, Array] = {}
        # By the query that decides them: the members' positions, and their ambiguous rows.
        to_redo: dict[tuple[int, bool], dict[int, BoolArray]] = {}
        for is_uniform in set(uniform.tolist()):
            positions = np.flatnonzero(uniform == is_uniform)
            by_k, ambiguous = predictor.predict_each_k(ks[positions], is_uniform)
            predictions.update(zip(positions.tolist(), by_k, strict=True))
            for i in np.flatnonzero(ambiguous.any(axis=1)).tolist():
                position = int(positions[i])
                fused_vote = query.uses_fused_vote(self._params[position]["weights"])
                to_redo.setdefault((int(ks[position]), fused_vote), {})[position] = ambiguous[i]
        for (k, fused_vote), masks in to_redo.items():
            rows = np.flatnonzero(np.logical_or.reduce(list(masks.values())))
            neighbors = query.requery_tied_rows(k, rows, fused_vote)
            for position in masks:
                predictions[position][rows] = predictor.predict(*neighbors, uniform[position])
        return [predictions[position] for position in range(len(ks))]


@self_check("this scikit-learn finds neighbours in another way")
def tie_check(brute: bool) -> bool:
    """Compare 4 neighbours out of a query for 9 with a plain fit, on rows full of ties."""
    X, y = np.arange(120.0).reshape(40, 3) ** 2 % 7, np.arange(40) % 3
    widest = Spec(KNeighborsClassifier(9, algorithm="brute" if brute else "kd_tree", leaf_size=4))

    def fit(specs: Sequence[Spec], training: Training) -> list[Fitted]:
        index = widest.build().fit(training.X, training.y)
        queries = RecentRows(partial(NeighborQuery, index, max_k=9, training=training))
        return [_FittedNeighbors(index, specs, [0], queries)]

    spec = widest.vary({"n_neighbors": 4, "weights": "distance"})
    return matches_plain_fits(fit, [spec], Training(X, y), ["predict_proba"], X_test=X + 1)
