"""Chooses how rows are held out: at random, by subject, or forward in time."""

from collections.abc import Set
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from foldwise._utils.text import listed
from foldwise._utils.typing import IntArray
from foldwise.study._problem.detect_groups import GroupColumn, detect_group_column
from foldwise.study._problem.detect_time import TimeOrder, detect_time_order
from foldwise.study._settings import Settings
from foldwise.tables._errors import InputError, option, option_name

_MIN_GROUPS = 4


@dataclass(frozen=True)
class SplitStrategy:
    """A way to hold out rows, the reason for it, and the question that its score answers.

    `groups` numbers the rows that stay together; for a split in time, in their order.
    """

    kind: str
    reason: str
    question: str
    columns: tuple[str, ...] = ()
    groups: IntArray | None = field(default=None, repr=False, compare=False)

    def take(self, rows: IntArray) -> "SplitStrategy":
        """Return the strategy for some of the rows."""
        return self if self.groups is None else replace(self, groups=self.groups[rows])

    def rows_in_order(self) -> IntArray:
        """Return the rows that have a time, from the earliest."""
        assert self.groups is not None
        return np.argsort(self.groups, kind="stable")[np.count_nonzero(self.groups < 0) :]


def choose_strategies(
    frame: pd.DataFrame, measured: Set[str], settings: Settings
) -> tuple[SplitStrategy, SplitStrategy | None]:
    """Return the study's strategy and, where the evidence is mixed, one for a second score.

    A column that is dropped from the features still tells which rows belong together. The
    `measured` ones, which have a unit or were given as numbers, name no subjects.
    """
    excluded = {settings.target, settings.weight, *measured}
    group_names = [name for name in frame if name not in excluded]
    asked = settings.split or ("time" if settings.time else "group" if settings.group else None)
    subject = GroupColumn(settings.group, ("as asked",), True) if settings.group else None
    order = _given_time_order(frame, settings.time) if settings.time else None
    if asked in (None, "group"):
        subject = subject or detect_group_column(frame, group_names)
    if asked in (None, "time"):
        order = order or detect_time_order(frame.drop(columns=settings.target))
    by_group = _by_group(frame[subject.name], subject) if subject else None
    by_time = _by_time(order, settings) if order else None
    if asked:
        return _as_asked(asked, by_group, by_time, len(frame))
    is_certain = subject is not None and subject.is_certain
    if by_time and order and (order.is_sorted or not is_certain):
        return by_time, by_group
    if by_group and is_certain:
        return by_group, by_time or _at_random("", by_group)
    if by_group:
        reason = f"the signs that {listed(by_group.columns)} names subjects are too weak"
        return _at_random(reason, by_group), by_group
    return _at_random("no column names subjects, and the rows are not in date order"), None


def _as_asked(
    kind: str, by_group: SplitStrategy | None, by_time: SplitStrategy | None, n_rows: int
) -> tuple[SplitStrategy, SplitStrategy | None]:
    if kind == "random":
        return _at_random("as asked"), by_group or by_time
    if kind == "time":
        in_order = SplitStrategy(
            "time", "as asked, in the file's order", "later rows", (), np.arange(n_rows)
        )
        return by_time or in_order, by_group
    if by_group is None:
        raise InputError(
            f"No column looks as if it names subjects. Name one with {option('group')}."
        )
    return by_group, by_time


def _at_random(reason: str, by_group: SplitStrategy | None = None) -> SplitStrategy:
    known = f"more rows for known values of {listed(by_group.columns)}" if by_group else None
    return SplitStrategy("random", reason, known or "new rows like these")


def _by_group(values: pd.Series, subject: GroupColumn) -> SplitStrategy:
    groups = pd.factorize(values if subject.prefixes is None else subject.prefixes)[0]
    if (count := groups.max() + 1) < _MIN_GROUPS:
        raise InputError(
            f"{option_name('group')}: {subject.name!r} has {count} different values, and holding "
            f"some out twice over takes {_MIN_GROUPS}. Choose a finer column, or "
            f"{option('split', 'random')}."
        )
    blank = groups < 0  # Nothing ties these rows to any other.
    groups[blank] = count + np.arange(blank.sum())
    reason = f"{subject.name!r} names {count:,} subjects ({'; '.join(subject.signs)})"
    return SplitStrategy(
        "group", reason, f"new values of {subject.name!r}", (subject.name,), groups
    )


def _given_time_order(frame: pd.DataFrame, name: str) -> TimeOrder:
    if frame[name].dtype == object:
        raise InputError(
            f"{option_name('time')}: {name!r} holds neither dates nor numbers, but values such as "
            f"{listed(frame[name].dropna().head(1))}. If the file is in order, use "
            f"{option('split', 'time')}."
        )
    if (count := frame[name].nunique()) < _MIN_GROUPS:
        raise InputError(
            f"{option_name('time')}: {name!r} has {count} different values; it needs {_MIN_GROUPS}."
        )
    return TimeOrder(frame[name], (name,))


def _by_time(order: TimeOrder, settings: Settings) -> SplitStrategy:
    names = listed(order.columns)
    stretches = "" if order.is_sorted else ", in long stretches"
    reason = f"the rows follow {names}{stretches}"
    if settings.time:
        reason = f"as asked, by {names}"
    elif order.unit:
        reason = f"each {order.unit!r} recurs at each {names}"
    # A row without a date has the code -1, and is left out of a split in time.
    groups = pd.factorize(order.times, sort=True)[0]
    return SplitStrategy("time", reason, "later dates", order.columns, groups)
