"""Checks stored results against a fresh fit, which sees what no key can: files, for one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from foldwise._engine.checkpoint.base import Recompute
from foldwise._engine.request import FitResult
from foldwise._utils.diagnostics import logger

# A coarse score can repeat by chance, so it must do so this often to count as repeatable.
_MOST_FITS = 5
# Another number of threads may round otherwise.
_TOLERANCE = 1e-9


def still_holds(fit_results: Sequence[FitResult], recompute: Recompute) -> bool:
    """Tell whether to rely on these stored cells of one split, by fitting one of them again.

    They are dropped if fresh fits agree with each other and not with the stored one. An
    estimator that is not repeatable cannot be checked, and keeps its work.
    """
    stored, first = _choose(fit_results), None
    for _ in range(_MOST_FITS):
        fresh = recompute(stored.candidate)
        if fresh is None:
            return False
        if _agree(fresh, stored):
            return True
        if first is not None and not _agree(fresh, first):
            logger.info("The estimator is not repeatable, so its stored scores go unchecked.")
            return True
        first = fresh
    logger.warning(
        "A fresh fit differs from its score in the checkpoint, so something that the code reads "
        "has changed. The scores stored with it are computed again."
    )
    return False


def _choose(fit_results: Sequence[FitResult]) -> FitResult:
    """Return the quickest cell of the better half: a poor model may not notice its input."""
    ranked = sorted(fit_results, key=_first_score, reverse=True)
    return min(
        ranked[: (len(ranked) + 1) // 2],
        key=lambda fit_result: fit_result.fit_time + fit_result.score_time,
    )


def _first_score(fit_result: FitResult) -> float:
    score = (
        next(iter(fit_result.test.values()), None)
        if isinstance(fit_result.test, dict)
        else fit_result.test
    )
    return -np.inf if score is None or np.isnan(score) else float(score)


def _agree(one: FitResult, other: FitResult) -> bool:
    return _equal(
        *(
            [fit_result.test, fit_result.train, fit_result.predictions]
            for fit_result in (one, other)
        )
    )


def _equal(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_equal(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_equal, one, other))
    one, other = np.asarray(one), np.asarray(other)
    if one.dtype.kind == other.dtype.kind == "f" and one.shape == other.shape:
        return bool(np.allclose(one, other, rtol=_TOLERANCE, atol=0, equal_nan=True))
    return np.array_equal(one, other)
