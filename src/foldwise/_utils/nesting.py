"""How an estimator whose ``fit`` runs a search, or holds out rows, declares that to the run."""

from collections.abc import Sequence
from typing import NamedTuple

from foldwise._utils.typing import ArrayLike, Estimator, MatrixLike, Params, Scorer


class InnerRound(NamedTuple):
    """The first round that a fit will ask for. Without a `scorer`, it wants the fitted models."""

    estimator: Estimator
    candidates: Sequence[Params]
    scorer: Scorer | None = None
    n_splits: int = 1
    exact: bool = True


class HoldsOutRows:
    """The base of estimators that validate on the last split of their ``cv``, and have ``refit``.

    A run whose splits go forward in time gives them such a ``cv`` too. Its own refit turns their
    ``refit="best"`` on.
    """


class HoldsSearch:
    """The base of estimators whose ``fit`` starts a run of the engine.

    That inner run seeds its own fits and passes groups on to them, so the outer run leaves both to
    it. It finds its threads, seed and checkpoint in the engine's `ParentFit`.
    """

    def _inner_round(self, X: MatrixLike, y: ArrayLike) -> InnerRound | None:
        """Describe the work of a fit on such rows, or return None if it must run in a process.

        This is called on a clone that is thrown away, and may change it.
        """
        raise NotImplementedError
