"""Watches a pipeline step that is not trusted, and stops sharing it if that could change a score.

A pipeline fits the step, then the model, and then transforms the scored rows once for each call
that the scorer makes. Shared, the step is fitted once and transforms each set of rows once, before
any model is fitted. The two agree unless the step does one of the things looked for here.
"""

import copy
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing

from foldwise._compat import _num_samples
from foldwise._engine.execution.fitting import fit_step, is_sampler
from foldwise._engine.execution.folds import Fold
from foldwise._engine.planning.pipeline_steps import Routes
from foldwise._engine.seeding import peek_seed
from foldwise._utils.fingerprint import Fingerprinter, Unfingerprintable
from foldwise._utils.typing import Estimator, MatrixLike
from foldwise.sharing.rule import FittedEstimator, StepAside

_PROBE_ROWS = 32


class SideEffectRisks(NamedTuple):
    """How a run would come to see a step's side effects.

    Attributes
    ----------
    train_scores : bool
        The rows that it was fitted on are read again.
    repeats : bool
        A pipeline would transform the same rows more than once, for several metrics.
    own_scorer : bool
        The user's scorer gets the step itself.
    later_draws : bool
        A later stage may draw from a global generator, which the step may have seeded.
    """

    train_scores: bool
    repeats: bool
    own_scorer: bool
    later_draws: bool


class WatchedStep(FittedEstimator):
    """Fits `step` on a fold of its own. It raises `StepAside` rather than give a doubtful output.

    Attributes
    ----------
    made : tuple
        The next stage's ``X`` and ``y``.
    """

    def __init__(self, step: Estimator, fold: Fold, routes: Routes, risks: SideEffectRisks) -> None:
        self._risks = risks
        rows = state_digest(fold.X, fold.y) if risks.train_scores else None
        generators = _generator_states() if risks.later_draws else None
        self.made = fit_step(step, fold, routes)
        if risks.train_scores:
            _require(state_digest(fold.X, fold.y) == rows, "it overwrites its input")
            _require(not _is_view(self.made[0], fold.X), "its output is a view of its input")
        if risks.later_draws:
            _require(_generator_states() == generators, "it uses a global random generator")
        super().__init__(0, copy.deepcopy(step) if risks.own_scorer else step, self.made[0])
        self._step = step
        self._outputs = [] if is_sampler(step) else [(self.made[0], state_digest(self.made[0]))]
        if risks.own_scorer and not is_sampler(step):
            # The scorer gets a copy of the step, so the original is free to be tried out.
            last = np.arange(_num_samples(fold.X))[-_PROBE_ROWS:]
            self._transform(_safe_indexing(fold.X, last))

    def respond(self, method: str, X: MatrixLike) -> Any:
        """Transform rows that are to be scored."""
        before = self._state(X)
        output = self._transform(X)
        _require(self._state(X) == before, "a second transform of the same rows may differ")
        if self._risks.train_scores and X is not self.made[0]:
            self._outputs.append((output, state_digest(output)))
        return [output]

    def _state(self, X: MatrixLike) -> Any:
        return (state_digest(self._step, X), _generator_states()) if self._risks.repeats else None

    def _transform(self, X: MatrixLike) -> Any:
        output = self._step.transform(X)
        intact = all(state_digest(earlier) == digest for earlier, digest in self._outputs)
        _require(intact, "it overwrites an earlier output")
        return output


@contextmanager
def unchanged_rows(fold: Fold) -> Iterator[None]:
    """Surround a model's predictions, and raise `StepAside` if they wrote into the scored rows."""
    scored = [rows.X for rows in (fold.test, fold.train) if rows]
    before = state_digest(*scored)
    yield
    _require(state_digest(*scored) == before, "its model overwrites the rows that it predicts")


def _require(holds: bool, reason: str) -> None:
    if not holds:
        raise StepAside(reason)


def state_digest(*values: Any) -> bytes:
    """Return a digest that changes if the values are written to, or raise `StepAside`."""
    try:
        return Fingerprinter()(values)
    except Unfingerprintable as cause:
        raise StepAside(f"it holds {cause}, in which a change could not be seen") from None


def _generator_states() -> tuple[int, Any]:
    return peek_seed(), random.getstate()


def _is_view(output: Any, X: MatrixLike) -> bool:
    arrays = isinstance(output, np.ndarray) and isinstance(X, np.ndarray)
    return arrays and output is not X and bool(np.may_share_memory(output, X))
