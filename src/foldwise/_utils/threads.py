"""A thread pool of fixed size that is shared by tasks and by the loops inside them."""

import contextvars
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Self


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
    name : str
        That of the added threads.

    Examples
    --------
    >>> with NestedThreadPool(2) as pool:
    ...     pool.map(abs, [-1, 2, -3])
    [1, 2, 3]
    """

    def __init__(
        self,
        size: int = 1,
        initializer: Callable[[], object] | None = None,
        interrupt: Callable[[], None] | None = None,
        name: str = "foldwise",
    ) -> None:
        self.size, self._name = size, name
        self._initializer, self._interrupt = initializer, interrupt
        self._cancelled = False
        self._changed = threading.Condition()
        self._calls: list[_MapCall] = []
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A thread left inside native code would hold a core, and crash the interpreter at exit.
        self._cancel()
        for thread in self._threads:
            thread.join()

    def raise_if_cancelled(self) -> None:
        """Raise `Cancelled` if the run was abandoned. Long work calls this regularly."""
        if self._cancelled:
            raise Cancelled
        if self._interrupt is not None:
            self._interrupt()

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        """Return ``[function(item) for item in items]``, computed by every idle thread."""
        results: dict[int, Result] = {}

        def compute(i: int, item: Item) -> None:
            results[i] = function(item)

        self._run(_MapCall(partial(compute, i, item) for i, item in enumerate(items)))
        return [results[i] for i in range(len(results))]

    def _run(self, call: "_MapCall") -> None:
        """Work through a call's items, and wait for the threads that took some of them."""
        if self.size > 1:
            self._publish(call)
        try:
            self._work_on(call)
            self._help(until=lambda: not call.n_threads, newer_than=call)
        except BaseException as error:
            call.fail(error)
            if not isinstance(error, Exception):
                self._cancel()
        finally:
            with self._changed:
                self._calls = [other for other in self._calls if other is not call]
        if call.error is not None:
            raise call.error
        if self._cancelled:
            raise Cancelled

    def _publish(self, call: "_MapCall") -> None:
        """Offer a call's items to the other threads, starting them if need be."""
        with self._changed:
            self._calls.append(call)
            self._changed.notify_all()
            while len(self._threads) < self.size - 1 and not self._cancelled:
                # The context holds NumPy's error state and, on newer Pythons, warning filters.
                run = contextvars.copy_context().run
                thread = threading.Thread(target=run, args=[self._run_thread], name=self._name)
                thread.start()
                self._threads.append(thread)

    def _run_thread(self) -> None:
        if self._initializer is not None:
            self._initializer()
        self._help(until=lambda: False, newer_than=None)

    def _help(self, until: Callable[[], bool], newer_than: "_MapCall | None") -> None:
        """Work on other `map` calls, oldest first, until `until` is true.

        A thread that waits for its own call helps only with newer ones. They are nested deeper
        and so are shorter, whereas an item of an older call could keep it long after.
        """
        while True:
            with self._changed:
                if self._cancelled or until():
                    return
                start = 0 if newer_than is None else self._calls.index(newer_than) + 1
                call = next((other for other in self._calls[start:] if other.has_items), None)
                if call is None:
                    self._changed.wait()
                    continue
            self._work_on(call, until)

    def _work_on(self, call: "_MapCall", until: Callable[[], bool] = lambda: False) -> None:
        with self._changed:
            call.n_threads += 1
        try:
            while not (self._cancelled or until()) and (step := call.take()):
                step()
        except BaseException as error:
            call.fail(error)
            if isinstance(error, KeyboardInterrupt):
                raise
        finally:
            with self._changed:
                call.n_threads -= 1
                self._changed.notify_all()

    def _cancel(self) -> None:
        with self._changed:
            self._cancelled = True
            self._changed.notify_all()


class _MapCall:
    """One `NestedThreadPool.map` call: a step for each item, and how many threads are at work."""

    def __init__(self, steps: Iterator[Callable[[], None]]) -> None:
        self.has_items = True
        self.n_threads = 0
        self.error: BaseException | None = None
        self._steps = steps
        self._lock = threading.Lock()

    def take(self) -> Callable[[], None] | None:
        with self._lock:
            step = next(self._steps, None) if self.has_items else None
            self.has_items = self.has_items and step is not None
            return step

    def fail(self, error: BaseException) -> None:
        self.has_items = False
        if self.error is None or isinstance(error, KeyboardInterrupt):
            self.error = error
