"""Catches the warnings of each fit, and sums up warnings and failures by cause."""

import re
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from foldwise._engine.request import CapturedWarning, FitResult
from foldwise._utils.process_state import SharedContext

_local = threading.local()
_original_showwarning = [warnings.showwarning]
_WARNING_STATE = ("filters", "showwarning", "_showwarnmsg_impl")
# scikit-learn says this on finding no filters, as when another thread is just resetting them.
_FILTER_RACE = "`sklearn.utils.parallel.delayed` should be used with"
_NUMBER = re.compile(r"[-+]?\d[\d.]*(e[-+]?\d+)?|0x[0-9a-f]+")


@dataclass
class Notice:
    """One cause of failures or of warnings.

    Attributes
    ----------
    category : type or None
        The class of the warning; None for a failure.
    message : str
        The first such warning, or the first such failure's traceback.
    count : int
        How many cells, each a candidate on a split, met it.
    example : dict
        The parameters of the first candidate that did.

    Examples
    --------
    >>> Notice(None, "ValueError: C must be positive", 5, {"C": -1}).count
    5
    """

    category: type[Warning] | None
    message: str
    count: int
    example: Mapping[str, Any]


def current_filters() -> list[Any]:
    """Return the warning filters in force, which from Python 3.14 may belong to the context."""
    module: Any = warnings
    filters: list[Any] = getattr(module, "_get_filters", lambda: module.filters)()
    return filters


@SharedContext
@contextmanager
def route_warnings(filters: Sequence[Any] | None = None) -> Iterator[None]:
    """Send the warnings of a thread in `capture_warnings` to it, and leave no trace afterwards.

    Every public call runs inside this: scikit-learn's ``catch_warnings`` blocks, when they overlap
    in threads, restore each other's filters. A worker process passes the caller's `filters`.
    """
    module: Any = warnings
    active = current_filters()
    saved, contents = {name: getattr(module, name) for name in _WARNING_STATE}, list(active)
    if module.showwarning is not _showwarning:
        _original_showwarning[:] = [module.showwarning]
    active[:] = contents if filters is None else filters
    try:
        yield
    finally:
        active[:] = contents
        vars(module).update(saved)
        module._filters_mutated()


def _showwarning(message: Any, category: Any, filename: str, lineno: int, *rest: Any) -> None:
    sink = getattr(_local, "sink", None)
    if sink is None:
        _original_showwarning[0](message, category, filename, lineno, *rest)
        return
    _forget_shown()
    if not str(message).startswith(_FILTER_RACE):
        sink.append(CapturedWarning(category, str(message), filename, lineno))


def _forget_shown() -> None:
    """Have Python show again what it shows only once, so that each fit's warning is counted."""
    warnings._filters_mutated()  # type: ignore[attr-defined]


@contextmanager
def capture_warnings() -> Iterator[list[CapturedWarning]]:
    """Collect this thread's warnings, inside `route_warnings`. The user's filters apply."""
    outer = getattr(_local, "sink", None)
    _local.sink = []
    warnings.showwarning = _showwarning  # type: ignore[assignment]
    _forget_shown()
    try:
        yield _local.sink
    finally:
        _local.sink = outer


def cause_of(message: str) -> str:
    """Return what stays the same when one trouble recurs with other numbers."""
    return _NUMBER.sub("#", message)


class NoticeLog:
    """The failures and warnings of a run, by cause."""

    def __init__(self) -> None:
        self.failures: dict[str, Notice] = {}
        self.warnings: dict[tuple[type, str], Notice] = {}
        self._unissued: dict[tuple[type, str], CapturedWarning] = {}

    def add(
        self, fit_results: Iterable[FitResult], candidates: Sequence[Mapping[str, Any]]
    ) -> None:
        """Count what these cells met."""
        causes: dict[str, str] = {}
        for fit_result in fit_results:
            if error := fit_result.fit_error or fit_result.score_error:
                notice = Notice(None, error, 0, candidates[fit_result.candidate])
                self.failures.setdefault(cause_of(error), notice).count += 1
            distinct = {}
            for captured in fit_result.warnings:
                if captured.message not in causes:
                    causes[captured.message] = cause_of(captured.message)
                distinct[captured.category, causes[captured.message]] = captured
            for key, captured in distinct.items():
                notice = Notice(
                    captured.category, captured.message, 0, candidates[fit_result.candidate]
                )
                self.warnings.setdefault(key, notice).count += 1
                self._unissued.setdefault(key, captured)

    def issue_warnings(self) -> None:
        """Issue each warning that has not been yet, once, with its count and an example."""
        while self._unissued:
            key = next(iter(self._unissued))
            captured, notice = self._unissued.pop(key), self.warnings[key]
            fits = f"{notice.count} fits" if notice.count > 1 else "1 fit"
            example = f", for example with {dict(notice.example)}" if notice.example else ""
            reissue(captured._replace(message=f"{captured.message}\n(In {fits}{example}.)"))


def reissue(captured: CapturedWarning) -> None:
    """Issue a warning as from where it was caught."""
    warning = captured.category.__new__(captured.category)  # Its own __init__ may want more.
    warning.args = (captured.message,)
    warnings.warn_explicit(warning, captured.category, captured.filename, captured.lineno)
