"""The rows, inputs, target and split of a study."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foldwise._utils.typing import IntArray
from foldwise.study._problem.features import Input
from foldwise.study._problem.splitter import N_FOLDS, N_INNER_FOLDS, StudySplitter, sample_rows
from foldwise.study._problem.strategy import SplitStrategy
from foldwise.study._problem.target import Metric
from foldwise.study._settings import Finding, Settings


@dataclass(frozen=True)
class StudyProblem:
    """All that a comparison needs, and the account of how it was arrived at.

    `y` holds numbers, or positions in `labels`, which is empty for regression.
    """

    settings: Settings
    X: pd.DataFrame
    y: NDArray[Any]
    weights: NDArray[np.float64] | None
    labels: list[str]
    task_reason: str
    metric: Metric
    inputs: list[Input]
    dropped: dict[str, str]
    strategy: SplitStrategy
    other_strategy: SplitStrategy | None
    findings: list[Finding]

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

    def sample(self, max_rows: int) -> "StudyProblem":
        """Return the problem on about `max_rows` of its rows, or on all if it has no more."""
        return self.take(
            sample_rows(self.strata, max_rows, np.random.default_rng(self.settings.seed))
        )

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

    def splitter(self, n_folds: int, n_splits: int, max_rows: int | None = None) -> StudySplitter:
        """Return a splitter of this problem's kind."""
        classes = "all" if self.metric.reads != "labels" else "some"
        forward = self.strategy.kind == "time"
        return StudySplitter(
            n_folds=n_folds + forward,  # The first part is never validated on.
            n_splits=min(n_splits, n_folds) if forward else n_splits,
            forward=forward,
            gap=self.settings.gap * forward,
            classes=classes if self.labels else "",
            max_rows=max_rows,
            seed=self.settings.seed,
        )

    def splits(
        self, n_folds: int, n_splits: int, max_rows: int | None = None
    ) -> list[tuple[IntArray, IntArray]]:
        """Return the training and validation rows that `splitter` gives."""
        return list(
            self.splitter(n_folds, n_splits, max_rows).split(self.X, self.y, self.strategy.groups)
        )

    def outer_splits(self, n_splits: int) -> list[tuple[IntArray, IntArray]]:
        """Return up to `n_splits` splits whose training rows can be split again for tuning."""
        splits = self.splits(N_FOLDS, n_splits)
        return [split for split in splits if self.take(split[0]).splits(N_INNER_FOLDS, 1)]
