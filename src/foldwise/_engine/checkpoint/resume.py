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
from foldwise._engine.checkpoint.store import Store, open_store
from foldwise._engine.planning.plan import ExecutionPlan
from foldwise._engine.request import Data, FitResult, Options, RequestedOutputs, Split
from foldwise._utils.diagnostics import logger
from foldwise._utils.fingerprint import Unfingerprintable, join_digests
from foldwise.sharing.spec import configure

_DISPLAY_SETTINGS = ("display", "print_changed_only")
# A coarse score can repeat by chance, so it must do so this often to count as repeatable.
_MAX_SPOT_CHECK_FITS = 5
# Another number of threads may round otherwise.
_SPOT_CHECK_RTOL = 1e-9


@contextmanager
def open_checkpoint(
    data: Data, requested: RequestedOutputs, options: Options
) -> Iterator[NoCheckpoint]:
    """Open the options' checkpoint for a run."""
    assert options.checkpoint is not None
    with open_store(options.checkpoint) as store:
        try:
            checkpoint: NoCheckpoint = _FileCheckpoint(store, data, requested, options.exact)
        except Unfingerprintable as cause:
            _warn_not_stored("the data, the fit parameters or the scorer", cause)
            checkpoint = NoCheckpoint()
        yield checkpoint


def _warn_not_stored(holder: str, cause: Unfingerprintable) -> None:
    warnings.warn(
        f"Some scores are not stored in the checkpoint: {holder} holds or reads {cause}, in which "
        "a change could not be seen. Create it inside the function that uses it, or hold plain "
        "data in its place.",
        UserWarning,
        stacklevel=2,
    )


class _FileCheckpoint(NoCheckpoint):
    def __init__(self, store: Store, data: Data, requested: RequestedOutputs, exact: bool) -> None:
        self._store, self._key_maker = store, KeyMaker()
        self._data_digest = self._key_maker((data.X, data.y))
        config = {
            name: value for name, value in get_config().items() if name not in _DISPLAY_SETTINGS
        }
        # Failed cells are never stored, so the error score does not matter.
        asked = replace(requested, error_score=None)
        settings = self._key_maker.key(
            (data.fit_params, data.score_params, data.groups, asked, config, exact)
        )
        self._run_key = Key(
            join_digests(self._data_digest, settings.digest, self._key_maker.versions()),
            settings.unverified,
        )
        # A fitted estimator can be stored only as a pickle, and loading one runs code.
        self._stores_results = not requested.estimators
        self._run_id = uuid.uuid4().hex
        self._validity: dict[tuple[str, frozenset[bytes]], bool] = {}
        self._generators: dict[str, np.random.RandomState | None] = {}
        self._candidate_keys: dict[int, Key] = {}
        self._split_digests: dict[int, bytes] = {}
        self._just_loaded: set[int] = set()
        self._warned = False

    def seed(self, fresh: int) -> int:
        return int(self._first_run_value("seed", fresh))

    def begin_round(self, plan: ExecutionPlan) -> None:
        self._split_digests, self._candidate_keys = {}, {}
        for candidate, params in enumerate(plan.candidates if self._stores_results else ()):
            try:
                self._candidate_keys[candidate] = self._key_maker.key(
                    configure(plan.estimator, params)
                )
            except Unfingerprintable as cause:
                if not self._warned:
                    _warn_not_stored("the estimator", cause)
                self._warned = True

    def load_results(self, index: int, split: Split, recompute: Recompute) -> list[FitResult]:
        rows = self._key_maker([np.asarray(part) for part in split])
        self._split_digests[index] = join_digests(self._run_key.digest, rows)
        keys = {candidate: self._result_key(index, candidate) for candidate in self._candidate_keys}
        found = self._store.get(list(keys.values()))
        # Cells stand or fall together if one run computed them with the same code.
        alike: defaultdict[tuple[str, frozenset[bytes]], list[FitResult]] = defaultdict(list)
        for candidate, key in keys.items():
            if key in found:
                fit_result, run_id = codec.read_result(found[key], candidate, index)
                alike[
                    run_id, self._candidate_keys[candidate].unverified | self._run_key.unverified
                ].append(fit_result)
        for (run_id, unverified), fit_results in alike.items():
            if (run_id, unverified) not in self._validity:
                sure = run_id == self._run_id or not unverified
                self._validity[run_id, unverified] = sure or _passes_spot_check(
                    fit_results, recompute
                )
        fit_results = [
            fit_result for origin in alike if self._validity[origin] for fit_result in alike[origin]
        ]
        self._just_loaded = set(map(id, fit_results))
        return fit_results

    def store(self, fit_results: Sequence[FitResult]) -> None:
        entries = {}
        for fit_result in fit_results:
            # A failure may be of the moment, as when memory ran out, so it is tried again.
            is_new = id(fit_result) not in self._just_loaded and not (
                fit_result.fit_error or fit_result.score_error
            )
            if is_new and fit_result.candidate in self._candidate_keys:
                with suppress(codec.Unstorable):
                    record = codec.write_result(fit_result, self._run_id)
                    entries[self._result_key(fit_result.split, fit_result.candidate)] = record
        self._just_loaded = set()
        if entries:
            self._store.put(entries)

    def _result_key(self, split: int, candidate: int) -> bytes:
        return join_digests(self._split_digests[split], self._candidate_keys[candidate].digest)

    def _first_run_generator(self, purpose: str) -> np.random.RandomState | None:
        if purpose not in self._generators:
            generator = copy.deepcopy(check_random_state(None))
            now = codec.encode(generator.get_state(legacy=False))
            first = self._first_run_value(f"{purpose} {now['dict']['bit_generator']}", now)
            generator.set_state(codec.decode(first))
            self._generators[purpose] = None if first == now else generator
        return self._generators[purpose]

    def _first_run_value(self, label: str, fresh: Any) -> Any:
        """Return what the first run on these rows stored under `label`; `fresh` if this is it."""
        key = join_digests(self._data_digest, label.encode())
        return json.loads(self._store.setdefault(key, json.dumps(fresh).encode()))


def _passes_spot_check(fit_results: Sequence[FitResult], recompute: Recompute) -> bool:
    """Tell whether to rely on these stored cells of one split, by fitting one of them again.

    They are dropped if fresh fits agree with each other and not with the stored one. An
    estimator that is not repeatable cannot be checked, and keeps its work.
    """
    stored, previous = _choose_for_spot_check(fit_results), None
    for _ in range(_MAX_SPOT_CHECK_FITS):
        fresh = recompute(stored.candidate)
        if fresh is None:
            return False
        if _same_outputs(fresh, stored):
            return True
        if previous is not None and not _same_outputs(fresh, previous):
            logger.info("The estimator is not repeatable, so its stored scores go unchecked.")
            return True
        previous = fresh
    logger.warning(
        "A fresh fit differs from its score in the checkpoint, so something that the code reads "
        "has changed. The scores stored with it are computed again."
    )
    return False


def _choose_for_spot_check(fit_results: Sequence[FitResult]) -> FitResult:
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


def _same_outputs(one: FitResult, other: FitResult) -> bool:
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
        return bool(np.allclose(one, other, rtol=_SPOT_CHECK_RTOL, atol=0, equal_nan=True))
    return np.array_equal(one, other)
