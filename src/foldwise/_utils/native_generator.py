"""Guards the one random generator that liblinear, like libsvm, has for the whole process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class GeneratorLock:
    """Lets one fit draw from the generator, or any number of fits run that only seed it."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._drawing: int | None = None  # The thread that draws.
        self._n_seeding = 0

    def is_held(self) -> bool:
        """Tell whether this thread is inside a fit that draws."""
        return self._drawing == threading.get_ident()

    @contextmanager
    def __call__(self, draws: bool) -> Iterator[None]:
        """Surround a fit."""
        if self.is_held():
            yield
            return
        with self._changed:
            self._changed.wait_for(
                lambda: self._drawing is None and not (draws and self._n_seeding)
            )
            self._drawing = threading.get_ident() if draws else None
            self._n_seeding += 1
        try:
            yield
        finally:
            with self._changed:
                self._drawing, self._n_seeding = None, self._n_seeding - 1
                self._changed.notify_all()


NATIVE_GENERATOR = GeneratorLock()
