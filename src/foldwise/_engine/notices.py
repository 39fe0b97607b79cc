"""Captures the warnings of each fit, and summarises warnings and failures by cause."""

import re
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from foldwise._compat.runners import WARNINGS_STATE, _filters_mutated, _get_filters
from foldwise._engine.request import CapturedWarning, FitResult
from foldwise._utils.process_state import SharedContext
from foldwise._utils.text import plural
from foldwise._utils.typing import Params

_local = threading.local()
_original_showwarning = [warnings.showwarning]
# scikit-learn says this on finding no filters, as when another thread is just resetting them.
_FILTER_RACE = "`sklearn.utils.parallel.delayed` should be used with"
_NUMBER = re.compile(r"[-+]?\d[\d.]*(e[-+]?\d+)?|0x[0-9a-f]+")


@dataclass
class Notice:
    """One cause of failed fits or of warnings in a search, and how often it occurred.

    A fitted search lists these in ``failures_`` and ``warnings_``. Messages that differ only in
    the numbers in them count as one cause.

    Attributes
    ----------
    category : type or None
        The class of the warning; None for a failure.
    message : str
        The text of the first such warning, or the traceback of the first such failure.
    count : int
        The number of fits, each one candidate on one split, in which it occurred.
    example : dict
        The parameters of the first candidate for which it occurred.

    Examples
    --------
    >>> import warnings
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from foldwise import GridSearchCV
    >>> search = GridSearchCV(SVC(), {"C": [-1, 1]}, cv=3)
    >>> with warnings.catch_warnings(action="ignore"):
    ...     (notice,) = search.fit(*load_iris(return_X_y=True)).failures_
    >>> notice.category, notice.count, notice.example
    (None, 3, {'C': -1})
    """

    category: type[Warning] | None
    message: str
    count: int
    example: Params


def current_filters() -> list[Any]:
    """Return the warning filters in force, which may belong to the context."""
    return _get_filters()


@SharedContext
@contextmanager
def route_warnings(filters: Sequence[Any] | None = None) -> Iterator[None]:
    """Make `capture_warnings` usable, and restore the state of `warnings` afterwards.

    Every public call runs inside this, because scikit-learn's ``catch_warnings`` blocks restore
    each other's filters when they overlap in threads. A worker passes the caller's `filters`.
    """
    active = current_filters()
    saved_filters = list(active)
    saved_state = {name: getattr(warnings, name) for name in WARNINGS_STATE}
    if warnings.showwarning is not _showwarning:
        _original_showwarning[:] = [warnings.showwarning]
    active[:] = saved_filters if filters is None else filters
    try:
        yield
    finally:
        active[:] = saved_filters
        vars(warnings).update(saved_state)
        _filters_mutated()


def _showwarning(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, *rest: Any
) -> None:
    """Record a warning if this thread is in `capture_warnings`, and otherwise show it."""
    sink = getattr(_local, "sink", None)
    if sink is None:
        _original_showwarning[0](message, category, filename, lineno, *rest)
        return
    _filters_mutated()  # Or Python would suppress this warning in later fits as a repeat.
    if not str(message).startswith(_FILTER_RACE):
        sink.append(CapturedWarning(category, str(message), filename, lineno))


@contextmanager
def capture_warnings() -> Iterator[list[CapturedWarning]]:
    """Collect this thread's warnings, inside `route_warnings`. The user's filters apply."""
    outer = getattr(_local, "sink", None)
    _local.sink = []
    warnings.showwarning = _showwarning  # type: ignore[assignment]
    _filters_mutated()
    try:
        yield _local.sink
    finally:
        _local.sink = outer


def cause_of(message: str) -> str:
    """Mask the numbers in a message, so that repeats of one problem compare equal."""
    return _NUMBER.sub("#", message)


class NoticeLog:
    """The failures and warnings of a run, by cause."""

    def __init__(self) -> None:
        self.failures: dict[str, Notice] = {}
        self.warnings: dict[tuple[type, str], Notice] = {}
        self._unissued: dict[tuple[type, str], CapturedWarning] = {}

    def add(self, fit_results: Iterable[FitResult], candidates: Sequence[Params]) -> None:
        """Count the failures and warnings of these fits, each cause once for each fit."""
        causes: dict[str, str] = {}  # A cache of `cause_of`.
        for result in fit_results:
            params = candidates[result.candidate]
            if error := result.error:
                self.failures.setdefault(cause_of(error), Notice(None, error, 0, params)).count += 1
            distinct = {}
            for captured in result.warnings:
                if captured.message not in causes:
                    causes[captured.message] = cause_of(captured.message)
                distinct[captured.category, causes[captured.message]] = captured
            for key, captured in distinct.items():
                notice = Notice(captured.category, captured.message, 0, params)
                self.warnings.setdefault(key, notice).count += 1
                self._unissued.setdefault(key, captured)

    def issue_warnings(self) -> None:
        """Issue one warning for each cause added since the last call, with a count and example."""
        while self._unissued:
            key = next(iter(self._unissued))
            captured, notice = self._unissued.pop(key), self.warnings[key]
            fits = f"{notice.count} {plural(notice.count, 'fit')}"
            example = f", for example with {dict(notice.example)}" if notice.example else ""
            reissue(captured._replace(message=f"{captured.message}\n(In {fits}{example}.)"))


def reissue(captured: CapturedWarning) -> None:
    """Issue a captured warning again, from its original file and line."""
    warning = captured.category.__new__(captured.category)  # __init__ may take other arguments.
    warning.args = (captured.message,)
    warnings.warn_explicit(warning, captured.category, captured.filename, captured.lineno)
