"""Decides when a kernel package is worth loading, and compiles it in the background."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from foldwise._utils.diagnostics import Crash
from foldwise.kernels._cache import cache_folder, code_file, is_writable, mark_used, read_code
from foldwise.kernels._linking import link

# Rough estimates, in seconds of plain fitting. So much repays loading cached machine code,
WORTH_LOADING = 0.08
# compiling it on an idle core for later runs,
WORTH_COMPILING = 0.4
# taking a core from the search for that,
WORTH_A_CORE = 15.0
# and waiting for the compiler where its result cannot be cached.
WORTH_WAITING = 120.0
# Where it can, waiting pays from so much for each core, since the search would slow it down.
WORTH_WAITING_PER_CORE = 8.0
# A claim file marks a running compiler. It expires within this time, in case the compiler died.
_CLAIM_SECONDS = 180.0

_compilers: list[tuple[subprocess.Popen[bytes], Path]] = []
_demand_by_folder: dict[Path, float] = {}


class CannotCompile(RuntimeError):
    """The compiler cannot run here, as with a Numba that is older than NumPy."""


class Kernels:
    """Loads the kernels of ``foldwise.kernels._<package>`` on demand.

    The package lists its compiled functions in ``ENTRIES``. None may be called before `ready` or
    `load` has returned true.

    Parameters
    ----------
    package : str
        The package's name without its underscore: "svm", "trees" and so on.
    self_check : callable, optional
        Tells whether the kernels reproduce the installed scikit-learn. Called once per process.
    """

    def __init__(self, package: str, self_check: Callable[[], bool] = lambda: True) -> None:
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
            if not self._is_compiled() and self._compile_in_background():
                return False
        return self.load()

    def load(self) -> bool:
        """Load the kernels now, compiling if need be; tell whether they pass the self-check."""
        with self._lock:
            if self._matches_sklearn is None:
                try:
                    link(self.package, machine_code_of(self.package))
                    self._matches_sklearn = self._self_check()
                except ImportError, OSError, CannotCompile:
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

    def _is_compiled(self) -> bool:
        try:
            return read_code(code_file(self.package)) is not None
        except ImportError, OSError:  # llvmlite does not load here, as `load` will find.
            return True

    def _compile_in_background(self) -> bool:
        """Have another process compile the kernels. Return false if this one should wait."""
        if self._demand < WORTH_COMPILING or getattr(sys, "frozen", False):
            return True
        if not is_writable(self.package):
            return self._demand < WORTH_WAITING
        _demand_by_folder[cache_folder(self.package)] = self._demand
        for compiler, _ in _compilers:
            compiler.poll()  # No thread waits for it, so one that has ended is collected here.
        started = any(claim.parent == cache_folder(self.package) for _, claim in _compilers)
        if not started and (claim := _claim(self.package)):
            _start_compiler(self.package, claim, urgent=self._demand >= WORTH_A_CORE)
        return True


def machine_code_of(package: str) -> bytes:
    """Return a package's machine code: from the cache, or else after waiting for the compiler."""
    machine_code = read_code(code_file(package))
    if machine_code is None:
        with tempfile.TemporaryDirectory() as scratch:
            file = code_file(package) if is_writable(package) else Path(scratch, "code")
            machine_code = _compile_and_wait(package, file)
    mark_used(package)
    return machine_code


def _compile_and_wait(package: str, file: Path) -> bytes:
    if getattr(sys, "frozen", False):
        raise CannotCompile("A frozen application has no interpreter to run it in.")
    with _compiler(package, file, stderr=subprocess.PIPE) as compiler:
        try:
            errors = compiler.communicate()[1].decode(errors="replace")
        finally:
            compiler.kill()
    machine_code = read_code(file)
    if machine_code is None:
        raise (CannotCompile if "ImportError" in errors else RuntimeError)(errors)
    return machine_code


def _compiler(package: str, file: Path, stderr: int) -> subprocess.Popen[bytes]:
    """Start the process that compiles, without the user's settings for debugging Numba."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("NUMBA_") or name.startswith("NUMBA_CPU_")
    }
    path = os.pathsep.join(filter(None, sys.path))
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "foldwise.kernels._compiler", package, file],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        env={**kept, "PYTHONPATH": path, "NUMBA_OPT": "0", "OPENBLAS_NUM_THREADS": "1"},
    )


def _claim(package: str) -> Path | None:
    """Create the claim file that lets one process compile; None if another process has it."""
    claim = cache_folder(package) / f"compiling-{int(time.time() / _CLAIM_SECONDS)}"
    try:
        claim.touch(exist_ok=False)
    except OSError:
        return None
    return claim


def _start_compiler(package: str, claim: Path, urgent: bool) -> None:
    compiler = _compiler(package, code_file(package), stderr=subprocess.DEVNULL)
    _compilers.append((compiler, claim))
    if not urgent:
        with suppress(AttributeError, OSError):  # Windows has no such call.
            os.setpriority(os.PRIO_PROCESS, compiler.pid, os.nice(0) + 10)


def wait_for_compilers(n_cores: int) -> bool:
    """Wait for the kernels that the work asked for would end sooner with. Tell if there are any."""
    awaited = [
        compiler
        for compiler, claim in _compilers
        if compiler.poll() is None
        and _demand_by_folder[claim.parent] >= WORTH_WAITING_PER_CORE * n_cores
    ]
    for compiler in awaited:
        with suppress(subprocess.TimeoutExpired):  # It has a low priority, so may be starved.
            compiler.wait(timeout=WORTH_WAITING_PER_CORE * 3)
    return bool(awaited)


def stop_compilers() -> None:
    """End the background compilers, as after Ctrl-C. A later run starts them again."""
    while _compilers:
        compiler, claim = _compilers.pop()
        compiler.kill()
        compiler.wait()
        claim.unlink(missing_ok=True)
