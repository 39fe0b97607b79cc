"""The line per cell that ``verbose`` asks for, in the layout that scikit-learn's users know."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from joblib.logger import short_format_time

from foldwise._engine.request import Cell
from foldwise._utils.process_state import print_if_open

_WIDTH = 80


@dataclass
class Log:
    """Prints cells as they arrive. `numbered` adds the split's and the candidate's number."""

    verbose: int
    candidates: Sequence[Mapping[str, Any]]
    n_splits: int
    numbered: bool

    def __call__(self, cells: Sequence[Cell]) -> None:
        """Print a line for each cell."""
        for cell in cells:
            params = self.candidates[cell.candidate]
            settings = ", ".join(f"{name}={params[name]}" for name in sorted(params))
            label = f"[CV{self._position(cell)}]"
            if self.verbose > 9:
                print_if_open(f"{label} START {settings}".ljust(_WIDTH, "."), sys.stdout)
            scores = _scores(cell) if self.verbose > 2 else ""
            took = short_format_time(cell.fit_time + cell.score_time)
            result = f"{settings}{';' if settings else ''}{scores} total time={took}"
            print_if_open(f"{label} END ".ljust(_WIDTH - len(result), ".") + result, sys.stdout)

    def _position(self, cell: Cell) -> str:
        if not self.numbered or self.verbose <= 2:
            return ""
        candidate = f"; {cell.candidate + 1}/{len(self.candidates)}" if self.verbose > 9 else ""
        return f" {cell.split + 1}/{self.n_splits}{candidate}"


def _scores(cell: Cell) -> str:
    if isinstance(cell.test, dict):
        return "".join(
            f" {name}: {_pair(cell.train and cell.train[name], cell.test[name])}"
            for name in sorted(cell.test)
        )
    if cell.test is None:
        return ""
    return (
        f", score={cell.test:.3f}"
        if cell.train is None
        else f", score={_pair(cell.train, cell.test)}"
    )


def _pair(train: float | None, test: float) -> str:
    return f"(test={test:.3f})" if train is None else f"(train={train:.3f}, test={test:.3f})"
