"""The line per fit that ``verbose`` asks for, in the layout that scikit-learn's users know."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from joblib.logger import short_format_time

from foldwise._engine.request import FitResult
from foldwise._utils.process_state import print_if_open
from foldwise._utils.typing import Params

_WIDTH = 80


@dataclass
class VerboseLog:
    """Prints results as they arrive. `numbered` adds the split's and the candidate's number.

    The lines match those of ``sklearn.model_selection._validation._fit_and_score``.
    """

    verbose: int
    candidates: Sequence[Params]
    n_splits: int
    numbered: bool

    def __call__(self, fit_results: Sequence[FitResult]) -> None:
        """Print a line for each result."""
        for result in fit_results:
            params = self.candidates[result.candidate]
            settings = ", ".join(f"{name}={params[name]}" for name in sorted(params))
            label = f"[CV{self._position(result)}]"
            if self.verbose > 9:
                print_if_open(f"{label} START {settings}".ljust(_WIDTH, "."), sys.stdout)
            scores = _format_scores(result) if self.verbose > 2 else ""
            duration = short_format_time(result.fit_time + result.score_time)
            summary = f"{settings}{';' if settings else ''}{scores} total time={duration}"
            print_if_open(f"{label} END ".ljust(_WIDTH - len(summary), ".") + summary, sys.stdout)

    def _position(self, result: FitResult) -> str:
        if not self.numbered or self.verbose <= 2:
            return ""
        candidate = f"; {result.candidate + 1}/{len(self.candidates)}" if self.verbose > 9 else ""
        return f" {result.split + 1}/{self.n_splits}{candidate}"


def _format_scores(result: FitResult) -> str:
    train, test = result.train, result.test
    if isinstance(test, dict):
        return "".join(
            f" {name}: {_format_pair(train and train[name], test[name])}" for name in sorted(test)
        )
    if test is None:
        return ""
    return f", score={test:.3f}" if train is None else f", score={_format_pair(train, test)}"


def _format_pair(train: float | None, test: float) -> str:
    return f"(test={test:.3f})" if train is None else f"(train={train:.3f}, test={test:.3f})"
