"""The line per cell that ``verbose`` asks for, in the layout that scikit-learn's users know."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from joblib.logger import short_format_time

from foldwise._engine.request import FitResult
from foldwise._utils.process_state import print_if_open

_WIDTH = 80


@dataclass
class VerboseLog:
    """Prints cells as they arrive. `numbered` adds the split's and the candidate's number."""

    verbose: int
    candidates: Sequence[Mapping[str, Any]]
    n_splits: int
    numbered: bool

    def __call__(self, fit_results: Sequence[FitResult]) -> None:
        """Print a line for each cell."""
        for fit_result in fit_results:
            params = self.candidates[fit_result.candidate]
            settings = ", ".join(f"{name}={params[name]}" for name in sorted(params))
            label = f"[CV{self._position(fit_result)}]"
            if self.verbose > 9:
                print_if_open(f"{label} START {settings}".ljust(_WIDTH, "."), sys.stdout)
            scores = _format_scores(fit_result) if self.verbose > 2 else ""
            duration = short_format_time(fit_result.fit_time + fit_result.score_time)
            result = f"{settings}{';' if settings else ''}{scores} total time={duration}"
            print_if_open(f"{label} END ".ljust(_WIDTH - len(result), ".") + result, sys.stdout)

    def _position(self, fit_result: FitResult) -> str:
        if not self.numbered or self.verbose <= 2:
            return ""
        candidate = (
            f"; {fit_result.candidate + 1}/{len(self.candidates)}" if self.verbose > 9 else ""
        )
        return f" {fit_result.split + 1}/{self.n_splits}{candidate}"


def _format_scores(fit_result: FitResult) -> str:
    if isinstance(fit_result.test, dict):
        return "".join(
            f" {name}: {_format_pair(fit_result.train and fit_result.train[name], fit_result.test[name])}"
            for name in sorted(fit_result.test)
        )
    if fit_result.test is None:
        return ""
    return (
        f", score={fit_result.test:.3f}"
        if fit_result.train is None
        else f", score={_format_pair(fit_result.train, fit_result.test)}"
    )


def _format_pair(train: float | None, test: float) -> str:
    return f"(test={test:.3f})" if train is None else f"(train={train:.3f}, test={test:.3f})"
