"""The OpenBLAS that SciPy's wheels bring, beside NumPy's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import scipy.linalg
from threadpoolctl import ThreadpoolController

from foldwise._utils.process_state import SharedContext


@SharedContext
@contextmanager
def scipy_blas_on_one_thread() -> Iterator[None]:
    """Limit SciPy's BLAS alone; nothing happens where NumPy uses the same library.

    After a call, each library's threads spin for a while. In a loop that calls the two in turn,
    each call then waits milliseconds for a core.
    """
    with _controller().limit(limits=1):
        yield


@cache
def _controller() -> ThreadpoolController:
    package, found = Path(scipy.__file__).resolve().parent, ThreadpoolController()
    folders = package / ".dylibs", package.with_name("scipy.libs")
    paths = [pool.filepath for pool in found.lib_controllers]
    return found.select(filepath=[path for path in paths if Path(path).parent in folders])
