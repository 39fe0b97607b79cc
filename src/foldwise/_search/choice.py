"""Tells real scores from error scores, so that no search chooses a candidate by the latter."""

from collections.abc import Mapping, Sequence
from itertools import dropwhile
from typing import Any

import numpy as np
from scipy.stats import rankdata

from foldwise._engine import FitResult, Split
from foldwise._search.cv_results import refit_metric
from foldwise._utils.typing import FloatArray

ResultRows = Sequence[Sequence[FitResult]]

# By a phrase in the cause; the first match applies.
_REMEDIES = {
    "less than two samples": "Use larger test folds, or a metric such as neg_mean_squared_error.",
    "unknown categor": 'Set handle_unknown="ignore" on the encoder.',
    "contains nan": "Impute the missing values in a pipeline step, or drop those rows.",
    "class": "Use a stratified splitter with fewer folds, merge or drop the rare class, or pass "
    "labels= to the metric through make_scorer.",
    "": 'Pass error_score="raise" to see a failure where it happens, or choose another metric.',
}


def real_scores(refit: object, rows: ResultRows) -> FloatArray:
    """Return the test scores by the metric that `refit` names, with NaN for a failed fit."""
    metric = refit_metric(refit)

    def score(fit_result: FitResult) -> float:
        if fit_result.error:
            return np.nan
        if isinstance(fit_result.test, dict) and metric not in fit_result.test:
            raise ValueError(
                f"This search steers by one metric. Set refit to one of {sorted(fit_result.test)}."
            )
        return _score(fit_result, metric)

    return np.array([[score(fit_result) for fit_result in row] for row in rows], dtype=float)


def demote_failures(results: Mapping[str, Any], rows: ResultRows, metric: str) -> Mapping[str, Any]:
    """Return results in which no winner owes its place to the error score.

    If the best of the last `rows` does, the means of all such candidates become NaN and the
    ranks follow. Otherwise the results are scikit-learn's, untouched.
    """
    means = results[f"mean_test_{metric}"]
    latest = means[len(means) - len(rows) :]
    if np.isnan(latest).all() or not _is_inflated(rows[int(np.nanargmax(latest))], metric):
        return results
    inflated = np.array([_is_inflated(row, metric) for row in rows])
    if (inflated | np.isnan(latest)).all():  # Then at least one that was ever fitted must win.
        inflated = np.array([all(_failed(fit, metric) for fit in row) for row in rows])
    means = means.copy()
    means[len(means) - len(rows) :][inflated] = np.nan
    ranks = rankdata(-np.nan_to_num(means, nan=-np.inf), method="min").astype(np.int32)
    return {**results, f"mean_test_{metric}": means, f"rank_test_{metric}": ranks}


def require_finite(
    means: FloatArray, rows: ResultRows, splits: Sequence[Split], metric: str
) -> None:
    """Raise unless some candidate among the last `rows` has a finite mean."""
    if np.isfinite(means[len(means) - len(rows) :]).any():
        return
    missing = np.array([[_lacks_score(fit, metric) for fit in row] for row in rows])
    split = int(missing.sum(axis=0).argmax())
    fit_result = rows[int(missing[:, split].argmax())][split]
    cause = _cause(fit_result, len(splits[split].test))
    remedy = next(remedy for phrase, remedy in _REMEDIES.items() if phrase in cause.lower())
    raise ValueError(
        f"No candidate has a finite mean test score, so none can be chosen. On fold {split} "
        f"(split{split}_test_{metric}), {missing[:, split].sum()} of {len(rows)} have no score: "
        f"{cause.rstrip('.')}. {remedy}"
    )


def final_error(traceback: str) -> str:
    """Return the error that a traceback ends in, on one line."""
    lines = traceback.strip().splitlines()
    last_frame = max((i for i, line in enumerate(lines) if line.startswith('  File "')), default=0)
    message = dropwhile(lambda line: line.startswith("  "), lines[last_frame:])
    return " ".join(" ".join(message).split()) or lines[-1]


def _cause(fit_result: FitResult, n_test_rows: int) -> str:
    if error := fit_result.error:
        return final_error(error)
    if n_test_rows < 2:
        return "the metric is not defined on less than two samples"
    undefined = [
        warning.message
        for warning in fit_result.warnings
        if "Undefined" in warning.category.__name__
    ]
    return (
        undefined[0] if undefined else "the metric is NaN or infinite, as when a fold lacks a class"
    )


def _failed(fit_result: FitResult, metric: str) -> bool:
    return bool(fit_result.fit_error) or metric in fit_result.unscored


def _lacks_score(fit_result: FitResult, metric: str) -> bool:
    return _failed(fit_result, metric) or not np.isfinite(_score(fit_result, metric))


def _score(fit_result: FitResult, metric: str | None) -> float:
    score: float = fit_result.test[metric] if isinstance(fit_result.test, dict) else fit_result.test
    return score


def _is_inflated(row: Sequence[FitResult], metric: str) -> bool:
    """Tell whether the error score raises this candidate's mean, or is all that it has."""
    real = [_score(fit_result, metric) for fit_result in row if not _failed(fit_result, metric)]
    error_scores = [_score(fit_result, metric) for fit_result in row if _failed(fit_result, metric)]
    return bool(error_scores) and bool(not real or np.mean(error_scores) > np.mean(real))
