"""Decides when a kernel family is worth loading, and compiles it without making anyone wait."""

import importlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from foldwise._utils.diagnostics import Crash
from foldwise._utils.process_state import collector_paused
from foldwise.kernels._cache import cache_folder, is_complete, is_writable, mark_complete

# What plain fits must be expected to cost, in seconds, before each step pays for itself.
WORTH_LOADING = 0.4
WORTH_WAITING = 120.0
# A claim older than this was left by a compiler that died.
_CLAIM_SECONDS = 180.0

_compilers: list[tuple[subprocess.Popen[bytes], Path]] = []


class Kernels:
    """One family's kernels: the package ``foldwise.kernels._<family>``.

    Importing that package imports Numba, so it happens only once `ready` is true. The package
    offers ``warm_up()``, which calls each entry point with every signature that is ever used.

    Parameters
    ----------
    family : str
        The package's name.
    prove : callable
        Tells whether the kernels reproduce the installed scikit-learn. Called once per process.
    """

    def __init__(self, family: str, prove: Callable[[], bool]) -> None:
        self.family = family
        self._prove = prove
        self._proven: bool | None = None
        self._demand = 0.0
        self._lock = threading.Lock()

    def ready(self, plain_seconds: float = 0.0) -> bool:
        """Tell whether to use the kernels for work that would take `plain_seconds` without them.

        Demand adds up, so that many small searches get what one large search would. Missing
        machine code is compiled by another process meanwhile; ask again before each piece of work.
        """
        if self._proven is not None:
            return self._proven
        with self._lock:
            self._demand += plain_seconds
            if self._demand < WORTH_LOADING:
                return False
            if not is_complete(self.family) and self._compile_elsewhere():
                return False
        return self.load()

    def load(self) -> bool:
        """Load the kernels now, compiling them if need be, and tell whether they proved exact."""
        with self._lock:
            if self._proven is None:
                try:
                    build(self.family)
                    self._proven = self._prove()
                except ImportError:  # As with a Numba that cannot run beside this NumPy.
                    self._proven = False
                except Exception as error:
                    self._proven = False
                    Crash.of(f"the {self.family} kernel", error).report()
        return self._proven

    @property
    def refused(self) -> bool:
        """Whether the kernels failed their proof, and so will never be ready."""
        return self._proven is False

    @property
    def why_not(self) -> str:
        """The reason that `ready` is false."""
        if self.refused:
            return "the compiled kernel cannot run here, or does not reproduce this scikit-learn"
        if self._demand < WORTH_LOADING:
            return "the work is too small to repay loading the compiled kernel"
        return "the kernel has not been compiled yet"

    def _compile_elsewhere(self) -> bool:
        """Leave compiling to another process. False if this one had better do it."""
        if not is_writable(self.family) or getattr(sys, "frozen", False):
            return self._demand < WORTH_WAITING
        for compiler, _ in _compilers:
            compiler.poll()  # No thread waits for it, so one that has ended is collected here.
        started = any(claim.parent == cache_folder(self.family) for _, claim in _compilers)
        if not started and (claim := _claim(self.family)):
            _start_compiler(self.family, claim)
        return True


def build(family: str) -> None:
    """Compile the family, or read it from the cache, and record that the cache is complete."""
    is_complete(family)  # Damaged machine code must not be loaded.
    with collector_paused():
        importlib.import_module(f"foldwise.kernels._{family}").warm_up()
    mark_complete(family)


def _claim(family: str) -> Path | None:
    """Return a claim if this process, of all that want the family, is the one to compile it."""
    claim = cache_folder(family) / f"compiling-{int(time.time() / _CLAIM_SECONDS)}"
    try:
        claim.touch(exist_ok=False)
    except OSError:
        return None
    return claim


def _start_compiler(family: str, claim: Path) -> None:
    compiler = subprocess.Popen(
        [sys.executable, "-P", "-m", "foldwise.kernels", "--background", family],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    _compilers.append((compiler, claim))


def stop_compilers() -> None:
    """End the background compilers, as after Ctrl-C. A later run starts them again."""
    while _compilers:
        compiler, claim = _compilers.pop()
        compiler.kill()
        compiler.wait()
        claim.unlink(missing_ok=True)
