"""Cells in the form that scikit-learn's own reporting takes."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.exceptions import FitFailedWarning

from foldwise._compat import insert_error_scores, report_fit_failures
from foldwise._engine.notices import cause_of
from foldwise._engine.request import Cell, Measure


def as_outcomes(cells: Sequence[Cell], measure: Measure) -> list[dict[str, Any]]:
    """Return a dictionary for each cell."""
    outcomes = [
        {
            "fit_error": cell.fit_error,
            "test_scores": cell.test,
            "fit_time": cell.fit_time,
            "score_time": cell.score_time,
        }
        for cell in cells
    ]
    if measure.train_scores:
        for outcome, cell in zip(outcomes, cells, strict=True):
            outcome["train_scores"] = cell.train
    # Only a fit that succeeded shows which metrics a callable scorer returns.
    if any(cell.fit_error for cell in cells):
        insert_error_scores(outcomes, measure.error_score)
    return outcomes


def report_failures(
    cells: Sequence[Cell],
    candidates: Sequence[Mapping[str, Any]],
    error_score: Any,
    may_raise: bool = True,
) -> None:
    """Warn about failed fits once, by cause and with an example of each; raise if all failed."""
    examples: dict[str, str] = {}

    def summary(cell: Cell) -> str | None:
        if cell.fit_error is None:
            return None
        params = dict(candidates[cell.candidate])
        example = f"For example with {params}.\n" if params else ""
        return examples.setdefault(cause_of(cell.fit_error), cell.fit_error + example)

    if any(cell.fit_error for cell in cells):
        try:
            report_fit_failures([{"fit_error": summary(cell)} for cell in cells], error_score)
        except ValueError as all_failed:
            if may_raise:
                raise
            warnings.warn(str(all_failed), FitFailedWarning, stacklevel=2)
