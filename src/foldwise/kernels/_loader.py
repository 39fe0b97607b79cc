"""Decides when a kernel package is worth loading, and compiles it in the background."""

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

# Rough estimates of the seconds of plain fitting that repay loading cached machine code, and
# compiling it in this process where it cannot be cached.
WORTH_LOADING = 0.4
WORTH_WAITING = 120.0
# A claim file marks a running compiler. It expires within this time, in case the compiler died.
_CLAIM_SECONDS = 180.0

_compilers: list[tuple[subprocess.Popen[bytes], Path]] = []


class Kernels:
    """Loads the kernels of ``foldwise.kernels._<package>`` on demand.

    Importing that package imports Numba, so it happens only once `ready` is true. The package
    offers ``warm_up()``, which calls each entry point with every signature that is ever used.

    Parameters
    ----------
    package : str
        The package's name without its underscore: "svm" or "trees".
    self_check : callable
        Tells whether the kernels reproduce the installed scikit-learn. Called once per process.
    """

    def __init__(self, package: str, self_check: Callable[[], bool]) -> None:
        self.package = package
        self._self_check = self_check
        self._matches_sklearn: bool | None = None  # The self-check's result, once it has run.
        self._demand = 0.0
        self._lock = threading.Lock()

    def ready(self, plain_seconds: float = 0.0) -> bool:
        """Tell whether to use the kernels for work that would take `plain_seconds` without them.

        Demand adds up, so that many small searches get what one large search would. Missing
        machine code is compiled by another process meanwhile; ask again before each piece of work.
        """
        if self._matches_sklearn is not None:
            return self._matches_sklearn
        with self._lock:
            self._demand += plain_seconds
            if self._demand < WORTH_LOADING:
                return False
            if not is_complete(self.package) and self._compile_in_background():
                return False
        return self.load()

    def load(self) -> bool:
        """Load the kernels now, compiling if need be; tell whether they pass the self-check."""
        with self._lock:
            if self._matches_sklearn is None:
                try:
                    build(self.package)
                    self._matches_sklearn = self._self_check()
                except ImportError:  # As with a Numba that cannot run beside this NumPy.
                    self._matches_sklearn = False
                except Exception as error:
                    self._matches_sklearn = False
                    Crash.of(f"the {self.package} kernel", error).report()
        return self._matches_sklearn

    @property
    def refused(self) -> bool:
        """Whether the kernels failed to load or failed the self-check, and will never be ready."""
        return self._matches_sklearn is False

    @property
    def why_not(self) -> str:
        """The reason that `ready` is false."""
        if self.refused:
            return "the compiled kernel cannot run here, or does not reproduce this scikit-learn"
        if self._demand < WORTH_LOADING:
            return "the work is too small to repay loading the compiled kernel"
        return "the kernel has not been compiled yet"

    def _compile_in_background(self) -> bool:
        """Have another process compile the kernels. Return false if this one should instead."""
        if not is_writable(self.package) or getattr(sys, "frozen", False):
            return self._demand < WORTH_WAITING
        for compiler, _ in _compilers:
            compiler.poll()  # No thread waits for it, so one that has ended is collected here.
        started = any(claim.parent == cache_folder(self.package) for _, claim in _compilers)
        if not started and (claim := _claim(self.package)):
            _start_compiler(self.package, claim)
        return True


def build(package: str) -> None:
    """Compile the package, or read it from the cache, and record that the cache is complete."""
    is_complete(package)  # Damaged machine code must not be loaded.
    with collector_paused():
        importlib.import_module(f"foldwise.kernels._{package}").warm_up()
    mark_complete(package)


def _claim(package: str) -> Path | None:
    """Create the claim file that lets one process compile; None if another process has it."""
    claim = cache_folder(package) / f"compiling-{int(time.time() / _CLAIM_SECONDS)}"
    try:
        claim.touch(exist_ok=False)
    except OSError:
        return None
    return claim


def _start_compiler(package: str, claim: Path) -> None:
    compiler = subprocess.Popen(
        [sys.executable, "-P", "-m", "foldwise.kernels", "--background", package],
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
