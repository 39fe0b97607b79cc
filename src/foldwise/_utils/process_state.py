"""Changes to the whole process that are undone, even when calls in several threads overlap."""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any

# foldwise's own threads of this name only watch; they run no estimator and draw no numbers.
OBSERVER_THREAD = "foldwise-observer"
# The same goes for the threads that notebooks, progress bars and idle pools keep.
_SERVICE_MODULES = (
    "ipykernel.control",
    "ipykernel.heartbeat",
    "ipykernel.iostream",
    "ipykernel.parentpoller",
    "ipykernel.shellchannel",
    "IPython.core.history",
    "joblib.externals.loky.",
    "tqdm.",
    "zmq.",
)


class SharedContext:
    """Decorates a context manager so that the first call enters it and the last to end leaves it.

    If each call saved and restored a global by itself, one could restore what another had set.
    """

    def __init__(self, make: Callable[..., AbstractContextManager[Any]]) -> None:
        self._make = make
        self._lock = threading.Lock()
        self._depth = 0
        self._stack = ExitStack()

    @contextmanager
    def __call__(self, *arguments: Any) -> Iterator[None]:
        """Enter the context; only the first call's `arguments` count."""
        with self._lock:
            if not self._depth:
                self._stack.enter_context(self._make(*arguments))
            self._depth += 1
        try:
            yield
        finally:
            with self._lock:
                self._depth -= 1
                if not self._depth:
                    self._stack.close()


@SharedContext
@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the search for cycles, which doubles the time of planning a large grid."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def is_only_thread() -> bool:
    """Tell whether no other thread could notice a passing change to a global."""
    current = threading.current_thread()
    return all(each is current or _is_service(each) for each in threading.enumerate())


def _is_service(thread: threading.Thread) -> bool:
    code = getattr(thread, "_target", None) or type(thread)
    module = getattr(code, "__module__", None) or ""
    return thread.name == OBSERVER_THREAD or module.startswith(_SERVICE_MODULES)


def print_if_open(text: str, stream: Any) -> None:
    """Print a line of progress, which is not worth a run if the stream is closed."""
    if stream is not None:
        with suppress(OSError, ValueError):
            print(text, file=stream)
