"""Changes to the whole process that are undone, even when calls in several threads overlap."""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import TextIO

# The name of foldwise's background threads, which run no estimator and draw no random numbers.
OBSERVER_THREAD = "foldwise-observer"


class SharedContext:
    """Decorates a context manager so that the first call enters it and the last to end leaves it.

    If each call saved and restored a global by itself, one could restore what another had set.
    """

    def __init__(self, factory: Callable[..., AbstractContextManager[object]]) -> None:
        self._factory = factory
        self._lock = threading.Lock()
        self._depth = 0
        self._stack = ExitStack()

    @contextmanager
    def __call__(self, *arguments: object) -> Iterator[None]:
        """Enter the context; only the first call's `arguments` count."""
        with self._lock:
            if not self._depth:
                self._stack.enter_context(self._factory(*arguments))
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
    """Pause the cyclic garbage collector, which doubles the time of planning a large grid."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def print_if_open(text: str, stream: TextIO | None) -> None:
    """Print a line of progress, unless the stream is closed or missing: that must not end a run."""
    if stream is not None:
        with suppress(OSError, ValueError):
            print(text, file=stream)
