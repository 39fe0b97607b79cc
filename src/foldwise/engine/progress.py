"""The progress bar, with the time left and the best score so far."""

import sys
import threading
import time
from collections.abc import Sequence
from typing import Any

from foldwise.engine.request import Cell

DELAY_SECONDS = 2.0
_REFRESH_SECONDS = 0.25


def is_interactive() -> bool:
    """Tell whether someone is watching: in a terminal or in a notebook."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel") or bool(sys.stderr and sys.stderr.isatty())


class Progress:
    """Counts cells, and draws from a thread of its own so that a long fit cannot freeze it.

    `metric` names the score to show, of several.
    """

    def __init__(self, metric: Any = None) -> None:
        self._metric = metric
        self._done = self._total = 0
        self._sums: dict[int, tuple[int, float]] = {}
        self._began = time.time()
        self._closed = threading.Event()
        self._painter = threading.Thread(target=self._paint, name="foldwise", daemon=True)
        self._painter.start()

    def begin_round(self, n_cells: int) -> None:
        """Add a round's cells to the total."""
        self._total += n_cells
        self._sums = {}

    def count(self, cells: Sequence[Cell]) -> None:
        """Count finished cells."""
        self._done += len(cells)
        for cell in cells:
            score = cell.test
            if isinstance(score, dict):
                score = score.get(self._metric, next(iter(score.values()), None))
            if score is not None:
                seen, total = self._sums.get(cell.candidate, (0, 0.0))
                failed = cell.fit_error or cell.score_error
                self._sums[cell.candidate] = seen + 1, total + (float("nan") if failed else score)

    def close(self) -> None:
        """Draw the bar a last time, if it ever appeared."""
        self._closed.set()
        self._painter.join()

    def _best(self) -> str:
        """Describe the best mean among the candidates that have been through the most splits."""
        sums = [(seen, total) for seen, total in list(self._sums.values()) if total == total]
        if not sums:
            return ""
        seen, total = max(sums)
        return f"best {total / seen:.4g}"

    def _paint(self) -> None:
        if self._closed.wait(DELAY_SECONDS):
            return
        from tqdm import tqdm

        layout = (
            "{percentage:3.0f}%|{bar}| {n}/{total} fits, {elapsed} gone, {remaining} left{postfix}"
        )
        with tqdm(
            total=max(self._total, 1), bar_format=layout, smoothing=0, dynamic_ncols=True
        ) as bar:
            bar.start_t = self._began
            while True:
                closed = self._closed.wait(_REFRESH_SECONDS)
                bar.n, bar.total = self._done, max(self._total, self._done, 1)
                bar.set_postfix_str(self._best())
                if closed:
                    return
