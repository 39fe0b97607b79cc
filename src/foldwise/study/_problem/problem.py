"""The rows, inputs, target and split of a study."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foldwise.study._problem.features import Input
from foldwise.study._problem.splitter import (
    N_FOLDS,
    N_INNER_FOLDS,
    Rows,
    StudySplitter,
    sample_rows,
)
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
    split: SplitStrategy
    other_split: SplitStrategy | None
    findings: list[Finding]

    @property
    def task(self) -> str:
        """Return "classification" or "regression"."""
        return "classification" if self.labels else "regression"

    @property
    def features(self) -> list[str]:
        """Return the table's columns that the model reads."""
        return list(dict.fromkeys(each.column for each in self.inputs))

    @property
    def strata(self) -> Rows:
        """Return each row's class, or zeros."""
        return self.y if self.labels else np.zeros(len(self.y), dtype=np.intp)

    def sample(self, most: int) -> "StudyProblem":
        """Return the problem on about `most` of its rows, or on all if it has no more."""
        return self.take(sample_rows(self.strata, most, np.random.default_rng(self.settings.seed)))

    def take(self, rows: Rows) -> "StudyProblem":
        """Return the problem on some of its rows."""
        return replace(
            self,
            X=self.X.iloc[rows],
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            split=self.split.take(rows),
            other_split=self.other_split and self.other_split.take(rows),
        )

    def folds(self, parts: int, count: int, most_rows: int | None = None) -> StudySplitter:
        """Return a splitter of this problem's kind."""
        classes = "all" if self.metric.reads != "labels" else "some"
        forward = self.split.kind == "time"
        return StudySplitter(
            parts=parts + forward,  # The first part is never validated on.
            count=min(count, parts) if forward else count,
            forward=forward,
            gap=self.settings.gap * forward,
            classes=classes if self.labels else "",
            most_rows=most_rows,
            seed=self.settings.seed,
        )

    def splits(
        self, parts: int, count: int, most_rows: int | None = None
    ) -> list[tuple[Rows, Rows]]:
        """Return the training and validation rows that `folds` gives."""
        return list(self.folds(parts, count, most_rows).split(self.X, self.y, self.split.units))

    def outer_splits(self, count: int) -> list[tuple[Rows, Rows]]:
        """Return up to `count` splits whose training rows can be split again for tuning."""
        splits = self.splits(N_FOLDS, count)
        return [split for split in splits if self.take(split[0]).splits(N_INNER_FOLDS, 1)]
