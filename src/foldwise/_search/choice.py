"""Keeps a search from choosing a candidate on the strength of scores that are not real."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from foldwise._engine import FitResult, Split

Rows = Sequence[Sequence[FitResult]]

_REMEDIES = {
    "less than two samples": "Use larger test folds, or a metric such as neg_mean_squared_error.",
    "unknown categor": 'Set handle_unknown="ignore" on the encoder.',
    "contains nan": "Impute the missing values in a pipeline step, or drop those rows.",
    "class": "Use a stratified splitter with fewer folds, merge or drop the rare class, or pass "
    "labels= to the metric through make_scorer.",
    "": 'Pass error_score="raise" to see a failure where it happens, or choose another metric.',
}


def demote_failures(results: Mapping[str, Any], rows: Rows, metric: str) -> Mapping[str, Any]:
    """Return results in which no winner owes its place to the error score.

    If the best of the last `rows` does, the means of all such candidates become NaN and the
    ranks follow. Otherwise the results are scikit-learn's, untouched.
    """
    means = results[f"mean_test_{metric}"]
    latest = means[len(means) - len(rows) :]
    if np.isnan(latest).all() or not _is_flattered(rows[int(np.nanargmax(latest))], metric):
        return results
    flattered = np.array([_is_flattered(row, metric) for row in rows])
    if (flattered | np.isnan(latest)).all():  # Then at least one that was ever fitted must win.
        flattered = np.array(
            [all(_failed(fit_result, metric) for fit_result in row) for row in rows]
        )
    means = means.copy()
    means[len(means) - len(rows) :][flattered] = np.nan
    ranks = rankdata(-np.nan_to_num(means, nan=-np.inf), method="min").astype(np.int32)
    return {**results, f"mean_test_{metric}": means, f"rank_test_{metric}": ranks}


def require_finite(means: NDArray[Any], rows: Rows, splits: Sequence[Split], metric: str) -> None:
    """Raise unless some candidate among the last `rows` has a finite mean."""
    if np.isfinite(means[len(means) - len(rows) :]).any():
        return
    bad = np.array(
        [
            [
                _failed(fit_result, metric) or not np.isfinite(_score(fit_result, metric))
                for fit_result in row
            ]
            for row in rows
        ]
    )
    split = int(bad.sum(axis=0).argmax())
    fit_result = rows[int(bad[:, split].argmax())][split]
    cause = _cause(fit_result, len(splits[split].test))
    remedy = next(remedy for sign, remedy in _REMEDIES.items() if sign in cause.lower())
    raise ValueError(
        f"No candidate has a finite mean test score, so none can be chosen. On fold {split} "
        f"(split{split}_test_{metric}), {bad[:, split].sum()} of {len(rows)} have no score: "
        f"{cause.rstrip('.')}. {remedy}"
    )


def last_words(traceback: str) -> str:
    """Return the error that a traceback ends in, on one line."""
    lines = traceback.strip().splitlines()
    last_frame = max((at for at, line in enumerate(lines) if line.startswith("  ")), default=-1)
    return " ".join(lines[last_frame + 1 :]) or lines[-1]


def _cause(fit_result: FitResult, n_test_rows: int) -> str:
    if error := fit_result.fit_error or fit_result.score_error:
        return last_words(error)
    if n_test_rows < 2:
        return "the metric is not defined on less than two samples"
    undefined = [
        each.message for each in fit_result.warnings if "Undefined" in each.category.__name__
    ]
    return (
        undefined[0] if undefined else "the metric is NaN or infinite, as when a fold lacks a class"
    )


def _failed(fit_result: FitResult, metric: str) -> bool:
    return bool(fit_result.fit_error) or metric in fit_result.unscored


def _score(fit_result: FitResult, metric: str) -> Any:
    return fit_result.test[metric] if isinstance(fit_result.test, dict) else fit_result.test


def _is_flattered(row: Sequence[FitResult], metric: str) -> bool:
    """Tell whether the error score lifts this candidate's mean, or is all that it has."""
    real = [_score(fit_result, metric) for fit_result in row if not _failed(fit_result, metric)]
    stand_ins = [_score(fit_result, metric) for fit_result in row if _failed(fit_result, metric)]
    return bool(stand_ins) and (not real or np.mean(stand_ins) > np.mean(real))
