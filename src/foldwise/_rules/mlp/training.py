"""The epochs and the stopping rule of ``BaseMultilayerPerceptron._fit_stochastic``, for a stack."""

import copy
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from foldwise._compat.mlp import _fit_stochastic, _random_state
from foldwise._compat.patching import patched
from foldwise._rules.common import seed_or_default
from foldwise._rules.mlp.networks import Networks
from foldwise._rules.mlp.optimizers import Adam, Momentum, Optimizer
from foldwise._utils.typing import Array, FloatArray, IntArray, Params
from foldwise.sharing.rule import StepAside, Training
from foldwise.sharing.spec import Spec


class Start:
    """What a fit has when its first epoch begins. Networks of one shape and seed all have the same.

    Attributes
    ----------
    model : estimator
        With its initial weights, and all that it has learnt of the data.
    X, y : ndarray
        The rows to descend on.
    held_out : tuple of ndarray or None
        Those for early stopping.
    rng : RandomState
        For the order of the rows. Each stack draws from a copy.
    """

    def __init__(self, spec: Spec, training: Training) -> None:
        self.model = model = spec.build(
            random_state=seed_or_default(spec.params["random_state"], training)
        )
        given: list[Any] = []
        with patched(model, _fit_stochastic, lambda *arguments: given.extend(arguments[:2])):
            model.fit(training.X, training.y)
        (self.X, self.y), self.rng = given, _random_state(model)
        if issparse(self.X) or self.X.dtype != np.float64 or self.y.dtype == np.float32:
            raise StepAside("the data is sparse, or in single precision")
        self.held_out = self._hold_out() if model.early_stopping else None
        self.batch_size = min(200, len(self.X)) if model.batch_size == "auto" else model.batch_size
        if self.batch_size > len(self.X):
            raise StepAside("batch_size exceeds the rows")

    def _hold_out(self) -> tuple[FloatArray, Array]:
        model, single = self.model, self.y.shape[1] == 1
        strata = self.y if single and is_classifier(model) else None
        self.X, X, self.y, y = train_test_split(
            self.X,
            self.y,
            test_size=model.validation_fraction,
            random_state=self.rng,
            stratify=strata,
        )
        if not (single or model.out_activation_ == "softmax") or (y == y[0]).all():
            raise StepAside("it stops early on several targets, or on a single value")
        return X, y

    def held_out_scores(self, networks: Networks) -> FloatArray:
        """Return each network's accuracy or R²."""
        assert self.held_out is not None
        X, y = self.held_out
        outputs, kind = networks.activations(X)[-1], self.model.out_activation_
        if kind == "identity":
            scores = 1 - ((y - outputs) ** 2).sum(axis=1)[:, 0] / ((y - y.mean(axis=0)) ** 2).sum()
        elif kind == "softmax":
            scores = (outputs.argmax(axis=2) == y.argmax(axis=1)).mean(axis=1)
        else:
            scores = ((outputs > 0.5) == y).mean(axis=(1, 2))
        return np.asarray(scores)


@dataclass
class _Progress:
    """One network's record. `waiting` has its specs' ``max_iter`` and position, longest first."""

    params: Params
    waiting: list[tuple[int, int]]
    best_weights: FloatArray
    best_score: float = -math.inf
    n_without_gain: int = 0

    def record(self, score: float, weights: FloatArray) -> bool:
        """Note an epoch's score, the negated loss if none is held out. Tell if gains have ended."""
        self.n_without_gain = (
            self.n_without_gain + 1 if score < self.best_score + self.params["tol"] else 0
        )
        if not self.params["early_stopping"]:
            self.best_weights = weights
        elif score > self.best_score:
            self.best_weights = weights.copy()
        self.best_score = max(self.best_score, score)
        return bool(self.n_without_gain > self.params["n_iter_no_change"])


def train(
    start: Start, specs: Sequence[Spec], by_network: Sequence[list[int]], check: Callable[[], None]
) -> Iterator[tuple[int, list[FloatArray], list[FloatArray]]]:
    """Yield each spec's position, coefficients and intercepts as it finishes.

    `by_network` lists the specs that differ only in ``max_iter``.
    """
    networks, rng, order = (
        Networks(start.model, len(by_network)),
        copy.deepcopy(start.rng),
        np.arange(len(start.X)),
    )
    records = [
        _Progress(
            specs[members[0]].params,
            sorted(((specs[i].params["max_iter"], i) for i in members), reverse=True),
            weights.copy(),
        )
        for members, weights in zip(by_network, networks.weights, strict=True)
    ]
    optimizer = (Adam if start.model.solver == "adam" else Momentum)(
        [each.params for each in records], networks.weights
    )
    for n_epochs in count(1):
        if start.model.shuffle:
            order = order[rng.permutation(len(order))]
        scores = _run_epoch(start, networks, optimizer, order, check)
        optimizer.end_epoch(n_epochs * len(order))
        for i, (record, score) in enumerate(zip(records, scores.tolist(), strict=True)):
            for member in _finished(
                record, record.record(score, networks.weights[i]), optimizer, i, n_epochs
            ):
                coefs, intercepts = networks.by_layer(record.best_weights[np.newaxis])
                yield (
                    member,
                    [part[0].copy() for part in coefs],
                    [part[0, 0].copy() for part in intercepts],
                )
        kept = [i for i, record in enumerate(records) if record.waiting]
        if not kept:
            return
        if len(kept) < len(records):
            records = [records[i] for i in kept]
            networks.set_weights(networks.weights[kept])
            optimizer.keep(kept)


def _run_epoch(
    start: Start,
    networks: Networks,
    optimizer: Optimizer,
    order: IntArray,
    check: Callable[[], None],
) -> FloatArray:
    """Pass over the rows, and return the scores by which the networks stop."""
    alpha, total = optimizer.arrays["alpha"], np.zeros(len(networks.weights))
    with np.errstate(all="ignore"):
        for first in range(0, len(order), start.batch_size):
            check()
            batch = slice(first, first + start.batch_size)
            rows = order[batch] if start.model.shuffle else batch
            X, y = start.X[rows], start.y[rows]
            outputs = networks.backpropagate(X, y, alpha)
            if start.held_out is None:
                total += networks.loss(outputs, y, alpha) * len(y)
            optimizer.step(networks.weights, networks.gradient)
        scores = (
            -(total / len(order)) if start.held_out is None else start.held_out_scores(networks)
        )
        if not np.isfinite(scores.sum() + networks.weights.sum()):
            raise StepAside("a network diverges")
    return scores


def _finished(
    record: _Progress, is_stuck: bool, optimizer: Optimizer, network: int, n_epochs: int
) -> Iterator[int]:
    """Take from the record, and yield, the specs whose fit ends with this epoch."""
    stops = is_stuck and optimizer.gives_up(network)
    if is_stuck:
        record.n_without_gain = 0
    while record.waiting and (stops or record.waiting[-1][0] == n_epochs):
        if not stops:
            # Worded as a plain fit's warning, so that users' filters match it.
            warnings.warn(
                f"Stochastic Optimizer: Maximum iterations ({n_epochs}) reached and the "
                "optimization hasn't converged yet.",
                ConvergenceWarning,
                stacklevel=1,
            )
        yield record.waiting.pop()[1]
