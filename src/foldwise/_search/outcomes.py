"""Results in the form that scikit-learn's own reporting takes."""

import warnings
from collections.abc import Sequence
from typing import Any

from sklearn.exceptions import FitFailedWarning

from foldwise._compat import _insert_error_scores, _warn_or_raise_about_fit_failures
from foldwise._engine import FitResult, RequestedOutputs, cause_of
from foldwise._utils.typing import Params


def as_outcomes(results: Sequence[FitResult], requested: RequestedOutputs) -> list[dict[str, Any]]:
    """Return a dictionary for each fit."""
    outcomes = [
        {
            "fit_error": result.fit_error,
            "test_scores": result.test,
            "fit_time": result.fit_time,
            "score_time": result.score_time,
        }
        for result in results
    ]
    if requested.train_scores:
        for outcome, result in zip(outcomes, results, strict=True):
            outcome["train_scores"] = result.train
    # Only a fit that succeeded shows which metrics a callable scorer returns.
    if any(result.fit_error for result in results):
        _insert_error_scores(outcomes, requested.error_score)
    return outcomes


def report_failures(
    results: Sequence[FitResult],
    candidates: Sequence[Params],
    error_score: Any,
    may_raise: bool = True,
) -> None:
    """Warn about failed fits once, by cause and with an example of each; raise if all failed."""
    examples: dict[str, str] = {}

    def summary(result: FitResult) -> str | None:
        if result.fit_error is None:
            return None
        params = dict(candidates[result.candidate])
        example = f"For example with {params}.\n" if params else ""
        return examples.setdefault(cause_of(result.fit_error), result.fit_error + example)

    if any(result.fit_error for result in results):
        try:
            _warn_or_raise_about_fit_failures(
                [{"fit_error": summary(result)} for result in results], error_score
            )
        except ValueError as all_failed:
            if may_raise:
                raise
            warnings.warn(str(all_failed), FitFailedWarning, stacklevel=2)
