"""A fixed set of threads that tasks, and loops inside tasks, draw on together."""

import contextvars
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Cancelled(BaseException):
    """The run is being abandoned. Not an `Exception`, so that no fit counts as failed."""


class NestedThreadPool:
    """At most `size` threads, the caller's included. Leaving its ``with`` block ends them.

    Calls to `map` nest. The caller always works through the items itself, and other threads
    join only when they have nothing else to do, so nesting neither deadlocks nor exceeds `size`.

    Parameters
    ----------
    size : int
        The number of threads.
    initializer : callable, optional
        Run once in each added thread.
    interrupt : callable, optional
        Called by `raise_if_cancelled`. It raises `Cancelled` when time is up.

    Examples
    --------
    >>> with Crew(2) as crew:
    ...     crew.map(abs, [-1, 2, -3])
    [1, 2, 3]
    """

    def __init__(
        self,
        size: int = 1,
        initializer: Callable[[], object] | None = None,
        interrupt: Callable[[], None] | None = None,
    ) -> None:
        self.size = size
        self._initializer, self._interrupt = initializer, interrupt
        self._cancelled = False
        self._changed = threading.Condition()
        self._loops: list[_Loop] = []
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A thread left inside native code would hold a core, and crash the interpreter at exit.
        self._cancel()
        for thread in self._threads:
            thread.join()

    def raise_if_cancelled(self) -> None:
        """Raise `Cancelled` if the run was abandoned. Long work calls this between its slices."""
        if self._cancelled:
            raise Cancelled
        if self._interrupt is not None:
            self._interrupt()

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Return ``[function(item) for item in items]``, computed by every idle thread."""
        results: dict[int, Result] = {}

        def jobs() -> Iterator[Callable[[], None]]:
            for position, item in enumerate(items):
                yield lambda at=position, item=item: results.__setitem__(at, function(item))  # type: ignore[misc]

        self._run(_Loop(jobs()))
        return [results[position] for position in range(len(results))]

    def _run(self, loop: "_Loop") -> None:
        if self.size > 1:
            self._publish(loop)
        try:
            self._work_on(loop)
            self._help(until=lambda: not loop.running, newer_than=loop)
        except BaseException as error:
            loop.fail(error)
            if not isinstance(error, Exception):
                self._cancel()
        finally:
            with self._changed:
                self._loops = [other for other in self._loops if other is not loop]
        if loop.error is not None:
            raise loop.error
        if self._cancelled:
            raise Cancelled

    def _publish(self, loop: "_Loop") -> None:
        with self._changed:
            self._loops.append(loop)
            self._changed.notify_all()
            while len(self._threads) < self.size - 1 and not self._cancelled:
                # The context holds NumPy's error state and, on newer Pythons, warning filters.
                run = contextvars.copy_context().run
                thread = threading.Thread(target=run, args=[self._join], name="foldwise")
                thread.start()
                self._threads.append(thread)

    def _join(self) -> None:
        if self._initializer is not None:
            self._initializer()
        self._help(until=lambda: False, newer_than=None)

    def _help(self, until: Callable[[], bool], newer_than: "_Loop | None") -> None:
        """Work on open loops, oldest first. A waiting caller takes only newer, smaller work."""
        while True:
            with self._changed:
                if self._cancelled or until():
                    return
                start = 0 if newer_than is None else self._loops.index(newer_than) + 1
                loop = next((other for other in self._loops[start:] if other.open), None)
                if loop is None:
                    self._changed.wait()
                    continue
            self._work_on(loop, until)

    def _work_on(self, loop: "_Loop", until: Callable[[], bool] = lambda: False) -> None:
        with self._changed:
            loop.running += 1
        try:
            while not (self._cancelled or until()) and (job := loop.take()):
                job()
        except BaseException as error:
            loop.fail(error)
            if isinstance(error, KeyboardInterrupt):
                raise
        finally:
            with self._changed:
                loop.running -= 1
                self._changed.notify_all()

    def _cancel(self) -> None:
        with self._changed:
            self._cancelled = True
            self._changed.notify_all()


class _Loop:
    """The jobs of one `NestedThreadPool.map` call."""

    def __init__(self, jobs: Iterator[Callable[[], None]]) -> None:
        self.open = True
        self.running = 0
        self.error: BaseException | None = None
        self._jobs = jobs
        self._lock = threading.Lock()

    def take(self) -> Callable[[], None] | None:
        with self._lock:
            job = next(self._jobs, None) if self.open else None
            self.open = self.open and job is not None
            return job

    def fail(self, error: BaseException) -> None:
        self.open = False
        if self.error is None or isinstance(error, KeyboardInterrupt):
            self.error = error
