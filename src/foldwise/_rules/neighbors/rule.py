"""The sharing rule for KNeighborsClassifier and KNeighborsRegressor."""

import copy
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.neighbors import KNeighborsClassifier

from foldwise._compat import _num_samples
from foldwise._rules.neighbors.means import Averager
from foldwise._rules.neighbors.query import Array, Query
from foldwise._rules.neighbors.votes import Ballot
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
    """Reads every ``n_neighbors`` and ``weights`` off one query for the most neighbours."""

    parameters = frozenset(
        {*_SHARED, "algorithm", "leaf_size", "metric", "metric_params", "n_jobs", "p"}
    )

    def inert(self, spec: Spec) -> Sequence[str]:
        """Name ``p`` beside any other metric, and ``leaf_size`` where there is no tree."""
        params = spec.params
        no_p = (
            isinstance(params["metric"], str)
            and params["metric"] != "minkowski"
            and not params["metric_params"]
        )
        return ("p",) * no_p + (("leaf_size",) if params["algorithm"] == "brute" else ())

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
        """Guess the time, nearly all of it spent in the query."""
        return 1e-3 + 2e-11 * shape[0] ** 2 * shape[1]

    def prepare(self, specs: Sequence[Spec], shape: tuple[int, int], n_folds: int) -> bool:
        """Tell that threads suit a query, unless it is so short that Python's part outweighs it."""
        return shape[0] * shape[1] > 20_000

    def fit(self, specs: Sequence[Spec], training: Training) -> Iterator[Fitted]:
        """Build the index once for each search algorithm."""
        if len(specs) == 1:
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
                yield from _serve(specs, members.tolist(), training)
        raise StepAside("n_neighbors exceeds the training rows")


def _serve(specs: Sequence[Spec], members: list[int], training: Training) -> Iterator[Fitted]:
    widest = max((specs[member] for member in members), key=lambda spec: spec.params["n_neighbors"])
    index = widest.build().fit(training.X, training.y, **training.fit_params)
    if getattr(index, "outputs_2d_", False) or index._y.dtype.kind not in "iuf":
        raise StepAside("the target has several columns of classes, or is not numeric")
    if not _proven(index._tree is None):
        raise StepAside("this scikit-learn finds neighbours in another way")
    classes, width = getattr(index, "classes_", None), index._y.size // len(index._y)
    if classes is not None and "predict_proba" in training.terms.methods:
        width = len(classes)
    step = training.memory.batch_size(width, classes)
    queries: list[tuple[Any, Query]] = []
    for start in range(0, len(members), step):
        yield _Neighbors(index, specs, members[start : start + step], queries)


class _Neighbors(Fitted):
    """Models that differ from a fitted `index` only in the shared parameters."""

    def __init__(
        self,
        index: Any,
        specs: Sequence[Spec],
        members: list[int],
        queries: list[tuple[Any, Query]],
    ) -> None:
        self.members = members
        self._index, self._queries = index, queries
        self._params = [specs[member].params for member in members]

    @property
    def classes(self) -> Any:
        return self._index.classes_

    def estimator(self, position: int) -> Any:
        model = copy.copy(self._index)
        vars(model).update({name: self._params[position][name] for name in _SHARED})
        return model

    def respond(self, method: str, X: Any) -> Any:
        index, query = self._index, self._query(X)
        if method not in ("predict", "predict_proba") or not hasattr(index, method):
            raise StepAside(f"{method} is not shared")
        if not is_classifier(index):
            return self._read(Averager(query, index._y), query)
        ballot = Ballot(query, index._y, len(index.classes_), proba=method == "predict_proba")
        answers = self._read(ballot, query)
        return index.classes_[np.asarray(answers)] if method == "predict" else answers

    def _query(self, X: Any) -> Query:
        for asked, query in self._queries:
            if asked is X:
                return query
        self._queries.append((X, Query(self._index, X, self._index.n_neighbors)))
        return self._queries[-1][1]

    def _read(self, reader: Ballot | Averager, query: Query) -> list[Array]:
        ks = np.array([params["n_neighbors"] for params in self._params])
        uniform = np.array([params["weights"] != "distance" for params in self._params])
        answers: dict[int, Array] = {}
        doubtful: dict[tuple[int, bool], list[tuple[int, Array]]] = {}
        for flag in set(uniform.tolist()):
            positions = np.flatnonzero(uniform == flag)
            read, doubt = reader.read(ks[positions], flag)
            answers.update(zip(positions.tolist(), read, strict=True))
            for at in np.flatnonzero(doubt.any(axis=1)).tolist():
                position = int(positions[at])
                route = query.route(self._params[position]["weights"])
                doubtful.setdefault((int(ks[position]), route), []).append((position, doubt[at]))
        for (k, route), cases in doubtful.items():
            rows = np.flatnonzero(np.logical_or.reduce([doubt for _, doubt in cases]))
            distances, indices = query.settle(k, rows, route)
            for position, _ in cases:
                answers[position][rows] = reader.answer(distances, indices, uniform[position])
        return [answers[position] for position in range(len(ks))]


@cache
def _proven(brute: bool) -> bool:
    """Compare with a plain model, on rows full of ties."""
    X = np.arange(120.0).reshape(40, 3) ** 2 % 7
    y = np.arange(40) % 3
    base = Spec(KNeighborsClassifier(9, algorithm="brute" if brute else "kd_tree", leaf_size=4))
    specs = [base.vary({"n_neighbors": 4, "weights": "distance"})]
    shared = _Neighbors(base.build().fit(X, y), specs, [0], [])
    plain = shared.estimator(0).predict_proba(X + 1)
    return np.array_equal(shared.respond("predict_proba", X + 1)[0], plain)
