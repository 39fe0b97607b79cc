"""Random numbers for estimators that have no seed of their own.

Each fit's seed comes from the run's seed, the split and the stage, and from nothing else, so
results depend neither on ``n_jobs`` nor on the order in which tasks ran.
"""

import hashlib
import threading
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise.sharing.spec import library_name, parts_of
from foldwise.sharing.trust import shares_generator

_local = threading.local()
_native_generator = threading.RLock()


@dataclass(slots=True)
class Dice:
    """One fit's seed, and whether anything was drawn from it."""

    seed: int
    thrown: bool = False


def derive_seed(*parts: object) -> int:
    """Return a seed that is as good as independent of that from any other parts."""
    return int.from_bytes(hashlib.blake2s(repr(parts).encode(), digest_size=4).digest()) >> 1


def peek_seed() -> int:
    """Return a seed that follows from NumPy's global state, which is left as it is."""
    state: Any = np.random.get_state(legacy=False)["state"]
    return derive_seed(*(zlib.crc32(np.asarray(value).tobytes()) for value in state.values()))


def move_on() -> None:
    """Advance the global generator, so that the next run peeks at another seed."""
    np.random.random()


def seeded(estimator: Any, dice: Dice, trusted: bool, alone: bool) -> AbstractContextManager[Any]:
    """Return the surroundings in which a fit draws from `dice`; `alone` if no other runs here."""
    if trusted:
        return own_seed(estimator, dice)
    if alone:
        return global_seed(dice)
    # On threads that the user chose. Unseeded draws cannot repeat there, but seeded ones must.
    return _native_generator if shares_generator(estimator) else nullcontext()


@contextmanager
def global_seed(dice: Dice) -> Iterator[None]:
    """Seed NumPy's global generator, which is where unknown code draws; then put it back.

    Swapping the bit generator is ten times quicker than saving its state, but it drops the
    spare normal deviate, which `keeping_spare_normal` therefore guards.
    """
    random: Any = np.random
    spares = vars(_local).setdefault("spare_generators", [])
    callers, ours = random.get_bit_generator(), spares.pop() if spares else np.random.MT19937()
    random.set_bit_generator(ours)
    try:
        with _watching(random, dice):
            yield
    finally:
        random.set_bit_generator(callers)
        spares.append(ours)


@contextmanager
def keeping_spare_normal() -> Iterator[None]:
    """Keep the second of the pair of normal deviates that the global generator last made."""
    before: Any = np.random.get_state(legacy=False)
    try:
        yield
    finally:
        if before["has_gauss"]:
            after: Any = np.random.get_state(legacy=False)
            np.random.set_state({**after, "has_gauss": 1, "gauss": before["gauss"]})


@contextmanager
def _watching(generator: Any, dice: Dice) -> Iterator[None]:
    """Seed a generator, and note on `dice` whether anything draws from it."""
    generator.seed(dice.seed)
    first = generator.random()
    generator.seed(dice.seed)
    try:
        yield
    finally:
        dice.thrown |= generator.random() != first


@contextmanager
def own_seed(estimator: Any, dice: Dice) -> Iterator[None]:
    """Lend a generator to each ``random_state=None`` of a trusted estimator: safe in threads."""
    # To XGBoost and LightGBM, None means a fixed seed of their own.
    ours = (
        part
        for part in parts_of(estimator)
        if library_name(type(part))[0] in ("sklearn", "foldwise")
    )
    holders = [part for part in ours if vars(part).get("random_state", 0) is None]
    if not holders:
        yield
        return
    if not hasattr(_local, "generator"):
        _local.generator = np.random.RandomState()  # Slow to make, quick to seed.
    for holder in holders:
        holder.random_state = _local.generator
    try:
        with _watching(_local.generator, dice):
            yield
    finally:
        for holder in holders:
            holder.random_state = None
        # A composite fits clones, which draw from copies of the generator.
        dice.thrown |= holders != [estimator]
