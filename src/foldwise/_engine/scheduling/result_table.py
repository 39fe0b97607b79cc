"""A round's table of cells as it fills, and all who are told of each."""

from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from typing import Any

from foldwise._engine.execution.result_builder import Reader
from foldwise._engine.execution.round_spec import Job
from foldwise._engine.execution.scoring import Judge
from foldwise._engine.request import Cell
from foldwise._engine.scheduling.messages import Drew, Fits, Raised, SteppedAside
from foldwise._utils.diagnostics import Crash

Listener = Callable[[Sequence[Cell]], None]


class Ledger:
    """The cells so far.

    Attributes
    ----------
    n_splits : int
        How many splits have been seen.
    drew : bool
        Whether some fit used unseeded random numbers.
    fits : list of Fits
        What was fitted.
    n_stored : int
        How many cells were read from a checkpoint.
    """

    def __init__(self, job: Job, judge: Judge, listeners: Sequence[Listener]) -> None:
        self.n_splits = self.n_stored = 0
        self.drew = False
        self.fits: list[Fits] = []
        self._reasons: dict[str, None] = {}
        self._raised: list[Raised] = []
        self._job, self._judge, self._listeners = job, judge, listeners
        self._cells: defaultdict[int, dict[int, Cell]] = defaultdict(dict)

    def receive(self, event: Any) -> None:
        """Take in a list of cells, or some other event."""
        if isinstance(event, Fits):
            self.fits.append(event)
        elif isinstance(event, Drew):
            self.drew = True
        elif isinstance(event, SteppedAside):
            self._reasons[event.reason] = None
        elif isinstance(event, Raised):
            self._raised.append(event)
        else:
            for cell in event:
                self._cells[cell.split][cell.candidate] = cell
            for listener in self._listeners:
                listener(event)

    def stepped_aside(self) -> list[str]:
        """Return the reasons, crashes aside, for which shared work got plain fits."""
        excused = (each.crash for each in self._raised if not self._plain_path_succeeded(each))
        return [
            *self._reasons,
            *(f"{c.source}: it met a {type(c.error).__name__}" for c in excused),
        ]

    def crashes(self) -> list[Crash]:
        """Return the errors that shortcuts raised where the plain path met none."""
        return [each.crash for each in self._raised if self._plain_path_succeeded(each)]

    def _plain_path_succeeded(self, raised: Raised) -> bool:
        cells = map(self._cells[raised.split].get, raised.candidates)
        return all(cell and not (cell.fit_error or cell.score_error) for cell in cells)

    def fail(self, candidates: list[int], split: int, error: Exception) -> None:
        """Record that these candidates' fit was lost on this split."""
        params = dict(self._job.tree.candidates[candidates[0]])
        error.args = (f"{error}\nIt was fitting {params or 'the estimator'} on split {split}.",)
        if self._job.measure.error_score == "raise":
            raise error
        text = f"{type(error).__name__}: {error}\n"
        self.receive(Reader(self._job, self._judge, split).failed(candidates, text, 0.0))

    def finished(self, split: int) -> Set[int]:
        """Return the candidates that have a cell on this split."""
        return self._cells[split].keys()

    def rows(self) -> list[list[Cell | None]]:
        """Return the table, by candidate and split; None where a cell is missing."""
        columns = [self._cells[split] for split in range(self.n_splits)]
        candidates = range(len(self._job.tree.candidates))
        return [[column.get(candidate) for column in columns] for candidate in candidates]
