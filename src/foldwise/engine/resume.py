"""A run's memory in a checkpoint: cells under keys of all that could change them, and draws."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import get_config

from foldwise.engine import records
from foldwise.engine.fingerprint import Fingerprinter, join
from foldwise.engine.memory import Item, Memory
from foldwise.engine.plan import Tree
from foldwise.engine.request import Cell, Data, Measure, Options, Split
from foldwise.runners.checkpoint import Store, open_store
from foldwise.sharing.spec import configure

_DISPLAY_SETTINGS = ("display", "print_changed_only")


@contextmanager
def remember(data: Data, measure: Measure, options: Options) -> Iterator[Memory]:
    """Open the options' checkpoint for a run."""
    assert options.checkpoint is not None
    with open_store(options.checkpoint) as store:
        yield _Checkpointed(store, data, measure, options.exact)


class _Checkpointed(Memory):
    def __init__(self, store: Store, data: Data, measure: Measure, exact: bool) -> None:
        self._store = store
        self._print = Fingerprinter()
        self._rows = self._print((data.X, data.y))
        config = {
            name: value for name, value in get_config().items() if name not in _DISPLAY_SETTINGS
        }
        # Failed cells are never stored, so the error score does not matter.
        asked = replace(measure, error_score=None)
        self._run = join(
            self._rows,
            self._print((data.fit_params, data.score_params, asked, config, exact)),
            self._print.versions(),
        )
        # A fitted estimator can be stored only as a pickle, and loading one runs code.
        self._keeps_cells = not measure.estimators
        self._draws: Counter[str] = Counter()
        self._candidates: list[bytes] = []
        self._splits: dict[int, bytes] = {}
        self._recalled: set[int] = set()

    def seed(self, fresh: int) -> int:
        return int(self._first("seed", fresh))

    def draw(self, label: str, items: Iterable[Item]) -> Iterator[Item]:
        self._draws[label] += 1
        now = records.encode(np.random.get_state(legacy=False))
        first = self._first(f"{label} {self._draws[label]}", now)
        return iter(items) if first == now else _replay(items, records.decode(first))

    def begin_round(self, tree: Tree) -> None:
        self._splits = {}
        if self._keeps_cells:
            self._candidates = [
                self._print(configure(tree.estimator, each)) for each in tree.candidates
            ]

    def recall(self, index: int, split: Split) -> list[Cell]:
        self._splits[index] = digest = join(
            self._run, self._print([np.asarray(part) for part in split])
        )
        keys = [join(digest, candidate) for candidate in self._candidates]
        found = self._store.get(keys)
        cells = [
            records.read_cell(found[key], at, index) for at, key in enumerate(keys) if key in found
        ]
        self._recalled = set(map(id, cells))
        return cells

    def store(self, cells: Sequence[Cell]) -> None:
        entries = {}
        for cell in cells if self._keeps_cells else ():
            # A failure may be of the moment, as when memory ran out, so it is tried again.
            if id(cell) not in self._recalled and not (cell.fit_error or cell.score_error):
                with suppress(records.Unstorable):
                    key = join(self._splits[cell.split], self._candidates[cell.candidate])
                    entries[key] = records.write_cell(cell)
        self._recalled = set()
        if entries:
            self._store.put(entries)

    def _first(self, label: str, fresh: Any) -> Any:
        """Return what the first run on these rows stored under `label`; `fresh` if this is it."""
        key = join(self._rows, label.encode())
        self._store.put({key: json.dumps(fresh).encode()})
        stored = self._store.get([key])
        return json.loads(stored[key]) if stored else fresh


def _replay(items: Iterable[Item], state: Any) -> Iterator[Item]:
    """Iterate with NumPy's global generator in `state`, and leave the caller's state alone."""
    iterator = iter(items)
    while True:
        callers = np.random.get_state(legacy=False)
        np.random.set_state(state)
        try:
            item = next(iterator)
        except StopIteration:
            return
        finally:
            state = np.random.get_state(legacy=False)
            np.random.set_state(callers)
        yield item
