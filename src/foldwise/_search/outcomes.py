"""Cells in the form that scikit-learn's own reporting takes."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.exceptions import FitFailedWarning

from foldwise._compat import _insert_error_scores, _warn_or_raise_about_fit_failures
from foldwise._engine import FitResult, RequestedOutputs, cause_of


def as_outcomes(
    fit_results: Sequence[FitResult], requested: RequestedOutputs
) -> list[dict[str, Any]]:
    """Return a dictionary for each cell."""
    outcomes = [
        {
            "fit_error": fit_result.fit_error,
            "test_scores": fit_result.test,
            "fit_time": fit_result.fit_time,
            "score_time": fit_result.score_time,
        }
        for fit_result in fit_results
    ]
    if requested.train_scores:
        for outcome, fit_result in zip(outcomes, fit_results, strict=True):
            outcome["train_scores"] = fit_result.train
    # Only a fit that succeeded shows which metrics a callable scorer returns.
    if any(fit_result.fit_error for fit_result in fit_results):
        _insert_error_scores(outcomes, requested.error_score)
    return outcomes


def report_failures(
    fit_results: Sequence[FitResult],
    candidates: Sequence[Mapping[str, Any]],
    error_score: Any,
    may_raise: bool = True,
) -> None:
    """Warn about failed fits once, by cause and with an example of each; raise if all failed."""
    examples: dict[str, str] = {}

    def summary(fit_result: FitResult) -> str | None:
        if fit_result.fit_error is None:
            return None
        params = dict(candidates[fit_result.candidate])
        example = f"For example with {params}.\n" if params else ""
        return examples.setdefault(cause_of(fit_result.fit_error), fit_result.fit_error + example)

    if any(fit_result.fit_error for fit_result in fit_results):
        try:
            _warn_or_raise_about_fit_failures(
                [{"fit_error": summary(fit_result)} for fit_result in fit_results], error_score
            )
        except ValueError as all_failed:
            if may_raise:
                raise
            warnings.warn(str(all_failed), FitFailedWarning, stacklevel=2)
