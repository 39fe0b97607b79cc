"""The progress bar, with the time left and the best score so far."""

import importlib
import math
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from foldwise._engine.request import FitResult
from foldwise._utils.process_state import OBSERVER_THREAD

DELAY_SECONDS = 2.0
_REFRESH_SECONDS = 0.25


_LAYOUT = "{percentage:3.0f}%|{bar}| {n}/{total} fits, {elapsed} gone, {remaining} left{postfix}"
_NOTEBOOK_WIDTH = 90


def is_interactive() -> bool:
    """Tell whether someone is watching: in a terminal or in a notebook."""
    with suppress(AttributeError, ValueError):  # The stream may be missing, or closed.
        return _in_notebook() or sys.stderr.isatty()
    return False


def _in_notebook() -> bool:
    return hasattr(getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)(), "kernel")


class ProgressBar:
    """Counts fits, and draws the bar in a thread of its own so that a long fit cannot freeze it.

    The bar appears after `DELAY_SECONDS`. If there are several metrics, it shows `metric`.
    """

    def __init__(self, metric: object = None) -> None:
        self._metric = metric
        self._done = self._total = 0
        # For each candidate, the number of its scores so far and their sum.
        self._sums: dict[int, tuple[int, float]] = {}
        self._earlier_best: tuple[int, float] | None = None
        self._start_time = time.time()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._draw, name=OBSERVER_THREAD, daemon=True)
        self._thread.start()

    def begin_round(self, n_fits: int, same_splits: bool) -> None:
        """Add a round's fits to the total. With the `same_splits`, keep the best score so far."""
        self._total += n_fits
        self._earlier_best = self._best_total() if same_splits else None
        self._sums = {}

    def count(self, fit_results: Sequence[FitResult]) -> None:
        """Count finished fits."""
        self._done += len(fit_results)
        for result in fit_results:
            score = result.test
            if isinstance(score, dict):
                score = score.get(self._metric, next(iter(score.values()), None))
            if score is not None:
                score = math.nan if result.error else score
                n_splits, total = self._sums.get(result.candidate, (0, 0.0))
                self._sums[result.candidate] = n_splits + 1, total + score

    def close(self) -> None:
        """Draw the bar a last time, if it ever appeared."""
        self._closed.set()
        self._thread.join()

    def _best_text(self) -> str:
        best = self._best_total()
        return "" if best is None else f"best {best[1] / best[0]:.4g}"

    def _best_total(self) -> tuple[int, float] | None:
        """Return the count and sum of the best among the candidates with the most scores."""
        sums = filter(None, [self._earlier_best, *self._sums.values()])
        return max(((n, total) for n, total in sums if not math.isnan(total)), default=None)

    def _draw(self) -> None:
        if self._closed.wait(DELAY_SECONDS):
            return
        if _in_notebook():
            self._draw_in_notebook()
        else:
            self._draw_in_terminal()

    def _states(self) -> Iterator[tuple[int, int, str]]:
        """Yield the fits done, the total and the best score, from time to time and at the end."""
        closed = False
        while not closed:
            closed = self._closed.wait(_REFRESH_SECONDS)
            yield self._done, max(self._total, self._done, 1), self._best_text()

    def _draw_in_terminal(self) -> None:
        from tqdm import tqdm

        # tqdm's own monitor is a thread that never ends, and its own lock may start a process.
        bar_class: Any = type("Bar", (tqdm,), {"monitor_interval": 0})
        bar_class.set_lock(threading.RLock())
        with bar_class(
            total=max(self._total, 1), bar_format=_LAYOUT, smoothing=0, dynamic_ncols=True
        ) as bar:
            bar.start_t = self._start_time
            for done, total, best in self._states():
                bar.n, bar.total = done, total
                bar.set_postfix_str(best)

    def _draw_in_notebook(self) -> None:
        """Update one output. Of a stream, a saved notebook would keep every line."""
        from tqdm import tqdm

        handle = importlib.import_module("IPython.display").DisplayHandle()
        show = handle.display
        for done, total, best in self._states():
            elapsed = time.time() - self._start_time
            text = tqdm.format_meter(
                done, total, elapsed, _NOTEBOOK_WIDTH, bar_format=_LAYOUT, postfix=best
            )
            show({"text/plain": text}, raw=True)
            show = handle.update
