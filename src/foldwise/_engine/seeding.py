"""Random numbers for estimators that have no seed of their own.

Each fit's seed comes from the run's seed, the split and the stage, and from nothing else, so
results depend neither on ``n_jobs`` nor on the order in which tasks ran.
"""

import hashlib
import threading
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise._utils.native_generator import NATIVE_GENERATOR
from foldwise._utils.typing import Estimator
from foldwise.sharing._trust import Trust, shares_generator
from foldwise.sharing.spec import library_name, parts_of

_SEEDED_LIBRARIES = ("sklearn", "imblearn", "foldwise")
_local = threading.local()


@dataclass(slots=True)
class FitSeed:
    """One fit's seed, and whether anything was drawn from it."""

    seed: int
    used: bool = False


def derive_seed(*parts: object) -> int:
    """Hash `parts` to a 31-bit seed; different parts give practically independent seeds."""
    return int.from_bytes(hashlib.blake2s(repr(parts).encode(), digest_size=4).digest()) >> 1


def peek_seed() -> int:
    """Return a seed that follows from NumPy's global state, which is left as it is."""
    state: Any = np.random.get_state(legacy=False)["state"]
    return derive_seed(*(zlib.crc32(np.asarray(value).tobytes()) for value in state.values()))


def advance_global_rng() -> None:
    """Advance the global generator, so that `peek_seed` gives the next run another seed."""
    np.random.random()


@contextmanager
def seeded(estimator: Estimator, fit_seed: FitSeed, trust: Trust, alone: bool) -> Iterator[None]:
    """Make a fit draw from `fit_seed`, as far as that disturbs no other thread.

    Code that draws from NumPy's global generator gets a seeded one only if it runs `alone`.
    Otherwise it draws from the user's, as it does under scikit-learn.
    """
    with ExitStack() as stack:
        if trust > Trust.USER_CODE:
            stack.enter_context(
                _seeded_by_parameter(estimator, fit_seed, reuse=trust is Trust.TRUSTED)
            )
        if trust < Trust.TRUSTED and alone:
            stack.enter_context(_seeded_globally(fit_seed))
        if not alone and shares_generator(estimator):
            stack.enter_context(NATIVE_GENERATOR(draws=True))
        yield


@contextmanager
def _seeded_globally(fit_seed: FitSeed) -> Iterator[None]:
    """Seed NumPy's global generator, and then put it back. No other thread may be running.

    Swapping the bit generator is ten times quicker than setting its state, but it drops the
    normal deviate that NumPy may have cached; then the state has to be set as well.
    """
    random: Any = np.random
    original, before = random.get_bit_generator(), random.get_state(legacy=False)
    with _pooled(np.random.MT19937) as bit_generator:
        random.set_bit_generator(bit_generator)
        try:
            with _tracking_use(random, fit_seed, derive_seed(fit_seed.seed, "global")):
                yield
        finally:
            random.set_bit_generator(original)
            if before["has_gauss"]:
                random.set_state(before)


@contextmanager
def _seeded_by_parameter(
    estimator: Estimator, fit_seed: FitSeed, reuse: bool = True
) -> Iterator[None]:
    """Set each ``random_state=None`` in a library's estimator to a generator, for a while.

    This is safe in threads. Without `reuse` the generator is new, so the estimator may keep it.
    """
    # To XGBoost and LightGBM, None means a fixed seed of their own.
    parts = (
        part for part in parts_of(estimator) if library_name(type(part))[0] in _SEEDED_LIBRARIES
    )
    holders = [part for part in parts if vars(part).get("random_state", 0) is None]
    if not holders:
        yield
        return
    with (
        _pooled(np.random.RandomState)
        if reuse
        else nullcontext(np.random.RandomState()) as generator
    ):
        for holder in holders:
            holder.random_state = generator
        try:
            with _tracking_use(generator, fit_seed, fit_seed.seed):
                yield
        finally:
            for holder in holders:
                holder.random_state = None
            # A composite fits clones, which draw from copies of the generator.
            fit_seed.used |= holders != [estimator]


@contextmanager
def _pooled(cls: type) -> Iterator[Any]:
    """Take a generator from this thread's pool, since one is slow to make and quick to seed."""
    pool = vars(_local).setdefault(cls.__name__, [])
    generator = pool.pop() if pool else cls()
    try:
        yield generator
    finally:
        pool.append(generator)


@contextmanager
def _tracking_use(generator: Any, fit_seed: FitSeed, seed: int) -> Iterator[None]:
    """Seed a generator, and set ``fit_seed.used`` if anything draws from it."""
    generator.seed(seed)
    first = generator.random()
    generator.seed(seed)
    try:
        yield
    finally:
        fit_seed.used |= generator.random() != first
