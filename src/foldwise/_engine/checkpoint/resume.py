"""A run's memory in a checkpoint: cells under keys of all that could change them, and draws."""

import copy
import json
import uuid
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils import check_random_state

from foldwise._engine.checkpoint import codec
from foldwise._engine.checkpoint.base import NoCheckpoint, Recompute
from foldwise._engine.checkpoint.keys import Key, KeyMaker
from foldwise._engine.checkpoint.spot_check import still_holds
from foldwise._engine.checkpoint.store import Store, open_store
from foldwise._engine.planning.plan import ExecutionPlan
from foldwise._engine.request import Data, FitResult, Options, RequestedOutputs, Split
from foldwise._utils.fingerprint import Unfingerprintable, join
from foldwise.sharing.spec import configure

_DISPLAY_SETTINGS = ("display", "print_changed_only")


@contextmanager
def open_checkpoint(
    data: Data, requested: RequestedOutputs, options: Options
) -> Iterator[NoCheckpoint]:
    """Open the options' checkpoint for a run."""
    assert options.checkpoint is not None
    with open_store(options.checkpoint) as store:
        try:
            memory: NoCheckpoint = _Checkpoint(store, data, requested, options.exact)
        except Unfingerprintable as cause:
            _warn_not_stored("the data, the fit parameters or the scorer", cause)
            memory = NoCheckpoint()
        yield memory


def _warn_not_stored(holder: str, cause: Unfingerprintable) -> None:
    warnings.warn(
        f"Some scores are not stored in the checkpoint: {holder} holds or reads {cause}, in which "
        "a change could not be seen. Create it inside the function that uses it, or hold plain "
        "data in its place.",
        UserWarning,
        stacklevel=2,
    )


class _Checkpoint(NoCheckpoint):
    def __init__(self, store: Store, data: Data, requested: RequestedOutputs, exact: bool) -> None:
        self._store, self._keys = store, KeyMaker()
        self._rows = self._keys((data.X, data.y))
        config = {
            name: value for name, value in get_config().items() if name not in _DISPLAY_SETTINGS
        }
        # Failed cells are never stored, so the error score does not matter.
        asked = replace(requested, error_score=None)
        settings = self._keys.key(
            (data.fit_params, data.score_params, data.groups, asked, config, exact)
        )
        self._run = Key(join(self._rows, settings.digest, self._keys.versions()), settings.opaque)
        # A fitted estimator can be stored only as a pickle, and loading one runs code.
        self._keeps_cells = not requested.estimators
        self._writer = uuid.uuid4().hex
        self._verdicts: dict[tuple[str, frozenset[bytes]], bool] = {}
        self._generators: dict[str, np.random.RandomState | None] = {}
        self._candidates: dict[int, Key] = {}
        self._splits: dict[int, bytes] = {}
        self._recalled: set[int] = set()
        self._warned = False

    def seed(self, fresh: int) -> int:
        return int(self._first("seed", fresh))

    def begin_round(self, tree: ExecutionPlan) -> None:
        self._splits, self._candidates = {}, {}
        for candidate, params in enumerate(tree.candidates if self._keeps_cells else ()):
            try:
                self._candidates[candidate] = self._keys.key(configure(tree.estimator, params))
            except Unfingerprintable as cause:
                if not self._warned:
                    _warn_not_stored("the estimator", cause)
                self._warned = True

    def load_results(self, index: int, split: Split, recompute: Recompute) -> list[FitResult]:
        rows = self._keys([np.asarray(part) for part in split])
        self._splits[index] = join(self._run.digest, rows)
        keys = {candidate: self._key(index, candidate) for candidate in self._candidates}
        found = self._store.get(list(keys.values()))
        # Cells stand or fall together if one run computed them with the same code.
        alike: defaultdict[tuple[str, frozenset[bytes]], list[FitResult]] = defaultdict(list)
        for candidate, key in keys.items():
            if key in found:
                fit_result, writer = codec.read_result(found[key], candidate, index)
                alike[writer, self._candidates[candidate].opaque | self._run.opaque].append(
                    fit_result
                )
        for (writer, opaque), fit_results in alike.items():
            if (writer, opaque) not in self._verdicts:
                sure = writer == self._writer or not opaque
                self._verdicts[writer, opaque] = sure or still_holds(fit_results, recompute)
        fit_results = [
            fit_result for origin in alike if self._verdicts[origin] for fit_result in alike[origin]
        ]
        self._recalled = set(map(id, fit_results))
        return fit_results

    def store(self, fit_results: Sequence[FitResult]) -> None:
        entries = {}
        for fit_result in fit_results:
            # A failure may be of the moment, as when memory ran out, so it is tried again.
            is_new = id(fit_result) not in self._recalled and not (
                fit_result.fit_error or fit_result.score_error
            )
            if is_new and fit_result.candidate in self._candidates:
                with suppress(codec.Unstorable):
                    record = codec.write_result(fit_result, self._writer)
                    entries[self._key(fit_result.split, fit_result.candidate)] = record
        self._recalled = set()
        if entries:
            self._store.put(entries)

    def _key(self, split: int, candidate: int) -> bytes:
        return join(self._splits[split], self._candidates[candidate].digest)

    def _generator(self, purpose: str) -> np.random.RandomState | None:
        if purpose not in self._generators:
            generator = copy.deepcopy(check_random_state(None))
            now = codec.encode(generator.get_state(legacy=False))
            first = self._first(f"{purpose} {now['dict']['bit_generator']}", now)
            generator.set_state(codec.decode(first))
            self._generators[purpose] = None if first == now else generator
        return self._generators[purpose]

    def _first(self, label: str, fresh: Any) -> Any:
        """Return what the first run on these rows stored under `label`; `fresh` if this is it."""
        key = join(self._rows, label.encode())
        return json.loads(self._store.setdefault(key, json.dumps(fresh).encode()))
