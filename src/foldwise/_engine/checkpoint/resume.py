"""Loads and stores a run's results, each under a key of all that could change it.

A key cannot see everything that a user's code reads, such as a file. So before results of such
code are used, one of them is computed again: the spot check.
"""

import copy
import json
import uuid
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.utils import check_random_state

from foldwise._engine.checkpoint import codec
from foldwise._engine.checkpoint.base import BaseCheckpoint, Recompute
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
# A different number of threads may round differently.
_SPOT_CHECK_RTOL = 1e-9


@contextmanager
def open_checkpoint(
    data: Data, requested: RequestedOutputs, options: Options
) -> Iterator[BaseCheckpoint]:
    """Open ``options.checkpoint``. If the run's inputs have no key, warn and store nothing."""
    assert options.checkpoint is not None
    with open_store(options.checkpoint) as store:
        try:
            checkpoint: BaseCheckpoint = _FileCheckpoint(store, data, requested, options.exact)
        except Unfingerprintable as cause:
            _warn_not_stored("the data, the fit parameters or the scorer", cause)
            checkpoint = BaseCheckpoint()
        yield checkpoint


def _warn_not_stored(holder: str, cause: Unfingerprintable) -> None:
    warnings.warn(
        f"Some scores are not stored in the checkpoint: {holder} holds or reads {cause}, in which "
        "a change could not be seen. Create it inside the function that uses it, or hold plain "
        "data in its place.",
        UserWarning,
        stacklevel=2,
    )


class _Origin(NamedTuple):
    """The run that computed some results, and the `Key.unverified` code that they depend on.

    Results of the same origin are valid or stale together, so one spot check decides for all.
    """

    run_id: str
    unverified: frozenset[bytes]


class _FileCheckpoint(BaseCheckpoint):
    """One run's view of a `Store`."""

    def __init__(self, store: Store, data: Data, requested: RequestedOutputs, exact: bool) -> None:
        self._store, self._key_maker = store, KeyMaker()
        self._data_digest = self._key_maker((data.X, data.y))
        self._run_key = self._make_run_key(data, requested, exact)
        # A fitted estimator can be stored only as a pickle, and loading one runs code.
        self._stores_results = not requested.estimators
        self._run_id = uuid.uuid4().hex
        self._validity: dict[_Origin, bool] = {}
        self._generators: dict[str, np.random.RandomState | None] = {}
        self._candidate_keys: dict[int, Key] = {}
        self._split_digests: dict[int, bytes] = {}
        self._just_loaded: set[int] = set()  # By id: the run passes these on to `store` too.
        self._warned = False

    def seed(self, fresh: int) -> int:
        return int(self._first_run_value("seed", fresh))

    def begin_round(self, plan: ExecutionPlan) -> None:
        self._split_digests, self._candidate_keys = {}, {}
        for candidate, params in enumerate(plan.candidates if self._stores_results else ()):
            estimator = configure(plan.estimator, params)
            try:
                self._candidate_keys[candidate] = self._key_maker.key(estimator)
            except Unfingerprintable as cause:
                if not self._warned:
                    _warn_not_stored("the estimator", cause)
                self._warned = True

    def load_results(self, index: int, split: Split, recompute: Recompute) -> list[FitResult]:
        indices_digest = self._key_maker([np.asarray(part) for part in split])
        self._split_digests[index] = join_digests(self._run_key.digest, indices_digest)
        valid = []
        for origin, fit_results in self._read(index).items():
            if origin not in self._validity:
                certain = origin.run_id == self._run_id or not origin.unverified
                self._validity[origin] = certain or _passes_spot_check(fit_results, recompute)
            if self._validity[origin]:
                valid += fit_results
        self._just_loaded = set(map(id, valid))
        return valid

    def store(self, fit_results: Sequence[FitResult]) -> None:
        entries = {}
        for result in fit_results:
            # A failure may be transient, as when memory ran out, so the next run tries again.
            if result.error or id(result) in self._just_loaded:
                continue
            if result.candidate in self._candidate_keys:
                with suppress(codec.Unstorable):
                    record = codec.write_result(result, self._run_id)
                    entries[self._result_key(result.split, result.candidate)] = record
        self._just_loaded = set()
        if entries:
            self._store.put(entries)

    def _make_run_key(self, data: Data, requested: RequestedOutputs, exact: bool) -> Key:
        """Return the key of all that a result depends on, except its candidate and its split."""
        config = {k: v for k, v in get_config().items() if k not in _DISPLAY_SETTINGS}
        # Failed fits are never stored, so the error score does not matter. Nor are responses.
        requested = replace(requested, error_score=None, response_bytes=0)
        settings = self._key_maker.key(
            (data.fit_params, data.score_params, data.groups, requested, config, exact)
        )
        digest = join_digests(self._data_digest, settings.digest, self._key_maker.versions())
        return Key(digest, settings.unverified)

    def _read(self, split: int) -> dict[_Origin, list[FitResult]]:
        """Return the stored results of the round's candidates on a split, by origin."""
        keys = {candidate: self._result_key(split, candidate) for candidate in self._candidate_keys}
        records = self._store.get(list(keys.values()))
        by_origin = defaultdict(list)
        for candidate, key in keys.items():
            if key in records:
                result, run_id = codec.read_result(records[key], candidate, split)
                unverified = self._candidate_keys[candidate].unverified | self._run_key.unverified
                by_origin[_Origin(run_id, unverified)].append(result)
        return by_origin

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

    def _first_run_value(self, label: str, fresh: object) -> Any:
        """Return what the first run on this data stored under `label`; `fresh` if this is it."""
        key = join_digests(self._data_digest, label.encode())
        return json.loads(self._store.setdefault(key, json.dumps(fresh).encode()))


def _passes_spot_check(fit_results: Sequence[FitResult], recompute: Recompute) -> bool:
    """Tell whether these stored results of one split are valid, by computing one again.

    They are stale if fresh fits agree with each other and not with the stored one. If the fresh
    fits differ among themselves, nothing can be checked, and the stored results are kept.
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
    """Return the quickest fit of the better half: a poor model may not notice its input."""
    ranked = sorted(fit_results, key=_first_score, reverse=True)
    better_half = ranked[: (len(ranked) + 1) // 2]
    return min(better_half, key=lambda result: result.fit_time + result.score_time)


def _first_score(result: FitResult) -> float:
    score = next(iter(result.test.values()), None) if isinstance(result.test, dict) else result.test
    return -np.inf if score is None or np.isnan(score) else float(score)


def _same_outputs(one: FitResult, other: FitResult) -> bool:
    return all(_equal(getattr(one, name), getattr(other, name)) for name in codec.OUTPUTS)


def _equal(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_equal(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_equal, one, other, strict=True))
    one, other = np.asarray(one), np.asarray(other)
    if one.dtype.kind == other.dtype.kind == "f" and one.shape == other.shape:
        return bool(np.allclose(one, other, rtol=_SPOT_CHECK_RTOL, atol=0, equal_nan=True))
    return np.array_equal(one, other)
