"""What clients ask of the engine, and what they get back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, NamedTuple, Protocol

from foldwise._compat import _num_samples
from foldwise._metrics.replay import Responses
from foldwise._utils.typing import Array, ArrayLike, Estimator, MatrixLike, Params, Scorer

Candidates = Sequence[Params]


@dataclass(frozen=True)
class Data:
    """All the rows, and the keywords that go with them to ``fit`` and to the scorer.

    `groups` is for any ``cv`` inside the estimator.
    """

    X: MatrixLike
    y: ArrayLike = None
    fit_params: Params = field(default_factory=dict)
    score_params: Params = field(default_factory=dict)
    groups: Array | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns; a list of texts or records counts as one column."""
        shape: tuple[int, ...] = getattr(self.X, "shape", ())
        return _num_samples(self.X), int(shape[1]) if len(shape) > 1 else 1


class Split(NamedTuple):
    """Which rows to fit on and to score on; both None to fit on all and score none.

    `y_order`, if given, first rearranges the target. `columns`, if given, are the only ones
    of `X` to be used, and `layout` is "F" to have the training rows stored by column.
    """

    train: ArrayLike
    test: ArrayLike
    y_order: ArrayLike = None
    columns: ArrayLike = None
    layout: str = "C"


class Inspector(Protocol):
    """Reads what a client wants to keep off each fitted estimator, in the worker that fitted it."""

    @property
    def runs_user_code(self) -> bool:
        """Whether it calls code that is not known to be safe in threads."""

    def __call__(self, estimator: Estimator, train: Data, test: Data) -> object:
        """Return `FitResult.inspection`. A checkpoint stores numbers, texts, arrays and dicts."""


@dataclass(frozen=True)
class RequestedOutputs:
    """What to read off each fitted model.

    Attributes
    ----------
    scorer : callable, optional
        A scikit-learn scorer, of one metric or several.
    train_scores : bool
        Whether to score the training rows too.
    predictions : tuple of str
        Methods whose output on the test rows is kept.
    estimators : bool
        Whether the fitted estimators are kept.
    error_score : float or "raise"
        The score of a fit that fails.
    inspector : Inspector, optional
        Called with each whole candidate, so that none shares work with another.
    response_bytes : float
        What the scorer has read on the test rows is kept, if it takes no more than this for a fit.
    """

    scorer: Scorer | None = None
    train_scores: bool = False
    predictions: tuple[str, ...] = ()
    estimators: bool = False
    error_score: Any = "raise"
    inspector: Inspector | None = None
    response_bytes: float = 0


@dataclass(frozen=True)
class Options:
    """How to run: the public keywords of the same names."""

    n_jobs: int | None = None
    verbose: int = 0
    progress: bool = True
    exact: bool = True
    checkpoint: str | PathLike[str] | None = None
    fit_timeout: float | None = None
    max_time: float | None = None

    @property
    def has_limits(self) -> bool:
        """Whether a checkpoint or a time limit is set."""
        return (self.checkpoint, self.fit_timeout, self.max_time) != (None, None, None)

    def refuse_limits(self, cause: str) -> None:
        """Raise if a checkpoint or a time limit is set, for fits that are not independent."""
        if self.has_limits:
            raise ValueError(
                f"With {cause} each fit builds on the last, so checkpoint, fit_timeout and "
                "max_time cannot apply. Leave out one or the other."
            )


class CapturedWarning(NamedTuple):
    """A warning, and where it was issued."""

    category: type[Warning]
    message: str
    filename: str
    lineno: int


@dataclass(slots=True)
class FitResult:
    """One candidate's result on one split.

    Attributes
    ----------
    test, train : float or dict
        The score, or the scores by metric.
    fit_time, score_time : float
        Seconds; shared work is divided among those that shared it.
    fit_error, score_error : str or None
        Why the error score stands in for a real one.
    unscored : tuple of str
        The metrics that failed on the test rows; a lone one is called ``"score"``.
    predictions : dict or None
        By method; ``"classes"`` holds the model's ``classes_``.
    inspection : object
        What the `Inspector` returned.
    responses : Responses or None
        What the scorer read on the test rows. A checkpoint does not store it.
    """

    candidate: int
    split: int
    test: Any = None
    train: Any = None
    fit_time: float = 0.0
    score_time: float = 0.0
    fit_error: str | None = None
    score_error: str | None = None
    unscored: tuple[str, ...] = ()
    warnings: tuple[CapturedWarning, ...] = ()
    predictions: dict[str, Any] | None = None
    estimator: Any = None
    inspection: Any = None
    responses: Responses | None = None

    @property
    def error(self) -> str | None:
        """Why fitting or scoring failed, if either did."""
        return self.fit_error or self.score_error
