"""The rows, inputs, target and split strategy of a study."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from foldwise._engine import Data
from foldwise._metrics.facts import MetricFacts
from foldwise._utils.typing import Array, FloatArray, IntArray
from foldwise.study._problem.features import Input
from foldwise.study._problem.splitter import N_FOLDS, Split, StudySplitter, sample_rows
from foldwise.study._problem.strategy import SplitStrategy
from foldwise.study._settings import Finding, Settings


@dataclass(frozen=True)
class StudyProblem:
    """The rows, inputs and target of a study, and how they were chosen.

    `foldwise.study.prepare` returns one, and a `Study` has one as its ``problem``.

    Attributes
    ----------
    X : pandas.DataFrame
        What a study's pipeline takes: the features, with each date expanded into numbers.
    y : numpy.ndarray
        The target: numbers for regression, and positions in `labels` for classification.
    weights : numpy.ndarray or None
        Each row's weight.
    labels : list of str
        The classes; of two, the positive one is second. Empty for regression.
    dropped : dict of str
        The reason for each column that was left out.
    findings : list of Finding
        What was noticed and decided about the rows and columns.
    missing_codes : list of str
        The numbers that were found to stand for a missing value, as ``COLUMN=VALUE``.
    task_reason : str
        Why this is a classification or a regression.
    settings, metric, inputs, strategy, other_strategy
        Internal: the options, the metric, where each column of `X` comes from, how rows are
        held out, and a second way to hold them out. These may change in any release.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from foldwise.study import prepare
    >>> problem = prepare(load_diabetes(as_frame=True).frame, "target", drop="sex")
    >>> problem.task, problem.dropped
    ('regression', {'sex': 'as asked'})
    """

    settings: Settings
    X: pd.DataFrame
    y: Array
    weights: FloatArray | None
    labels: list[str]
    task_reason: str
    metric: MetricFacts
    inputs: list[Input]
    dropped: dict[str, str]
    strategy: SplitStrategy
    other_strategy: SplitStrategy | None
    findings: list[Finding]
    missing_codes: list[str]

    @property
    def task(self) -> str:
        """Return "classification" or "regression"."""
        return "classification" if self.labels else "regression"

    @property
    def features(self) -> list[str]:
        """Return the table's columns that the model reads."""
        return list(dict.fromkeys(item.column for item in self.inputs))

    @property
    def strata(self) -> IntArray:
        """Return each row's class, or zeros."""
        return self.y if self.labels else np.zeros(len(self.y), dtype=np.intp)

    def scored_rows(self) -> Data:
        """Return the rows as a scorer takes them."""
        weights = {} if self.weights is None else {"sample_weight": self.weights}
        return Data(self.X, self.y, score_params=weights)

    def sample(self, max_rows: int) -> "StudyProblem":
        """Return the problem on about `max_rows` of its rows, or on all if it has no more."""
        rng = np.random.default_rng(self.settings.seed)
        return self.take(sample_rows(self.strata, max_rows, rng))

    def take(self, rows: IntArray) -> "StudyProblem":
        """Return the problem on some of its rows."""
        return replace(
            self,
            X=self.X.iloc[rows],
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            strategy=self.strategy.take(rows),
            other_strategy=self.other_strategy and self.other_strategy.take(rows),
        )

    def without(self, column: str) -> "StudyProblem":
        """Return the problem without one of the table's columns."""
        inputs = [item for item in self.inputs if item.column != column]
        return replace(self, X=self.X[[item.name for item in inputs]], inputs=inputs)

    def splits(self, n_splits: int) -> list[Split]:
        """Return the training and test rows of up to `n_splits` splits, by the strategy."""
        classes = "all" if self.metric.reads != "labels" else "some"
        forward = self.strategy.kind == "time"
        splitter = StudySplitter(
            n_folds=N_FOLDS + forward,  # The first fold is never validated on.
            n_splits=min(n_splits, N_FOLDS) if forward else n_splits,
            forward=forward,
            gap=self.settings.gap * forward,
            classes=classes if self.labels else "",
            seed=self.settings.seed,
        )
        return list(splitter.split(self.X, self.y, self.strategy.groups))
